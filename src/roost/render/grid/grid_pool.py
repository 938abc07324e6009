"""What a grid site adds to the pool's own configuration."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from roost.poolfile import Group, Pool
from roost.poolfile.grid import Benchmarks, Grid
from roost.render.grid import apel_reporting, gateway_host
from roost.render.knob import Knob, append, text
from roost.render.part import Part

_ACCOUNTED = (
    *("RoostVO", "RoutedFromJobId", "AllowedJobDuration", "AcctGroup", "AcctGroupUser", "AccountingGroup"),
    *(f"orig_AuthToken{name}" for name in ("Issuer", "Subject", "Groups")),
    *(f"orig_x509UserProxy{name}" for name in ("Subject", "FirstFQAN")),
)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    grid = pool.grid
    if grid is None:
        return
    if "execute" in group.roles and group.benchmarks:
        yield from _speed(grid, group.benchmarks)
    if "submit" in group.roles:
        reason = "Jobs record their node's speed."
        yield append("SYSTEM_JOB_MACHINE_ATTRS", ["ApelScaling", "ApelSpecs"], reason)
    if "gateway" in group.roles:
        yield from _behind_gateway(pool)
        yield from apel_reporting.knobs(grid, finished_jobs(pool))


def host_knobs(pool: Pool, group: Group, host: str) -> Iterator[Knob]:
    """For a host whose speed is not its group's."""
    if pool.grid and (benchmarks := group.overrides[host].benchmarks):
        yield from _speed(pool.grid, benchmarks)


def part(pool: Pool, group_name: str, collectors: Sequence[str] = ()) -> Part:
    if pool.grid and "gateway" in pool.groups[group_name].roles:
        listed = [host for group in pool.with_role("manager").values() for host in group.hosts]
        return gateway_host.part(pool, pool.grid, collectors or pool.htcondor.collectors or listed)
    return Part()


def finished_jobs(pool: Pool) -> PurePath:
    """Where a gateway's jobs wait to be accounted. In a local pool, all gateways share it."""
    return pool.state_dir / "accounting/finished" if pool.local else PurePath(apel_reporting.FINISHED_JOBS)


def _speed(grid: Grid, benchmarks: Benchmarks) -> Iterator[Knob]:
    # Constants, since a job records `undefined` for a formula that uses names which are not advertised.
    scores, average = benchmarks.scores, grid.benchmarks.scores if grid.benchmarks else {}
    specs = "; ".join(f"{name} = {score}" for name, score in scores.items())
    yield Knob(
        "ApelSpecs", f"[{specs}]", "The speed of one core, and how it compares with the site's average."
    )
    yield append("STARTD_ATTRS", ["ApelSpecs"])
    if shared := next((name for name in average if name in scores), None):
        yield Knob("ApelScaling", str(round(scores[shared] / average[shared], 6)))
        yield append("STARTD_ATTRS", ["ApelScaling"])


def _behind_gateway(pool: Pool) -> Iterator[Knob]:
    if not pool.local:
        yield Knob(
            "QUEUE_SUPER_USER_MAY_IMPERSONATE",
            ".*",
            "The router submits as the mapped accounts. A list would shut out other users' shadows,\n"
            "and the htcondor-ce package starts with no other value.",
        )
        yield Knob("USE_VOMS_ATTRIBUTES", True)
        yield Knob(
            "DELEGATE_JOB_GSI_CREDENTIALS", False, "Copy a pilot's proxy: a delegated one lasts a day."
        )
    yield Knob(
        "PER_JOB_HISTORY_DIR", text(finished_jobs(pool)), "Each finished job waits here to be accounted."
    )
    yield Knob(
        "PERIODIC_EXPR_INTERVAL", 1 if pool.local else 20, "A routed job leaves the queue at this check."
    )
    if pool.grid and any(route.pilots for route in pool.grid.routes):
        yield Knob("SHADOW_LAZY_QUEUE_UPDATE", False, "Note a pilot's start at once, or a crash forgets it.")
    yield append("IMMUTABLE_JOB_ATTRS", _ACCOUNTED, "What the router set is not the job's to change.")
