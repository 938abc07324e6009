"""Allocations that end under their jobs, on real Slurm. The time limits run out during the other tests."""

import contextlib
import signal

import psutil
import pytest

from roost.engine import master
from tests.providers.slurm.jobs import GatedJobs
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


@pytest.fixture(scope="module")
def pool(slurm, pools):
    brief = slurm.group("brief", most=1, slurm='time = "1m"')
    return pools.up(slurm.pool_text(slurm.group(most=1), slurm.group("cut", most=1), brief))


@pytest.fixture(scope="module")
def outlasting(slurm, pool):
    """Two jobs that outlast their allocations: one whose end the node knows, and one that is cut short."""
    ends_on_its_second_start = '[ ! -e "$1.starts" ] || touch "$1"'
    known = GatedJobs(pool, "known", group="brief", prelude=ends_on_its_second_start)
    sudden = GatedJobs(pool, "sudden", group="cut", prelude=ends_on_its_second_start)
    for jobs in (known, sudden):
        jobs.await_starts(1)
    [brief], [cut] = slurm.jobs(":brief-"), slurm.jobs(":cut-")
    slurm.tool("scontrol", "update", f"JobId={cut}", "EndTime=now+2")
    return {"known": (known, brief), "sudden": (sudden, cut)}


def test_a_job_too_long_for_an_allocation_starts_none_and_joins_no_node(slurm, pool, outlasting):
    jobs = GatedJobs(pool, "endless", more="allowed_execute_duration = 4 * 3600")
    assert [each["cause"] for each in pool.json("plan")["shortfall"]].count("no-match") == 1
    assert not slurm.jobs(":borrowed-") and not jobs.starts()
    (finding,) = pool.json("why", jobs.cluster)["findings"]
    assert "end too soon" in finding["message"] and "Lower `allowed_execute_duration`" in finding["fix"]
    pool.tool("condor_rm", jobs.cluster)


def signal_each(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def test_jobs_run_again_after_scancel_and_after_their_node_fails(slurm, pool, outlasting):
    plain = GatedJobs(pool, "plain", group="borrowed", more="allowed_execute_duration = 3 * 3600")
    polite = GatedJobs(pool, "polite", group="borrowed", prelude="trap 'exit 0' TERM")

    def running(starts):
        for jobs in (plain, polite):
            jobs.await_starts(starts)
        [allocation] = slurm.jobs(":borrowed-", "R")
        return allocation

    slurm.tool("scancel", running(1))

    # The order that loses jobs: Slurm's signal has ended them before any daemon gets it.
    allocation = running(2)
    processes = slurm.processes_of(allocation)
    jobs = [job for each in master.named(processes, "condor_starter") for job in each.children()]
    assert len(jobs) == 2
    signal_each(jobs, signal.SIGTERM)
    psutil.wait_procs(jobs, 30)
    signal_each(processes, signal.SIGTERM)

    processes = slurm.processes_of(running(3))
    signal_each(processes, signal.SIGSTOP)
    signal_each(processes, signal.SIGKILL)
    running(4)
    plain.finish()
    polite.finish()


@pytest.mark.parametrize(("name", "ending"), [("known", "COMPLETED"), ("sudden", "TIMEOUT")])
def test_a_job_runs_again_after_the_time_limit(slurm, outlasting, name, ending):
    jobs, allocation = outlasting[name]
    jobs.await_starts(2)
    wait_until(lambda: slurm.jobs(states="all")[allocation] == ending, ending)
    jobs.finish()


def test_no_allocation_is_left(slurm, pool):
    wait_until(lambda: not slurm.jobs(), "an empty squeue")
    wait_until(lambda: not slurm.scripts(), "the batch scripts to end", 30)
    assert not pool.ads("condor_q")
