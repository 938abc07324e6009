"""The fault campaign: the real controller, in a storm and then in a calm.

The long form is `python -m tests.simulator.campaign --seeds 2000`. A seed gives the same run each time.
"""

import argparse
import contextlib
import functools
import itertools
import logging
import random
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.model.lifetime import Lifetime
from roost.model.reserve import reserve
from roost.model.resources import Resources
from roost.model.snapshot import Supply
from roost.model.supply import InstanceState, Offering, QueueTerms
from roost.poolfile.scaling import Limits
from roost.providers import kinds
from roost.simulator.batch import Habits, SimulatedBatch
from roost.simulator.clock import SimulatedClock
from roost.simulator.job import LoggedJob
from tests.simulator.faults import QUOTA, Crash, FaultyBatch, FaultyProvider, Violation, Weather
from tests.simulator.fruitless import KINDS, FruitlessBatch

TICK_S = 10
STORM_S = 900
CALM_S = 86_400
REQUESTS = [
    Resources(1, 2000),
    Resources(1, 7000),
    Resources(3, 1000),
    Resources(8, 16000),
    Resources(1, 500, 0, 1),
]
POOL = """
schema = 1
name = "storm"
htcondor.collectors = ["cm.example.org"]
scaling = {{ join_timeout = "3m", max_removals = 3 }}
providers.cloud = {{ type = "gce", project = "simulated" }}
[groups.plain]
roles = ["execute"]
provider = "cloud"
size = {{ min = {fewest}, max = {most} }}
gce.zones = ["us-east1-b", "us-east1-c"]
machines = [
  {{ type = "small", cpus = 2, memory = "8GiB", price = 0.1 }},
  {{ type = "large", cpus = 8, memory = "32GiB", price = 0.35 }},
]
[groups.gpu]
roles = ["execute"]
provider = "cloud"
size.max = 2
gce.zones = ["us-east1-b"]
machines = [{{ type = "gpu", cpus = 4, memory = "16GiB", gpus = 1, price = 0.6 }}]
"""


@functools.cache
def pool_of(fewest, most):
    return kinds.parse(POOL.format(fewest=fewest, most=most), Path("pool.toml"))


def _offerings(pool):
    return [
        Offering(
            "cloud",
            name,
            m.type,
            zone,
            Resources(m.cpus, m.memory, 1000, m.gpus or 0),
            m.price,
            "v1",
            {QUOTA: m.cpus},
        )
        for name, group in pool.groups.items()
        for m in group.machines
        for zone in group.gce.zones
    ]


def is_queued(seed):
    """Whether the group `plain` is of Slurm's kind. The divisor is prime to those of the other variants."""
    return seed % 7 == 5


class Run:
    def __init__(self, seed, database=None):
        self.rng = rng = random.Random(seed)
        self.database = database
        limits = Limits(max_cpus=rng.choice((None, 12, 30)), max_cost_per_hour=rng.choice((None, 1.0, 2.5)))
        if seed % 10 == 9:
            budget = {
                "max_cost_per_day": rng.choice((0.3, 10)),
                "over_budget": rng.choice(("finish", "evict")),
            }
            limits = limits.model_copy(update=budget)
        self.pool = pool_of(rng.choice((0, 0, 1)), rng.choice((1, 4, 20))).model_copy(
            update={"limits": limits}
        )
        self.clock, self.weather = SimulatedClock(), Weather(rng)
        reserves = {name: rule for name, g in self.pool.groups.items() if (rule := reserve(self.pool, g))}
        habits = Habits(pack=rng.random() < 0.7, max_running=rng.choice((4, 10_000)), reserves=reserves)
        self.condor = SimulatedBatch(self.clock, replace(habits, patience_s=600 if seed % 4 == 1 else 0))
        self.batch = FaultyBatch(self.condor, self.clock, self.weather)
        self.provider = FaultyProvider(
            self.clock, self.condor, _offerings(self.pool), rng.choice((5, 40, 90)), rng
        )
        self.provider.weather, self.provider.quota_cpus = self.weather, rng.choice((14, 1000))
        if is_queued(seed):
            self._sell_from_a_queue()
        self.store = Store(database)
        self.fruitless = KINDS[seed // 20 % len(KINDS)] if seed % 20 == 4 else None
        if rng.random() < 0.5:
            self.condor.join("desktop", Offering("", "site", "pc", "", Resources(1, 2048), 0), stamped=False)
        self.jobs = 0
        for _ in range(rng.randint(2, 6)):
            at, request, user = rng.uniform(0, STORM_S), rng.choice(REQUESTS), rng.choice("ab")
            for _ in range(rng.randint(1, 8)):
                self.clock.after(
                    at,
                    functools.partial(self.condor.submit, LoggedJob(at, rng.uniform(3, 200), request, user)),
                )
                self.jobs += 1

    def _sell_from_a_queue(self):
        """Its machines wait for a grant, and then have a time limit. They draw on no quota."""
        rng, provider = self.rng, self.provider
        terms = QueueTerms(rng.choice((1, 3, 200)), rng.choice((None, 120)))
        queued = {"queue": terms, "lifetime": Lifetime(rng.choice((600, 3600))), "quota_use": {}}
        provider.on_sale = [replace(o, **queued) if o.group == "plain" else o for o in provider.on_sale]
        provider.longest_wait_s, provider.quota_cpus = rng.choice((20, 150, 400)), 1000

    def play(self):
        agreed = self.pool
        while self.clock.now < STORM_S:
            self._disturb()
            self._tick()
            self.clock.advance(self.clock.now + TICK_S)
        self.weather.chances, self.pool = {}, agreed
        if self.provider.on_sale[0].config in self.provider.broken:
            self.provider.configure("mended")
        for startd in self.condor.nodes.values():
            if startd.drain_reason == "maintenance":
                self.condor.set_drain(startd, "")
        self._settle()
        if self.fruitless:
            self._tempt()
        limits, days = self.pool.limits, self.provider.cost_by_day
        # In a storm, deletions may fail for longer than the cap allows for.
        if limits.over_budget == "evict" and max(days[1:], default=0) > limits.max_cost_per_day:
            raise Violation(f"the days cost {days}")
        return self.weather.struck

    def _settle(self):
        fewest = self.pool.groups["plain"].size.min
        kept = range(0 if self.pool.limits.budgets else fewest, fewest + 1)
        ends = STORM_S + CALM_S * (6 if self.pool.limits.budgets else 1)
        while self.clock.now < ends:
            plan = self._tick()
            quiet = not plan.acts and self.clock.now > STORM_S + 70
            if quiet and len(self.condor.waits_s) == self.jobs and len(self.provider.machines) in kept:
                return
            wake = min(plan.due, self.clock.next_event, ends) if quiet else 0
            self.clock.advance(max(self.clock.now + TICK_S, wake))
        left = f"{self.jobs - len(self.condor.waits_s)} jobs and {len(self.provider.machines)} machines"
        raise Violation(f"long after the last fault, {left} are left: {plan.as_json()}")

    def _tempt(self):
        """A purchase must lead to work: jobs that do none buy ever more rarely, and hold up no others."""
        clock, provider, rest_s = self.clock, self.provider, self.pool.scaling.claim_timeout.total_seconds()
        self.batch = FruitlessBatch(self.batch, self.condor, clock, self.fruitless, rest_s)
        began, bought = clock.now, None
        clock.advance(began // 600 * 600 + 600)
        while clock.now < began + 3 * 3600:
            if bought is None and clock.now >= began + 2 * 3600:
                bought = provider.launched
            plan = self._tick()
            wake = 0 if plan.acts or clock.now % 600 < TICK_S else min(plan.due, clock.next_event)
            step_s = 60 if self.fruitless == "fails at once" else 600
            clock.advance(max(clock.now + TICK_S, min(wake, clock.now // step_s * step_s + step_s)))
        # A node that size.min keeps is bought anew at each time limit.
        renewed = provider.on_sale[0].lifetime and self.pool.groups["plain"].size.min
        if provider.launched - bought > 2 and not renewed:
            raise Violation(f"jobs that do no work ({self.fruitless}) go on buying nodes")
        self.condor.submit(LoggedJob(clock.now, 1, REQUESTS[0], "a"))
        while self.condor.waiting:
            if clock.now > began + 3 * 3600 + 900:
                raise Violation(f"a healthy job waits behind jobs that do no work ({self.fruitless})")
            self._tick()
            clock.advance(clock.now + TICK_S)

    def _tick(self):
        self.provider.pool = self.pool
        controller = Controller(
            self.pool, self.batch, {"cloud": self.provider}, self.store, self.clock, rng=self.rng
        )
        try:
            tick = controller.tick()
        except Crash:
            # With no file, what the store last saved stands for the disk.
            self.store = Store(self.database) if self.database else self.store
            return None
        if isinstance(tick.snapshot.supplies["cloud"], Supply):
            self.provider.amnesia = False
        for each in tick.plan.removals:
            queued = each.instance.state is InstanceState.QUEUED  # It does no work that could be spared.
            if "outdated" in each.reason and not queued and self.provider.unproved(each.instance.group):
                raise Violation(f"{each.instance.id} was retired for an unproved configuration")
        return tick.plan

    def _disturb(self):
        weather, rng = self.weather, self.rng
        if self.provider.machines and weather.strikes("preemption"):
            self.provider.halt(rng.choice(list(self.provider.machines)))
        if self.condor.nodes and weather.strikes("drain by hand", 0.3):
            self.condor.set_drain(rng.choice(list(self.condor.nodes.values())), "maintenance")
        if weather.strikes("lower limit", 0.2):
            lower = {"max_cpus": rng.randint(0, 8), "max_cost_per_hour": None}
            self.pool = self.pool.model_copy(update={"limits": self.pool.limits.model_copy(update=lower)})
        if weather.strikes("new configuration", 0.4):
            self.provider.configure(config := f"of {self.clock.now:g}")
            if rng.random() < 0.5:
                self.provider.broken.add(config)
        # A machine that neither its provider nor the database knows of cannot be counted by anyone.
        hidden = any(until > self.clock.now for until in self.provider.unlisted_until.values())
        if not hidden and weather.strikes("lost database", 0.5):
            if self.database and rng.random() < 0.5:
                self.database.write_bytes(rng.randbytes(5000))
            elif self.database:
                self.database.unlink(missing_ok=True)
            spending = self.store.memory().spending
            self.store, self.provider.amnesia = Store(self.database), True
            if not self.database:  # With no files, this stands for the second copy.
                self.store.adopt_spending(spending)


def play(seed):
    """Raises what went wrong, with the seed. One seed in 50 keeps its database in a real file."""
    with tempfile.TemporaryDirectory() if seed % 50 == 0 else contextlib.nullcontext() as directory:
        try:
            return Run(seed, directory and Path(directory, "state.db")).play()
        except Exception as error:
            error.add_note(f"Repeat it with: python -m tests.simulator.campaign --first {seed} --seeds 1")
            raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--queued", action="store_true", help="only the seeds with a queued provider")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = (seed for seed in itertools.count(options.first) if is_queued(seed) or not options.queued)
    struck = sum(map(play, itertools.islice(seeds, options.seeds)), Counter())
    print(f"{options.seeds} seeds passed, with {struck.total():,} faults:")
    for fault, count in struck.most_common():
        print(f"{count:>10,}  {fault}")


if __name__ == "__main__":
    main()
