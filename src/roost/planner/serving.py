"""Finds room for the waiting jobs, and says why for those that get none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from roost.model.plan import Shortfall
from roost.model.pool_view import PoolView, Unavailable
from roost.model.snapshot import Cause, Phase, Snapshot
from roost.planner import fairness, patience, queued, turns, unclaimed
from roost.planner.admission import Admission
from roost.planner.budget import Budget
from roost.planner.demand import Backlog, Demand, Part
from roost.planner.fleet import EMPTY, Fleet
from roost.planner.guards import Guards
from roost.planner.market import Market, Purchase
from roost.planner.purse import Purse
from roost.planner.seating import Seating
from roost.planner.timers import Timers
from roost.poolfile import Pool

_CEILINGS = (Cause.GROUP_SIZE, Cause.OVERRIDE)
_UNMATCHED = (Cause.NO_MATCH, Cause.BUSY)
_MOST_ROUNDS = 10
"""Bounds one decision's time. Each round serves some jobs, so the next tick gets further."""
_LEAD_S, _LOCAL_LEAD_S = 180, 20
"""How long before a deferred job's time its node is started."""


class Serving:
    """The purchases that one decision makes for jobs, and the jobs that it leaves waiting."""

    def __init__(
        self,
        snapshot: Snapshot,
        pool: Pool,
        fleet: Fleet,
        guards: Guards,
        budget: Budget,
        purse: Purse,
        timers: Timers,
        fair_cpus: int,
    ) -> None:
        """Jobs for `fair_cpus` cores are served first, in the negotiator's order."""
        self._offerings, self._supplies = snapshot.offerings, snapshot.supplies
        self._pool = pool
        self._fleet = fleet
        self._guards = guards
        self._budget = budget
        self._purse = purse
        self._timers = timers
        self._fair_cpus = fair_cpus
        self.shortfalls: list[Shortfall] = []
        self.purchases: list[Purchase] = []
        self.cramped: Counter[str] = Counter()
        """By group: the jobs that wait for one of its places."""
        self.contest: tuple[list[Part], list[Shortfall]] = [], []
        """The jobs that were packed, and those of them that found no room."""

    def serve(self, view: PoolView) -> None:
        """Find room for the waiting jobs: on nodes that run, then on those that boot, then on new ones."""
        if any(queue.shapes for queue in view.queues):
            self._place(view)
            self._blame_providers()
        for member in self._fleet.members:
            if member.record.phase in EMPTY:
                member.enter(Phase.WANTED if member.wanted else Phase.IDLE, self._timers.now)
                if member.wanted:
                    self._timers.passed(
                        member.record.since + self._pool.scaling.claim_timeout.total_seconds()
                    )

    def _place(self, view: PoolView) -> None:
        """In rounds, so that jobs which get no machine do not keep others out under HTCondor's ceilings."""
        lead_s = _LOCAL_LEAD_S if self._pool.local else _LEAD_S
        admission = Admission(view, self._timers, lead_s, self._pool.scaling.claim_timeout.total_seconds())
        self.shortfalls += admission.refused
        unclaimed.note_misfits(self._guards, self._fleet, admission.candidates)
        candidates, patient = patience.split(
            admission.candidates, view, self._pool, self._fleet, self._timers
        )
        self.shortfalls += patient
        seating = Seating(self._pool, self._fleet, self._guards, self._timers, patient)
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
        return unclaimed.demands(parts, self._guards, self._fleet, self._offerings, self._timers)

    def _hopeful(self, seating: Seating, kept_out: list[Shortfall], unserved: list[Shortfall]) -> set[int]:
        """The shapes, by identity, that would get a machine if they had a turn."""
        on_sale = {offering.key for offering in self._offerings if self._budget.room(offering)[0]}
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
        cpus, self._fair_cpus = self._fair_cpus, 0
        turn_order = fairness.split(parts, cpus, view, self._pool) if cpus else [parts]
        unserved = [each for turn in turn_order for each in self._pack(seating, Backlog(self._demands(turn)))]
        self.contest[0].extend(parts)
        self.contest[1].extend(unserved)
        return unserved

    def _pack(self, seating: Seating, backlog: Backlog) -> list[Shortfall]:
        seating.seat(backlog)
        self.shortfalls += turns.hold_back(backlog, self._pool, self._fleet, seating.reserves, self._timers)
        if not backlog.jobs:
            return []
        if others := queued.alternatives(self._offerings, self._fleet):
            overflow = Market(others, self._budget, backlog, seating)
            overflow.buy(gpus_for_plain_jobs=False)
            self.purchases += overflow.purchases
        seating.seat_on_stalled(backlog)
        market = self._buy(seating, backlog)
        if backlog.jobs and self._purse.stretch():
            market = self._buy(seating, backlog)
        unused = any(member.record.phase in EMPTY and not member.wanted for member in self._fleet.members)
        unserved: list[Shortfall] = []
        for demand in backlog.demands:
            if demand.count:
                block = market.obstacle(demand)
                if block.cause in _CEILINGS and unused and demand.allowance != 0:
                    self.cramped.update(dict.fromkeys(market.cramped_groups(demand), demand.count))
                unserved += demand.shortfalls(block, demand.count)
        return unserved

    def _buy(self, seating: Seating, backlog: Backlog) -> Market:
        market = Market(self._offerings, self._budget, backlog, seating)
        market.buy(gpus_for_plain_jobs=False)
        seating.seat_as_last_resort(backlog)
        market.buy(gpus_for_plain_jobs=True)
        self.purchases += market.purchases
        return market

    def _blame_providers(self) -> None:
        """While a provider does not say what it sells, it is not known that nothing matches."""
        for name, supply in self._supplies.items():
            if isinstance(supply, Unavailable):
                detail = f"provider {name} does not answer: {supply.reason}"
                self.shortfalls = [
                    replace(each, cause=Cause.PROVIDER, detail=detail) if each.cause in _UNMATCHED else each
                    for each in self.shortfalls
                ]
