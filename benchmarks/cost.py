"""Cost and wait on job logs: roost, and the rule of counting idle cores, in the same simulator.

python benchmarks/cost.py [POOL.toml] LOG.swf.gz... [--json]
"""

import argparse
import itertools
import json
import math
import statistics
import time
from dataclasses import replace
from pathlib import Path

import e2_pool

from roost.simulator import setting, trace
from roost.simulator.run import Conditions, World, simulate

BASELINE_TICK_S = 60
NEGOTIATOR_INTERVAL_S = 10
"""That of every pool but a local one."""


def count_idle_cores(pool, offerings, machine, jobs, conditions):
    """Each minute, add the nodes that the idle cores need, less those idle or booting; delete spare ones."""
    world = World(pool, offerings, jobs, replace(conditions, habits=replace(conditions.habits, reserves={})))
    clock, batch, provider = world.clock, world.batch, world.provider
    names = (f"node-{number}" for number in itertools.count())
    while not world.hopeless and (provider.machines or not world.all_finished):
        clock.advance(clock.now + BASELINE_TICK_S)
        shapes = batch.observe([machine]).queues[0].shapes
        needed = math.ceil(sum(shape.count * shape.request.cpus for shape in shapes) / machine.resources.cpus)
        busy = batch.occupied(provider.machines)
        spare = [instance for name, instance in provider.machines.items() if name not in busy]
        provider.launch(machine, list(itertools.islice(names, max(0, needed - len(spare)))))
        provider.delete(spare[needed:])
    return world.outcome()


def figures(policy, outcome, seconds):
    return {
        "policy": policy,
        "cost_over_ideal": round(outcome.cost / outcome.ideal_cost, 3),
        "wait_p95_s": round(outcome.wait_p95_s),
        "wait_mean_s": round(outcome.wait_mean_s),
        "evictions": outcome.evictions,
        "finished": outcome.finished,
        "unrunnable": outcome.unrunnable,
        "nodes_launched": outcome.nodes_launched,
        "cpu_s": round(seconds, 1),
    }


def timed(policy, function, *arguments):
    started = time.process_time()
    outcome = function(*arguments)
    return figures(policy, outcome, time.process_time() - started)


def measure(pool, log, baseline):
    """roost, and then the baseline on whichever one machine type turns out cheapest."""
    offerings, jobs = setting.declared_offerings(pool), trace.read_swf(log).jobs
    conditions = Conditions(replace(setting.habits(pool), negotiator_interval_s=NEGOTIATOR_INTERVAL_S))
    ours = timed("roost", simulate, pool, offerings, jobs, conditions)
    requests = {job.request for job in jobs if any(o.resources.holds(job.request) for o in offerings)}
    able = [each for each in offerings if all(each.resources.holds(request) for request in requests)]
    others = [
        timed(f"count idle cores, {each.machine}", count_idle_cores, pool, offerings, each, jobs, conditions)
        for each in (able if baseline else ())
    ]
    return [ours, *sorted(others, key=lambda row: row["cost_over_ideal"])[:1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help=e2_pool.FILES)
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    pool, logs = e2_pool.pool_and_logs(options.files)
    results = {log.name: measure(pool, log, not options.no_baseline) for log in logs}
    mean = round(statistics.geometric_mean(rows[0]["cost_over_ideal"] for rows in results.values()), 3)
    if options.json:
        print(json.dumps({"logs": results, "geometric_mean": mean}, indent=2))
        return
    for name, rows in results.items():
        print(f"{name:<36}" + "  ".join(list(rows[0])[1:]))
        for row in rows:
            print(
                f"{row.pop('policy'):<36}" + "  ".join(f"{value:>{len(key)}}" for key, value in row.items())
            )
    print(f"geometric mean of roost's cost over the ideal: {mean}")


if __name__ == "__main__":
    main()
