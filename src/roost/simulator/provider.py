"""A simulated provider: machines that take a while to boot, cost money, and may be taken away."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from roost.model.supply import Instance, InstanceState, Offering, Quota
from roost.monitor.history import pieces
from roost.planner.meter import LEAST_BILLED_S
from roost.simulator.batch import SimulatedBatch
from roost.simulator.clock import SimulatedClock

_DAY_S = 86_400


class SimulatedProvider:
    """A `Provider`. A machine is billed from its grant until it stops or is deleted."""

    def __init__(
        self,
        clock: SimulatedClock,
        batch: SimulatedBatch,
        offerings: Sequence[Offering],
        boot_s: float,
        rng: random.Random,
    ) -> None:
        self._clock = clock
        self._batch = batch
        self._rng = rng
        self._meters: dict[str, tuple[Offering, float]] = {}
        self._settled: defaultdict[int, float] = defaultdict(float)
        self.boot_s = boot_s
        self.queue_wait_s = 0.0
        """Until a machine is granted, for offerings that have a queue."""
        self.on_sale = offerings
        self.losses_per_hour: dict[str, float] = {}
        """By group: how often a machine is taken away."""
        self.machines: dict[str, Instance] = {}
        self.changes = self.launched = self.cpus = self.peak_cpus = 0
        self.cost_per_hour = self.node_hours = 0.0

    def offerings(self) -> Sequence[Offering]:
        return self.on_sale

    def instances(self) -> Sequence[Instance]:
        return list(self.machines.values())

    def quotas(self) -> Sequence[Quota]:
        return ()

    def launch(self, offering: Offering, node_ids: Sequence[str]) -> None:
        for node_id in node_ids:
            if node_id in self.machines:
                continue
            where = offering.group, offering.machine, offering.zone
            self.machines[node_id] = Instance(
                node_id, *where, InstanceState.QUEUED, offering.config, self._clock.now
            )
            if offering.queue and self.queue_wait_s:
                self.changes += 1
                self._clock.after(self.queue_wait_s, partial(self._grant, node_id, offering))
            else:
                self._grant(node_id, offering)

    def _grant(self, node_id: str, offering: Offering) -> None:
        if node_id not in self.machines:
            return
        now = self._clock.now
        self.machines[node_id] = replace(self.machines[node_id], state=InstanceState.RUNNING, created=now)
        self._meters[node_id] = offering, now
        self._count(offering, 1)
        self.launched += 1
        self.peak_cpus = max(self.peak_cpus, self.cpus)
        self._clock.after(self.boot_s, partial(self.boot, node_id))
        if rate := self.losses_per_hour.get(offering.group):
            self._clock.after(3600 * self._rng.expovariate(rate), partial(self.halt, node_id))
        if life := offering.lifetime:
            self._clock.after(life.seconds - life.leaving_s, partial(self.halt, node_id))

    def delete(self, instances: Sequence[Instance]) -> None:
        for instance in instances:
            if instance.state is InstanceState.QUEUED and instance.id in self._meters:
                continue
            self.halt(instance.id)
            self.machines.pop(instance.id, None)
            self.changes += 1

    def maintain(self) -> None:
        """Simulated nodes have no tokens to renew."""

    def boot(self, node_id: str) -> None:
        if node_id in self._meters:
            self._batch.join(node_id, self._meters[node_id][0])

    def halt(self, node_id: str) -> None:
        """The machine stops, and stays listed until it is deleted."""
        if node_id not in self._meters:
            return
        offering, since = self._meters.pop(node_id)
        self._bill(self._settled, offering, since)
        self.node_hours += (self._clock.now - since) / 3600
        self._count(offering, -1)
        self._batch.leave(node_id)
        self.machines[node_id] = replace(self.machines[node_id], state=InstanceState.STOPPED)

    @property
    def cost(self) -> float:
        return sum(self.cost_by_day)

    @property
    def cost_by_day(self) -> list[float]:
        """The clock starts at a midnight."""
        days = self._settled.copy()
        for meter in self._meters.values():
            self._bill(days, *meter)
        return [days[day] for day in range(max(days, default=0) + 1)]

    def _bill(self, days: defaultdict[int, float], offering: Offering, since: float) -> None:
        for begins, seconds in pieces(since, max(since + LEAST_BILLED_S, self._clock.now), _DAY_S):
            days[begins // _DAY_S] += offering.known_cost * seconds / 3600

    def _count(self, offering: Offering, nodes: int) -> None:
        self.cpus += offering.resources.cpus * nodes
        self.cost_per_hour = self.cost_per_hour + offering.known_cost * nodes if self._meters else 0.0
        self.changes += 1
