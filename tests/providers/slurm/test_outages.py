"""A slurmctld that is stopped or frozen, and a controller that is killed, with real Slurm."""

import signal

import pytest

from roost.controller import supervisor
from tests.providers.slurm.cluster import AS_IF_APART
from tests.providers.slurm.jobs import GatedJobs
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


def test_jobs_run_once_through_every_outage_and_idle_nodes_end_by_themselves(slurm, pools):
    group = slurm.group(most=3, size='cpus = 1, memory = "1GiB"')
    login, top = slurm.start_login_node(), 'scaling.unattended_timeout = "20s"'
    pool = pools.up(slurm.pool_text(group, provider=login, top=top))

    def holds():
        return pool.state.controller_log.read_text().count("leaving the machines of provider hpc alone")

    first = GatedJobs(pool, "first")
    first.await_starts(1)
    slurm.stop("slurmctld")
    wait_until(holds, "the controller to hold still")
    second = GatedJobs(pool, "second")
    slurm.start_controller()
    second.await_starts(1)

    before = holds()
    slurm.signal("slurmctld", signal.SIGSTOP)
    third = GatedJobs(pool, "third")
    wait_until(lambda: holds() > before, "the controller to hold still again")
    supervisor.find(pool.state.root, "controller").kill()
    slurm.signal("slurmctld", signal.SIGCONT)
    third.await_starts(1)

    supervisor.stop(pool.state.root)
    for jobs in (first, second, third):
        assert [job["NumJobStarts"] for job in jobs.finish()] == [1]
    wait_until(lambda: not slurm.jobs(), "the nodes to end by themselves")
    assert list(slurm.jobs(states="all").values()).count("COMPLETED") >= 3


def test_a_node_is_reached_again_once_a_collector_that_has_forgotten_it_is_back(slurm, pools):
    """As when it dies just after the node has called it. The node then gets a new address."""
    group = slurm.group(most=1, idle="10m")
    pool = pools.up(slurm.pool_text(group, AS_IF_APART))
    # A collector numbers its callers from 1, so only a second node's address changes.
    before = GatedJobs(pool, "before")
    before.await_starts(1)
    slurm.tool("scancel", *slurm.jobs())
    before.await_starts(2)
    before.finish()
    node = list(slurm.jobs())
    [collector] = (each for each in pool.processes() if each.name() == "condor_collector")
    [known_nodes] = pool.state.nodes.glob("*/spool/*.ccb_reconnect")
    known_nodes.unlink()
    collector.kill()
    jobs = GatedJobs(pool, "after")
    wait_until(jobs.starts, "a job to start on the same node")
    jobs.finish()
    assert list(slurm.jobs()) == node
