"""Keeps spending within the daily and monthly budgets, without starting work that the money would not end.

Machines bought for the whole queue would use a budget up before any long job had ended. So the pool
costs no more an hour than it could keep up for as long as its jobs may run. Nodes close to new jobs
when the rest is needed for those that run, and under "evict" they are deleted just before it is gone.
"""

import math
from collections.abc import Iterator

from roost.model.plan import Closure, Proof, Removal
from roost.model.pool_view import NodeState
from roost.model.snapshot import Cause, Phase, Snapshot
from roost.model.spending import Balance, BudgetPeriod, Spending
from roost.model.supply import InstanceState
from roost.planner import meter
from roost.planner.fleet import Fleet, Member
from roost.planner.guards import Block
from roost.planner.timers import Timers
from roost.poolfile import Pool

_UNKNOWN_RUN_S = 86_400
"""How long jobs are provided for until they have been seen to end."""
_SHORTEST_RUN_S = 7200
_RUN_MARGIN = 3
"""After that, for this many times the longest run seen."""
_NEARLY_WHOLE = 0.9


class Purse:
    """The budgets, as one decision draws on them."""

    def __init__(self, snapshot: Snapshot, pool: Pool, fleet: Fleet, timers: Timers) -> None:
        self._timers = timers
        self._reading = meter.read(snapshot, pool, fleet)
        self._per_hour = self._reading.per_hour
        self._hard = pool.limits.over_budget == "evict"
        self._stopping_s = 2 * pool.tick.total_seconds() + (5 if pool.local else meter.LEAST_BILLED_S)
        """From the last tick that lets a machine run until it is no longer billed."""
        self._billed = [m for m in fleet.members if meter.is_billed(m)] if pool.limits.budgets else []
        self._queued = [m for m in fleet.members if m.record.phase is Phase.QUEUED and m.record.cost_per_hour]
        self._promised = sum(member.record.cost_per_hour for member in self._queued)
        """What the machines in a provider's queue will cost an hour, once they are granted."""
        self._stretched = False
        self.balances = tuple(
            self._balance(period, pool.limits.budgets[period.key])
            for period in BudgetPeriod
            if period.key in pool.limits.budgets
        )
        self.exhausted = next((each for each in reversed(self.balances) if self._is_spent(each)), None)
        """Of those that are used up, the one that renews last."""
        self._horizon_s = self._horizon()
        if self.balances:
            # What is affordable changes with the time alone. The steps fall on each midnight.
            step_s = meter.RUN_STEP_S if self._billed else 86_400 if self.exhausted else 3600
            if self._billed or any(queue.shapes for queue in getattr(snapshot.view, "queues", ())):
                timers.passed((timers.now // step_s + 1) * step_s)

    @property
    def spending(self) -> Spending:
        """The reading, with what this decision has bought."""
        unchanged = self._per_hour == self._reading.per_hour
        return self._reading if unchanged else self._reading.as_of(self._timers.now, self._per_hour)

    def room(self, price: float) -> tuple[int, Block]:
        """How many more machines at this price may be bought, and the budget that stops the next."""
        if self.exhausted:
            return 0, Block(Cause.BUDGET, _used_up(self.exhausted))
        balance = min(self.balances, key=self._pace)
        nodes = int(max(0, min((self._pace(balance) - self._per_hour - self._promised) / price + 1e-9, 1e9)))
        empty = not (self._per_hour or self._promised)
        if self._stretched and empty and all(self._lasts(price, b) for b in self.balances):
            nodes = max(nodes, 1)
        return nodes, Block(Cause.BUDGET, _rationed(balance))

    def stretch(self) -> bool:
        """Lets an empty pool buy one machine that it could not keep up. False if that changes nothing."""
        before, self._stretched = self._stretched, True
        return bool(self.balances) and not (before or self._per_hour or self.exhausted)

    def spend(self, cost_per_hour: float) -> None:
        self._per_hour += cost_per_hour

    def retire(self) -> None:
        """Marks the nodes that are to take no more jobs, and to go once they are empty."""
        for member, why in self._unaffordable():
            member.retiring, member.closing = why, True

    def closures(self, paused: set[str]) -> Iterator[Closure]:
        for member in self._billed:
            node = member.node
            ours = member.alive and not member.untouchable and member.record.group not in paused
            if member.closing and ours and node and node.claims and node.state is not NodeState.DRAINING:
                yield Closure(node, member.retiring)

    def evictions(self) -> list[Removal]:
        """A hard cap outranks a pause, a person's drain and every doubt about what runs.

        Queued machines go too, or they would be granted the room that the others leave.
        """
        if not (self._hard and self.exhausted):
            return []
        reason = _used_up(self.exhausted)
        queued = (m for m in self._queued if m.instance and m.instance.state is InstanceState.QUEUED)
        return [
            Removal(member.provider, member.instance, member.node, Proof.WAIVED, reason)
            for member in (*queued, *self._billed)
            if member.instance and member.instance.state is not InstanceState.DELETING
        ]

    def holds(self) -> list[str]:
        return [f"not buying: {_used_up(self.exhausted)}"] if self.exhausted else []

    def _balance(self, period: BudgetPeriod, limit: float) -> Balance:
        now, reading = self._timers.now, self._reading
        (began, renews), spent = period.around(now), reading.spent(period, now)
        forecast = spent + reading.per_hour * (renews - now) / 3600
        assumed = reading.guessed_at is not None and reading.guessed_at >= began
        return Balance(period, limit, spent, forecast, renews, assumed)

    def _usable(self, balance: Balance, per_hour: float) -> float:
        """A hard cap keeps back what the machines cost while they are being stopped."""
        return balance.left - (per_hour * self._stopping_s / 3600 if self._hard else 0)

    def _is_spent(self, balance: Balance) -> bool:
        if not self._per_hour or balance.forecast <= balance.limit + 1e-9:
            return balance.left <= 0
        lasts_s = 3600 * self._usable(balance, self._per_hour) / self._per_hour
        return self._timers.passed(self._timers.now + lasts_s)

    def _horizon(self) -> float:
        """How long the jobs that start now may run. Ended jobs tell, once they are as many as run."""
        running = sum(len(member.node.claims) for member in self._billed if member.node)
        ended = sum(member.record.jobs_started for member in self._billed) - running
        least_s = _SHORTEST_RUN_S if ended >= max(1, running) else _UNKNOWN_RUN_S
        return max(least_s, _RUN_MARGIN * self._reading.longest_run_s)

    def _pace(self, balance: Balance, run_s: float | None = None) -> float:
        """The cost per hour that this budget, and then the next, could bear for that long."""
        run_s, rest_s = run_s or self._horizon_s, balance.renews - self._timers.now
        began, ends = balance.period.around(balance.renews)
        next_s = min(run_s - rest_s, ends - began)
        return 3600 * min(
            balance.left / min(run_s, rest_s), balance.limit / next_s if next_s > 0 else math.inf
        )

    def _lasts(self, price: float, balance: Balance) -> bool:
        """Whether one machine would last for a run, or has as good a chance as it will ever get."""
        if self._usable(balance, 2 * price) <= 0:
            return False
        run_s = max(self._reading.longest_run_s, meter.RUN_STEP_S)
        return price <= self._pace(balance, run_s) or balance.left >= _NEARLY_WHOLE * balance.limit

    def _unaffordable(self) -> Iterator[tuple[Member, str]]:
        if self.exhausted:
            yield from ((member, _used_up(self.exhausted)) for member in (*self._billed, *self._queued))
        elif self._billed and (run_s := self._reading.longest_run_s):
            run_s += self._stopping_s
            balance = min(self.balances, key=lambda each: self._pace(each, run_s))
            rest_s = balance.renews - self._timers.now
            if self._per_hour * min(run_s, rest_s) / 3600 <= balance.left + 1e-9:
                return
            # The oldest that could run until it renews stay open. So does a lone one that has had no job.
            kept = 0.0
            for member in self._billed:
                kept += member.record.cost_per_hour
                untried = member is self._billed[0] and not member.record.worked
                if kept * rest_s / 3600 > balance.left and not untried:
                    yield member, f"the rest of {_name(balance)} is kept for the jobs that run"


def _name(balance: Balance) -> str:
    return f"limits.{balance.period.key} ({balance.limit:g})"


def _used_up(balance: Balance) -> str:
    how = "is taken as spent, since its record was lost" if balance.assumed else "is spent"
    return f"{_name(balance)} {how}; it renews at {balance.renewal}"


def _rationed(balance: Balance) -> str:
    return (
        f"the rest of {_name(balance)} would not keep another node until its jobs end;"
        f" it renews at {balance.renewal}"
    )
