"""`why` on real daemons: two nodes of 4 cores and 4 GiB."""

import json
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from roost.app.why import explain
from roost.controller import supervisor
from roost.engine import account, master
from roost.monitor.decisions import RemovedNode
from roost.monitor.journal import HistoryDatabase, Notes
from tests.support.pools import HEAD, roost
from tests.support.waiting import wait_until

POOL = f"""{HEAD}
[jobs]
concurrency_limits = {{ matlab = 1 }}

[scaling]
claim_timeout = "30s"  # Removing a job just as it is matched can leave its claim behind.

[htcondor.knobs]
NEGOTIATOR_CONSIDER_PREEMPTION = "false"
PERIODIC_EXPR_INTERVAL = "1"
SYSTEM_PERIODIC_HOLD = "(MemoryUsage ?: 0) > RequestMemory"
PID_SNAPSHOT_INTERVAL = "1"
CLAIM_WORKLIFE = "0"
UPDATE_INTERVAL = "1"

[groups.nodes]
roles = ["execute"]
provider = "here"
size = {{ min = 2, max = 2 }}
machines = [{{ type = "small", cpus = 4, memory = "4GiB", disk = "10GiB" }}]

[groups.nodes.knobs]
FILESYSTEM_DOMAIN = "elsewhere.test"
START = 'TARGET.Banned =!= true'
STARTER_UPDATE_INTERVAL = "1"
STARTER_INITIAL_UPDATE_INTERVAL = "1"
"""
SLEEP = "executable = /bin/sleep\narguments = 3600\n"


@pytest.fixture(scope="module")
def running(pools):
    pool = pools.up(POOL)
    wait_until(lambda: len(pool.ads("condor_status")) == 2, "both nodes")
    supervisor.stop(pool.state.root)  # It would replace nodes that take no jobs.
    for name, body in {"fails.sh": "echo '[bold]no [/red] input' >&2\nexit 3", "quiet.sh": "true"}.items():
        (pool.directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (pool.directory / name).chmod(0o755)
    return pool


@pytest.fixture
def pool(running):
    yield running
    running.tool("condor_rm", "-all", check=False)
    wait_until(lambda: not running.ads("condor_q"), "an empty queue", interval=0.5)
    empty = 'PartitionableSlot && Cpus == 4 && State == "Unclaimed"'
    wait_until(
        lambda: len(running.ads("condor_status", "-constraint", empty)) == 2, "empty nodes", interval=0.5
    )


def submit(pool, lines, until=None):
    """From a file, whose line 2 is the first of `lines`. Waits for one job to meet `until`."""
    ending = "" if "queue" in lines else "queue"
    (pool.directory / "job.sub").write_text(f"should_transfer_files = yes\n{lines}\n{ending}\n")
    cluster = pool.tool("condor_submit", "-terse", "job.sub").stdout.split(".")[0]
    if until:
        wait_until(lambda: pool.ads("condor_q", "-constraint", f"ClusterId == {cluster} && ({until})"), until)
    return cluster


def why(pool, *subjects):
    if subjects and all(subject[0].isdigit() for subject in subjects):
        return [asdict(finding) for finding in explain(pool.context, subjects)]
    return pool.json("why", *subjects, check=False)["findings"]


def said(finding):
    return " ".join([finding["message"], *finding["evidence"], finding["fix"]])


def nodes(pool):
    return sorted(ad["RoostNodeId"] for ad in pool.ads("condor_status", "-constraint", "PartitionableSlot"))


def occupy(pool, cpus, more=""):
    """A job on each node."""
    for node in nodes(pool):
        submit(
            pool,
            f'{SLEEP}request_cpus = {cpus}\nrequirements = RoostNodeId == "{node}"\n{more}',
            "JobStatus == 2",
        )
    showing = f"PartitionableSlot && Cpus == {4 - cpus}"
    wait_until(lambda: len(pool.ads("condor_status", "-constraint", showing)) == 2, "the nodes' new ads")


UNRUNNABLE = [
    ("request_disk = 900T", "request-too-large", "no node has 900 TiB of disk; the largest has 10 GiB"),
    ("request_memory = 8000000000", "request-too-large", "the largest has 4 GiB"),
    ("request_cpus = 5", "request-too-large", "`request_cpus` to at most 4"),
    ("request_gpus = 1", "request-too-large", "no node has any GPUs"),
    ("requirements = CUDACapability >= 7.5", "unknown-attribute", "`gpus_minimum_capability = 7.5`"),
    ("requirements = OpSysAndVer == Debian12", "unknown-attribute", 'double quotes: "Debian12"'),
    ("requirements = TotalCpu > 1", "unknown-attribute", "Did you mean TotalCpus?"),
    ("request_mem = 2", "unknown-attribute", "Did you mean `request_memory`?"),
    ('requirements = OpSys == "PLAN9"', "requirements-unmet", 'OpSys is "LINUX"'),
    ("should_transfer_files = no", "no-shared-filesystem", "no node shares this machine's file system"),
    ("container_image = docker://debian", "missing-feature", "a container runtime"),
    ("+Banned = true", "nodes-refuse", "START needs `TARGET.Banned"),
]


def test_jobs_that_no_node_can_run_get_the_cause_and_the_line(pool):
    clusters = []
    for number, (line, _, _) in enumerate(UNRUNNABLE):
        (pool.directory / f"{number}.sub").write_text(f"should_transfer_files = yes\n{line}\n{SLEEP}queue\n")
        clusters.append(pool.tool("condor_submit", "-terse", f"{number}.sub").stdout.split(".")[0])
    findings = why(pool, *clusters)
    assert [finding["id"] for finding in findings] == [rule for _, rule, _ in UNRUNNABLE]
    for number, (finding, (_, rule, words)) in enumerate(zip(findings, UNRUNNABLE, strict=True)):
        assert finding["message"].startswith(f"Job {clusters[number]}.0 cannot run: ")
        assert words in said(finding)
        assert rule == "nodes-refuse" or (Path(finding["file"]).name, finding["line"]) == (f"{number}.sub", 2)

    checked = pool.json("check", *(f"{n}.sub" for n in range(len(UNRUNNABLE))), check=False)["findings"]
    for number, (line, rule, _) in enumerate(UNRUNNABLE):
        rule = "bare-word" if "Debian12" in line else rule
        assert (rule, f"{number}.sub") in [(f["id"], f["file"]) for f in checked]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("request_memory = 4097", "no node has 4,097 MiB of memory; the largest has 4,096 MiB"),
        ("request_memory = Unset ? 4096 : 2048", "`Unset` is not set"),
        ("requirements = OpSysAndVer > deb-12-b", 'double quotes: "deb-12-b"'),
        ('request_disk = "2GB"', "`request_disk` is not a number"),
        ('requirements = TotalSlotCpus == "4"', "Write 4 without the quotes"),
        ('requirements = Machine == "nope"', 'Machine is "nodes-'),
    ],
)
def test_near_misses_are_spelt_out(pool, line, words):
    (finding,) = why(pool, submit(pool, f"{line}\n{SLEEP}"))
    assert words in said(finding) and finding["line"] == 2


def test_a_hold_is_not_blamed_on_a_resource_that_its_reason_only_mentions(pool):
    reason = 'periodic_hold = true\nperiodic_hold_reason = "the shared disk is down"'
    clusters = [
        submit(pool, lines, "JobStatus == 5")
        for lines in (
            f"{SLEEP}{reason}",
            "executable = quiet.sh\narguments = $$(Process)",
            "executable = quiet.sh\ntransfer_output_files = *.txt",
        )
    ]
    own, macro, wildcard = why(pool, *clusters)
    assert own["id"] == "held"
    assert "a submit macro is $(Process)" in macro["fix"]
    assert "Wildcards" in wildcard["fix"]


def test_clauses_that_only_fail_together(pool):
    one, other = nodes(pool)
    cluster = submit(
        pool, f'{SLEEP}requirements = RoostNodeId == "{one}" && RoostNodeId == "{other}"\nqueue 50'
    )
    (finding,) = why(pool, cluster)
    assert f"{cluster}.0 (and 49 like it)" in finding["message"]
    assert "no node meets them all" in finding["message"]
    assert "suits none of the 50 waiting jobs" in why(pool, one)[0]["message"]


def test_a_large_job_fits_once_a_node_empties(pool):
    occupy(pool, cpus=1)
    first = why(pool, submit(pool, f"{SLEEP}request_cpus = 4"))[0]
    assert first["id"] == "nodes-busy"
    assert "fits once a node empties" in first["message"]
    assert "has 3 cores" in said(first)


def test_a_concurrency_limit_with_its_numbers(pool):
    cluster = submit(pool, f"{SLEEP}concurrency_limits = MATLAB\nqueue 3", "JobStatus == 2")
    limit, others = why(pool, cluster)
    assert (limit["id"], others["message"]) == ("concurrency-limit", "1 job is running.")
    assert "`matlab`: 1 of 1 are in use" in limit["message"]


def test_another_user_has_the_better_priority(pool):
    occupy(pool, cpus=4, more="accounting_group = ada")
    cluster = submit(pool, f"{SLEEP}accounting_group = bob")
    pool.tool("condor_userprio", "-setfactor", f"bob.{account.name()}@test.roost.internal", "1000000")
    findings = {finding["id"]: finding for finding in why(pool, cluster)}
    assert "every node that suits it is full" in findings["nodes-busy"]["message"]
    assert (
        f"ada.{account.name()}@test.roost.internal, whose priority is"
        in findings["better-priority"]["message"]
    )
    assert "against your 500,000" in findings["better-priority"]["message"]
    assert why(pool, nodes(pool)[0])[0]["id"] == "node-full"


def test_holds_are_traced_to_their_cause(pool):
    held = "JobStatus == 5"
    hungry = f"executable = {sys.executable}\ntransfer_executable = false\nrequest_memory = 128MB\n"
    clusters = [
        submit(pool, "executable = fails.sh\ntransfer_output_files = r.txt\nerror = fails.err"),
        submit(pool, "executable = quiet.sh\ntransfer_output_files = r.txt"),
        submit(pool, "executable = quiet.sh\ntransfer_input_files = nope.txt"),
        submit(pool, hungry + 'arguments = "-c \'import time; x = b""x"" * 200_000_000; time.sleep(600)\'"'),
        submit(pool, f"{SLEEP}hold = true"),
        submit(pool, f'{SLEEP}periodic_hold = true\nperiodic_hold_reason = "\x1b[2J[/]my own"'),
    ]
    wait_until(lambda: len(pool.ads("condor_q", "-constraint", held)) == len(clusters), "the holds")
    failed, unwritten, missing, memory, asked, policy = why(pool, *clusters)
    assert failed["id"] == "program-failed"
    assert "exited with status 3" in failed["message"]
    assert (unwritten["id"], "without writing r.txt" in unwritten["message"]) == ("held-for-output", True)
    assert (missing["id"], "nope.txt: No such file" in missing["message"]) == ("held-for-input", True)
    assert memory["id"] == "held-for-memory"
    assert "MiB of memory, and requested 128 MiB" in memory["message"]
    assert f"condor_qedit {clusters[3]}.0 RequestMemory" in memory["fix"]
    assert (asked["id"], policy["id"]) == ("held-on-request", "held")

    shown = pool.roost("why", check=False)
    assert shown.returncode == 1
    assert "| [bold]no [/red] input" in shown.stdout
    assert "\\x1b[2J[/]my own" in shown.stdout


def test_a_job_that_cannot_start_is_not_called_idle(pool):
    directories = [node.home / "execute" for node in pool.elastic_nodes()]
    for directory in directories:
        directory.chmod(0o000)
    try:
        cluster = submit(pool, f"{SLEEP}log = loop.log", "NumShadowStarts >= 3")
        finding = why(pool, cluster)[0]
        on_node = why(pool, nodes(pool)[0])
    finally:
        for directory in directories:
            directory.chmod(0o700)
    assert finding["id"] == "start-loop"
    assert "in a loop: Failed to create scratch dir" in finding["message"]
    assert "EXECUTE" in finding["fix"]
    assert "execute-closed" in [each["id"] for each in on_node]


def test_a_failing_program_that_is_retried(pool):
    cluster = submit(
        pool, "executable = fails.sh\nerror = e\non_exit_remove = false", "NumJobCompletions >= 3"
    )
    assert "is run again: its program exited with status 3" in why(pool, cluster)[0]["message"]


def test_jobs_that_do_not_wait(pool):
    assert why(pool)[0]["id"] == "nothing-waits"
    done = submit(pool, "executable = fails.sh")
    wait_until(lambda: pool.ads("condor_history", done), "the job to end")
    later = submit(pool, f"{SLEEP}deferral_time = time() + 86400")
    runs = submit(pool, SLEEP, "JobStatus == 2")
    assert [(f["id"], f["severity"]) for f in why(pool, done, "99999.1")] == [
        ("program-failed", "error"),
        ("no-such-job", "error"),
    ]
    assert [finding["id"] for finding in why(pool, later, "99999")] == ["job-deferred", "no-such-job"]
    assert " nodes-" in why(pool, f"{runs}.0")[0]["message"]


def test_a_factory_that_has_stopped(pool):
    cluster = submit(
        pool, f"{SLEEP}request_memory = $(size)\nmax_idle = 5\nqueue size from (\n1TB\nnot a size\n)"
    )
    wait_until(
        lambda: pool.tool("condor_q", "-factory", "-af", "JobMaterializePaused").stdout[:1] == "1", "a pause"
    )
    assert "factory-paused" in [finding["id"] for finding in why(pool, cluster)]


def test_it_works_from_the_users_own_configuration(pool, tmp_path):
    cluster = submit(pool, f"{SLEEP}request_cpus = 64")
    (tmp_path / "big.sub").write_text(f"{SLEEP}request_memory = 1TB\nqueue\n")
    own = {"CONDOR_CONFIG": str(pool.state.client_config)}
    for arguments in (["why", cluster], ["check", "big.sub"]):
        done = roost(*arguments, "--json", cwd=tmp_path, env=own, check=False)
        assert [finding["id"] for finding in json.loads(done.stdout)["findings"]] == ["request-too-large"]
        assert arguments[0] == "check" or "only where the pool file is" in done.stdout
    assert "only where the pool file is" not in said(why(pool, cluster)[0])
    assert pool.json("why", cluster, "--ignore", "request-too-large")["findings"] == []


def test_a_node_that_the_controller_has_removed_is_told_of(pool):
    now = time.time()
    removal = RemovedNode("nodes-gone", now, "its health check failed")
    HistoryDatabase(pool.state).save(Notes(began=now, unsaved_removals=[removal]), now)
    (finding,) = why(pool, "nodes-gone")
    assert "was removed" in finding["message"] and "its health check failed" in finding["message"]


def test_nodes(pool):
    name = nodes(pool)[0]
    ready, head, unknown = why(pool, f"slot1@{name}.test.roost.internal", "head-1", name[:-1] + '"')
    assert (ready["id"], head["id"], unknown["id"]) == ("node-ready", "node-ready", "no-such-node")
    assert unknown["fix"] == f"Did you mean {name}?"
    pool.roost("drain", name)
    try:
        wait_until(lambda: pool.ads("condor_status", "-constraint", "Draining"), "the drain to show")
        assert why(pool, name)[0]["id"] == "node-draining"
    finally:
        pool.roost("drain", name, "--cancel")


def test_a_negotiator_that_is_down_but_still_listed(pool):
    processes = {
        process.name(): process for process in master.processes([master.Master(pool.state.nodes / "head-1")])
    }
    brief = "LastNegotiationCycleDuration0 < 2"  # One with long cycles is taken at its ad's word.
    wait_until(lambda: pool.ads("condor_status", "-negotiator", "-constraint", brief), "a short cycle")
    processes["condor_master"].send_signal(signal.SIGSTOP)
    try:
        processes["condor_negotiator"].kill()
        finding = why(pool, submit(pool, SLEEP))[0]
    finally:
        processes["condor_master"].send_signal(signal.SIGCONT)
    assert finding["id"] == "negotiator-down"
    assert "because the negotiator is down" in finding["message"]
