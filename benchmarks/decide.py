"""How long the planner alone takes, and how that grows. `--json` for JSON.

Half of the nodes are full, a quarter have room and a quarter are booting.
No limit binds, so every job is packed.
"""

import argparse
import json
import random
import statistics
import time
from pathlib import Path

from roost import planner
from roost.model.pool_view import Claim, Node, NodeState, PoolView, Queue, Shape
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Phase, Record, Snapshot, Supply
from roost.model.supply import Instance, InstanceState, Offering
from roost.providers import kinds

POOL = """
schema = 1
name = "bench"
htcondor.collectors = ["cm.example.org"]
providers.cloud = { type = "gce", project = "simulated" }
[groups.workers]
roles = ["execute"]
provider = "cloud"
size.max = 1_000_000
gce.zones = ["us-east1-b"]
machines = [{ type = "any" }]
"""
TYPES = [(cpus, gib) for cpus in (4, 8, 16, 32, 64) for gib in (4, 8)]
CASES = {
    "a tenth": (10_000, 50, 160),
    "full size": (100_000, 500, 1600),
    "10,000 distinct jobs": (10_000, 10_000, 160),
    "100,000 distinct jobs": (100_000, 100_000, 1600),
}


def snapshot(jobs, shapes, nodes):
    rng = random.Random(0)
    offerings = [
        Offering(
            "cloud",
            "workers",
            f"m{cpus}-{gib}",
            f"z{zone}",
            Resources(cpus, cpus * gib * 1024, 10**6),
            cpus * (0.022 + gib * 0.003 + zone * 0.001) + 0.003,
        )
        for cpus, gib in TYPES
        for zone in range(5)
    ]
    keys = {each.key: each.resources for each in offerings}
    waiting = []
    for index in range(shapes):
        cpus = rng.choice((1, 1, 1, 2, 4, 8))
        # The disk keeps them distinct even after rounding, so that none can be merged.
        request = Resources(cpus, cpus * 128 * rng.randint(1, 60), 1 + index // 10 + 1000 * (index % 10))
        fits = {key: request for key, size in keys.items() if size.holds(request)}
        waiting.append(Shape(f"user{index % 20}", jobs // shapes, request, fits))
    ads, instances, records = [], [], {}
    for index in range(nodes):
        name, made = f"workers-{index}", rng.choice(offerings[20:30])
        instances.append(Instance(name, made.group, made.machine, made.zone, InstanceState.RUNNING))
        phase = Phase.BUSY if index % 4 else Phase.BOOTING
        records[name] = Record(made.group, made.key, 16, made.cost_per_hour, 0, phase, 990, 16)
        if phase is Phase.BUSY:
            claims = (Claim("user0", Resources(1, 2048), 0),) * (9 if index % 4 == 1 else 16)
            free = made.resources.minus(claims[0].resources, len(claims))
            ads.append(Node(name, made.resources, free, NodeState.BUSY, made.key, name, made.group, claims))
    view = PoolView(tuple(ads), (Queue("ap", tuple(waiting), max_running=10**9),))
    return Snapshot(1000, view, {"cloud": Supply(offerings, instances)}, Memory(records))


def measure(pool, jobs, shapes, nodes):
    seen, times = snapshot(jobs, shapes, nodes), []
    for _ in range(5 if shapes < 10_000 else 1):
        started = time.process_time()
        plan = planner.plan(seen, pool)
        times.append(time.process_time() - started)
    unserved = sum(each.jobs for each in plan.shortfalls)
    return {
        "cpu_s": round(statistics.median(times), 3),
        "launched": len(plan.packing_order),
        "unserved": unserved,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    pool = kinds.parse(POOL, Path("pool.toml"))
    results = {name: measure(pool, *size) for name, size in CASES.items()}
    if options.json:
        print(json.dumps(results, indent=2))
        return
    for name, result in results.items():
        print(f"{name:<24}{result['cpu_s']:>8.3f} CPU s{result['launched']:>8,} nodes launched")


if __name__ == "__main__":
    main()
