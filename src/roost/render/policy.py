"""The settings for placement, desktops, fair share, high availability, sizing and limits on jobs."""

from collections.abc import Iterator, Sequence

from roost.poolfile import Group, Pool
from roost.render import availability, desktop, fairshare, job_limits, memory_limit, sizing
from roost.render.knob import Knob, literal


def knobs(pool: Pool, group: Group, collectors: Sequence[str] = ()) -> Iterator[Knob]:
    if "manager" in group.roles:
        yield from _placement(pool)
    yield from fairshare.knobs(pool, group)
    yield from availability.knobs(pool, group, collectors)
    yield from sizing.knobs(pool, group)
    yield from desktop.knobs(group)
    yield from memory_limit.knobs(pool, group)
    yield from job_limits.knobs(pool, group)


def _placement(pool: Pool) -> Iterator[Knob]:
    if pool.scheduling.placement == "pack":
        yield Knob("NEGOTIATOR_DEPTH_FIRST", True, "Pack: fill the fullest node, so that others can empty.")
        fullness = "- Cpus"
    else:
        yield Knob("NEGOTIATOR_DEPTH_FIRST", False, "Spread: each job goes to the emptiest node.")
        fullness = "+ 1e4 * Cpus / TotalSlotCpus"
    # Small weights, because the negotiator compares ranks in single precision.
    terms = [
        "1e6 * My.Rank - 4e5 * (RemoteOwner isnt undefined)",
        *_avoid("2e5", list(pool.elastic_groups), pool),
        *_avoid("1e5", [name for name, group in pool.groups.items() if group.policy == "desktop"], pool),
        "- 5e4 * ((My.TotalGpus ?: 0) > 0)",
        fullness,
    ]
    reason = (
        "In order: a node's own RANK; preempt nobody; servers before desktops before elastic nodes;\n"
        "keep GPU nodes for last; and only then the placement."
    )
    yield Knob("NEGOTIATOR_PRE_JOB_RANK", " ".join(terms), reason)


def _avoid(weight: str, groups: list[str], pool: Pool) -> Iterator[str]:
    if 0 < len(groups) < len(pool.with_role("execute")):
        yield f"- {weight} * (member(My.RoostGroup, {{{', '.join(map(literal, groups))}}}) =?= true)"
