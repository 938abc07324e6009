"""`roost run`, when it has to start the pool and when jobs go wrong."""

import signal
import subprocess
import sys

import pytest

from roost.controller import supervisor
from roost.state import StateDir
from tests.support.pools import pool_text
from tests.support.waiting import wait_until


def submit_file(pool, script, more="queue"):
    (pool.directory / "job.sub").write_text(
        f"executable = /bin/sh\narguments = \"-c '{script}'\"\ntransfer_executable = false\n"
        f"should_transfer_files = yes\noutput = job.out\nrequest_disk = 1MB\n{more}\n"
    )
    return "job.sub"


def nothing_runs(pool):
    return not pool.processes() and not supervisor.running(pool.state.root) and not pool.elastic_nodes()


@pytest.mark.parametrize("series", ["25", "23"])
def test_from_nothing_to_output_and_nothing_again(pools, series):
    pool = pools.write(pool_text() + f'[htcondor]\nseries = "{series}"\n')
    said = pool.roost("run", submit_file(pool, "grep ^CondorVersion $_CONDOR_MACHINE_AD")).stderr
    assert f"$CondorVersion: {series}." in (pool.directory / "job.out").read_text()
    assert "done 1  nodes 1" in said
    assert nothing_runs(pool)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_with_no_pool_file_an_interrupt_removes_the_jobs_and_the_pool(pools, ending):
    pool = pools.write()
    pool.state = StateDir(pool.directory / ".roost/run/.roost")
    started = pool.directory / "started"
    command = [sys.executable, "-m", "roost", "run", submit_file(pool, f"touch {started}; exec sleep 600")]

    def as_under_nohup():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with subprocess.Popen(
        command, cwd=pool.directory, stderr=subprocess.PIPE, text=True, preexec_fn=as_under_nohup
    ) as run:
        wait_until(started.exists, "the job to start")
        run.send_signal(signal.SIGHUP)
        assert pool.roost("exec", "--", "condor_q", "-af", "JobStatus").stdout == "2\n"
        run.send_signal(ending)
        said = run.communicate()[1]
    assert (run.returncode, nothing_runs(pool)) == (130, True)
    assert "Traceback" not in said
    assert "JobStatus = 3" in (pool.state.nodes / "head-1/spool/history").read_text()


@pytest.fixture(scope="module")
def pool(pools):
    too_dear = '[groups.dear]\nroles = "execute"\nprovider = "here"\nsize.max = 1\n'
    too_dear += (
        'machines = [{ type = "big", cpus = 8, memory = "4GiB", price = 9 }]\n[limits]\nmax_cost_per_hour = 1'
    )
    return pools.up(pool_text(more=too_dear))


@pytest.mark.parametrize(
    ("script", "more", "messages"),
    [
        ("exit $(Process)", "queue 2", [".1 exited with status 1", "1 job succeeded, 1 failed"]),
        ("true", "transfer_output_files = absent.txt\nqueue", [".0 is held", "absent.txt"]),
        ("true", "request_cpus = 64\nqueue", [".0 cannot run", "64 cores"]),
        ("true", "requirements = HasUnicorn\nqueue", [".0 cannot run", "HasUnicorn"]),
        ("true", "request_cpus = 8\nqueue", [".0 cannot run", "max_cost_per_hour"]),
        ("true", "request_memory = lots of it\nqueue", ["job.sub was not submitted"]),
    ],
    ids=["failed", "held", "too-big", "no-match", "over-the-limit", "refused"],
)
def test_a_job_that_goes_wrong_ends_the_run_with_its_cause(pool, script, more, messages):
    done = pool.roost("run", submit_file(pool, script, more), check=False)
    assert done.returncode == 1
    assert [message for message in messages if message not in done.stderr] == [], done.stderr
    assert supervisor.running(pool.state.root)
    pool.tool("condor_rm", "-all", check=False)


def test_a_factory_is_followed_to_its_last_job(pool):
    assert "5 jobs succeeded" in pool.roost("run", submit_file(pool, "true", "max_idle = 1\nqueue 5")).stderr


def test_jobs_that_match_nothing_do_not_starve_their_users_other_jobs(pool):
    pool.submit("executable = /bin/true\nrequest_disk = 900T\npriority = 10\nqueue 30")
    assert "1 job succeeded" in pool.roost("run", submit_file(pool, "true")).stderr


def test_a_dag_that_succeeds_on_a_retry_succeeds(pool):
    submit_file(pool, f"! mkdir {pool.directory}/tried")
    (pool.directory / "retry.dag").write_text("JOB one job.sub\nRETRY one 1\n")
    assert "1 job succeeded in" in pool.roost("run", "retry.dag").stderr


def test_a_job_that_cannot_run_is_found_inside_a_nested_dag(pool):
    submit_file(pool, "true", "request_cpus = 64\nqueue")
    (pool.directory / "inner.dag").write_text("JOB one job.sub\n")
    (pool.directory / "outer.dag").write_text("SUBDAG EXTERNAL inner inner.dag\n")
    done = pool.roost("run", "outer.dag", check=False)
    assert (done.returncode, "64 cores" in done.stderr) == (1, True)


def test_a_dagman_that_crashes_at_its_start_is_not_waited_for(pool):
    submit_file(pool, "true")
    (pool.directory / "crash.dag").write_text("ENV SET _CONDOR_LOG=/nowhere\nJOB one job.sub\n")
    done = pool.roost("run", "crash.dag", check=False)
    assert done.returncode == 1
    assert "DAGMan has crashed" in done.stderr and "exited with status 4" in done.stderr
