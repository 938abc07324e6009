"""How long `roost check` and `roost why` take, beside HTCondor's own tools on the same input.

The pool is real: two nodes of 4 cores, full, with 20,000 jobs waiting behind them, and a controller
that keeps its default pace. The jobs are first all alike, then all different in their memory request.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.support.pools import LocalPool, pool_text
from tests.support.waiting import wait_until

ROOST = Path(sys.executable).with_name("roost")
SWEEP = """\
executable = /bin/sleep
arguments = 3600
should_transfer_files = yes
request_memory = {memory}
request_disk = 100MB
output = out.$(Process)
queue {jobs}
"""
MEMORY = {"alike": "256MB", "different": "256 + $(Process) / 10.0"}


def timed(command, directory, repeats, expect="", env=None):
    """The median wall time, and CPU time without the daemons', in seconds."""
    walls, cpus = [], []
    for _ in range(repeats):
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        walls.append(time.perf_counter() - began)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        assert expect in done.stdout + done.stderr, f"{command}: {done.stdout}{done.stderr}"
    return {"wall_s": round(statistics.median(walls), 2), "cpu_s": round(statistics.median(cpus), 2)}


def measure(scratch, jobs, repeats, queues):
    alone, pool = scratch / "alone", LocalPool(scratch / "pool")
    for directory in (alone, pool.directory):
        directory.mkdir()
        (directory / "job.sub").write_text(SWEEP.format(memory="256MB", jobs=100))
    (alone / "huge.sub").write_text(SWEEP.format(memory="256MB", jobs=1_000_000_000))
    results = {
        "python, doing nothing": timed([sys.executable, "-c", ""], alone, repeats),
        "check, no pool": timed([ROOST, "check", "job.sub"], alone, repeats, "nothing wrong"),
        "check, queue 1000000000": timed([ROOST, "check", "huge.sub"], alone, repeats, "too-many-jobs"),
    }
    pool.file.write_text(pool_text(max_nodes=2, cpus=4, idle_timeout="10m").replace('tick = "1s"', ""))
    try:
        pool.roost("up")
        env = {**os.environ, "CONDOR_CONFIG": str(pool.state.client_config)}
        for name in queues:
            cluster = str(pool.submit(SWEEP.format(memory=MEMORY[name], jobs=jobs)))
            wait_until(lambda: len(pool.ads("condor_status", "-claimed")) == 8, "full nodes", 300, 1)
            last = f"{cluster}.{jobs - 1}"
            analyze = [pool.state.root / "bin/condor_q", "-better-analyze"]
            for label, command, expect in (
                ("why JOB", [ROOST, "why", last], "nodes-busy"),
                ("why, all jobs", [ROOST, "why"], "nodes-busy"),
                ("condor_q -better-analyze JOB", [*analyze, last], last),
                ("check, with the pool", [ROOST, "check", "job.sub"], "nothing wrong"),
            ):
                results[f"{label} ({name})"] = timed(command, pool.directory, repeats, expect, env)
            if name != list(queues)[-1]:
                pool.tool("condor_rm", cluster)
                wait_until(lambda: not pool.ads("condor_q", "-limit", "1"), "an empty queue", 300, 1)
    finally:
        pool.roost("down", "--force", check=False)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--queue", choices=MEMORY, action="append", help="only this kind of queue")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(Path(scratch), options.jobs, options.repeats, options.queue or MEMORY)
    if options.json:
        print(json.dumps({"jobs": options.jobs, "load": os.getloadavg()[0], **results}, indent=2))
        return
    print(f"{options.jobs:,} jobs; load {os.getloadavg()[0]:.1f}\n{'':48}  wall s   CPU s")
    for name, result in results.items():
        print(f"{name:48}{result['wall_s']:8.2f}{result['cpu_s']:8.2f}")


if __name__ == "__main__":
    main()
