"""One small mixed workload on real local nodes, and then in the simulator. `--json` for JSON.

Both run the same controller at the same tick. The simulator is given the jobs' submit times, their nominal
run times and the mean boot time of the real nodes, and nothing else.
"""

import argparse
import json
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
from roost.simulator.job import Job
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
# When, how many, cores, MiB, seconds.
WORKLOAD = [
    (0, 4, 1, 1024, 100),
    (0, 1, 6, 4096, 70),
    (30, 2, 1, 3072, 60),
    (60, 2, 2, 2048, 80),
    (110, 2, 1, 512, 40),
]
SUBMIT = """
executable = /bin/sleep
arguments = {seconds}
request_cpus = {cpus}
request_memory = {mib}
queue {count}
"""
DEADLINE_S = 600


def on_real_nodes(context):
    """The jobs as they were submitted, and for each node when it was launched, seen to join, and deleted."""
    pending, jobs, launched, joined, deleted = list(WORKLOAD), [], {}, {}, {}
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
                _, count, cpus, mib, seconds = pending.pop(0)
                text = SUBMIT.format(seconds=seconds, cpus=cpus, mib=mib, count=count)
                context.client.run(
                    "condor_submit", "-", stdin=text, cwd=context.file.parent
                ).check_returncode()
                jobs += [Job(time.time(), seconds, Resources(cpus, mib))] * count
            tick = controller.tick()
            for node in getattr(tick.snapshot.view, "nodes", ()):
                joined.setdefault(node.name, tick.snapshot.now)
            for action in (action for action in tick.actions if not action.failure):
                if action.verb == "launch":
                    launched |= dict.fromkeys(action.nodes, tick.snapshot.now)
                elif action.verb == "remove":
                    deleted |= dict.fromkeys(action.nodes, time.time())
            time.sleep(max(0, began + tick_s - time.time()))
    return jobs, [(launched[name], joined[name], deleted[name]) for name in launched]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "pool.toml")
        file.write_text(POOL)
        roost = [sys.executable, "-m", "roost"]
        try:
            subprocess.run([*roost, "up", "--no-controller", "-f", file], check=True, stdout=sys.stderr)
            context = Context.open(file)
            jobs, nodes = on_real_nodes(context)
        finally:
            subprocess.run([*roost, "down", "--force", "-f", file], check=False, stdout=sys.stderr)
    pool, boot_s = context.pool, statistics.mean(joined - launched for launched, joined, _ in nodes)
    model = simulate(pool, setting.declared_offerings(pool), jobs, Conditions(setting.habits(pool), boot_s))
    real_hours = sum(deleted - launched for launched, _, deleted in nodes) / 3600
    result = {
        "jobs": len(jobs),
        "boot_s": round(boot_s, 1),
        "real_nodes": len(nodes),
        "simulated_nodes": model.nodes_launched,
        "real_node_hours": round(real_hours, 4),
        "simulated_node_hours": round(model.node_hours, 4),
        "simulated_over_real": round(model.node_hours / real_hours, 3),
    }
    print(
        json.dumps(result, indent=2) if options.json else "\n".join(f"{k:<24}{v}" for k, v in result.items())
    )


if __name__ == "__main__":
    main()
