"""What each ended job used, summed by accounting group, since HTCondor's own history is cut at a size."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from roost.condor.activity import Finished
from roost.model.supply import Offering
from roost.monitor.census import NodeEntry, short_name
from roost.monitor.usage import NodeGroups, day_of, lowest_rate, share_of
from roost.poolfile import Pool


class ChargeKey(NamedTuple):
    """What one row of charges stands for."""

    day: str
    """As in `usage.Key`: that on which the jobs ended."""
    user: str
    group: str
    accounting_group: str


class Charge(NamedTuple):
    """What some jobs used, over all their runs."""

    core_hours: float = 0.0
    gpu_hours: float = 0.0
    cost: float = 0.0
    lost_core_hours: float = 0.0
    jobs: float = 0
    wait_s: float = 0.0
    cpu_hours: float = 0.0
    """The part of `core_hours` for which they kept the cores busy."""

    def plus(self, other: "Charge") -> "Charge":
        return Charge(*(a + b for a, b in zip(self, other, strict=True)))


def of_jobs(
    pool: Pool,
    jobs: Iterable[Finished],
    now: float,
    nodes: Sequence[NodeEntry],
    offerings: Sequence[Offering],
) -> Iterator[tuple[ChargeKey, Charge]]:
    """A job costs its share of its node; where that has gone, of the cheapest of its group that fits it."""
    groups, paid = NodeGroups(pool), {node.name: node for node in nodes if node.elastic}
    for job in jobs:
        group, hours = groups.of(job.host), job.wall_s / 3600
        if node := paid.get(job.host.partition(".")[0]):
            rate = node.cost_per_hour * min(1, share_of(job.held, node.total))
        elif group in pool.elastic_groups:
            fitting = (each for each in offerings if each.group == group and each.resources.holds(job.held))
            rate = lowest_rate(job.held, fitting) or 0
        else:
            rate = 0
        day = day_of(max(0, min(job.ended, now)))
        used = Charge(
            core_hours=hours * job.held.cpus,
            gpu_hours=hours * job.held.gpus,
            cost=hours * rate,
            lost_core_hours=job.lost_core_s / 3600,
            jobs=1,
            wait_s=job.waited_s,
            cpu_hours=job.cpu_s / 3600,
        )
        yield ChargeKey(day, short_name(pool, job.user), group, job.accounting_group), used
