"""What a hard daily cap does to job logs, in the simulator.

python benchmarks/budget.py [POOL.toml] [LOG.swf.gz...] [--json]

A log is capped at a third of its whole cost, and at a third of its cost a day. The sweeps, whose jobs
are all submitted at once, are capped at a third of their whole cost.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path

import e2_pool

from roost.model.resources import Resources
from roost.simulator import setting, trace
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, simulate


def sweeps():
    rng = random.Random(1)
    lengths = {
        "3,000 jobs of 5 to 15 minutes": [rng.uniform(300, 900) for _ in range(3000)],
        "1,000 jobs of 1 to 3 hours": [rng.uniform(3600, 10_800) for _ in range(1000)],
        "300 jobs of 10 hours": [36_000] * 300,
        "500 jobs of a minute, then 500 of 4 hours": [60] * 500 + [14_400] * 500,
    }
    return {
        name: [LoggedJob(0, run_s, Resources(1, 2048)) for run_s in each] for name, each in lengths.items()
    }


def run(pool, jobs, cap=None):
    limits = pool.limits.model_copy(update={"max_cost_per_day": cap, "over_budget": "evict"})
    conditions = Conditions(replace(setting.habits(pool), negotiator_interval_s=10))
    return simulate(
        pool.model_copy(update={"limits": limits}), setting.declared_offerings(pool), jobs, conditions
    )


def figures(outcome, cap):
    return {
        "cap": round(cap, 2),
        "dearest_day_over_cap": round(max(outcome.cost_by_day) / cap, 4),
        "days": len(outcome.cost_by_day),
        "unfinished": outcome.jobs - outcome.finished - outcome.unrunnable,
        "evictions": outcome.evictions,
        "cost_over_ideal": round(outcome.cost / outcome.ideal_cost, 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help=e2_pool.FILES)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    (pool, logs), results = e2_pool.pool_and_logs(options.files), {}
    for name, jobs in ({log.name: trace.read_swf(log).jobs for log in logs} or sweeps()).items():
        cost = run(pool, jobs).cost
        days = max(1, (max(job.submitted for job in jobs) - min(job.submitted for job in jobs)) / 86_400)
        for cap in sorted({cost / 3, cost / days / 3}, reverse=True):
            results.setdefault(name, []).append(row := figures(run(pool, jobs, cap), cap))
            if not options.json:
                print(name, *(f"{key}={value}" for key, value in row.items()), sep="  ", flush=True)
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
