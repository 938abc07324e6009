"""The breaker for jobs that do not start on the nodes that were bought for them.

The fault may lie with one user's jobs, so it is they that rest, and not the machine type.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from roost.model.pool_view import Shape
from roost.model.snapshot import Cause, Rest
from roost.model.supply import Offering
from roost.planner.demand import Demand, Load, Part, size_of
from roost.planner.fleet import EMPTY, Fleet, Member
from roost.planner.guards import Block, Guards
from roost.planner.timers import Timers
from roost.units import format_span

_PREFIX = "jobs "


def _name(queue: str, shape: Shape) -> str:
    return f"{_PREFIX}{queue} {shape.user} {tuple(shape.request)}"


def note_unclaimed(guards: Guards, timers: Timers, member: Member, load: Load, waited: timedelta) -> None:
    """Blames the jobs that the node is kept for, once it has stood empty for that long."""
    if all(shape.not_before > timers.now for demand, _ in load for _, shape, _ in demand.parts):
        member.record = member.record._replace(since=timers.now)  # None of them may start yet.
    if not timers.passed(member.record.since + waited.total_seconds()):
        return
    group = member.record.group
    detail = f"a matching node of {group} stood empty for {format_span(waited)} and these jobs did not start"
    block = Block(Cause.UNCLAIMED, f"{detail}; run `roost why` on one of them")
    for demand, _ in load:
        for queue, shape, _ in demand.parts:
            guards.strike(f"{_name(queue, shape)}\n{group}/", group, block)


def note_misfits(guards: Guards, fleet: Fleet, parts: Sequence[Part]) -> None:
    """Find jobs that match what an offering should advertise, and not what its new nodes do advertise."""
    fresh = {
        (member.offering, member.node.kind)
        for member in fleet.members
        if member.record.phase in EMPTY and not member.record.worked and member.node and member.offering
        if not member.outdated and not member.untouchable and not member.node.drain_reason
        if not member.aged
    }
    for offering, kind in fresh:
        key, scope = offering.key, f"{offering.group}/{offering.machine}/"
        block = Block(
            Cause.UNCLAIMED, f"a new node of {key} does not match these jobs; run `roost why` on one"
        )
        for queue, shape, _ in parts:
            if key in shape.fits and kind not in shape.fits:
                guards.strike(f"{_name(queue, shape)}\n{scope}", offering.group, block)


def demands(
    parts: Iterable[Part], guards: Guards, fleet: Fleet, offerings: Sequence[Offering]
) -> list[Demand]:
    """Shapes merged where they fit the same machines alike, less the machines that they rest from."""
    suspects: dict[str, list[tuple[str, Rest]]] = {}
    for key, rest in guards.rests.items():
        if key.startswith(_PREFIX):
            suspects.setdefault(key.rpartition("\n")[0], []).append((key, rest))
    alike: dict[tuple[object, ...], list[Demand]] = {}
    for part in parts:
        queue, shape, jobs = part
        name = _name(queue, shape) if suspects else ""
        rests = suspects.get(name, [])
        size = size_of(next(iter(shape.fits.values())))
        peers = alike.setdefault((size, len(shape.fits), name if rests else ""), [])
        # Only the last few are compared, which keeps this linear; one that is missed is merely not merged.
        demand = next((each for each in peers[-4:] if _same_fits(each.parts[0][1], shape)), None)
        if demand is None:
            peers.append(demand := Demand(shape.fits, size))
            if rests:
                _restrict(demand, rests, guards, fleet, offerings)
        demand.count += jobs
        demand.parts.append(part)
    return [demand for peers in alike.values() for demand in peers]


def _restrict(
    demand: Demand, rests: list[tuple[str, Rest]], guards: Guards, fleet: Fleet, offerings: Sequence[Offering]
) -> None:
    scopes = tuple(key.rpartition("\n")[2] for key, _ in rests if guards.resting(key))
    barred = {offering.key for offering in offerings if offering.key.startswith(scopes)}
    barred.update(m.node.kind for m in fleet.members if m.node and m.record.offering.startswith(scopes))
    demand.fits = {kind: takes for kind, takes in demand.fits.items() if kind not in barred}
    latest = max((rest for _, rest in rests), key=lambda rest: rest.since)
    demand.barred = Block(latest.cause, latest.detail)
    demand.allowance = guards.slow_start(latest)


def _same_fits(one: Shape, other: Shape) -> bool:
    return one.fits is other.fits or one.fits == other.fits
