"""Jobs run through an elastic pool while faults strike; afterwards every promise is checked."""

import time

from roost.controller import supervisor
from roost.engine import master
from roost.this_machine.node import LocalNode
from tests.chaos import census, evidence
from tests.chaos.faults import AMPLE_BUDGET, Faults
from tests.chaos.workload import Workload
from tests.support.pools import HEAD, LocalPool, pool_text
from tests.support.waiting import wait_until

MAX_CPUS = 16
WORKERS = pool_text(max_nodes=6, cpus=census.CPUS, idle_timeout="2s").removeprefix(HEAD)
SETTINGS = f"""
[limits]
max_cpus = {MAX_CPUS}
max_cost_per_month = {AMPLE_BUDGET}
[scaling]
patience = "0s"
[htcondor]
knobs.PERIODIC_EXPR_INTERVAL = 5
"""


def run(directory, rng, job_count, rounds, slurm, left_out=()):
    pool, began = LocalPool(directory), time.time()
    pool.file.write_text((slurm.tables() if slurm else HEAD) + SETTINGS + WORKERS)
    work, count = Workload(pool), census.Census(pool, slurm)
    faults = Faults(pool, rng, work, slurm)
    kinds = {fault: group for fault, group in faults.every_kind().items() if fault.__name__ not in left_out}
    schedule = [fault for _ in range(rounds) for fault in rng.sample(list(kinds), len(kinds))]
    try:
        pool.roost("up")
        count.start()
        for index, fault in enumerate(schedule):
            more = max(1, (job_count - len(work.jobs)) // (len(schedule) - index) - 1)
            # The fault strikes at a moment of its own, but always while a job is under way.
            with work.lasting(group=kinds[fault]) as (job,):
                work.submit([rng.randint(2, 16) for _ in range(more)])
                faults.busy_node = work.node_of(job)
                time.sleep(rng.uniform(0, 1))
                faults.retire_old_key()
                struck = time.time()
                fault()
                print(f"{struck - began:5.0f} s  {fault.__name__}, {time.time() - struck:.0f} s", flush=True)
        wait_until(work.is_done, "the queue to empty", timeout=600, interval=1)
        wait_until(lambda: not pool.elastic_nodes(), "the pool to shrink", timeout=300)
        if slurm:
            wait_until(lambda: not (slurm.jobs() or slurm.scripts()), "every allocation to end", timeout=300)
        strays = master.processes([LocalNode(pool.state.nodes / name) for name in count.local])
        problems = count.finish()
    finally:
        count.done.set()
        pool.roost("down", "--force")

    problems += [*faults.problems, *evidence.wrong_endings(directory, work.jobs)]
    problems += [f"process {process.pid} outlived its node" for process in strays]
    if pool.processes() or supervisor.running(pool.state.root):
        problems.append("processes outlived the pool")
    if count.most_cpus > MAX_CPUS:
        problems.append(f"{count.most_cpus} cores ran at once, and the limit is {MAX_CPUS}")
    cut_short = [run for run in evidence.runs(directory) if not run.ended]
    unexplained = [run for run in cut_short if not _explained(run, faults)]
    problems += [f"job {run.job} was evicted from {run.node}" for run in unexplained]
    figures = {
        "jobs": len(work.jobs),
        "faults": len(schedule),
        "nodes_launched": len(count.local),
        "allocations": len(count.borrowed),
        "most_cpus": count.most_cpus,
        "cost_seen": round(count.cost, 5),
        "cost_metered": round(count.spent, 5),
        "keys_retired": faults.keys_retired,
        "runs_lost_to_faults": len(cut_short) - len(unexplained),
        "evictions": len(unexplained),
        "seconds": round(time.time() - began),
    }
    return figures, problems


def _explained(run, faults):
    """A run may end early only on a node that we killed, or when HTCondor had no disk to run on."""
    return run.node in faults.killed_nodes or any(
        began - 1 <= run.last_seen <= ended + 5 for began, ended in faults.full_disk
    )
