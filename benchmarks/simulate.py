"""How the simulator's time grows with a log."""

import argparse
import json
import random
import time
from pathlib import Path

import e2_pool

from roost.model.resources import Resources
from roost.poolfile.scaling import Limits
from roost.simulator import setting
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, simulate


def sizes(count, rng):
    """Jobs that all differ in size, submitted at once."""
    asked = rng.sample(range(16 * 30_000), count)
    return [LoggedJob(0, rng.uniform(60, 3600), Resources(1 + each % 16, 100 + each // 16)) for each in asked]


def sweep(count, rng):
    return [LoggedJob(0, rng.uniform(60, 3600), Resources(1, 2048)) for _ in range(count)]


def stream(count, rng):
    """A job every two seconds, of a few sizes and from 20 users."""
    asked = [Resources(cpus, cpus * 2048) for cpus in (1, 1, 1, 1, 2, 4)]
    return [
        LoggedJob(2 * number, rng.expovariate(1 / 600), rng.choice(asked), str(rng.randrange(20)))
        for number in range(count)
    ]


CASES = {
    "sizes": (sizes, (2000, 20_000), None),
    "sizes under max_cpus": (sizes, (2000, 20_000), 1000),
    "sweep": (sweep, (50_000, 500_000), None),
    "stream": (stream, (50_000, 500_000), None),
}


def seconds(pool, jobs):
    started = time.process_time()
    outcome = simulate(pool, setting.declared_offerings(pool), jobs, Conditions(setting.habits(pool)))
    if outcome.finished != len(jobs):
        raise SystemExit(f"only {outcome.finished} of {len(jobs)} jobs ended")
    return round(time.process_time() - started, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, nargs="?", help="a pool file, in place of the E2 pool")
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {}
    for name in options.only or CASES:
        make, counts, max_cpus = CASES[name]
        pool = e2_pool.load(options.pool).model_copy(update={"limits": Limits(max_cpus=max_cpus)})
        results[name] = {count: seconds(pool, make(count, random.Random(0))) for count in counts}
        if not options.json:
            print(f"{name:<24}" + "  ".join(f"{n:>7,} jobs {s:>5} s" for n, s in results[name].items()))
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
