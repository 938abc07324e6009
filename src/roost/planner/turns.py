"""Gives new jobs a moment to get a turn on the busy nodes, before any is bought for them.

Many jobs take seconds. Those that wait behind them have started long before a new node could join.
"""

import statistics
from collections.abc import Mapping

from roost.model.plan import Shortfall
from roost.model.reserve import Reserve
from roost.model.snapshot import Cause, Phase
from roost.planner.demand import Backlog, Demand
from roost.planner.fleet import Fleet, Member
from roost.planner.guards import Block
from roost.planner.timers import Timers
from roost.poolfile import Pool

_SHARE_OF_A_BOOT = 1 / 3
_LONGEST_S = 30
_BLOCK = Block(Cause.JUST_SUBMITTED, "a busy node may have room for them sooner than a new one could boot")


def hold_back(
    backlog: Backlog, pool: Pool, fleet: Fleet, rules: Mapping[str, Reserve], timers: Timers
) -> list[Shortfall]:
    """Takes those jobs out of the backlog."""
    recent = [
        (demand, queued)
        for demand in backlog.demands
        if demand.count and (queued := _submitted_since(demand, timers.now - _LONGEST_S))
    ]
    if not recent:
        return []
    wait_s = min(_LONGEST_S, _SHARE_OF_A_BOOT * statistics.median(fleet.boots_s(pool) or [0]))
    held: list[Shortfall] = []
    for demand, queued in recent:
        jobs = min(demand.count, sum(jobs for at, jobs in queued if not timers.passed(at + wait_s)))
        if jobs and any(_has_turns(member, demand, rules) for member in fleet.members):
            held += demand.shortfalls(_BLOCK, jobs)
            backlog.take([(demand, jobs)])
    return held


def _submitted_since(demand: Demand, since: float) -> list[tuple[float, int]]:
    """Patient jobs have had their wait already."""
    shapes = (shape for _, shape, _ in demand.parts if not shape.patience)
    return [(at, jobs) for shape in shapes for at, jobs in shape.queued if at > since]


def _has_turns(member: Member, demand: Demand, rules: Mapping[str, Reserve]) -> bool:
    """Whether it is a paid node that would take such a job in the place of one of its own."""
    node, record = member.node, member.record
    if not node or record.phase is not Phase.BUSY or not record.cost_per_hour or member.untouchable:
        return False
    takes, rule = demand.fits.get(node.kind), rules.get(record.group)
    return takes is not None and not (rule and rule.is_small(node.total, takes, len(node.claims) - 1))
