"""Which waiting jobs HTCondor would start, given machines."""

from collections import Counter
from collections.abc import Iterable

from roost.model.job_limits import JobLimits
from roost.model.plan import Shortfall
from roost.model.pool_view import PoolView, Shape
from roost.model.snapshot import Cause
from roost.planner.demand import Part
from roost.planner.guards import Block
from roost.planner.timers import Timers
from roost.units import counted

_SLACK = 1e-9


class Admission:
    """Hands out the turns that each schedd's limits, and the concurrency limits, leave."""

    def __init__(self, view: PoolView, timers: Timers, lead_s: float, first_rest_s: float) -> None:
        self._view = view
        self._ceilings = {queue.name: queue.max_running for queue in view.queues}
        self._turns = {queue.name: max(0, queue.max_running - queue.running) for queue in view.queues}
        self._spare = {name: limit.limit - limit.used for name, limit in view.limits.items()}
        self._per_user = {queue.name: queue.limits.running_per_user for queue in view.queues}
        self._running = {queue.name: Counter(queue.running_by_user) for queue in view.queues}
        self.refused: list[Shortfall] = []
        """Jobs that no machine would start now."""
        self.candidates: list[Part] = []
        for queue in view.queues:
            for shape in queue.shapes:
                if block := _hopeless(shape, queue.limits, timers, lead_s, first_rest_s):
                    self.refused.append(Shortfall(queue.name, shape, shape.count, *block))
                else:
                    self.candidates.append((queue.name, shape, shape.count))

    def admit(self, parts: Iterable[Part]) -> tuple[list[Part], list[Shortfall]]:
        """Those that get a turn, and those that do not."""
        admitted, kept_out = [], []
        for queue, shape, waiting in parts:
            jobs, block = self._capped(queue, shape, waiting)
            if block:
                kept_out.append(Shortfall(queue, shape, waiting - jobs, *block))
            if jobs:
                self._use(queue, shape, jobs)
                admitted.append((queue, shape, jobs))
        return admitted, kept_out

    def take_back(self, unserved: Iterable[Shortfall]) -> None:
        """Jobs that get no machine do not run, so their turns are free for others."""
        for each in unserved:
            self._use(each.queue, each.shape, -each.jobs)

    def _use(self, queue: str, shape: Shape, jobs: int) -> None:
        self._turns[queue] -= jobs
        self._running[queue][shape.user] += jobs
        for name, weight in shape.limits.items():
            if name in self._spare:
                self._spare[name] -= jobs * weight

    def _capped(self, queue: str, shape: Shape, jobs: int) -> tuple[int, Block | None]:
        block = None
        if jobs > self._turns[queue]:
            detail = f"{queue} runs at most {counted(self._ceilings[queue], 'job')} (MAX_JOBS_RUNNING)"
            jobs, block = self._turns[queue], Block(Cause.MAX_JOBS_RUNNING, detail)
        if (most := self._per_user[queue]) and jobs > (left := most - self._running[queue][shape.user]):
            detail = f"one user runs at most {counted(most, 'job')} (jobs.max_running_per_user)"
            jobs, block = max(0, left), Block(Cause.MAX_RUNNING_PER_USER, detail)
        for name, weight in shape.limits.items():
            if name in self._spare and weight > 0 and self._spare[name] + _SLACK < jobs * weight:
                detail = f"the concurrency limit {name} is {self._view.limits[name].limit:g}"
                jobs = int(max(0, self._spare[name] / weight + _SLACK))
                block = Block(Cause.CONCURRENCY_LIMIT, detail)
        return jobs, block


def _hopeless(
    shape: Shape, limits: JobLimits, timers: Timers, lead_s: float, first_rest_s: float
) -> Block | None:
    if objection := limits.objection(shape.user, shape.request):
        return Block(Cause.JOB_POLICY, objection)
    if not shape.fits:
        return Block(Cause.NO_MATCH, shape.mismatch or "no node and no machine type matches these jobs")
    if shape.not_before and not timers.passed(shape.not_before - lead_s):
        return Block(Cause.DEFERRED, "these jobs are deferred; nodes are started shortly before their time")
    if shape.false_starts and not timers.passed(shape.false_starts.rests_until(first_rest_s)):
        detail = "these jobs keep failing as soon as they start, so they rest, for longer after each try"
        return Block(Cause.FAILING, detail)
    return None
