"""A simulated pool and provider that misbehave, and that check what is done to them."""

import random
from collections import Counter, deque
from dataclasses import replace

from roost.errors import BatchUnavailable, OutOfCapacity, OutOfQuota, ProviderUnavailable
from roost.model.pool_view import Unavailable
from roost.model.protocols import SCALE_IN
from roost.model.supply import ALIVE, Failure, FailureKind, Instance, InstanceState, Quota
from roost.simulator.provider import SimulatedProvider

QUOTA = "region/CPUS"
JOIN_TIMEOUT_S = 180


class Crash(BaseException):
    """The controller was killed."""


class Violation(AssertionError):
    """A promise was broken."""


class Weather:
    """Says which faults strike. Each seed has its own mix, since faults can mask each other."""

    FAULTS = (
        *("crash", "lost request", "lost reply", "stale ads", "collector restart", "silent schedd"),
        *("stock-out", "late stock-out", "preemption", "no join", "slow listing", "lost database"),
        *("twin ad", "drain by hand", "lower limit", "new configuration"),
    )

    def __init__(self, rng: random.Random):
        self.rng = rng
        self.chances = {fault: rng.choice((0, 0.01, 0.04, 0.15)) for fault in self.FAULTS}
        self.struck = Counter()

    def strikes(self, fault, scale=1):
        hit = self.rng.random() < self.chances.get(fault, 0) * scale
        self.struck[fault] += hit
        return hit

    def call(self, error, function, *arguments, writes=True):
        """A call over a bad line, by a process that may die on either side of it."""
        scale = 2 if writes else 0.2
        if self.strikes("crash", scale):
            raise Crash
        if self.strikes("lost request", scale):
            raise error("the request was lost")
        result = function(*arguments)
        if self.strikes("crash", scale):
            raise Crash
        if self.strikes("lost reply", scale):
            raise error("the reply was lost")
        return result


class FaultyBatch:
    def __init__(self, batch, clock, weather):
        self.real = batch
        self.clock = clock
        self.weather = weather
        self.past = deque(maxlen=4)
        self.restarted = -1e9

    def observe(self, offerings):
        return self.weather.call(BatchUnavailable, self._observe, offerings, writes=False)

    def _observe(self, offerings):
        view, weather = self.real.observe(offerings), self.weather
        self.past.append(view.nodes)
        nodes = self.past[0] if weather.strikes("stale ads", 3) else view.nodes
        if weather.strikes("collector restart", 0.3):
            self.restarted = self.clock.now
        if self.clock.now < self.restarted + 60:
            heard = (self.clock.now - self.restarted) / 60
            nodes = tuple(node for node in nodes if weather.rng.random() < heard)
            view = replace(view, queues=view.queues if heard > 0.3 else ())
        if weather.strikes("silent schedd"):
            view = replace(view, queues=(), silent_queues={"simulated": Unavailable("timed out")})
        if nodes and weather.strikes("twin ad"):
            nodes = (*nodes, replace(weather.rng.choice(nodes), claims=()))
        return replace(view, nodes=nodes, collector_started=self.restarted)

    def drain_if_empty(self, nodes):
        self._ours(nodes)
        return self.weather.call(BatchUnavailable, self.real.drain_if_empty, nodes)

    def cancel_drain(self, nodes):
        self._ours(nodes)
        if any(node.drain_reason != SCALE_IN for node in nodes):
            raise Violation("a person's drain was cancelled")
        return self.weather.call(BatchUnavailable, self.real.cancel_drain, nodes)

    def stop(self, nodes):
        for startd in self._ours(nodes):
            if startd.running or not startd.drain_reason:
                raise Violation(f"{startd.name} was stopped while busy or open to jobs")
        self.weather.call(BatchUnavailable, self.real.stop, nodes)

    def drain(self, nodes, reason):
        self._ours(nodes)
        return self.weather.call(BatchUnavailable, self.real.drain, nodes, reason)

    def evict(self, nodes):
        self._ours(nodes)
        self.weather.call(BatchUnavailable, self.real.evict, nodes)

    def occupied(self, node_ids):
        return self.weather.call(BatchUnavailable, self.real.occupied, node_ids)

    def _ours(self, nodes):
        startds = [self.real.nodes[node.name] for node in nodes if node.name in self.real.nodes]
        if not all(startd.stamped for startd in startds):
            raise Violation("one of the site's own nodes was touched")
        return startds


class FaultyProvider(SimulatedProvider):
    pool = None
    weather = None
    quota_cpus = 0
    longest_wait_s = 0
    """For a grant, where an offering has a queue."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unlisted_until = {}
        self.broken = set()
        """Configurations whose nodes never join."""
        self.proved = set()
        """Groups with a configuration on which a node has joined, or which passes for their first."""
        self.amnesia = True
        """The controller may have no record of an earlier configuration."""

    def configure(self, config):
        self.on_sale = [replace(each, config=config) for each in self.on_sale]

    def unproved(self, group):
        return (group, self.on_sale[0].config) not in self.proved

    def instances(self):
        listed = self.weather.call(ProviderUnavailable, super().instances, writes=False)
        listed = [each for each in listed if self.unlisted_until.get(each.id, 0) <= self._clock.now]
        for sold in self.on_sale if self.amnesia else ():
            if all(each.config == sold.config for each in listed if each.group == sold.group):
                self.proved.add((sold.group, sold.config))
        return listed

    def quotas(self):
        return [Quota(*QUOTA.split("/"), self.quota_cpus, self.cpus)]

    def launch(self, offering, node_ids):
        self.weather.call(ProviderUnavailable, self._launch, offering, node_ids)

    def _launch(self, offering, node_ids):
        new = [node_id for node_id in node_ids if node_id not in self.machines]
        if self.weather.strikes("stock-out", 2):
            raise OutOfCapacity("none left")
        if self.cpus + len(new) * offering.resources.cpus > self.quota_cpus:
            raise Violation("the quota was passed")
        if self.weather.strikes("stock-out"):
            raise OutOfQuota("someone else took it")
        if self.weather.strikes("late stock-out", 2):
            where, why = (
                (offering.group, offering.machine, offering.zone),
                Failure(FailureKind.STOCK_OUT, "none"),
            )
            self.machines |= {
                i: Instance(i, *where, InstanceState.FAILED, offering.config, None, why) for i in new
            }
            return
        spent = sum(self.cost_by_day[int(self._clock.now // 86_400) :])
        if offering.queue:
            self.queue_wait_s = self._rng.uniform(1, self.longest_wait_s)
        super().launch(offering, new)
        if self.weather.strikes("slow listing", 3):
            self.unlisted_until |= dict.fromkeys(new, self._clock.now + 25)
        if new:
            self._check_limits(offering.group, spent)
            self._check_trial(offering)
            if offering.queue and len(self._queued()) > offering.queue.most:
                raise Violation(f"{sorted(self._queued())} are queued at once")

    def _queued(self):
        """The offering of each machine that waits for its grant."""
        sold = {each.key: each for each in self.on_sale}
        return {m.id: sold[m.offering] for m in self.machines.values() if m.state is InstanceState.QUEUED}

    def _check_trial(self, offering):
        hopeful = [
            m.id
            for m in self.machines.values()
            if (m.group, m.config) == (offering.group, offering.config) and m.state in ALIVE
            if m.state is InstanceState.QUEUED or self._clock.now < m.created + JOIN_TIMEOUT_S
        ]
        if len(hopeful) > 1 and self.unproved(offering.group):
            raise Violation(f"{hopeful} were bought with an unproved configuration")

    def _check_limits(self, group, spent):
        """A queued machine may be granted at any moment, so it counts."""
        limits, queued = self.pool.limits, self._queued().values()
        nodes = sum(m.group == group and m.state in ALIVE for m in self.machines.values())
        cpus = self.cpus + sum(each.resources.cpus for each in queued)
        cost_per_hour = self.cost_per_hour + sum(each.known_cost for each in queued)
        if nodes > self.pool.groups[group].size.max:
            raise Violation(f"{group} has {nodes} nodes")
        if limits.max_cpus is not None and cpus > limits.max_cpus:
            raise Violation(f"{cpus} cores run")
        if limits.max_cost_per_hour is not None and cost_per_hour > limits.max_cost_per_hour + 1e-6:
            raise Violation(f"the pool costs {cost_per_hour} an hour")
        if limits.max_cost_per_day is not None and spent > limits.max_cost_per_day:
            raise Violation(f"a node was bought with {spent} spent")

    def delete(self, instances):
        busy = self._batch.occupied([instance.id for instance in instances])
        if busy and self.pool.limits.over_budget != "evict":
            raise Violation(f"{sorted(busy)} were deleted while busy")
        queued = self._queued()
        for instance in instances:
            if instance.id in queued and self.weather.chances and self._rng.random() < 0.3:
                self._grant(instance.id, queued[instance.id])  # Between the listing and its withdrawal.
        self.weather.call(ProviderUnavailable, super().delete, instances)

    def _grant(self, node_id, offering):
        if node_id in self._queued():
            super()._grant(node_id, offering)

    def boot(self, node_id):
        machine = self.machines.get(node_id)
        if machine and machine.config not in self.broken and not self.weather.strikes("no join", 2):
            super().boot(node_id)
            if machine.state is InstanceState.RUNNING:
                self.proved.add((machine.group, machine.config))
