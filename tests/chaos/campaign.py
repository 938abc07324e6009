"""Jobs run through an elastic pool while faults strike; afterwards every promise is checked."""

import threading
import time

from roost.controller import supervisor
from roost.engine import master
from roost.this_machine.node import LocalNode
from tests.chaos import evidence
from tests.chaos.faults import Faults
from tests.support.pools import LocalPool, pool_text
from tests.support.waiting import wait_until

CPUS, MAX_CPUS = 4, 16
LIMITS = f"[limits]\nmax_cpus = {MAX_CPUS}\n[htcondor]\nknobs.PERIODIC_EXPR_INTERVAL = 5\n[groups.workers]"
POOL = pool_text(max_nodes=6, cpus=CPUS, idle_timeout="2s").replace("[groups.workers]", LIMITS)
# Local jobs write in the state directory, so when that is full they are held, or their own write fails.
RETRY = "periodic_release = true\non_exit_remove = ExitCode =?= 0\n"


class Census(threading.Thread):
    """Counts the nodes whose master really runs."""

    def __init__(self, pool):
        super().__init__(daemon=True)
        self.pool, self.most, self.seen, self.done = pool, 0, set(), threading.Event()

    def run(self):
        while not self.done.wait(0.1):
            masters = {node.id: process for node in self.pool.elastic_nodes() if (process := node.process())}
            self.seen.update(masters)
            self.most = max(self.most, sum(process.is_running() for process in masters.values()))


def run(directory, rng, job_count, rounds):
    pool, began = LocalPool(directory), time.time()
    pool.file.write_text(POOL)
    shared = evidence.prepare(directory) + RETRY
    faults, census, jobs = Faults(pool, rng), Census(pool), []
    schedule = [
        fault for _ in range(rounds) for fault in rng.sample(faults.every_kind(), len(faults.every_kind()))
    ]
    pool.roost("up")
    census.start()
    try:
        for index, fault in enumerate(schedule):
            count = job_count * (index + 1) // len(schedule) - len(jobs)
            jobs += _submit(pool, shared, [rng.randint(2, 16) for _ in range(count)])
            # The fault strikes at a moment of its own, but always while one of the new jobs is under way.
            _await_start(directory, jobs[-1].partition("-")[0])
            time.sleep(rng.uniform(0, 1))
            print(f"{time.time() - began:5.0f} s  {fault.__name__}", flush=True)
            fault()
        wait_until(lambda: _queue_is_empty(pool), "the queue to empty", timeout=600, interval=1)
        wait_until(lambda: not pool.elastic_nodes(), "the pool to shrink", timeout=300)
        strays = master.processes([LocalNode(pool.state.nodes / name) for name in census.seen])
    finally:
        census.done.set()
        pool.roost("down", "--force")

    problems = [*faults.problems, *evidence.wrong_endings(directory, jobs)]
    problems += [f"process {process.pid} outlived its node" for process in strays]
    if pool.processes() or supervisor.running(pool.state.root):
        problems.append("processes outlived the pool")
    if census.most * CPUS > MAX_CPUS:
        problems.append(f"{census.most * CPUS} cores ran at once, and the limit is {MAX_CPUS}")
    runs = evidence.runs(directory)
    cut_short = [run for run in runs if not run.ended]
    unexplained = [run for run in cut_short if not _explained(run, faults)]
    problems += [f"job {run.job} was evicted from {run.node}" for run in unexplained]
    figures = {
        "jobs": len(jobs),
        "faults": len(schedule),
        "nodes_launched": len(census.seen),
        "most_cpus": census.most * CPUS,
        "runs_lost_to_faults": len(cut_short) - len(unexplained),
        "evictions": len(unexplained),
        "seconds": round(time.time() - began),
    }
    return figures, problems


def _submit(pool, shared, beats):
    """A submission that meets a dead schedd fails whole, and is tried again."""
    text = f"{shared}queue beats in ({' '.join(map(str, beats))})\n"
    done = wait_until(
        lambda: (
            (done := pool.tool("condor_submit", "-terse", "-", stdin=text, check=False)).returncode == 0
            and done
        ),
        "the schedd to take jobs",
        interval=1,
    )
    return [f"{done.stdout.split('.')[0].strip()}-{index}" for index in range(len(beats))]


def _await_start(directory, cluster):
    wait_until(lambda: any(directory.glob(f"runs/{cluster}-*")), "a job to start", timeout=300)


def _queue_is_empty(pool):
    done = pool.tool("condor_q", "-af", "ClusterId", check=False)
    return done.returncode == 0 and not done.stdout.strip()


def _explained(run, faults):
    """A run may end early only on a node that we killed, or when HTCondor had no disk to run on."""
    return run.node in faults.killed_nodes or any(
        began - 1 <= run.last_seen <= ended + 5 for began, ended in faults.full_disk
    )
