"""Who used what. Cores, GPUs and cost come from the claims seen on each tick; waits and lost runs from
the queues' history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from roost.condor.activity import Finished
from roost.model.hostnames import HostIndex
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.monitor.census import NodeEntry, short_name
from roost.monitor.history import pieces
from roost.poolfile import Pool

NOBODY = ""
"""The user of paid time that no job held; also the group of nodes that are in none."""
DAY_S = 86_400


class Amounts(NamedTuple):
    """What was used, for one row of a usage report."""

    core_hours: float = 0.0
    gpu_hours: float = 0.0
    cost: float = 0.0
    idle_core_hours: float = 0.0
    lost_core_hours: float = 0.0
    jobs: float = 0
    wait_s: float = 0.0

    def plus(self, other: "Amounts", times: float = 1) -> "Amounts":
        return Amounts(*(a + b * times for a, b in zip(self, other, strict=True)))


class Key(NamedTuple):
    """What one row of recorded usage stands for."""

    day: str
    """`2026-03-31` in UTC, or `2026-03` once its days have been merged."""
    user: str
    group: str


Rates = Mapping[tuple[str, str], Amounts]
"""By user and group: what an hour like this moment would come to."""


def day_of(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()


def rates(nodes: Sequence[NodeEntry]) -> Rates:
    """A node's price is split by the largest share of cores, memory or GPUs that each user holds."""
    sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * 4)
    for node in nodes:
        group = node.group or NOBODY
        shares = [share_of(held, node.total) for held in node.held_by.values()]
        whole = max(1.0, sum(shares))
        for (user, held), share in zip(node.held_by.items(), shares, strict=True):
            own = sums[user, group]
            own[0] += held.cpus
            own[1] += held.gpus
            own[2] += node.cost_per_hour * share / whole
        if node.elastic:
            rest = sums[NOBODY, group]
            rest[2] += node.cost_per_hour * (1 - sum(shares) / whole)
            rest[3] += 0 if node.state == "unknown" else max(0, node.total.cpus - node.busy.cpus)
    return {key: Amounts(*values) for key, values in sums.items() if any(values)}


def share_of(held: Resources, total: Resources) -> float:
    """The largest of the shares of cores, memory and GPUs."""
    return max(
        held.cpus / (total.cpus or 1),
        held.memory_mib / (total.memory_mib or 1),
        held.gpus / (total.gpus or 1),
    )


def lowest_rate(held: Resources, offerings: Iterable[Offering]) -> float | None:
    """What an hour of that share costs on the cheapest of them. None if none has a price."""
    priced = ((each.cost_per_hour, each.resources) for each in offerings if each.cost_per_hour is not None)
    return min((price * min(1, share_of(held, total)) for price, total in priced), default=None)


def over_time(held: Rates, start: float, end: float) -> Iterator[tuple[Key, Amounts]]:
    for midnight, seconds in pieces(start, end, DAY_S):
        day = day_of(midnight)
        yield from ((Key(day, *key), Amounts().plus(rate, seconds / 3600)) for key, rate in held.items())


class NodeGroups:
    """Tells a node's group from its host name."""

    def __init__(self, pool: Pool) -> None:
        self._names = pool.groups.keys()
        self._by_host = {host: name for name, group in pool.groups.items() for host in group.hosts}
        self._listed = HostIndex(self._by_host)

    def of(self, host: str) -> str:
        label = host.lower().partition(".")[0]
        made_for = next((name for name in (label.rpartition("-")[0], label) if name in self._names), NOBODY)
        return self._by_host.get(self._listed.find(host), made_for)


def of_jobs(pool: Pool, jobs: Iterable[Finished], now: float) -> Iterator[tuple[Key, Amounts]]:
    """A job counts on the day that it ended, in the group where it last ran."""
    groups = NodeGroups(pool)
    for job in jobs:
        key = Key(day_of(max(0, min(job.ended, now))), short_name(pool, job.user), groups.of(job.host))
        yield key, Amounts(lost_core_hours=job.lost_core_s / 3600, jobs=1, wait_s=job.waited_s)
