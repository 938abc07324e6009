"""Gives the room on nodes that run, or are booting, to waiting jobs."""

from collections.abc import Iterator
from dataclasses import dataclass

from roost.model.pool_view import NodeState
from roost.model.reserve import reserve
from roost.model.resources import Resources
from roost.model.snapshot import Phase
from roost.planner import unclaimed
from roost.planner.demand import Backlog
from roost.planner.fleet import UNBORN, Fleet, Member
from roost.planner.guards import Guards
from roost.planner.timers import Timers
from roost.poolfile import Pool


@dataclass(slots=True)
class _Room:
    kind: str
    free: Resources
    member: Member | None = None


class Seating:
    def __init__(self, pool: Pool, fleet: Fleet, guards: Guards, timers: Timers) -> None:
        self._pool = pool
        self._guards = guards
        self._timers = timers
        # The site's own nodes first, since they cost nothing more.
        own = (node for node in fleet.fixed if node.state in (NodeState.IDLE, NodeState.BUSY))
        self._rooms = [*(_Room(node.kind, node.free) for node in own if node.free.cpus > 0), *_rooms(fleet)]
        self._passed_over: list[_Room] = []

    def seat(self, backlog: Backlog) -> None:
        self._passed_over = []
        for room in self._rooms:
            if backlog.jobs:
                self._seat(room, backlog, last_resort=False)

    def seat_as_last_resort(self, backlog: Backlog) -> None:
        """For jobs that found no cheaper node: the large and the GPU nodes that `seat` passed over."""
        for room in self._passed_over:
            self._seat(room, backlog, last_resort=True)

    def vacancies(self) -> dict[str, list[Resources]]:
        """By kind of node: the room that is left, but for any that another one would hold."""
        largest: dict[str, list[Resources]] = {}
        for kind, free in sorted({(room.kind, room.free) for room in self._rooms}, reverse=True):
            if free.cpus > 0 and not any(other.holds(free) for other in largest.get(kind, ())):
                largest.setdefault(kind, []).append(free)
        return largest

    def _seat(self, room: _Room, backlog: Backlog, *, last_resort: bool) -> None:
        load, member = backlog.fill(room.kind, room.free), room.member
        if not load:
            return
        if member and not last_resort and self._too_good(member, room.free, load[0][0].fits[room.kind]):
            self._passed_over.append(room)
            return
        backlog.take(load)
        for demand, jobs in load:
            room.free = room.free.minus(demand.fits[room.kind], jobs)
        if member:
            member.wanted = True
            if member.record.phase is Phase.WANTED:
                timeout = self._pool.scaling.claim_timeout
                unclaimed.note_unclaimed(self._guards, self._timers, member, load, timeout)

    def _too_good(self, member: Member, free: Resources, largest: Resources) -> bool:
        """Whether jobs no larger than this would keep a dear node running where a cheap one would do."""
        record = member.record
        if member.wanted:
            return False
        if free.gpus and (member.node is None or free.gpus == member.node.total.gpus):
            return not largest.gpus
        if not record.worked or record.phase is not Phase.IDLE or record.group not in self._pool.groups:
            return False
        rule = reserve(self._pool, self._pool.groups[record.group])
        return bool(
            rule and rule.refuses(free, largest) and not self._timers.passed(record.since + rule.seconds)
        )


def _rooms(fleet: Fleet) -> Iterator[_Room]:
    """Of elastic nodes, in the order in which jobs should use them, so that the last can be let go."""
    empty: list[_Room] = []
    booting: list[_Room] = []
    drained: list[_Room] = []
    for member in fleet.members:
        node = member.node
        if not member.alive or member.untouchable:
            continue
        if node is None:
            # An outdated one may be the failed trial of a file that has since been mended.
            expected = member.record.phase in UNBORN and not member.overdue and not member.outdated
            if expected and member.offering:
                booting.append(_Room(member.record.offering, member.offering.resources, member))
        elif member.record.phase is Phase.BUSY:
            if node.free.cpus > 0:
                yield _Room(node.kind, node.free, member)
        elif member.retiring:
            continue
        elif node.state is NodeState.DRAINING:
            # It advertises no room, and has all of it once it is reopened.
            drained.append(_Room(node.kind, node.total, member))
        elif node.state is not NodeState.OWNER:
            empty.append(_Room(node.kind, node.free, member))
        elif not member.record.worked:
            # Its replacement would be closed too. Counted on, it opens or trips the guard on unclaimed nodes.
            booting.append(_Room(node.kind, node.total, member))
    # Nodes that have had no job yet keep the order of their launch, and so the packing that bought them.
    yield from (*empty, *booting, *drained)
