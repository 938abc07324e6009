"""Plays a job log through the real controller."""

import functools
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.model.resources import Resources
from roost.model.snapshot import Cause
from roost.model.supply import Offering
from roost.monitor.history import Sample
from roost.planner.demand import copies, size_of
from roost.poolfile import Pool
from roost.render.spec import spec_of
from roost.simulator.batch import Habits, SimulatedBatch
from roost.simulator.clock import SimulatedClock
from roost.simulator.dag_steps import DagSteps, reachable
from roost.simulator.job import LoggedJob
from roost.simulator.pace import TickPace
from roost.simulator.provider import SimulatedProvider
from roost.simulator.setting import PROVIDER

_ROUND_S = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_GIVE_UP_S = 7 * 86_400
"""A run is given up when, beyond the longest job's time, nothing has finished or arrived for this long."""


@dataclass(frozen=True)
class Conditions:
    """How the simulated pool and provider behave."""

    habits: Habits
    boot_s: float = 90
    spot_loss: float = 0.0
    """The chance that a Spot machine is taken away within an hour."""
    seed: int = 0
    queue_wait_s: float = 0.0
    """Until a machine is granted, where its provider has a queue."""


@dataclass(frozen=True)
class SimulationResult:
    """What a simulated run cost, and how its jobs fared."""

    jobs: int
    finished: int
    unrunnable: int
    cost: float
    cost_by_day: list[float]
    """The first job is taken to arrive at midnight UTC on the first of a month."""
    ideal_cost: float
    wait_mean_s: float
    wait_p95_s: float
    wait_longest_s: float
    nodes_launched: int
    peak_cpus: int
    evictions: int
    node_hours: float
    span_s: float
    held_back_job_hours: dict[Cause, float]
    """How long jobs waited because of each limit or guard."""
    timeline: list[Sample]


class World:
    """A simulated pool with a log's jobs on their way to it. Time starts at the first job."""

    def __init__(
        self, pool: Pool, offerings: Sequence[Offering], jobs: Sequence[LoggedJob], conditions: Conditions
    ) -> None:
        self.clock = SimulatedClock()
        self.batch = SimulatedBatch(self.clock, conditions.habits)
        self.provider = SimulatedProvider(
            self.clock, self.batch, offerings, conditions.boot_s, random.Random(conditions.seed)
        )
        self.provider.queue_wait_s = conditions.queue_wait_s
        for name in spot_groups(pool):
            self.provider.losses_per_hour[name] = -math.log1p(-conditions.spot_loss)
        self.timeline: list[Sample] = []
        self.held_back: defaultdict[Cause, float] = defaultdict(float)
        self._jobs = len(jobs)
        for offering in offerings:
            self.batch.learn(offering)
        price = functools.cache(functools.partial(_least_price, offerings))
        runnable = list(reachable(jobs, lambda job: price(job.request, job.matches) is not None))
        self.batch.on_finish = DagSteps(runnable, self.batch.submit).finished
        self.runnable = len(runnable)
        self._ideal_cost = sum(job.run_s / 3600 * (price(job.request, job.matches) or 0) for job in runnable)
        start = min((job.submitted for job in jobs), default=0.0)
        arrivals = sorted((job for job in runnable if not job.after), key=lambda job: job.submitted)
        self.clock.in_turn(
            (job.submitted - start, functools.partial(self.batch.submit, job)) for job in arrivals
        )
        self.last_arrival = max((job.submitted - start for job in runnable), default=0.0)
        self._give_up_s = _GIVE_UP_S + max((job.run_s for job in runnable), default=0.0)
        if pool.limits.max_cost_per_month is not None:
            self._give_up_s += 31 * 86_400

    @property
    def all_finished(self) -> bool:
        return len(self.batch.waits_s) == self.runnable

    @property
    def hopeless(self) -> bool:
        return self.clock.now > max(self.last_arrival, self.batch.last_finish) + self._give_up_s

    def sample(self, *, last: bool = False) -> None:
        batch, provider = self.batch, self.provider
        booting = provider.cpus - batch.cpus
        sample = Sample(
            self.clock.now,
            batch.cpus,
            batch.busy_cpus,
            booting,
            batch.running,
            batch.waiting,
            0,
            provider.cost_per_hour,
        )
        if last or not self.timeline or self.timeline[-1][1:] != sample[1:]:
            self.timeline.append(sample)

    def outcome(self) -> SimulationResult:
        waits = sorted(self.batch.waits_s) or [0.0]
        for node_id in list(self.provider.machines):
            if not self.batch.occupied([node_id]):
                self.provider.halt(node_id)
        self.sample(last=True)
        return SimulationResult(
            jobs=self._jobs,
            finished=len(self.batch.waits_s),
            unrunnable=self._jobs - self.runnable,
            cost=self.provider.cost,
            cost_by_day=self.provider.cost_by_day,
            ideal_cost=self._ideal_cost,
            wait_mean_s=sum(waits) / len(waits),
            wait_p95_s=waits[math.ceil(0.95 * len(waits)) - 1],
            wait_longest_s=waits[-1],
            nodes_launched=self.provider.launched,
            peak_cpus=self.provider.peak_cpus,
            evictions=self.batch.evictions,
            node_hours=self.provider.node_hours,
            span_s=self.clock.now,
            held_back_job_hours={cause: seconds / 3600 for cause, seconds in self.held_back.items()},
            timeline=self.timeline,
        )


def spot_groups(pool: Pool) -> list[str]:
    """Those that can lose machines: all but the cloud groups that pay the standard price."""
    return [name for name, group in pool.elastic_groups.items() if spec_of(pool, name).loses_machines(group)]


def simulate(
    pool: Pool,
    offerings: Sequence[Offering],
    jobs: Sequence[LoggedJob],
    conditions: Conditions,
    progress: Callable[[int], object] = lambda finished: None,
    *,
    every_tick: bool = False,
) -> SimulationResult:
    """Ticks that do not matter are left out, unless `every_tick`."""
    world = World(pool, offerings, jobs, conditions)
    clock, batch, provider = world.clock, world.batch, world.provider
    rng = random.Random(conditions.seed)
    controller = Controller(pool, batch, {PROVIDER: provider}, Store(None), clock, rng=rng)
    tick_s = pool.tick.total_seconds()
    kept = sum(group.bounds.min for group in pool.elastic_groups.values())
    pace, turn = TickPace(batch, provider, tick_s), 0
    while not world.hopeless:
        for cause, jobs_held in pace.held_back().items():
            world.held_back[cause] += jobs_held * (turn * tick_s - clock.now)
        clock.advance(turn * tick_s)
        if every_tick or pace.tick_matters(clock.now):
            pace.ticked(controller.tick().plan, clock.now)
        world.sample()
        progress(len(batch.waits_s))
        wake = min(pace.due(clock.now), clock.next_event)
        if math.isinf(wake) or (world.all_finished and len(provider.machines) <= kept):
            break
        turn = turn + 1 if every_tick else max(turn + 1, math.ceil(wake / tick_s))
    return world.outcome()


def _least_price(
    offerings: Sequence[Offering], request: Resources, matches: frozenset[str] | None
) -> float | None:
    """Per hour, on a full node of the job's best machine type. None if it fits no machine."""
    prices = (
        offering.known_cost / fitting
        for offering in offerings
        if matches is None or offering.key in matches
        if (fitting := copies(size_of(offering.resources), size_of(request)))
    )
    return min(prices, default=None)


class Period(NamedTuple):
    """Means over a stretch of the run, and what it cost. Booting cores count among `cpus`."""

    start_s: float
    cpus: float
    busy_cpus: float
    idle_jobs: float
    cost: float


def periods(timeline: Sequence[Sample], most: int) -> list[Period]:
    """The timeline in at most that many equal periods, each of a round length."""
    end = timeline[-1].time if timeline else 0
    length = next((s for s in _ROUND_S if s * most >= end), math.ceil(end / most / 86_400) * 86_400)
    sums = [[0.0] * 4 for _ in range(math.ceil(end / length))]
    for sample, following in itertools.pairwise(timeline):
        rates = (sample.cpus + sample.booting_cpus, sample.busy_cpus, sample.idle_jobs, sample.cost_per_hour)
        for index in range(int(sample.time // length), math.ceil(following.time / length)):
            seconds = min(following.time, (index + 1) * length) - max(sample.time, index * length)
            sums[index] = [total + rate * seconds for total, rate in zip(sums[index], rates, strict=True)]
    return [
        Period(index * length, cpus / length, busy / length, idle / length, cost / 3600)
        for index, (cpus, busy, idle, cost) in enumerate(sums)
    ]
