"""Two small workloads on real local nodes, and then in the simulator. `--json` for JSON.

Both run the same controller at the same tick. The simulator is given the jobs' submit times, their nominal
run times and the mean boot time of the real nodes, and nothing else. All nodes are billed alike.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from roost.app.context import Context
from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.model.resources import Resources
from roost.simulator import setting
from roost.simulator.job import LoggedJob
from roost.simulator.provider import LEAST_BILLED_S
from roost.simulator.run import Conditions, simulate

POOL = """
schema = 1
name = "honest"
tick = "2s"
providers.here.type = "local"

[groups.head]
roles = ["manager", "submit"]
provider = "here"

[groups.workers]
roles = ["execute"]
provider = "here"
size.max = 10
idle_timeout = "10s"
machines = [
  { type = "small", cpus = 2, memory = "4GiB", price = 0.11 },
  { type = "large", cpus = 8, memory = "16GiB", price = 0.40 },
]
"""
# When, how many, cores, MiB, seconds, patience.
WORKLOADS = {
    "mixed": [
        (0, 4, 1, 1024, 100, 0),
        (0, 1, 6, 4096, 70, 0),
        (30, 2, 1, 3072, 60, 0),
        (60, 2, 2, 2048, 80, 0),
        (110, 2, 1, 512, 40, 0),
    ],
    "patient": [(0, 100, 1, 512, 15, 300)],
}
SUBMIT = """
executable = /bin/sleep
arguments = {seconds}
request_cpus = {cpus}
request_memory = {mib}
+RoostPatience = {patience}
queue {count}
"""
DEADLINE_S = 600


def on_real_nodes(context, workload):
    """The jobs as they were submitted, and each node's price and when it was launched, joined and went."""
    pending, jobs, prices, launched, joined, deleted = list(workload), [], {}, {}, {}, {}
    tick_s = context.pool.tick.total_seconds()
    with context.batch(learn=True) as batch:
        controller = Controller(context.pool, batch, context.providers, Store(context.state.database))
        controller.tick()
        start = time.time()
        while pending or len(deleted) < len(launched) or not launched:
            began = time.time()
            if began - start > DEADLINE_S:
                raise SystemExit(f"the workload had not ended after {DEADLINE_S} s")
            while pending and pending[0][0] <= began - start:
                _, count, cpus, mib, seconds, patience = pending.pop(0)
                text = SUBMIT.format(seconds=seconds, cpus=cpus, mib=mib, count=count, patience=patience)
                context.client.run(
                    "condor_submit", "-", stdin=text, cwd=context.file.parent
                ).check_returncode()
                jobs += [LoggedJob(time.time(), seconds, Resources(cpus, mib), patience_s=patience)] * count
            tick = controller.tick()
            prices |= {name: record.cost_per_hour for name, record in tick.plan.memory.records.items()}
            for node in getattr(tick.snapshot.view, "nodes", ()):
                joined.setdefault(node.name, tick.snapshot.now)
            for action in (action for action in tick.actions if not action.failure):
                if action.verb == "launch":
                    launched |= dict.fromkeys(action.nodes, tick.snapshot.now)
                elif action.verb == "remove":
                    deleted |= dict.fromkeys(action.nodes, time.time())
            time.sleep(max(0, began + tick_s - time.time()))
    return jobs, [(prices[name], launched[name], joined[name], deleted[name]) for name in launched]


def compare(workload):
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "pool.toml")
        file.write_text(POOL)
        roost = [sys.executable, "-m", "roost"]
        try:
            subprocess.run([*roost, "up", "--no-controller", "-f", file], check=True, stdout=sys.stderr)
            context = Context.open(file)
            jobs, nodes = on_real_nodes(context, workload)
            waited = context.client.run("condor_history", "-af", "JobCurrentStartDate - QDate").stdout
        finally:
            subprocess.run([*roost, "down", "--force", "-f", file], check=False, stdout=sys.stderr)
    pool, boot_s = context.pool, statistics.mean(joined - launched for _, launched, joined, _ in nodes)
    model = simulate(pool, setting.declared_offerings(pool), jobs, Conditions(setting.habits(pool), boot_s))
    cost = sum(price * max(LEAST_BILLED_S, gone - launched) for price, launched, _, gone in nodes) / 3600
    waits = sorted(map(int, waited.split()))
    return {
        "jobs": len(jobs),
        "real_jobs_ended": len(waits),
        "boot_s": round(boot_s, 1),
        "real_nodes": len(nodes),
        "simulated_nodes": model.nodes_launched,
        "real_node_hours": round(sum(gone - launched for _, launched, _, gone in nodes) / 3600, 4),
        "simulated_node_hours": round(model.node_hours, 4),
        "real_wait_p95_s": waits[math.ceil(0.95 * len(waits)) - 1],
        "simulated_wait_p95_s": round(model.wait_p95_s),
        "real_cost": round(cost, 4),
        "simulated_cost": round(model.cost, 4),
        "simulated_over_real": round(model.cost / cost, 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {name: compare(WORKLOADS[name]) for name in options.only or WORKLOADS}
    if options.json:
        print(json.dumps(results, indent=2))
        return
    for name, result in results.items():
        print(name, *(f"  {key:<24}{value}" for key, value in result.items()), sep="\n")


if __name__ == "__main__":
    main()
