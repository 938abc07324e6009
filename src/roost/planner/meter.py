"""Counts what the machines have cost since the last tick. What is not known is taken to be the worse."""

import math

from roost.model.snapshot import Phase, Snapshot
from roost.model.spending import BudgetPeriod, Spending
from roost.model.supply import InstanceState
from roost.planner.fleet import Fleet, Member
from roost.poolfile import Pool

LEAST_BILLED_S = 60
"""A cloud bills a machine for this long, however soon it goes."""
RUN_STEP_S = 300
"""The ages of claims are noted in these steps, so that the reading does not change on each tick."""
_RUN_KEPT_S = 86_400
_UNBILLED = (InstanceState.STOPPED, InstanceState.FAILED, InstanceState.QUEUED)


def is_billed(member: Member) -> bool:
    """One that is not listed may exist."""
    instance = member.instance
    running = instance is None or not (instance.state in _UNBILLED or instance.halted)
    return running and member.record.cost_per_hour > 0


def is_lost(snapshot: Snapshot) -> bool:
    """With no reading, a machine that we do not remember shows that the pool is not new."""
    memory = snapshot.memory
    return memory.spending is None and (
        memory.spending_lost or any(each.id not in memory.records for each in snapshot.instances)
    )


def read(snapshot: Snapshot, pool: Pool, fleet: Fleet) -> Spending:
    """The reading brought up to date: the same one, unless something has changed."""
    now, last = snapshot.now, snapshot.memory.spending
    billed = [member.record for member in fleet.members if is_billed(member)]
    per_hour = math.fsum(record.cost_per_hour for record in billed)
    rounding = 0.0 if pool.local else _rounded_up(snapshot, fleet)
    if last is None or rounding or not math.isclose(per_hour, last.per_hour) or last.at > now:
        since, totals = last.at if last else -math.inf, []
        for period in BudgetPeriod:
            start = max(since, period.around(now)[0])
            # Machines that went are charged until now; those that we knew nothing of, since they came.
            seen = sum(each.cost_per_hour * max(0, now - max(start, each.launched)) for each in billed) / 3600
            if last:
                before = last._replace(per_hour=0.0).spent(period, now)
                totals.append(max(last.spent(period, now), before + seen) + rounding)
            else:
                totals.append(max(seen, _worst(period, snapshot, pool) if is_lost(snapshot) else 0))
        last = last or Spending(now, guessed_at=now if is_lost(snapshot) and pool.limits.budgets else None)
        last = last._replace(at=now, day=totals[0], month=totals[1], per_hour=per_hour)
    return _with_runs(last, fleet, now) if pool.limits.budgets else last


def _rounded_up(snapshot: Snapshot, fleet: Fleet) -> float:
    """The rest of the first minute, for machines that have just gone or stopped within it."""
    present, total = {member.id: member.instance for member in fleet.members}, 0.0
    for name, record in snapshot.memory.records.items():
        if (left_s := record.launched + LEAST_BILLED_S - snapshot.now) <= 0:
            continue
        if record.phase is Phase.LEAVING:
            ended = name not in present and record.worked
        else:
            instance = present.get(name)
            stopped = instance is not None and (instance.state is InstanceState.STOPPED or instance.halted)
            ended = stopped and record.phase is not Phase.QUEUED
        total += record.cost_per_hour * left_s / 3600 if ended else 0
    return total


def _worst(period: BudgetPeriod, snapshot: Snapshot, pool: Pool) -> float:
    """The most that the limits would have let the pool spend so far. Nothing, if no budget asks."""
    limits = pool.limits
    if period.key not in limits.budgets:
        return 0.0
    hours = (snapshot.now - period.around(snapshot.now)[0]) / 3600
    bounds = [limits.budgets[period.key]]
    if limits.max_cost_per_hour is not None:
        bounds.append(limits.max_cost_per_hour * hours)
    if limits.max_cost_per_day is not None:
        bounds.append(limits.max_cost_per_day * (hours // 24 + 1))
    return min(bounds)


def _with_runs(spending: Spending, fleet: Fleet, now: float) -> Spending:
    oldest = min(
        (
            max(claim.since, member.record.launched)
            for member in fleet.members
            if member.node and is_billed(member)
            for claim in member.node.claims
        ),
        default=None,
    )
    run_s = 0.0 if oldest is None else (max(0, now - oldest) // RUN_STEP_S + 1) * RUN_STEP_S
    forgotten = spending.longest_run_s and now > spending.longest_run_at + _RUN_KEPT_S
    if run_s > spending.longest_run_s or forgotten:
        return spending._replace(longest_run_s=run_s, longest_run_at=now)
    return spending
