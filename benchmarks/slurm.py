"""How soon a job runs after Slurm's grant, and how fast 200 nodes are asked for, on real Slurm over ssh.

.venv/bin/python benchmarks/slurm.py [--times N] [--json]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from roost.controller.store import Store
from roost.controller.tick import Controller
from tests.providers.slurm.cluster import Slurm
from tests.providers.slurm.jobs import GatedJobs
from tests.support.pools import LocalPool
from tests.support.waiting import wait_until

NODES = 200
ONE_CORE = 'cpus = 1, memory = "1GiB"'
PACES = {
    "local": "",
    "hosts": "htcondor.knobs = { NEGOTIATOR_INTERVAL=10, NEGOTIATOR_CYCLE_DELAY=2, SCHEDD_INTERVAL=10 }",
}
"""The negotiator of a pool on hosts matches less often than a local one."""


def from_grant_s(slurm, pool, name):
    """Slurm gives the grant in whole seconds, so this is up to one too long."""
    job = GatedJobs(pool, name)
    job.await_starts(1)
    granted = int(slurm.tool("squeue", "-ht", "R", "-o", "%S"))
    job.finish()
    wait_until(lambda: not slurm.jobs(), "the node to go")
    return round(job.gate.with_suffix(".starts").stat().st_mtime - granted, 1)


def asking(slurm, pool):
    GatedJobs(pool, "many", NODES)
    context, ticks, seconds = pool.context, 0, 0.0
    with context.batch() as batch:
        controller = Controller(context.pool, batch, context.providers, Store(context.state.database))
        while len(slurm.jobs()) < NODES and ticks < 10:
            seconds += controller.tick().seconds.act
            ticks += 1
    asked, began = len(slurm.jobs()), time.perf_counter()
    slurm.tool("sh", "-c", f"for _ in $(seq {NODES}); do sbatch -Q -p closed --wrap=true; done")
    bare_s = time.perf_counter() - began
    return {
        "nodes": asked,
        "ticks": ticks,
        "seconds": round(seconds, 1),
        "of_bare_sbatch": round(seconds / bare_s, 2),
    }


def measure(times):
    figures = {}
    with Slurm() as slurm, tempfile.TemporaryDirectory() as work:
        login = slurm.start_login_node()

        def on_pool(name, group, top, flags, action):
            pool = LocalPool(Path(work, name))
            pool.directory.mkdir()
            pool.file.write_text(slurm.pool_text(group, provider=login, top=top))
            try:
                pool.roost("up", "--allow-undersized", *flags)
                figures[name] = action(pool)
            finally:
                pool.roost("down", "--force")

        def latencies(pool):
            each = [from_grant_s(slurm, pool, f"job{number}") for number in range(times)]
            return {"median_s": statistics.median(each), "each_s": each}

        for pace, top in PACES.items():
            on_pool(f"grant_to_job_{pace}", slurm.group(size=ONE_CORE), top, (), latencies)
        closed = slurm.group(most=NODES, size=ONE_CORE, slurm='partition = "closed"')
        on_pool("asking", closed, "", ["--no-controller"], lambda pool: asking(slurm, pool))
    return {**figures, "load": round(os.getloadavg()[1], 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    measured = measure(arguments.times)
    print(json.dumps(measured) if arguments.json else "\n".join(f"{k}: {v}" for k, v in measured.items()))
