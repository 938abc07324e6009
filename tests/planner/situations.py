"""Builders for the planner's tests."""

import functools
from dataclasses import replace
from pathlib import Path

from roost import planner
from roost.model.pool_view import Claim, Node, NodeState, PoolView, Queue, Shape
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Phase, Record, Snapshot, Supply
from roost.model.supply import Instance, InstanceState, Offering
from roost.providers import kinds

NOW = 1_000_000.0
GIB = 1024


@functools.cache
def pool(more="", size="{ max = 1000 }"):
    """Groups `a` and `b`. `more` stands at the top level."""
    group = 'roles = ["execute"]\nprovider = "cloud"\ngce.zones = ["us-east1-b"]\n'
    text = f"""
        schema = 1
        name = "test"
        htcondor.collectors = ["cm.example.org"]
        providers.cloud = {{ type = "gce", project = "test-project" }}
        {more}
        [groups.a]
        {group}size = {size}
        machines = [{{ type = "small", cpus = 2, price = 0.1 }}, {{ type = "large", cpus = 16, price = 1.0 }}]
        [groups.b]
        {group}size.max = 1000
        machines = [{{ type = "other", price = 0 }}]
    """
    return kinds.parse(text, Path("pool.toml"))


def offering(machine, cpus, gib, price, *, gpus=0, disk_gib=1000, group="a", zone="z1", **more):
    resources = Resources(cpus, gib * GIB, disk_gib * GIB, gpus)
    return Offering("cloud", group, machine, zone, resources, price, **more)


LARGE = offering("large", 16, 64, 1.0)
SMALL = offering("small", 2, 8, 0.15)
GPU = offering("gpu", 16, 64, 3.0, gpus=2)


def jobs(count, cpus=1, gib=2, *, gpus=0, disk_gib=0, on=(LARGE,), user="ann", **more):
    request = Resources(cpus, gib * GIB, disk_gib * GIB, gpus)
    fits = {each.key: request for each in on if each.resources.holds(request)}
    return Shape(user, count, request, fits, **more)


class Situation:
    """A pool as it stands. `plan` remembers, as the controller would, but launches and removes nothing."""

    def __init__(self, *shapes, offerings=(LARGE,), file=None, quotas=(), **view):
        self.pool = file or pool()
        self.queues = (Queue("ap", shapes),)
        self.offerings, self.quotas, self.view = offerings, quotas, view
        self.instances, self.nodes, self.memory, self.now = {}, {}, Memory(), NOW

    def wait(self, *shapes):
        self.queues = (Queue("ap", shapes),)

    def machine(self, made_from=LARGE, state=InstanceState.RUNNING, *, phase=Phase.BOOTING, **more):
        name = f"n{len(self.memory.records)}-{self.now - NOW:g}"
        where = made_from.group, made_from.machine, made_from.zone
        self.instances[name] = replace(Instance(name, *where, state, made_from.config), **more)
        size, price = made_from.resources.cpus, made_from.cost_per_hour
        record = Record(made_from.group, made_from.key, size, price, self.now, phase, self.now)
        self.memory = replace(self.memory, records={**self.memory.records, name: record})
        return name

    def node(self, made_from=LARGE, used=None, name=None, **more):
        name, total = name or self.machine(made_from), made_from.resources
        node = Node(name, total, total, NodeState.IDLE, made_from.key, name, made_from.group)
        if used:
            node = replace(
                node, free=total.minus(used), state=NodeState.BUSY, claims=(Claim("bob", used, 0),)
            )
        self.nodes[name] = replace(node, **more)
        return name

    def snapshot(self, **changes):
        view = PoolView(tuple(self.nodes.values()), self.queues, **self.view)
        supply = Supply(self.offerings, list(self.instances.values()), self.quotas)
        return replace(Snapshot(self.now, view, {"cloud": supply}, self.memory), **changes)

    def plan(self, after_s=0, **changes):
        self.now += after_s
        plan = planner.plan(self.snapshot(**changes), self.pool)
        self.memory = plan.memory
        return plan

    def forget(self, plan):
        for removal in plan.removals:
            self.instances.pop(removal.instance.id)
            self.nodes.pop(removal.instance.id, None)


def bought(plan):
    return {launch.offering.machine: launch.count for launch in plan.launches}


def removed(plan):
    return [removal.instance.id for removal in plan.removals]


def unmet(plan):
    return {cause.value: jobs for jobs, cause, _ in plan.shortfall_totals()}
