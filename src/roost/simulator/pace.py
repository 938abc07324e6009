"""Which of the controller's ticks a simulation can leave out."""

from collections import Counter

from roost.model.plan import Cause, Plan
from roost.simulator.batch import SimulatedBatch
from roost.simulator.provider import SimulatedProvider

_NODES_A_TICK, _SHAPES_A_TICK = 100, 20
"""While a limit binds, a tick is left out for every so many nodes, and for every so many shapes."""
_LIMITS = frozenset({Cause.GROUP_SIZE, Cause.MAX_CPUS, Cause.MAX_COST, Cause.QUOTA, Cause.MAX_JOBS_RUNNING})


class TickPace:
    """Says when the controller must tick. A tick takes long in a large pool, and a long log has many.

    Ticks that could decide nothing are left out, which changes no result. So are most ticks of a large pool
    that a limit keeps from growing, for as long as all its nodes are busy.
    """

    def __init__(self, batch: SimulatedBatch, provider: SimulatedProvider, tick_s: float) -> None:
        self._batch = batch
        self._provider = provider
        self._tick_s = tick_s
        self._plan = Plan(due=0)
        self._changes = self._upheavals = -1
        self._settled = False
        """The last tick held back no job and saw no empty node."""
        self._full_until = 0.0
        self._held: Counter[Cause] = Counter()
        self._waiting = 0

    def ticked(self, plan: Plan, now: float) -> None:
        batch = self._batch
        self._plan, self._waiting = plan, batch.waiting
        self._changes = batch.changes
        self._upheavals = batch.upheavals + self._provider.changes
        self._settled = not plan.shortfalls and not batch.empty_nodes
        self._held = Counter()
        for each in plan.shortfalls:
            self._held[each.cause] += each.jobs
        full = not _LIMITS.isdisjoint(self._held)
        ticks = len(batch.nodes) // _NODES_A_TICK + len(plan.shortfalls) // _SHAPES_A_TICK if full else 0
        self._full_until = now + ticks * self._tick_s

    def tick_matters(self, now: float) -> bool:
        batch, plan = self._batch, self._plan
        if plan.acts or plan.due <= now or self._upheavals != batch.upheavals + self._provider.changes:
            return True
        if self._changes == batch.changes:
            return False
        return now >= self._full_until if batch.waiting else bool(batch.empty_nodes or not self._settled)

    def due(self, now: float) -> float:
        """When a tick will matter even if nothing happens."""
        if self._plan.acts:
            return now
        put_off = self._changes != self._batch.changes and self._full_until > now
        return min(self._plan.due, self._full_until) if put_off else self._plan.due

    def held_back(self) -> dict[Cause, float]:
        """How many jobs wait for each cause. Between ticks, the causes keep their shares of the queue."""
        return {cause: jobs * self._batch.waiting / self._waiting for cause, jobs in self._held.items()}
