"""One decision, step by step: survey, learn, seat, buy, top up, prove, shrink, close."""

from dataclasses import replace
from functools import partial

from roost.model.plan import Closure, Plan, Removal, Reopening
from roost.model.pool_view import PoolView, Unavailable
from roost.model.protocols import SCALE_IN
from roost.model.snapshot import Memory, Phase, Snapshot
from roost.planner import black_holes, fairness, meter, queued, shrink, unclaimed
from roost.planner.budget import Budget
from roost.planner.fleet import Member, survey
from roost.planner.guards import Guards
from roost.planner.launches import Launches
from roost.planner.making_room import RoomMaker
from roost.planner.purse import Purse
from roost.planner.rollout import Rollout
from roost.planner.serving import Serving
from roost.planner.timers import Timers
from roost.poolfile import Pool
from roost.units import counted


def plan(snapshot: Snapshot, pool: Pool) -> Plan:
    """What to do now. The same snapshot and pool always give the same plan."""
    decision = _Decision(snapshot, pool)
    largest_first = decision.plan()
    # Only a plan shows how many cores the limits leave. A second one gives them to the right jobs.
    if largest_first.launches and (cpus := fairness.contested_cpus(*decision.serving.contest)):
        return _Decision(snapshot, pool, cpus).plan()
    return largest_first


class _Decision:
    """The working state of one call of `plan`."""

    def __init__(self, snapshot: Snapshot, pool: Pool, fair_cpus: int = 0) -> None:
        self.snapshot = snapshot
        self.pool = pool
        self.timers = Timers(snapshot.now)
        view = snapshot.view
        # Within two update intervals, every live daemon has told a new collector of itself.
        self.trusted = isinstance(view, PoolView) and self.timers.passed(
            view.collector_started + (10 if pool.local else 120)
        )
        self.fleet = survey(snapshot, pool, self.timers, trusted=self.trusted)
        self.guards = Guards(snapshot.memory.rests, snapshot.overrides, self.fleet, self.timers)
        self.guards.learn(pool.scaling.join_timeout.total_seconds())
        self.rollout = Rollout(snapshot, pool, self.fleet, self.guards, self.timers)
        self.purse = Purse(snapshot, pool, self.fleet, self.timers)
        self.purse.retire()
        self.no_launch = self._why_not_grow()
        self.budget = Budget(
            snapshot, pool, self.fleet, self.guards, self.rollout, self.purse, self.no_launch
        )
        self.serving = Serving(
            snapshot, pool, self.fleet, self.guards, self.budget, self.purse, self.timers, fair_cpus
        )
        self.holds = [f"not growing: {self.no_launch}"] if self.no_launch else []

    def plan(self) -> Plan:
        snapshot, serving = self.snapshot, self.serving
        buying = Launches(snapshot, self.pool, self.fleet, self.rollout, self.budget, self.timers)
        repeats = [] if self.no_launch else buying.repeats()
        if isinstance(snapshot.view, PoolView):
            serving.serve(snapshot.view)
        launches = (*repeats, *buying.for_jobs(serving.purchases), *buying.top_up(), *buying.trials())
        self.holds += buying.holds
        if snapshot.standstill:
            return Plan(
                shortfalls=tuple(serving.shortfalls),
                holds=(f"holding still: {snapshot.standstill}",),
                memory=self._memory(),
                balances=self.purse.balances,
            )
        removals = self._removals()
        going = {removal.instance.id for removal in removals}
        if isinstance(snapshot.view, PoolView):
            unclaimed.note_wasted(self.guards, self.fleet, snapshot.view, partial(self._is_spare, going))
        closures, reopenings = self._by_policy(going)
        self._note_holds()
        return Plan(
            launches,
            tuple(removals),
            (*self._reopenings(going), *reopenings),
            tuple(serving.shortfalls),
            tuple(self.holds),
            self._memory(),
            tuple(purchase.offering for purchase in buying.purchases for _ in range(purchase.nodes)),
            self.timers.due,
            (*self.purse.closures(set(filter(self.budget.paused, self.pool.groups))), *closures),
            self.purse.balances,
            tuple(name for each in buying.purchases for name in [unclaimed.asker(each.lead)] * each.nodes),
        )

    def _is_spare(self, going: set[str], member: Member) -> bool:
        """It goes, or only `size.min` keeps it."""
        group = self.pool.groups.get(member.record.group)
        idle_s = group.idle_timeout.total_seconds() if group else 0
        return member.id in going or self.timers.passed(member.record.since + idle_s)

    def _memory(self) -> Memory:
        records = {member.id: member.record for member in self.fleet.members}
        spending, lost = self.snapshot.memory.spending, meter.is_lost(self.snapshot)
        if not self.snapshot.standstill:  # Or a standby's reading would displace that of the one who acts.
            spending, lost = self.purse.spending, False
        return Memory(records, self.guards.rests, self.rollout.proved, spending, lost)

    def _why_not_grow(self) -> str | None:
        snapshot, limits = self.snapshot, self.pool.limits
        if reason := snapshot.standstill or snapshot.no_launch:
            return reason
        if isinstance(snapshot.view, Unavailable):
            return snapshot.view.reason
        if not self.trusted and any(m.alive and m.record.phase is Phase.SILENT for m in self.fleet.members):
            return "the collector has just started, and has not heard from every node"
        if limits.max_cpus is not None or limits.on_cost:
            for name, supply in snapshot.supplies.items():
                if isinstance(supply, Unavailable):
                    return f"provider {name} does not answer, so what counts against [limits] is unknown"
        return None

    def _why_not_shrink(self) -> str | None:
        view = self.snapshot.view
        if isinstance(view, Unavailable):
            return view.reason
        for name, silence in view.silent_queues.items():
            return f"the jobs of {name} are unknown: {silence.reason}"
        return (
            None if self.trusted else "the collector has just started, and may not have heard from everyone"
        )

    def _removals(self) -> list[Removal]:
        running = [
            *shrink.absent(self.fleet, self.pool, self.budget),
            *queued.withdrawals(self.fleet, self.budget),
            *shrink.spare(self.fleet, self.pool, self.budget, self.timers, self.serving.cramped),
        ]
        most = self.pool.scaling.max_removals
        if reason := self._why_not_shrink():
            if running or self.trusted or isinstance(self.snapshot.view, Unavailable):
                self.holds.append(f"not shrinking: {reason}")
            running = []
        elif len(running) > most:
            waiting = counted(len(running) - most, "removal")
            self.holds.append(f"{waiting} left for later ticks: scaling.max_removals is {most:,}")
        evictions = self.purse.evictions()
        evicted = {each.instance.id for each in evictions}
        running = [each for each in running[:most] if each.instance.id not in evicted]
        return [*evictions, *shrink.dead(self.fleet, self.budget), *running]

    def _reopenings(self, going: set[str]) -> tuple[Reopening, ...]:
        """Our own drains on nodes that are to stay after all."""
        reopenings = []
        for member in self.fleet.members:
            node = member.node
            if not node or node.drain_reason != SCALE_IN or not member.alive or member.untouchable:
                continue
            if member.id not in going and not member.retiring:
                reason = "waiting jobs fit it" if member.wanted else "it is no longer to be removed"
                reopenings.append(Reopening(node, reason))
        return tuple(reopenings)

    def _by_policy(self, going: set[str]) -> tuple[list[Closure], list[Reopening]]:
        """For black holes, and to make room. With a policy off, only a proved black hole stays closed."""
        view = self.snapshot.view
        if not isinstance(view, PoolView):
            return [], []
        if not self.pool.jobs.close_black_holes:
            view = replace(view, outcomes=())
        members = [m for m in self.fleet.members if m.alive and not m.untouchable and m.id not in going]
        fixed = [node for node in self.fleet.fixed if node.group in self.pool.groups]
        rulings = black_holes.judge(view, [*fixed, *(m.node for m in members if m.node)], self.timers)
        self.holds += rulings.holds
        closing = {each.node.name for each in rulings.closures}
        staying = [*fixed, *(m.node for m in members if m.node and not m.retiring)]
        room = RoomMaker(
            self.pool, view, (n for n in staying if n.name not in closing), self.guards, self.timers
        )
        room.decide(self.serving.shortfalls)
        return rulings.closures + room.closures, rulings.reopenings + room.reopenings

    def _note_holds(self) -> None:
        for name, supply in self.snapshot.supplies.items():
            if isinstance(supply, Unavailable):
                self.holds.append(f"leaving the machines of provider {name} alone: {supply.reason}")
        self.holds += [self.rollout.block(group).detail for group in self.rollout.unproved]
        self.holds += self.purse.holds()
        self.holds += [f"{group} is paused" for group in self.pool.groups if self.budget.paused(group)]
        self.holds += [
            f"left alone: {member.untouchable}" for member in self.fleet.members if member.untouchable
        ]
