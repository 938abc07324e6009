"""The machines to ask for, each with its reason: for jobs, a group's minimum, a trial, or a lost request."""

from collections import Counter
from collections.abc import Sequence

from roost.model.plan import Launch
from roost.model.snapshot import Cause, Phase, Snapshot
from roost.model.supply import Offering
from roost.planner.budget import Budget
from roost.planner.fleet import EMPTY, RESEND_S, Fleet
from roost.planner.market import Purchase
from roost.planner.rollout import Rollout
from roost.planner.timers import Timers
from roost.poolfile import Pool
from roost.units import counted


class Launches:
    """Works out one decision's launches. Each kind counts the purchases of those before it."""

    def __init__(
        self, snapshot: Snapshot, pool: Pool, fleet: Fleet, rollout: Rollout, budget: Budget, timers: Timers
    ) -> None:
        self._offerings = snapshot.offerings
        self._pool = pool
        self._fleet = fleet
        self._rollout = rollout
        self._budget = budget
        self._timers = timers
        self.purchases: list[Purchase] = []
        self.holds: list[str] = []

    def repeats(self) -> list[Launch]:
        """Launches that a crash or a lost reply left in doubt. The same ids make them safe to send again."""
        doubtful: dict[Offering, list[str]] = {}
        for member in self._fleet.members:
            if member.record.phase is Phase.INTENDED and member.offering:
                group = member.record.group
                within = self._budget.nodes[group] <= self._budget.bounds(group)[1]
                within = within and not self._budget.pool_limit_passed(member.record)
                allowed = within and not self._budget.paused(group) and not member.closing
                if member.on_trial:  # It is sent with today's configuration, whatever it was first sent with.
                    allowed = allowed and member is self._rollout.trial_node(group)
                if allowed and not self._timers.passed(member.record.since + RESEND_S):
                    doubtful.setdefault(member.offering, []).append(member.id)
        reason = "an earlier request for them may not have arrived"
        return [Launch(offering, len(ids), reason, tuple(ids)) for offering, ids in doubtful.items()]

    def for_jobs(self, purchases: Sequence[Purchase]) -> list[Launch]:
        self.purchases += purchases
        nodes: Counter[Offering] = Counter()
        jobs: Counter[Offering] = Counter()
        for purchase in purchases:
            nodes[purchase.offering] += purchase.nodes
            jobs[purchase.offering] += purchase.jobs
        return [
            Launch(offering, count, f"no node has room for {counted(jobs[offering], 'waiting job')}")
            for offering, count in nodes.items()
        ]

    def top_up(self) -> list[Launch]:
        """Bring each group up to its fewest nodes, with its cheapest machines."""
        launches = []
        for group in self._pool.groups:
            fewest = self._budget.bounds(group)[0]
            if not fewest or not self._pool.groups[group].elastic:
                continue
            missing = fewest - sum(p.nodes for p in self.purchases if p.offering.group == group)
            missing -= sum(m.record.group == group and m.alive and not m.overdue for m in self._fleet.members)
            reason, block = f"{group} keeps at least {counted(fewest, 'node')}", None
            for offering in sorted(
                self._offerings, key=lambda each: (each.cost_of_work, each.resources.gpus)
            ):
                if offering.group == group and missing > 0:
                    room, block = self._budget.room(offering)
                    if count := min(room, missing):
                        self._budget.spend(offering, count)
                        self.purchases.append(Purchase(offering, count, 0))
                        launches.append(Launch(offering, count, reason))
                        missing -= count
            if missing > 0 and block and block.cause not in (Cause.HOLD, Cause.OVERRIDE, Cause.GROUP_SIZE):
                self.holds.append(f"{group} is {counted(missing, 'node')} below its minimum: {block.detail}")
        return launches

    def trials(self) -> list[Launch]:
        """Where old nodes wait for a proof and no job has called for a new node, buy one all the same."""
        launches = []
        for group, offerings in self._rollout.unproved.items():
            if not self._rollout.spared(group):
                continue
            if offering := next((each for each in offerings if self._budget.room(each)[0]), None):
                self._budget.spend(offering, 1)
                self.purchases.append(Purchase(offering, 1, 0))
                launches.append(Launch(offering, 1, f"one node is to prove the new configuration of {group}"))
            elif not self._rollout.shrinking(group):
                self._make_way(group, offerings)
        return launches

    def _make_way(self, group: str, offerings: Sequence[Offering]) -> None:
        """No limit is passed for a trial, so a full group gives up one empty node for it."""
        empty = (m for m in self._rollout.spared(group) if m.record.phase in EMPTY and not m.untouchable)
        for member in sorted(empty, key=lambda member: member.wanted):
            if any(self._budget.room(each, without=member)[0] for each in offerings):
                member.retiring = "its place is needed to prove the new configuration"
                return
