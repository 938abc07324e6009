"""Keeps small jobs from pinning large nodes.

A node is paid for until its last job ends, and the fewer jobs it has, the likelier it is that the next one
will be that last. So a large node turns a small job away, and the scaler buys the job a smaller one. A job
that has waited for longer than such a node takes to come is let in after all.
The nodes' START expression, the planner and the simulator all follow this one rule.
"""

import math
from typing import NamedTuple

from roost.model.resources import Resources
from roost.model.site_settings import site_settings
from roost.poolfile import Group, Machine, Pool

SMALL_CLAIM_SHARE = 4
"""A claim is not handed on to a job that needs no more than one in this many of its cores."""
_LONGEST_REFUSAL_S = 150
"""Time for a cloud machine to be ordered, to boot and to be matched."""
_LONGEST_FIRST_PICK_S = 20
_WARM_S = 120
"""A group that keeps empty nodes for longer than this wants them ready for any job."""


class Reserve(NamedTuple):
    sizes: tuple[tuple[int, int | None], ...]
    """The group's sizes of machine without GPUs, but for the largest: cores, and the most memory if known."""
    gpus: bool
    """Empty nodes with GPUs are kept from jobs that use none."""
    emptied_s: float
    """For this long after its last job, a node refuses small jobs however long they have waited."""
    refusal_s: float
    """At other times, it refuses those that were submitted less than this long ago."""
    first_pick_s: float
    """A new node takes the small jobs that it may have been bought for once it is this old."""

    def is_small(self, node: Resources, job: Resources, running: int = 0) -> bool:
        """Whether a machine each, for this job and as many more as run there, comes to less than the node."""
        if node.gpus:
            return self.gpus and not running and not job.gpus
        for cpus, memory_mib in self.sizes:
            if job.cpus <= cpus and job.memory_mib <= min(
                memory_mib or math.inf, node.memory_mib * cpus / node.cpus
            ):
                return cpus * (running + 1) < node.cpus
        return False

    def refuses_claim(self, claim: Resources, job: Resources) -> bool:
        """Memory is no excuse here: given back, the claim is cut anew to the job's size."""
        if claim.gpus:
            return self.gpus and not job.gpus
        return (
            bool(self.sizes) and claim.cpus > self.sizes[0][0] and job.cpus * SMALL_CLAIM_SHARE <= claim.cpus
        )


def reserves(pool: Pool) -> dict[str, Reserve]:
    """By group."""
    return {name: rule for name, group in pool.elastic_groups.items() if (rule := reserve(pool, group))}


def reserve(pool: Pool, group: Group) -> Reserve | None:
    """For an elastic group. None where the pool has no cheaper machine for those jobs."""
    # A site that rounds requests up its own way may mean a small job to take a large slot.
    own_ways = ("MODIFY_REQUEST_EXPR", "ROOSTRESERVED")
    if any(name.startswith(own_ways) for name in site_settings(pool, group)):
        return None
    idle_s, tick_s = group.idle_timeout.total_seconds(), pool.tick.total_seconds()
    plain = [machine for machine in group.machines if not machine.gpus]
    looked_up = pool.providers[group.provider or ""].looks_up_prices
    priced = len({m.type if looked_up and m.price is None else str(m.price or 0.0) for m in plain}) > 1
    sizes = _sizes(plain)[:-1] if priced and idle_s <= _WARM_S else ()
    gpus = len(plain) < len(group.machines) and any(
        not machine.gpus for other in pool.elastic_groups.values() for machine in other.machines
    )
    if not sizes and not gpus:
        return None
    # Jobs that a node is kept for must be let in before the guard on unclaimed nodes blames them.
    refusal_s = min(_LONGEST_REFUSAL_S, pool.scaling.claim_timeout.total_seconds() / 2)
    # By then the negotiator has offered it to large jobs, and the scaler has seen whether it is still needed.
    first_pick_s = min(refusal_s, 2 * tick_s, _LONGEST_FIRST_PICK_S)
    return Reserve(sizes, gpus, idle_s + 3 * tick_s, refusal_s, first_pick_s)


def _sizes(machines: list[Machine]) -> tuple[tuple[int, int | None], ...]:
    memories: dict[int, list[int]] = {}
    for machine in machines:
        if cpus := _cpus(machine.cpus, machine.type):
            memories.setdefault(cpus, []).append(machine.memory or 0)
    return tuple((cpus, max(each) if all(each) else None) for cpus, each in sorted(memories.items()))


def _cpus(declared: int | None, machine_type: str) -> int:
    """Cores that the pool file leaves to be looked up are the end of the type's name, or unknown."""
    suffix = machine_type.rpartition("-")[2]
    return declared or (int(suffix) if suffix.isdecimal() and "custom" not in machine_type else 0)
