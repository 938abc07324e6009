"""How much more may be bought. Every machine that exists, or may exist, counts."""

from collections import Counter
from collections.abc import Iterator

from roost.model.snapshot import Cause, Override, Record, Snapshot, Supply
from roost.model.supply import Offering
from roost.planner.fleet import UNGRANTED, Fleet, Member
from roost.planner.guards import Block, Guards
from roost.planner.purse import Purse
from roost.planner.rollout import Rollout
from roost.poolfile import Pool
from roost.poolfile.scaling import Size
from roost.units import counted

_SLACK = 1e-9
"""Ten prices of 0.1 fit a limit of 1.0, though floats say otherwise."""


class Budget:
    """The room that sizes, limits, quotas and back-offs leave for new nodes, as a plan uses it up."""

    def __init__(
        self,
        snapshot: Snapshot,
        pool: Pool,
        fleet: Fleet,
        guards: Guards,
        rollout: Rollout,
        purse: Purse,
        hold: str | None,
    ) -> None:
        self._purse = purse
        self._pool = pool
        self._overrides = snapshot.overrides
        self._guards = guards
        self._bounds = {
            name: _bounds(group.bounds, snapshot.overrides.get(name))
            for name, group in pool.elastic_groups.items()
        }
        self._hold = Block(Cause.HOLD, hold) if hold else None
        self._probes = {name: probes for name in pool.groups if (probes := guards.probes(name))}
        self._rollout = rollout
        self._trials = {
            group: (0 if rollout.trial_node(group) else 1, rollout.block(group)) for group in rollout.unproved
        }
        self._quotas = {
            (provider, quota.key): quota
            for provider, supply in snapshot.supplies.items()
            if isinstance(supply, Supply)
            for quota in supply.quotas
        }
        self._quota_left = {key: quota.limit - quota.used for key, quota in self._quotas.items()}
        self.nodes = Counter(m.record.group for m in fleet.members if not (m.instance and m.instance.halted))
        self._queued = Counter(m.record.group for m in fleet.members if m.record.phase in UNGRANTED)
        self.cpus = sum(member.record.cpus for member in fleet.members)
        self.cost_per_hour = sum(member.record.cost_per_hour for member in fleet.members)
        self._unpriced = next((m.offering for m in fleet.members if m.alive and m.unpriced), None)
        for member in fleet.members:
            if member.instance is None and member.offering:
                self._draw_quota(member.offering, 1)

    def bounds(self, group: str) -> tuple[int, int]:
        """The fewest and the most nodes, with what `roost scale` said."""
        return self._bounds.get(group, (0, 0))

    def places(self, group: str) -> int:
        return self.bounds(group)[1] - self.nodes[group]

    @property
    def proving(self) -> bool:
        """Whether some group's one node of a new configuration is on its way."""
        return any(not room for room, _ in self._trials.values())

    def paused(self, group: str) -> bool:
        return group in self._overrides and self._overrides[group].paused

    def pool_limit_passed(self, by: Record, less_cpus: int = 0, less_cost: float = 0.0) -> str | None:
        """A limit that the pool is over, and that this node counts against."""
        limits = self._pool.limits
        if limits.max_cpus is not None and self.cpus - less_cpus > limits.max_cpus:
            return "limits.max_cpus"
        if (
            limits.max_cost_per_hour is not None
            and by.cost_per_hour
            and self.cost_per_hour - less_cost > limits.max_cost_per_hour + _SLACK
        ):
            return "limits.max_cost_per_hour"
        return None

    def room(
        self, offering: Offering, freed_places: int = 0, without: Member | None = None
    ) -> tuple[int, Block]:
        """How many more nodes of this offering may be launched, and what stops the one after.

        `without` is a node of the same group that is taken to be gone.
        """
        group, limits = offering.group, self._pool.limits
        if self.paused(group):
            return 0, Block(Cause.OVERRIDE, f"{group} is paused; `roost scale {group} auto` resumes it")
        if block := self._hold or self._guards.offering_block(offering):
            return 0, block
        places, block = self._group_room(group)
        cpus, cost = self.cpus, self.cost_per_hour
        if without:
            places, cpus, cost = places + 1, cpus - without.record.cpus, cost - without.record.cost_per_hour
        freed_quota = without.offering.quota_use if without and without.offering else {}
        rooms = [(places + freed_places, block)]
        if limits.max_cpus is not None:
            block = Block(Cause.MAX_CPUS, f"limits.max_cpus is {limits.max_cpus:,}")
            rooms.append(((limits.max_cpus - cpus) // offering.resources.cpus, block))
        rooms += self._cost_rooms(offering, cost)
        for key, use in offering.quota_use.items():
            if use and (quota := self._quotas.get((offering.provider, key))):
                block = Block(Cause.QUOTA, f"the quota {quota.metric} in {quota.region} is {quota.limit:g}")
                left = self._quota_left[offering.provider, key] + freed_quota.get(key, 0)
                rooms.append((_whole(left, use), block))
        if offering.queue:
            detail = f"{group} may have {counted(offering.queue.most, 'node')} queued at once"
            rooms.append((offering.queue.most - self._queued[group], Block(Cause.QUEUE_FULL, detail)))
        if self._rollout.doubts(offering):
            rooms.append(self._trials[group])
        if group in self._probes:
            rooms.append(self._probes[group])
        nodes, block = min(rooms, key=lambda room: max(0, room[0]))
        return max(0, nodes), block

    def _cost_rooms(self, offering: Offering, cost_per_hour: float) -> Iterator[tuple[int, Block]]:
        limits = self._pool.limits
        if limits.on_cost and (block := self._unknown_cost(offering)):
            yield 0, block
        elif price := offering.cost_per_hour:
            if self._purse.balances:
                yield self._purse.room(price)
            if limits.max_cost_per_hour is not None:
                block = Block(Cause.MAX_COST, f"limits.max_cost_per_hour is {limits.max_cost_per_hour:g}")
                yield _whole(limits.max_cost_per_hour - cost_per_hour, price), block

    def _unknown_cost(self, offering: Offering) -> Block | None:
        """Why no cost limit can be checked for it: its price is unknown, or that of a node which runs."""
        unpriced = offering if offering.cost_per_hour is None else self._unpriced
        if unpriced is None or offering.cost_per_hour == 0:
            return None
        detail = f"the pool has a cost limit, and the price of {unpriced.key} is unknown"
        return Block(Cause.MAX_COST, f"{detail}: {unpriced.why_unpriced}")

    def _group_room(self, group: str) -> tuple[int, Block]:
        most = self.bounds(group)[1]
        if self._overrides.get(group, Override()).nodes == most:
            detail = f"{group} is held at {counted(most, 'node')}; `roost scale {group} auto` frees it"
            return most - self.nodes[group], Block(Cause.OVERRIDE, detail)
        return most - self.nodes[group], Block(Cause.GROUP_SIZE, f"groups.{group}.size.max is {most:,}")

    def spend(self, offering: Offering, nodes: int) -> None:
        self.nodes[offering.group] += nodes
        self._queued[offering.group] += nodes
        self.cpus += offering.resources.cpus * nodes
        self.cost_per_hour += offering.known_cost * nodes
        self._purse.spend(offering.known_cost * nodes)
        self._draw_quota(offering, nodes)
        if probes := self._probes.get(offering.group):
            self._probes[offering.group] = probes[0] - nodes, probes[1]
        if self._rollout.doubts(offering):
            self._trials[offering.group] = 0, self._trials[offering.group][1]

    def _draw_quota(self, offering: Offering, nodes: int) -> None:
        for key, use in offering.quota_use.items():
            if (offering.provider, key) in self._quota_left:
                self._quota_left[offering.provider, key] -= use * nodes


def _bounds(size: Size, override: Override | None) -> tuple[int, int]:
    if override and override.nodes is not None:
        return min(override.nodes, size.max), min(override.nodes, size.max)
    return size.min, size.max


def _whole(amount: float, each: float) -> int:
    return int(max(0.0, min((amount + _SLACK) / each, 1e9)))
