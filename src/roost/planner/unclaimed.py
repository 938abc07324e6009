"""A purchase must lead to work. Jobs whose nodes do none rest, and then get one node at a time.

The fault may lie with one user's jobs, so it is they that rest, and not the machine type.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

from roost.model.false_starts import AT_ONCE_S
from roost.model.pool_view import PoolView, Shape
from roost.model.snapshot import Cause, Phase, Rest
from roost.model.supply import Offering
from roost.planner.demand import Demand, Load, Part, size_of
from roost.planner.fleet import EMPTY, Fleet, Member
from roost.planner.guards import Block, Guards
from roost.planner.timers import Timers
from roost.units import format_span

_PREFIX = "jobs "
_WASTED_ROUNDS = 3
"""Jobs often find room elsewhere while their node boots, but not this often in a row and unseen."""
_SUSPECT = Block(Cause.FAILING, "these jobs failed as soon as they started, so they get one node at a time")


def _name(queue: str, shape: Shape) -> str:
    return f"{_PREFIX}{queue} {shape.user} {tuple(shape.request)} {shape.needs}"


def asker(lead: Demand | None) -> str:
    """For `Record.asked_by`."""
    return _name(*lead.parts[-1][:2]) if lead else ""


def note_wasted(guards: Guards, fleet: Fleet, view: PoolView, is_spare: Callable[[Member], bool]) -> None:
    """Counts the nodes that have done no work against the shapes that asked for them."""
    unused = []
    for member in fleet.members:
        record = member.record
        excused = member.retiring or member.outdated or member.untouchable
        if record.asked_by and record.worked:
            guards.rests.pop(f"wasted {record.asked_by}", None)
            member.record = record._replace(asked_by="")
        elif record.asked_by and record.phase in (Phase.IDLE, Phase.QUEUED) and not excused:
            unused.append(member)
    if unused:
        _blame_askers(guards, unused, view, is_spare)


def _blame_askers(
    guards: Guards, unused: Sequence[Member], view: PoolView, is_spare: Callable[[Member], bool]
) -> None:
    waiting: dict[str, list[Shape]] = {}
    for queue in view.queues:
        for shape in queue.shapes:
            waiting.setdefault(_name(queue.name, shape), []).append(shape)
    at_work = {claim.user for node in view.nodes for claim in node.claims}
    for member in unused:
        name, group = member.record.asked_by, member.record.group
        block = Block(Cause.UNCLAIMED, f"nodes of {group} were bought for these jobs, and did no work")
        if name in waiting:
            if not member.node or any(member.node.kind in shape.fits for shape in waiting[name]):
                continue  # If they leave it empty, `note_unclaimed` finds that.
            if member.aged and any(member.record.offering in shape.fits for shape in waiting[name]):
                continue  # It has too little time left for them, and a new one would have enough.
            # If they now match nothing at all, another machine type would do no better.
            machine = member.record.offering.rpartition("/")[0]
            scope = f"{machine}/" if any(shape.fits for shape in waiting[name]) else ""
            guards.strike(f"{name}\n{scope}", group, block)
        elif not is_spare(member):
            continue
        elif not any(f" {user} (" in name for user in at_work):
            before = guards.rests.get(f"wasted {name}")
            new_round = before is None or member.record.launched >= before.since
            if new_round and guards.tally(f"wasted {name}", group, block) >= _WASTED_ROUNDS:
                guards.strike(f"{name}\n", group, block)  # From every group: no machine is at fault.
        member.record = member.record._replace(asked_by="")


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
        (member.offering, member.node.kind, member.node.broken)
        for member in fleet.members
        if member.record.phase in EMPTY and not member.record.worked and member.node and member.offering
        if not member.outdated and not member.untouchable and not member.node.drain_reason
        if not member.aged
    }
    for offering, kind, broken in fresh:
        key, scope = offering.key, f"{offering.group}/{offering.machine}/"
        fault = f"can run no job: {broken}" if broken else "does not match these jobs; run `roost why` on one"
        block = Block(Cause.UNCLAIMED, f"a new node of {key} {fault}")
        for queue, shape, _ in parts:
            if key in shape.fits and kind not in shape.fits:
                guards.strike(f"{_name(queue, shape)}\n{scope}", offering.group, block)


def demands(
    parts: Iterable[Part], guards: Guards, fleet: Fleet, offerings: Sequence[Offering], timers: Timers
) -> list[Demand]:
    """Shapes merged where they fit the same machines alike, less the machines that they rest from."""
    suspects: dict[str, list[tuple[str, Rest]]] = {}
    for key, rest in guards.rests.items():
        if key.startswith(_PREFIX):
            suspects.setdefault(key.rpartition("\n")[0], []).append((key, rest))
    alike: dict[tuple[object, ...], list[Demand]] = {}
    tried: set[str] = set()
    for part in parts:
        queue, shape, jobs = part
        name = _name(queue, shape) if suspects else ""
        rests = suspects.get(name, [])
        suspect = shape.user if shape.false_starts else None
        size = size_of(next(iter(shape.fits.values())))
        peers = alike.setdefault((size, len(shape.fits), name if rests else "", suspect), [])
        # Only the last few are compared, which keeps this linear; one that is missed is merely not merged.
        demand = next((each for each in peers[-4:] if _same_fits(each.parts[0][1], shape)), None)
        if demand is None:
            peers.append(demand := Demand(shape.fits, size))
            if rests:
                _restrict(demand, rests, guards, fleet, offerings)
            elif suspect is not None:
                demand.barred = _SUSPECT
                demand.allowance = 0 if suspect in tried else _slow_start(shape, fleet, timers.now)
                tried.add(suspect)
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
    demand.allowance = min(guards.slow_start(rest) for _, rest in rests)


def _slow_start(shape: Shape, fleet: Fleet, now: float) -> int:
    """One node more than those on which the user's jobs have lasted, less those that have yet to show it."""
    allowance = 1
    for member in fleet.members:
        if member.alive and member.record.offering in shape.fits:
            claims = [c.since for c in member.node.claims if c.user == shape.user] if member.node else []
            if claims and min(claims) + AT_ONCE_S <= now:
                allowance += 1
            elif claims or not member.record.worked:
                allowance -= 1
    return max(0, allowance)


def _same_fits(one: Shape, other: Shape) -> bool:
    return one.fits is other.fits or one.fits == other.fits
