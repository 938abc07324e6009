"""Gives the room on nodes that run, or are booting, to waiting jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from roost.model.plan import Shortfall
from roost.model.pool_view import NodeState
from roost.model.reserve import reserves
from roost.model.resources import Resources
from roost.model.snapshot import Phase
from roost.planner import unclaimed
from roost.planner.demand import Backlog, Load
from roost.planner.fleet import UNBORN, Fleet, Member
from roost.planner.guards import Guards
from roost.planner.timers import Timers
from roost.poolfile import Pool

_FILLING_S = 30
"""How long the jobs that a new node was bought for take to start on it."""


@dataclass(slots=True)
class _Room:
    """What is free on one node that runs or boots."""

    kind: str
    free: Resources
    member: Member | None = None
    jobs: int = 0
    """Those that this plan has seated there."""

    def total(self) -> Resources:
        member = self.member
        if member and member.node:
            return member.node.total
        return member.offering.resources if member and member.offering else self.free


def _bulk(total: Resources) -> tuple[int, int]:
    return total.gpus, total.cpus


class Seating:
    """Fills the free room of existing nodes from a backlog."""

    def __init__(
        self, pool: Pool, fleet: Fleet, guards: Guards, timers: Timers, patient: Sequence[Shortfall]
    ) -> None:
        self._patient = {id(each.shape): each.jobs for each in patient}
        """By shape: the jobs that are given no room, and will take any that is left."""
        self.reserves = reserves(pool)
        self._pool = pool
        self._guards = guards
        self._timers = timers
        # The site's own nodes first, since they cost nothing more.
        own = (node for node in fleet.fixed if node.state in (NodeState.IDLE, NodeState.BUSY))
        self._rooms = [*(_Room(node.kind, node.free) for node in own if node.free.cpus > 0), *_rooms(fleet)]
        self._stalled = [room for room in self._rooms if room.member and room.member.stalled]
        self._rooms = [room for room in self._rooms if not (room.member and room.member.stalled)]
        self._passed_over: list[_Room] = []

    def seat(self, backlog: Backlog) -> None:
        """Jobs that would keep a dear node running, where a cheap one would do, are left for the market."""
        self._passed_over = []
        for room in self._rooms:
            if backlog.jobs and (load := backlog.fill(room.kind, room.free)):
                if (welcome := self._welcome(room, backlog, load)) != load:
                    self._passed_over.append(room)
                self._seat(room, backlog, welcome)
        self._passed_over.sort(key=lambda room: _bulk(room.total()), reverse=True)

    def seat_as_last_resort(self, backlog: Backlog, no_larger_than: Resources | None = None) -> bool:
        """On the nodes that `seat` passed over, for jobs that get none smaller. Whether any was seated."""
        waiting = backlog.jobs
        while backlog.jobs and self._passed_over:
            if no_larger_than and _bulk(self._passed_over[-1].total()) > _bulk(no_larger_than):
                break
            room = self._passed_over.pop()
            self._seat(room, backlog, backlog.fill(room.kind, room.free))
        return backlog.jobs < waiting

    def seat_on_stalled(self, backlog: Backlog) -> None:
        """Machines that have been queued for too long are kept for the jobs that no other group took."""
        for room in self._stalled:
            if backlog.jobs:
                self._seat(room, backlog, backlog.fill(room.kind, room.free))

    def vacancies(self) -> dict[str, list[Resources]]:
        """By kind of node: the room that is left, but for any that another one would hold."""
        largest: dict[str, list[Resources]] = {}
        for kind, free in sorted({(room.kind, room.free) for room in self._rooms}, reverse=True):
            if free.cpus > 0 and not any(other.holds(free) for other in largest.get(kind, ())):
                largest.setdefault(kind, []).append(free)
        return largest

    def _seat(self, room: _Room, backlog: Backlog, load: Load) -> None:
        if not load:
            return
        member = room.member
        room.jobs += _jobs(load)
        backlog.take(load)
        for demand, jobs in load:
            room.free = room.free.minus(demand.fits[room.kind], jobs)
        if member:
            member.wanted = True
            if member.record.phase is Phase.WANTED:
                timeout = self._pool.scaling.claim_timeout
                unclaimed.note_unclaimed(self._guards, self._timers, member, load, timeout)

    def _welcome(self, room: _Room, backlog: Backlog, load: Load) -> Load:
        """What is to go into the room instead of `load`, which is all that fits."""
        member = room.member
        if member is None:
            return load
        node, total = member.node, room.total()
        if total.gpus:
            unused = room.free.gpus == total.gpus and not member.wanted
            return [] if unused and not load[0][0].fits[room.kind].gpus else load
        rule = self.reserves.get(member.record.group)
        if rule is None:
            return load
        running = room.jobs + (len(node.claims) if node else 0)
        new = node is None or not self._timers.passed(node.started + rule.first_pick_s + _FILLING_S)
        # A new node takes any job that has waited for it, in any order.
        if new and not rule.is_small(total, load[-1][0].fits[room.kind], running + self._takers(load) - 1):
            return load
        welcome = backlog.fill(
            room.kind,
            room.free,
            refuses=lambda job, before: rule.is_small(total, job, running + _jobs(before)),
        )
        member.oversized = new and not running and not welcome
        return welcome

    def _takers(self, load: Load) -> int:
        shapes = (shape for demand, _ in load for _, shape, _ in demand.parts) if self._patient else ()
        return _jobs(load) + sum(self._patient.get(id(shape), 0) for shape in shapes)


def _jobs(load: Load) -> int:
    return sum(jobs for _, jobs in load)


def _rooms(fleet: Fleet) -> Iterator[_Room]:
    """Of elastic nodes, in the order in which jobs should use them, so that the last can be let go."""
    empty: list[_Room] = []
    booting: list[_Room] = []
    drained: list[_Room] = []
    queued: list[_Room] = []
    for member in fleet.members:
        node = member.node
        if not member.alive or member.untouchable:
            continue
        if node is None:
            # An outdated one may be the failed trial of a file that has since been mended.
            expected = member.record.phase in UNBORN and not member.overdue and not member.outdated
            if expected and member.offering:
                rooms = queued if member.record.phase is Phase.QUEUED else booting
                rooms.append(_Room(member.record.offering, member.offering.resources, member))
        elif member.record.phase is Phase.BUSY:
            # An idle claim is used again or given back sooner than a node could boot.
            free = node.free
            if node.idle_claims.cpus and node.state is NodeState.BUSY:
                free = Resources(*map(min, free.plus(node.idle_claims), node.total))
            if free.cpus > 0:
                yield _Room(node.kind, free, member)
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
    yield from (*empty, *booting, *drained, *queued)
