"""Drains nodes for jobs that others would keep out for ever: wide jobs, and those of a node's owners.

A drain evicts nothing, and ends as soon as the job has room or is gone. The node then keeps that room for
it for a while (`render/kept_room.py`). If no such job starts, that size rests, for longer each time.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from roost.model import room_drain
from roost.model.owners import owners_of
from roost.model.plan import Closure, Reopening, Shortfall
from roost.model.pool_view import Node, NodeState, PoolView, Shape
from roost.model.resources import Resources
from roost.model.snapshot import Cause
from roost.planner.guards import Block, Guards
from roost.planner.timers import Timers
from roost.poolfile import Pool

_NO_ROOM = (
    *(Cause.BUSY, Cause.GROUP_SIZE, Cause.OVERRIDE, Cause.MAX_CPUS, Cause.MAX_COST, Cause.BUDGET),
    *(Cause.QUOTA, Cause.STOCK_OUT, Cause.QUEUE_FULL),
)
_DRAINED_AT_MOST = 4
"""One node in this many may be draining for wide jobs at a time."""
_ARRIVING_S = 60
_NOTED_WITHIN_S = 6
"""A node notes what a drain is for when it next polls its policy."""


class RoomMaker:
    """Decides which of `nodes`, those that the controller may drain, are to begin or end a drain."""

    def __init__(
        self, pool: Pool, view: PoolView, nodes: Iterable[Node], guards: Guards, timers: Timers
    ) -> None:
        self._pool, self._view, self._guards, self._timers = pool, view, guards, timers
        self._owners = {name: owners_of(pool, group) for name, group in pool.groups.items() if group.owners}
        nodes = list(nodes)
        self._drained = [node for node in nodes if room_drain.request_in(node.drain_reason)]
        self._busy = [node for node in nodes if node.state is NodeState.BUSY]
        self._allowance = max(1, len(view.nodes) // _DRAINED_AT_MOST) - sum(
            node.group not in self._owners for node in self._drained
        )
        self.closures: list[Closure] = []
        self.reopenings: list[Reopening] = []

    def decide(self, shortfalls: Sequence[Shortfall]) -> None:
        self._forgive()
        if self._pool.jobs.drain_for_wide_jobs or self._owners:
            unserved = [each for each in shortfalls if each.cause in _NO_ROOM]
            for each in sorted(unserved, key=lambda each: (each.shape.queued[:1], each.queue)):
                self._serve(each.shape, each.jobs)
        for node in self._drained:
            request = room_drain.request_in(node.drain_reason)
            if request and self._available(node).holds(request):
                self._release(node)
            elif not self._view.silent_queues:
                self.reopenings.append(Reopening(node, "no job needs the room that it was making"))

    def _serve(self, shape: Shape, jobs: int) -> None:
        reason = room_drain.reason_for(shape.request)
        for node in [node for node in self._drained if node.drain_reason == reason]:
            if jobs > 0 and self._may_use(node, shape):
                self._drained.remove(node)
                jobs -= _places(node, shape)
                if self._available(node).holds(shape.fits[node.kind]):
                    self._release(node)
        if jobs <= 0 or self._guards.resting(reason):
            return
        wide = self._pool.jobs.drain_for_wide_jobs and not self._has_its_share(shape)
        useful = [
            node for node in self._busy if self._may_use(node, shape) and self._helps(node, shape, wide)
        ]
        for node in sorted(useful, key=lambda node: (self._lack(node, shape), node.name)):
            owned = node.group in self._owners
            if jobs > 0 and (owned or self._allowance > 0):
                self._allowance -= not owned
                self._busy.remove(node)
                jobs -= _places(node, shape)
                whose = f"a job of {shape.user.partition('@')[0]}"
                why = (
                    f"{whose}, an owner, waits behind guests" if owned else f"{whose} is too wide for any gap"
                )
                self.closures.append(Closure(node, why, reason))

    def _may_use(self, node: Node, shape: Shape) -> bool:
        """A guest's job must not close a node to its owners."""
        owners = self._owners.get(node.group or "")
        return node.kind in shape.fits and (owners is None or owners.include(shape.user, shape.account))

    def _helps(self, node: Node, shape: Shape, wide: bool) -> bool:
        takes, available = shape.fits[node.kind], self._available(node)
        lacks = not available.holds(takes)
        if wide and lacks and not all(available.plus(claim.resources).holds(takes) for claim in node.claims):
            return True
        if node.group not in self._owners or not node.claims:
            return False
        newest = max(node.claims, key=lambda claim: claim.since)
        if newest.ranked:  # While owners are the last to have got in, a drain would only be in their way.
            return False
        if not lacks:  # Guests may be evicted, but none is while new ones keep arriving.
            grace_s = self._pool.groups[node.group or ""].guest_grace.total_seconds()
            return not self._timers.passed(newest.since + min(grace_s, _ARRIVING_S))
        return _less(node, (claim.resources for claim in node.claims if claim.ranked)).holds(takes)

    def _available(self, node: Node) -> Resources:
        """What is free, and what an owner's job may take from guests whose grace is over."""
        if node.group not in self._owners:
            return _less(node, (claim.resources for claim in node.claims))
        grace_s = self._pool.groups[node.group or ""].guest_grace.total_seconds()
        safe = (c.resources for c in node.claims if c.ranked or not self._timers.passed(c.since + grace_s))
        return _less(node, safe)

    def _lack(self, node: Node, shape: Shape) -> float:
        """The share of the job that the node has yet to free."""
        pairs = zip(shape.fits[node.kind], self._available(node), strict=True)
        return max(1 - free / needed for needed, free in pairs if needed)

    def _has_its_share(self, shape: Shape) -> bool:
        """Or a stream of wide jobs would take the pool from users whom the negotiator puts first."""
        standings = self._view.standings
        own = standings.get(shape.account or shape.user)
        if not (own and own.cpus and own.priority):
            return False
        waiting = {
            each.account or each.user for queue in self._view.queues for each in queue.shapes if each.fits
        }
        weights = sum(
            1 / standings[name].priority for name in waiting if name in standings if standings[name].priority
        )
        share = sum(node.total.cpus for node in self._view.nodes) / own.priority / (weights or 1)
        return own.cpus + shape.request.cpus > share

    def _release(self, node: Node) -> None:
        if self._timers.passed(node.drain_began + _NOTED_WITHIN_S):
            self.reopenings.append(
                Reopening(node, "it has the room that it was making, and keeps it for that job")
            )
            block = Block(Cause.BUSY, f"{node.name} has made room for a job, which has yet to start")
            self._guards.strike(node.drain_reason, "", block)

    def _forgive(self) -> None:
        """Ends the rest of each size of which a job has started since."""
        for key, rest in list(self._guards.rests.items()):
            if request := room_drain.request_in(key):
                claims = (claim for node in self._view.nodes for claim in node.claims)
                if any(c.since >= rest.since - 1 and c.resources.holds(request) for c in claims):
                    del self._guards.rests[key]


def _less(node: Node, held: Iterable[Resources]) -> Resources:
    """A draining node advertises no room, so this is reckoned from its claims."""
    return Resources(*(max(0, amount) for amount in reduce(Resources.minus, held, node.total)))


def _places(node: Node, shape: Shape) -> int:
    """How many such jobs the node holds."""
    pairs = zip(node.total, shape.fits[node.kind], strict=True)
    return max(1, min(total // needed for total, needed in pairs if needed))
