"""What a job cost: its share of its node's price, for as long as it ran there."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from roost.app.context import Context
from roost.errors import RoostError
from roost.model.job_result import JobResult
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.monitor.usage import NodeGroups, lowest_rate


class JobPricer:
    """Prices jobs by today's offerings. `known` has the offering's key for some nodes, by their id."""

    def __init__(self, context: Context, known: Mapping[str, str]) -> None:
        self._known = known
        self._elastic = context.pool.elastic_groups
        self.groups = NodeGroups(context.pool)
        self._offerings: list[Offering] = []
        with contextlib.suppress(RoostError):  # The cost is then unknown.
            self._offerings = [
                each for provider in context.providers.values() for each in provider.offerings()
            ]

    def priced(self, job: JobResult) -> JobResult:
        """Only elastic nodes have a price."""
        if not job.node or (group := self.groups.of(job.node)) not in self._elastic:
            return replace(job, cost=0.0)
        held = Resources(job.request_cpus or 1, job.request_memory_mib or 0, gpus=job.request_gpus)
        key = self._known.get(job.node.partition(".")[0])
        exact = [each for each in self._offerings if each.key == key]
        fitting = [each for each in self._offerings if each.group == group and each.resources.holds(held)]
        rate = lowest_rate(held, exact or fitting)
        return job if rate is None else replace(job, cost=round(rate * job.wall_s / 3600, 9))
