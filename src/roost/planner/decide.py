"""One decision, step by step: survey, learn, seat, buy, top up, prove, shrink, close."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from roost.model.plan import Closure, Launch, Plan, Removal, Reopening, Shortfall
from roost.model.pool_view import PoolView, Unavailable
from roost.model.protocols import SCALE_IN
from roost.model.snapshot import Cause, Memory, Phase, Snapshot
from roost.model.supply import Offering
from roost.planner import black_holes, fairness, meter, patience, queued, shrink, turns, unclaimed
from roost.planner.admission import Admission
from roost.planner.budget import Budget
from roost.planner.demand import Backlog, Demand, Part
from roost.planner.fleet import EMPTY, RESEND_S, Member, survey
from roost.planner.guards import Guards
from roost.planner.making_room import RoomMaker
from roost.planner.market import Market, Purchase
from roost.planner.purse import Purse
from roost.planner.rollout import Rollout
from roost.planner.seating import Seating
from roost.planner.timers import Timers
from roost.poolfile import Pool
from roost.units import counted

_CEILINGS = (Cause.GROUP_SIZE, Cause.OVERRIDE)
_UNMATCHED = (Cause.NO_MATCH, Cause.BUSY)
_MOST_ROUNDS = 10
"""Bounds one decision's time. Each round serves some jobs, so the next tick gets further."""


def plan(snapshot: Snapshot, pool: Pool) -> Plan:
    """What to do now. The same snapshot and pool always give the same plan."""
    decision = _Decision(snapshot, pool)
    largest_first = decision.plan()
    # Only a plan shows how many cores the limits leave. A second one gives them to the right jobs.
    if largest_first.launches and (cpus := fairness.contested_cpus(*decision.contest)):
        return _Decision(snapshot, pool, cpus).plan()
    return largest_first


class _Decision:
    """The working state of one call of `plan`."""

    def __init__(self, snapshot: Snapshot, pool: Pool, fair_cpus: int = 0) -> None:
        self.fair_cpus = fair_cpus
        """Jobs for this many cores are served first, in the negotiator's order."""
        self.contest: tuple[list[Part], list[Shortfall]] = [], []
        """The jobs that were packed, and those of them that found no room."""
        self.snapshot = snapshot
        self.pool = pool
        self.timers = Timers(snapshot.now)
        self.offerings = snapshot.offerings
        local = pool.local
        self.lead_s = 20 if local else 180
        """How long before a deferred job's time its node is started."""
        view = snapshot.view
        # Within two update intervals, every live daemon has told a new collector of itself.
        self.trusted = isinstance(view, PoolView) and self.timers.passed(
            view.collector_started + (10 if local else 120)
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
        self.holds = [f"not growing: {self.no_launch}"] if self.no_launch else []
        self.shortfalls: list[Shortfall] = []
        self.purchases: list[Purchase] = []
        self.cramped: Counter[str] = Counter()
        """By group: the jobs that wait for one of its places."""

    def plan(self) -> Plan:
        snapshot = self.snapshot
        repeats = self._repeats()
        if isinstance(snapshot.view, PoolView):
            self._serve(snapshot.view)
        launches = [*repeats, *self._launches(), *self._top_up(), *self._trials()]
        if snapshot.standstill:
            hold = f"holding still: {snapshot.standstill}"
            return Plan(
                shortfalls=tuple(self.shortfalls),
                holds=(hold,),
                memory=self._memory(),
                balances=self.purse.balances,
            )
        removals = self._removals()
        if isinstance(snapshot.view, PoolView):
            going = {removal.instance.id for removal in removals}
            unclaimed.note_wasted(self.guards, self.fleet, snapshot.view, partial(self._is_spare, going))
        closures, reopenings = self._by_policy(removals)
        self._note_holds()
        return Plan(
            tuple(launches),
            tuple(removals),
            (*self._reopenings(removals), *reopenings),
            tuple(self.shortfalls),
            tuple(self.holds),
            self._memory(),
            tuple(purchase.offering for purchase in self.purchases for _ in range(purchase.nodes)),
            self.timers.due,
            (*self.purse.closures(set(filter(self.budget.paused, self.pool.groups))), *closures),
            self.purse.balances,
            tuple(name for each in self.purchases for name in [unclaimed.asker(each.lead)] * each.nodes),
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

    def _serve(self, view: PoolView) -> None:
        """Find room for the waiting jobs: on nodes that run, then on those that boot, then on new ones."""
        if any(queue.shapes for queue in view.queues):
            self._place(view)
            self._blame_providers()
        for member in self.fleet.members:
            if member.record.phase in EMPTY:
                member.enter(Phase.WANTED if member.wanted else Phase.IDLE, self.timers.now)
                if member.wanted:
                    self.timers.passed(member.record.since + self.pool.scaling.claim_timeout.total_seconds())

    def _place(self, view: PoolView) -> None:
        """In rounds, so that jobs which get no machine do not keep others out under HTCondor's ceilings."""
        admission = Admission(view, self.timers, self.lead_s, self.pool.scaling.claim_timeout.total_seconds())
        self.shortfalls += admission.refused
        unclaimed.note_misfits(self.guards, self.fleet, admission.candidates)
        candidates, patient = patience.split(admission.candidates, view, self.pool, self.fleet, self.timers)
        self.shortfalls += patient
        seating = Seating(self.pool, self.fleet, self.guards, self.timers, patient)
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            parts, kept_out = admission.admit(candidates)
            unserved = self._pack_in_turn(seating, parts, view)
            hopeful = (
                self._hopeful(seating, kept_out, unserved) if kept_out and unserved and rounds_left else ()
            )
            self.shortfalls += [each for each in kept_out if id(each.shape) not in hopeful] + unserved
            if not hopeful:
                return
            admission.take_back(unserved)
            candidates = [
                (each.queue, each.shape, each.jobs) for each in kept_out if id(each.shape) in hopeful
            ]

    def _demands(self, parts: Sequence[Part]) -> list[Demand]:
        return unclaimed.demands(parts, self.guards, self.fleet, self.offerings, self.timers)

    def _hopeful(self, seating: Seating, kept_out: list[Shortfall], unserved: list[Shortfall]) -> set[int]:
        """The shapes, by identity, that would get a machine if they had a turn."""
        on_sale = {offering.key for offering in self.offerings if self.budget.room(offering)[0]}
        vacancies = seating.vacancies()
        if not on_sale and not vacancies:
            return set()
        return {
            id(shape)
            for demand in self._demands([(each.queue, each.shape, each.jobs) for each in kept_out])
            if (demand.allowance != 0 and not on_sale.isdisjoint(demand.fits))
            or any(
                free.holds(takes) for kind, takes in demand.fits.items() for free in vacancies.get(kind, ())
            )
            for _, shape, _ in demand.parts
        } - {id(each.shape) for each in unserved}

    def _pack_in_turn(self, seating: Seating, parts: list[Part], view: PoolView) -> list[Shortfall]:
        cpus, self.fair_cpus = self.fair_cpus, 0
        turn_order = fairness.split(parts, cpus, view, self.pool) if cpus else [parts]
        unserved = [each for turn in turn_order for each in self._pack(seating, Backlog(self._demands(turn)))]
        self.contest[0].extend(parts)
        self.contest[1].extend(unserved)
        return unserved

    def _pack(self, seating: Seating, backlog: Backlog) -> list[Shortfall]:
        seating.seat(backlog)
        self.shortfalls += turns.hold_back(backlog, self.pool, self.fleet, seating.reserves, self.timers)
        if not backlog.jobs:
            return []
        if others := queued.alternatives(self.offerings, self.fleet):
            overflow = Market(others, self.budget, backlog, seating)
            overflow.buy(gpus_for_plain_jobs=False)
            self.purchases += overflow.purchases
        seating.seat_on_stalled(backlog)
        market = self._buy(seating, backlog)
        if backlog.jobs and self.purse.stretch():
            market = self._buy(seating, backlog)
        unused = any(member.record.phase in EMPTY and not member.wanted for member in self.fleet.members)
        unserved: list[Shortfall] = []
        for demand in backlog.demands:
            if demand.count:
                block = market.obstacle(demand)
                if block.cause in _CEILINGS and unused and demand.allowance != 0:
                    self.cramped.update(dict.fromkeys(market.cramped_groups(demand), demand.count))
                unserved += demand.shortfalls(block, demand.count)
        return unserved

    def _buy(self, seating: Seating, backlog: Backlog) -> Market:
        market = Market(self.offerings, self.budget, backlog, seating)
        market.buy(gpus_for_plain_jobs=False)
        seating.seat_as_last_resort(backlog)
        market.buy(gpus_for_plain_jobs=True)
        self.purchases += market.purchases
        return market

    def _blame_providers(self) -> None:
        """While a provider does not say what it sells, it is not known that nothing matches."""
        for name, supply in self.snapshot.supplies.items():
            if isinstance(supply, Unavailable):
                detail = f"provider {name} does not answer: {supply.reason}"
                self.shortfalls = [
                    replace(each, cause=Cause.PROVIDER, detail=detail) if each.cause in _UNMATCHED else each
                    for each in self.shortfalls
                ]

    def _repeats(self) -> list[Launch]:
        """Launches that a crash or a lost reply left in doubt. The same ids make them safe to send again."""
        doubtful: dict[Offering, list[str]] = {}
        for member in self.fleet.members:
            if member.record.phase is Phase.INTENDED and member.offering and not self.no_launch:
                group = member.record.group
                within = self.budget.nodes[group] <= self.budget.bounds(group)[1]
                within = within and not self.budget.pool_limit_passed(member.record)
                allowed = within and not self.budget.paused(group) and not member.closing
                if member.on_trial:  # It is sent with today's configuration, whatever it was first sent with.
                    allowed = allowed and member is self.rollout.trial_node(group)
                if allowed and not self.timers.passed(member.record.since + RESEND_S):
                    doubtful.setdefault(member.offering, []).append(member.id)
        reason = "an earlier request for them may not have arrived"
        return [Launch(offering, len(ids), reason, tuple(ids)) for offering, ids in doubtful.items()]

    def _launches(self) -> list[Launch]:
        nodes: Counter[Offering] = Counter()
        jobs: Counter[Offering] = Counter()
        for purchase in self.purchases:
            nodes[purchase.offering] += purchase.nodes
            jobs[purchase.offering] += purchase.jobs
        return [
            Launch(offering, count, f"no node has room for {counted(jobs[offering], 'waiting job')}")
            for offering, count in nodes.items()
        ]

    def _top_up(self) -> list[Launch]:
        """Bring each group up to its fewest nodes, with its cheapest machines."""
        launches = []
        for group in self.pool.groups:
            fewest = self.budget.bounds(group)[0]
            if not fewest or not self.pool.groups[group].elastic:
                continue
            missing = fewest - sum(p.nodes for p in self.purchases if p.offering.group == group)
            missing -= sum(m.record.group == group and m.alive and not m.overdue for m in self.fleet.members)
            reason, block = f"{group} keeps at least {counted(fewest, 'node')}", None
            for offering in sorted(self.offerings, key=lambda each: (each.cost_of_work, each.resources.gpus)):
                if offering.group == group and missing > 0:
                    room, block = self.budget.room(offering)
                    if count := min(room, missing):
                        self.budget.spend(offering, count)
                        self.purchases.append(Purchase(offering, count, 0))
                        launches.append(Launch(offering, count, reason))
                        missing -= count
            if missing > 0 and block and block.cause not in (Cause.HOLD, Cause.OVERRIDE, Cause.GROUP_SIZE):
                self.holds.append(f"{group} is {counted(missing, 'node')} below its minimum: {block.detail}")
        return launches

    def _trials(self) -> list[Launch]:
        """Where old nodes wait for a proof and no job has called for a new node, buy one all the same."""
        launches = []
        for group, offerings in self.rollout.unproved.items():
            if not self.rollout.spared(group):
                continue
            if offering := next((each for each in offerings if self.budget.room(each)[0]), None):
                self.budget.spend(offering, 1)
                self.purchases.append(Purchase(offering, 1, 0))
                launches.append(Launch(offering, 1, f"one node is to prove the new configuration of {group}"))
            elif not self.rollout.shrinking(group):
                self._make_way(group, offerings)
        return launches

    def _make_way(self, group: str, offerings: Sequence[Offering]) -> None:
        """No limit is passed for a trial, so a full group gives up one empty node for it."""
        empty = (m for m in self.rollout.spared(group) if m.record.phase in EMPTY and not m.untouchable)
        for member in sorted(empty, key=lambda member: member.wanted):
            if any(self.budget.room(each, without=member)[0] for each in offerings):
                member.retiring = "its place is needed to prove the new configuration"
                return

    def _removals(self) -> list[Removal]:
        running = [
            *shrink.absent(self.fleet, self.pool, self.budget),
            *queued.withdrawals(self.fleet, self.budget),
            *shrink.spare(self.fleet, self.pool, self.budget, self.timers, self.cramped),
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

    def _reopenings(self, removals: list[Removal]) -> tuple[Reopening, ...]:
        """Our own drains on nodes that are to stay after all."""
        going = {removal.instance.id for removal in removals}
        reopenings = []
        for member in self.fleet.members:
            node = member.node
            if not node or node.drain_reason != SCALE_IN or not member.alive or member.untouchable:
                continue
            if member.id not in going and not member.retiring:
                reason = "waiting jobs fit it" if member.wanted else "it is no longer to be removed"
                reopenings.append(Reopening(node, reason))
        return tuple(reopenings)

    def _by_policy(self, removals: list[Removal]) -> tuple[list[Closure], list[Reopening]]:
        """For black holes, and to make room. With a policy off, only a proved black hole stays closed."""
        view = self.snapshot.view
        if not isinstance(view, PoolView):
            return [], []
        if not self.pool.jobs.close_black_holes:
            view = replace(view, outcomes=())
        going = {removal.instance.id for removal in removals}
        members = [m for m in self.fleet.members if m.alive and not m.untouchable and m.id not in going]
        fixed = [node for node in self.fleet.fixed if node.group in self.pool.groups]
        rulings = black_holes.judge(view, [*fixed, *(m.node for m in members if m.node)], self.timers)
        self.holds += rulings.holds
        closing = {each.node.name for each in rulings.closures}
        staying = [*fixed, *(m.node for m in members if m.node and not m.retiring)]
        room = RoomMaker(
            self.pool, view, (n for n in staying if n.name not in closing), self.guards, self.timers
        )
        room.decide(self.shortfalls)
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
