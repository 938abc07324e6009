"""Chooses the machines for jobs that have no room.

The largest job that is left leads. A few machine types that suit it are each filled with waiting jobs,
and the one that does the most work for its price is bought, as often as that load can be repeated.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from roost.model.snapshot import Cause
from roost.model.supply import Offering
from roost.planner.budget import Budget
from roost.planner.demand import Backlog, Demand, Load, Size, copies, size_of
from roost.planner.guards import Block
from roost.planner.seating import Seating

STRAGGLER_COST = 0.03
"""A node is paid for until its last job ends, so each doubling of its jobs is priced this much higher."""
CROWDING_COST = 0.15
"""The surcharge on nodes so small that the backlog would take over half of the places left in their group."""
_A_CROWD = 16
_NOMINAL = 1e-9
"""What a core of a free machine is taken to cost, so that among free machines the best fit wins."""
_UNPRICED = 1e3
"""The same for a machine whose price is unknown, so that any machine with a price comes first."""


@dataclass(slots=True, eq=False)
class Choice:
    """An offering, with what the packer asks of it again and again."""

    offering: Offering
    key: str
    size: Size
    price: float
    open: bool = True


class Purchase(NamedTuple):
    """Nodes of one offering that a plan buys, and the jobs that they are for."""

    offering: Offering
    nodes: int
    jobs: int
    lead: Demand | None = None
    """The jobs that called for it."""


class Market:
    """Buys nodes for a backlog, within the budget."""

    def __init__(
        self, offerings: Sequence[Offering], budget: Budget, backlog: Backlog, seating: Seating
    ) -> None:
        self._seating = seating
        self._budget = budget
        self._backlog = backlog
        self.purchases: list[Purchase] = []
        choices = [Choice(o, o.key, size_of(o.resources), _ranking_price(o)) for o in offerings]
        types: dict[tuple[str, str], list[Choice]] = {}
        for choice in sorted(choices, key=lambda choice: choice.price):
            types.setdefault((choice.offering.group, choice.offering.machine), []).append(choice)
        self._types = list(types.values())
        self._blocks: dict[Choice, Block] = {}
        self._served_by: dict[Demand, list[str]] = {}
        self._keys: dict[str, set[str]] = {}
        """Of each group's offerings."""
        for choice in choices:
            self._keys.setdefault(choice.offering.group, set()).add(choice.key)
        self._on_sale: set[str] = set()
        self._queues = any(offering.queue for offering in offerings)
        self._only_block: Block | None = None
        """What closes every offering that is closed, if that is one thing."""
        self._cpus_to_come: Counter[str] = Counter()
        """By group: the cores of the jobs that it could serve, and that have yet to lead."""

    def buy(self, *, gpus_for_plain_jobs: bool) -> None:
        """Launch for as much of the backlog as the budget allows."""
        self._take_stock()
        waiting = [
            demand
            for demand in reversed(self._backlog.demands)
            if demand.count and not self._on_sale.isdisjoint(demand.fits)
        ]
        for demand in waiting:
            self._served_by[demand] = [
                name for name, keys in self._keys.items() if not keys.isdisjoint(demand.fits)
            ]
            self._expect(demand, demand.count)
        for demand in waiting:
            while demand.count and demand.allowance != 0 and not self._awaits_cheaper(demand):
                if not self._buy_for(demand, gpus_for_plain_jobs or bool(demand.size[0])):
                    break
            self._expect(demand, -demand.count)
            del self._served_by[demand]
        if waiting:
            self._take_stock()

    def _take_stock(self) -> None:
        """So that a long queue which nothing can be bought for is passed over quickly."""
        self._on_sale = {choice.key for zones in self._types for choice in zones if self._is_open(choice)}
        blocks = {block for choice, block in self._blocks.items() if not choice.open}
        self._only_block = blocks.pop() if len(blocks) == 1 else None

    @property
    def _passing(self) -> tuple[Cause, ...]:
        """What may have closed an offering for a short while only."""
        return (Cause.UNPROVED,) * self._budget.proving + (Cause.QUEUE_FULL,) * self._queues

    def _awaits_cheaper(self, demand: Demand) -> bool:
        """A proof under way, or a full queue, is no reason to buy dearer machines. A failed trial is."""
        if not self._passing:
            return False
        options = [
            (price, not choice.open)
            for price, choice in self._matching(demand)
            if self._is_open(choice) or self._blocks[choice].cause in self._passing
        ]
        return bool(options) and min(options)[1]

    def _expect(self, demand: Demand, jobs: int) -> None:
        for group in self._served_by.get(demand, ()):
            self._cpus_to_come[group] += jobs * demand.size[1]

    def _buy_for(self, lead: Demand, gpus: bool) -> bool:
        bids = [self._bid(choice, lead) for choice in self._shortlist(lead, gpus)]
        if not bids:
            return False
        _, choice, load = min(bids, key=itemgetter(0))
        small = not lead.size[0] and copies(choice.size, size_of(lead.fits[choice.key])) > 1
        if small and self._seating.seat_as_last_resort(self._backlog, choice.offering.resources):
            return True  # Room on a node that is no larger is better than a new node.
        room = self._budget.room(choice.offering)[0]
        nodes = min(room, *(each.count // jobs for each, jobs in load))
        if lead.allowance is not None:
            nodes = min(nodes, lead.allowance)
            lead.allowance -= nodes
        self._backlog.take(load, nodes)
        for demand, jobs in load:
            self._expect(demand, -jobs * nodes)
        self._budget.spend(choice.offering, nodes)
        self.purchases.append(Purchase(choice.offering, nodes, nodes * sum(jobs for _, jobs in load), lead))
        return True

    def _fitting(self, demand: Demand) -> list[tuple[Choice, int]]:
        """The open offerings that such jobs match, with how many of them a node holds.

        Of a machine type that is sold in several zones, only the cheapest zone is listed.
        """
        rows = []
        for zones in self._types:
            for choice in zones:
                if choice.open and (takes := demand.fits.get(choice.key)):
                    if most := copies(choice.size, size_of(takes)):
                        rows.append((choice, most))
                    break
        return rows

    def _shortlist(self, lead: Demand, gpus: bool) -> list[Choice]:
        """The best machine for these jobs alone, and the best if other jobs fill it up."""
        while fitting := self._large_enough(
            [row for row in self._fitting(lead) if gpus or not row[0].size[0]], lead
        ):
            alone = min(fitting, key=lambda row: self._price(row[0], min(row[1], lead.count), lead))[0]
            shared = min(fitting, key=lambda row: self._price(row[0], min(row[1], self._backlog.jobs), lead))[
                0
            ]
            if self._is_open(alone) and (alone is shared or self._is_open(shared)):
                return [alone] if alone is shared else [alone, shared]
        return []

    def _large_enough(self, fitting: list[tuple[Choice, int]], lead: Demand) -> list[tuple[Choice, int]]:
        """Leaves out types so small that their group would be full before the backlog is served."""
        largest: dict[str, int] = {}
        for choice, most in fitting:
            largest[choice.offering.group] = max(most, largest.get(choice.offering.group, 0))
        least = {
            group: min(
                most, self._cpus_to_come[group] / (lead.size[1] or 1) / max(1, self._budget.places(group))
            )
            for group, most in largest.items()
        }
        return [(choice, most) for choice, most in fitting if most >= least[choice.offering.group]]

    def _price(self, choice: Choice, jobs: int, lead: Demand) -> float:
        """For each of that many jobs on one node."""
        price = choice.price * (1 + STRAGGLER_COST * math.log2(jobs)) / jobs
        nodes = self._cpus_to_come[choice.offering.group] / (jobs * (lead.size[1] or 1))
        if nodes > _A_CROWD and nodes > self._budget.places(choice.offering.group) / 2:
            return price * (1 + CROWDING_COST)
        return price

    def _is_open(self, choice: Choice) -> bool:
        # A budget only shrinks during a plan, so what is closed stays closed.
        if choice.open:
            room, self._blocks[choice] = self._budget.room(choice.offering)
            choice.open = room > 0
        return choice.open

    def _bid(self, choice: Choice, lead: Demand) -> tuple[float, Choice, Load]:
        load = self._backlog.fill(choice.key, choice.offering.resources, lead)
        worth = sum(self._worth(demand) * jobs for demand, jobs in load)
        jobs = sum(jobs for _, jobs in load)
        return self._price(choice, jobs, lead) * jobs / worth, choice, load

    def _worth(self, demand: Demand) -> float:
        if not demand.worth:
            demand.worth = min(
                (choice.price / most for choice, most in self._fitting(demand)), default=_NOMINAL
            )
        return demand.worth

    def cramped_groups(self, demand: Demand) -> set[str]:
        """Those that could launch for these jobs if they had one node less."""
        matching = (choice.offering for zones in self._types for choice in zones if choice.key in demand.fits)
        return {each.group for each in matching if self._budget.room(each, freed_places=1)[0]}

    def _matching(self, demand: Demand) -> list[tuple[float, Choice]]:
        """Every offering that such jobs match, open or not, after its price for one of them."""
        return [
            (choice.price / max(1, copies(choice.size, size_of(takes))), choice)
            for zones in self._types
            for choice in zones
            if (takes := demand.fits.get(choice.key))
        ]

    def obstacle(self, demand: Demand) -> Block:
        """What keeps the rest of these jobs from getting a node: that which stops their best machine."""
        sold = any(not keys.isdisjoint(demand.fits) for keys in self._keys.values())
        if self._only_block and sold and self._on_sale.isdisjoint(demand.fits):
            return self._only_block
        matching = self._matching(demand)
        if matching and not self._is_open(best := min(matching, key=itemgetter(0))[1]):
            return self._blocks[best]
        if demand.barred:
            return demand.barred
        why = demand.parts[0][1].mismatch or "no machine type matches them"
        return Block(
            Cause.BUSY, f"the nodes that match these jobs are full or closed, and none can be added: {why}"
        )


def _ranking_price(offering: Offering) -> float:
    cpus, memory_mib, _, gpus = offering.resources
    # The fixed part outweighs STRAGGLER_COST: where price is no guide, fewer nodes are better.
    bulk = 16 + cpus + memory_mib / 8192 + 16 * gpus
    return _UNPRICED * bulk if offering.cost_per_hour is None else offering.cost_of_work + _NOMINAL * bulk
