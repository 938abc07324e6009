import signal
import subprocess
import sys

import pytest

from roost.engine import master
from roost.loadtest import sleepers
from roost.loadtest.timed_run import Timeline
from tests.support.builders import running
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


@pytest.fixture(scope="module")
def pool(pools):
    return pools.up(HEAD)


def test_it_times_jobs_on_sleeper_slots_and_weighs_each_daemon(pool):
    report = pool.json("loadtest", "--jobs", "6", "--sleeper-slots", "3", "--sleep", "4s")

    assert list(report["seconds"]) == ["accepted", "matched", "first_start", "last_finish"]
    assert list(report["seconds"].values()) == sorted(report["seconds"].values())
    assert report["seconds"]["last_finish"] >= 2 * 4
    assert 1 <= report["peak_running"] <= 3
    daemons = {daemon["name"]: daemon for daemon in report["daemons"]}
    for name in ("shadow", "schedd", "collector", "negotiator"):
        assert daemons[name]["peak_mib"] > 0 < daemons[name]["predicted_mib"]
    assert not sleepers.nodes(pool.state)


def test_an_interrupted_test_leaves_no_job_and_no_node(pool):
    arguments = ["loadtest", "--jobs", "4", "--sleeper-slots", "2", "--sleep", "1h"]
    with subprocess.Popen([sys.executable, "-m", "roost", *arguments], cwd=pool.directory) as process:
        try:
            wait_until(lambda: running(pool, "ProcId"), "a job to run")
            nodes = sleepers.nodes(pool.state)
        finally:
            process.send_signal(signal.SIGTERM)

    assert nodes
    assert not master.processes(nodes)
    wait_until(lambda: not pool.ads("condor_q"), "the queue to empty")


def test_it_gives_up_on_a_pool_that_runs_nothing(pool):
    done = pool.roost("loadtest", "--jobs", "2", "--sleep", "1s", "--timeout", "1s", check=False)

    assert done.returncode == 1
    assert "no job started or ended for 2s, with 2 jobs to go" in done.stderr
    wait_until(lambda: not pool.ads("condor_q"), "the queue to empty")


@pytest.mark.parametrize("arguments", [("--jobs", "0"), ("--sleep", "10"), ("--timeout", "soon")])
def test_bad_options_are_named(pool, arguments):
    done = pool.roost("loadtest", *arguments, check=False)

    assert done.returncode == 2
    assert arguments[0] in done.stderr


def test_the_start_rate_leaves_out_jobs_that_waited_for_a_slot():
    timeline = Timeline(accepted_s=1, matched_s=2)
    for kind, job, at_s in [("started", 0, 3), ("started", 1, 4), ("ended", 0, 60), ("started", 2, 61)]:
        timeline.note(kind, job, at_s)

    assert (timeline.starts_per_second, timeline.peak_running) == (1, 2)
