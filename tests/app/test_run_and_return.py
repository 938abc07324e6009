"""Leaving a run and coming back to it: detaching, resuming, commands, reports and pools elsewhere."""

import json
import signal
import subprocess
import sys
import time

import pytest

from roost.app.run import run
from roost.app.runs import follow
from roost.app.runs.request import RunRequest
from roost.app.runs.result import RunListener
from roost.condor import progress, submission
from roost.engine import account
from roost.state import StateDir
from roost.state.tokens import Issuer
from tests.app.test_run import nothing_runs, submit_file
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


@pytest.fixture(scope="module")
def pool(pools):
    return pools.up(pool_text(max_nodes=1, idle_timeout="10m").replace("{ max", "{ min = 1, max"))


def lines(pool, name):
    return sorted((pool.directory / name).read_text().split())


def test_up_returns_with_the_least_nodes_offering_slots(pool):
    assert len(pool.ads("condor_status")) == 1


@pytest.mark.parametrize("factory", [[], ["-a", "max_idle = 2"]], ids=["plain", "factory"])
def test_a_resumed_run_has_only_the_failed_job_and_keeps_the_others_output(pool, factory):
    ran = pool.directory / f"ran{len(factory)}"
    script = f"echo $(Process) | tee -a {ran}; test $(Process) != $(bad) -o -e {ran}.fixed"
    words = ["run", submit_file(pool, script, "output = o.$(Process)\nqueue 4"), "bad=2", *factory]
    first = pool.json(*words, check=False)
    assert [job["exit_code"] for job in first["jobs"]] == [0, 0, 1, 0]
    assert [each["id"] for each in first["findings"]] == ["program-failed"]
    assert first["cost"] == pytest.approx(sum(job["wall_s"] for job in first["jobs"]) * 0.05 / 3600, abs=1e-8)
    ran.with_suffix(".fixed").touch()
    assert "Would submit 1 job; 3 succeeded" in pool.roost(*words, "--resume", "--dry-run").stdout
    second = pool.json("run", "--resume")
    assert [(job["id"][-2:], job["state"]) for job in second["jobs"]] == [(".2", "succeeded")]
    assert (lines(pool, ran), lines(pool, "o.3")) == (["0", "1", "2", "2", "3"], ["3"])
    assert "Nothing is left" in pool.roost(*words, "--resume").stderr


def test_a_job_whose_item_has_changed_is_not_taken_for_done(pool):
    pool.roost("run", submit_file(pool, "true $(x)", "queue x in (a, b)"))
    submit_file(pool, "true $(x)", "queue x in (a, c, b)")
    assert [job["id"] for job in pool.json("run", "job.sub", "--resume", "--dry-run")["jobs"]] == [
        "0.1",
        "0.2",
    ]


def test_jobs_that_have_left_the_queue_are_still_told_apart(pool):
    [cluster] = pool.json("run", submit_file(pool, "true $(x)", "queue x in (a, b)"))["clusters"]
    with pool.context.batch() as batch:
        found = batch.bindings.call(submission.identities, cluster, False, time.time())
    assert sorted(found) == [0, 1] and found[0] != found[1]


def test_a_dag_goes_on_from_its_rescue_file(pool):
    here = pool.directory
    submit_file(pool, f"echo $(JOB) >> {here}/steps; test $(JOB) != b -o -e {here}/mended")
    (here / "w.dag").write_text("JOB a job.sub\nJOB b job.sub\nJOB c job.sub\nPARENT b CHILD c\n")
    first = pool.json("run", "w.dag", check=False)
    assert (first["exit_status"], first["dag"]) == (1, {"total": 3, "done": 1, "failed": 1, "futile": 1})
    assert {job["dag_node"]: job["state"] for job in first["jobs"]} == {"a": "succeeded", "b": "failed"}
    (here / "mended").touch()
    assert "3 of 3 nodes done." in pool.roost("run", "w.dag", "--resume").stderr
    assert "Nothing is left" in pool.roost("run", "w.dag", "--resume").stderr
    assert lines(pool, "steps") == ["a", "b", "b", "c"]


def test_a_command_has_its_words_output_and_status_and_is_told_of_its_memory(pool):
    program = (
        "import pathlib, re, sys, time; x = b'1' * 2**28; print(sys.argv[1:])\n"
        "log = max(pathlib.Path('.roost/runs').glob('*/events.log'))\n"
        "while not re.search(r'2[6-9]\\d +- +MemoryUsage', log.read_text()): time.sleep(0.1)\n"
        "time.sleep(1); sys.exit(3)"
    )
    odd = ['a "b', "$(x) $$(y)", "two\nlines", "--json"]
    done = pool.roost("run", "request_memory=100MB", "--", sys.executable, "-c", program, *odd, check=False)
    assert (done.returncode, done.stdout) == (3, f"{odd}\n")
    assert "is using " in done.stderr and "used more memory than it asked for" in done.stderr
    assert "`request_memory = 384MB`" in done.stderr


def test_on_a_pool_elsewhere_the_files_travel_and_the_job_is_the_users(pool, pools):
    domain, away = pool.context.pool.domain, pools.write()
    Issuer(pool.state, domain).keep(away.directory / "token", f"{account.name()}@{domain}")
    collectors = json.dumps(list(pool.context.wiring.collectors))
    away.file.write_text(
        f'schema = 1\nname = "away"\n[htcondor]\ncollectors = {collectors}\ntoken_file = "token"\n'
    )
    (away.directory / "given").write_text("data")
    more = "transfer_input_files = given\nqueue 2"
    result = away.json(
        "run", submit_file(away, "cp given made.$(Process); exit $(Process)", more), check=False
    )
    assert [job["state"] for job in result["jobs"]] == ["succeeded", "failed"]
    assert lines(away, "made.0") == ["data"]
    ended = wait_until(
        lambda: pool.ads("condor_history", result["clusters"][0]), "the jobs to leave the queue"
    )
    assert (ended[0]["User"], ended[0]["JobStatus"]) == (f"{account.name()}@{domain}", 4)
    assert away.roost("run", "--", "cat", "given").stdout == "data"


def test_a_job_whose_files_are_being_spooled_waits_and_is_not_given_up_as_held(pool):
    cluster = pool.submit("executable = /bin/true\nhold = true\nqueue 2")
    # The real hold lasts a second, which a slow machine would miss.
    pool.tool("condor_qedit", f"{cluster}.0", "HoldReasonCode", 16)
    with pool.context.batch() as batch:
        queued = batch.bindings.call(progress.queued, cluster)
    pool.tool("condor_rm", cluster)
    assert (queued.waiting, queued.held) == (1, 1)


def test_a_wait_that_the_scaler_cannot_explain_gets_the_answer_of_why(pool, monkeypatch):
    class Admin(RunListener):
        def found(self, findings):
            told.extend(finding.id for finding in findings)
            pool.tool("condor_on", "-negotiator")

    told = []
    monkeypatch.setattr(follow, "EXPLAIN_AFTER_S", 2)
    pool.tool("condor_off", "-negotiator")
    wait_until(lambda: "negotiator-down" in pool.roost("doctor", check=False).stdout, "that to be known")
    result = run(RunRequest(command=("true",), directory=pool.directory), pool.context, Admin())
    assert (told, result.exit_status) == (["negotiator-down"], 0)


def test_a_run_outlives_its_terminal_and_is_reported_after_its_pool_has_stopped(pools, monkeypatch, tmp_path):
    """With no pool file, in a folder whose name HTCondor would take for a macro."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    pool, go = pools.write(name="a $(Cluster) b"), tmp_path / "go"
    submit_file(pool, f"touch {go}.asked; until test -e {go}; do sleep 0.1; done; exit 4")
    (pool.directory / "w.dag").write_text("JOB a job.sub\n")
    with subprocess.Popen(
        [sys.executable, "-m", "roost", "run", "w.dag"],
        cwd=pool.directory,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as run:
        try:
            wait_until(lambda: go.with_suffix(".asked").exists() or run.poll(), "the job to start")
            pool.state = StateDir(next(tmp_path.glob("roost/*")))
        finally:
            run.send_signal(signal.SIGHUP)
    assert run.returncode == 129
    assert "still runs" in pool.roost("run", "w.dag", check=False).stderr
    (second,) = json.loads(pool.roost("run", "--detach", "--json", "--", "echo", "x").stdout)["clusters"]
    go.touch()
    assert pool.roost("wait", second).stdout == "x\n"
    for _ in range(2):
        done = pool.roost("wait", "1", "--json", check=False)
        assert (done.returncode, [job["exit_code"] for job in json.loads(done.stdout)["jobs"]]) == (1, [4])
        assert nothing_runs(pool)
    assert [job["exit_code"] for job in pool.json("report", "jobs")["jobs"]] == [4, 0]
    rows = pool.json("report", "usage", "--by", "batch")["rows"]
    assert [(row["batch"], row["jobs"]) for row in rows] == [("echo", 1), ("w.dag+1", 1)]


def test_when_no_node_can_start_the_run_ends_and_says_why(pools):
    pool = pools.write(pool_text(more='knobs = { EXECUTE = "/nonexistent/execute" }'))
    done = pool.roost("run", submit_file(pool, "true"), check=False)
    assert (done.returncode, nothing_runs(pool)) == (1, True)
    assert "cannot run" in done.stderr and "/nonexistent/execute" in done.stderr, done.stderr
    assert "nothing has run for" not in done.stderr
    assert "waiting" not in [job["state"] for job in pool.json("report", "jobs")["jobs"]]
