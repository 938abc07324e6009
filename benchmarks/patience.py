"""What a patience of 20 minutes saves on sweeps of one-core jobs, in the simulator."""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path

import e2_pool

from roost.model.resources import Resources
from roost.simulator import setting
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, simulate

PATIENCE_S = 1200
_RNG = random.Random(0)
SWEEPS = {
    "5,000 x 10 s": [10] * 5000,
    "5,000 x 60 s": [60] * 5000,
    "5,000, log-normal around 20 s": [_RNG.lognormvariate(3, 1.5) for _ in range(5000)],
    "1,000 x 2 h": [7200] * 1000,
    "1,000 x 1 to 3 h": [_RNG.uniform(3600, 10_800) for _ in range(1000)],
    "2,000 x 10 s, then 1,000 x 1 h": [10] * 2000 + [3600] * 1000,
    "50 x 1 h, then 5,000 x 10 s": [3600] * 50 + [10] * 5000,
}


def measure(pool, runs_s):
    jobs = [LoggedJob(0, run_s, Resources(1, 2048)) for run_s in runs_s]
    habits = replace(setting.habits(pool), negotiator_interval_s=10)
    eager, patient = (
        simulate(
            pool, setting.declared_offerings(pool), jobs, Conditions(replace(habits, patience_s=seconds))
        )
        for seconds in (0, PATIENCE_S)
    )
    return {
        "without": round(eager.cost / eager.ideal_cost, 2),
        "cost_over_ideal": round(patient.cost / patient.ideal_cost, 2),
        "wait_p95_s": round(patient.wait_p95_s),
        "wait_longest_s": round(patient.wait_longest_s),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path, nargs="?", help="a pool file, in place of the E2 pool")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    pool = e2_pool.load(options.pool)
    results = {name: measure(pool, runs_s) for name, runs_s in SWEEPS.items()}
    if options.json:
        print(json.dumps(results, indent=2))
        return
    for name, figures in results.items():
        print(f"{name:<34}" + "  ".join(f"{key} {value:<6}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
