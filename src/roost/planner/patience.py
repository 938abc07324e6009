"""Which patient jobs need room now.

A core that is bought runs one job after another, so a sweep of short jobs needs few cores to start them all
in time. How short they are is judged anew on each tick. A guess that is too low costs no money, and is put
right by later ticks; at the last, a node is bought for every job that still waits.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from roost.model.patience import Sweep, SweepRun
from roost.model.plan import Shortfall
from roost.model.pool_view import PoolView
from roost.model.snapshot import Cause
from roost.planner.demand import Part
from roost.planner.fleet import Fleet
from roost.planner.timers import Timers
from roost.poolfile import Pool
from roost.units import format_span

_SHORTEST_S = 1
"""Jobs are taken to need this long until they show more. Starting one takes about as long."""
_PACE = 0.9
"""The share of the time left in which the cores are to start the jobs: any left over need a core each."""
_GROWTH = 4
"""Until a job has ended, a sweep gets at most this many times the cores on which it has run."""
_DEADLINES = 32
"""Jobs whose patience ends within one such part of it are planned for together."""


class _Cohort(NamedTuple):
    """Jobs of one shape whose patience ends together. `part` is the shape's place in the list."""

    deadline: float
    part: int
    jobs: int


def split(
    parts: list[Part], view: PoolView, pool: Pool, fleet: Fleet, timers: Timers
) -> tuple[list[Part], list[Shortfall]]:
    """The jobs to find room for, in their order, and those that are to wait for a turn on that room."""
    sweeps: dict[tuple[str, Sweep], list[_Cohort]] = {}
    first_queued: dict[tuple[str, Sweep], float] = {}
    for index, (queue, shape, _) in enumerate(parts):
        # A deferred job has named its own time, and for one that no offering suits there is nothing to save.
        if (patience := shape.patience) and shape.queued and not shape.not_before and not shape.mismatch:
            key = queue, patience.sweep
            sweeps.setdefault(key, []).extend(
                _Cohort(queued + patience.seconds, index, jobs) for queued, jobs in shape.queued
            )
            first_queued[key] = min(first_queued.get(key, math.inf), min(shape.queued)[0])
    if not sweeps:
        return parts, []
    runs = {queue.name: queue.runs for queue in view.queues}
    joined_at = timers.now + _lead_s(pool, fleet)
    waiting: Counter[int] = Counter()
    shortfalls = []
    for (queue, sweep), cohorts in sweeps.items():
        cores = _Cores(runs[queue].get(sweep, ()), first_queued[queue, sweep], timers.now)
        cohorts.sort()
        held = _beyond(cohorts, cores.needed(cohorts, joined_at))
        waiting.update(held)
        for index, jobs in held.items():
            shape = parts[index][1]
            assert shape.patience
            shortfalls.append(Shortfall(queue, shape, jobs, Cause.PATIENCE, _detail(shape.patience.seconds)))
    if shortfalls:
        timers.again()
    now = [(queue, shape, jobs - waiting[index]) for index, (queue, shape, jobs) in enumerate(parts)]
    return [part for part in now if part[2]], shortfalls


def _detail(patience_s: float) -> str:
    span = format_span(timedelta(seconds=patience_s))
    return f"these jobs wait on purpose, for up to {span} from their submission, to run on fewer nodes"


def _lead_s(pool: Pool, fleet: Fleet) -> float:
    """From the decision to buy a node until a job runs on it, by the slowest of the nodes that there are."""
    usual_boot_s, matching_s = (5, 10) if pool.local else (120, 30)
    boot_s = max(fleet.boots_s(pool), default=usual_boot_s)
    return boot_s + 2 * pool.tick.total_seconds() + matching_s


def _beyond(cohorts: Sequence[_Cohort], served: int) -> Counter[int]:
    """By part: the jobs that are left when that many of the most urgent are served."""
    left: Counter[int] = Counter()
    for _, part, jobs in cohorts:
        if jobs > served:
            left[part] += jobs - served
        served = max(0, served - jobs)
    return left


class _Cores:
    """The claims on which one sweep runs. A "core" here is room for one of its jobs."""

    def __init__(self, runs: Sequence[SweepRun], first_queued: float, now: float) -> None:
        self._now = now
        self._ages = [(max(0.0, now - run.started), run.jobs) for run in runs if run.seconds is None]
        # Earlier jobs may be of an earlier, longer sweep, and to believe them would cost money.
        recent = [run for run in runs if run.started >= first_queued]
        ended = [(run.seconds, run.jobs) for run in recent if run.seconds is not None]
        self._proved = bool(ended)
        least_s = max(_SHORTEST_S, _mean(ended))
        # Short jobs end first, so those that still run count too, for no less than they have taken.
        running = [(max(least_s, now - run.started), run.jobs) for run in recent if run.seconds is None]
        self._run_s = max(least_s, _mean(ended + running))

    def needed(self, cohorts: Sequence[_Cohort], joined_at: float) -> int:
        """How many more it takes for every job to start while a node could still come in time for it."""
        overdue = sum(cohort.jobs for cohort in cohorts if cohort.deadline <= joined_at)
        # The first cores are there to measure the jobs, so they are few even if that leaves little time.
        most, late_s = 0, joined_at - self._now if self._proved or self._ages else 0.0
        for deadline, jobs in _cumulative(cohorts, self._now):
            if (left_s := _PACE * (deadline - joined_at)) > 0:
                each = 1 + max(0.0, left_s - late_s) // self._run_s
                most = max(most, math.ceil((jobs - self._starts_within(left_s)) / each))
        if not self._proved and self._ages and self._run_s > _SHORTEST_S:
            most = min(most, (_GROWTH - 1) * sum(jobs for _, jobs in self._ages))
        return max(most, overdue)

    def _starts_within(self, seconds: float) -> float:
        """On the cores that it has. A job that has outlasted the others is taken to be half done."""
        ends = ((self._run_s - age if age < self._run_s else age, jobs) for age, jobs in self._ages)
        return sum(jobs * (1 + (seconds - end) // self._run_s) for end, jobs in ends if end <= seconds)


def _cumulative(cohorts: Sequence[_Cohort], now: float) -> Iterator[tuple[float, int]]:
    """Some deadlines, each with the jobs that are due by about then."""
    step_s = (cohorts[-1].deadline - now) / _DEADLINES
    first, jobs = cohorts[0].deadline, 0
    for cohort in cohorts:
        if cohort.deadline > first + step_s:
            yield first, jobs
            first = cohort.deadline
        jobs += cohort.jobs
    yield first, jobs


def _mean(values: Sequence[tuple[float, int]]) -> float:
    return sum(value * jobs for value, jobs in values) / max(1, sum(jobs for _, jobs in values))
