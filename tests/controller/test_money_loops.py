"""Jobs that would buy or hold nodes without doing work, and a hard cap, on real daemons."""

import pytest

from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios
MORE = "[htcondor.knobs]\nPERIODIC_EXPR_INTERVAL = 2\nPERIODIC_EXPR_TIMESLICE = 0.5\nPOLLING_INTERVAL = 1\n"
FILE = pool_text(max_nodes=6, idle_timeout="3s", more=MORE)
JOB = "transfer_executable = false\nshould_transfer_files = yes\nexecutable = /bin/"


@pytest.fixture(scope="module")
def up(pools):
    return pools.up(FILE)


@pytest.fixture
def pool(up):
    up.logged = len(up.state.controller_log.read_text())
    yield up
    up.tool("condor_rm", "-all", check=False)
    wait_until(lambda: not up.ads("condor_q", "-attributes", "ClusterId") and not up.elastic_nodes())


def said(pool):
    return pool.state.controller_log.read_text()[pool.logged :]


def launched(pool):
    return sum(int(part.split()[0]) for part in said(pool).split("INFO launch ")[1:])


def jobs(pool, name):
    return [ad.get(name, 0) for ad in pool.ads("condor_q", "-attributes", f"ClusterId,{name}")]


def test_jobs_that_fail_at_once_rest_and_hold_no_node(pool, tmp_path):
    (lost := tmp_path / "input").touch()
    (gone := tmp_path / "gone").mkdir()
    again = f"{JOB}true\nhold = true\nperiodic_release = NumShadowStarts > 0 || NumHolds > 1\n"
    held = pool.submit(f"{again}transfer_input_files = {lost}\nqueue 2")
    pool.submit(f"{again}initialdir = {gone}\nqueue")
    lost.unlink()
    gone.rmdir()
    pool.tool("condor_release", "-all")
    pool.submit(f"{JOB}false\non_exit_remove = false\nqueue")
    wait_until(lambda: "4 jobs" in pool.roost("plan").stdout and "keep failing" in said(pool))
    wait_until(lambda: not pool.elastic_nodes() and jobs(pool, "JobStatus") == [1] * 4)
    assert launched(pool) <= 4
    assert max(jobs(pool, "NumShadowStarts")) <= 7
    assert [(each["jobs"], each["cause"]) for each in pool.json("plan")["shortfall"]] == [(4, "failing")]
    assert "keep failing as soon as they start" in pool.roost("why", held, check=False).stdout
    lost.touch()
    pool.tool("condor_qedit", held, "NumShadowStarts", "0")
    wait_until(lambda: len(jobs(pool, "JobStatus")) == 2, "the mended jobs to run")


def test_an_idle_claim_is_supply_and_keeps_no_node(pool):
    needs = 'Microarch >= "x86_64-v2" && DetectedCpus >= 1 && TotalLoadAvg < 1000'
    for memory in (100, 200, 300):  # No step fits the claim of the one before.
        sizes = f"request_cpus = 2\nrequest_memory = {memory}"
        pool.submit(f"{JOB}true\n{sizes}\nrequirements = {needs}\nkeep_claim_idle = 3600\nqueue")
        wait_until(lambda: not jobs(pool, "JobStatus"), "the step to end")
    wait_until(lambda: not pool.elastic_nodes(), "the node to go")
    assert launched(pool) <= 2


def test_a_claim_that_never_starts_a_job_ends(pools):
    # As when a job is removed while its claim is on the way: the schedd forgets it, and the node does not.
    slow_schedd = 'JOB_START_DELAY = 3600\n[scaling]\nclaim_timeout = "10s"\n'
    pool = pools.up(pool_text(max_nodes=1, idle_timeout="1h", more=MORE + slow_schedd))
    pool.submit(f"{JOB}sleep\narguments = 600\nqueue 2")
    idle = 'State == "Claimed" && Activity == "Idle" && time() - EnteredCurrentState >= 2'
    claim = wait_until(lambda: pool.ads("condor_status", "-constraint", idle), "an unused claim")[0]
    same = f'PublicClaimId == "{claim["PublicClaimId"]}"'
    wait_until(lambda: not pool.ads("condor_status", "-constraint", same), "the claim to end")


def test_a_spent_budget_closes_a_node_and_a_hard_cap_evicts(pool):
    job = pool.submit(f"{JOB}sleep\narguments = 600\nqueue")
    wait_until(lambda: jobs(pool, "JobStatus") == [2])
    pool.file.write_text(f"{FILE}[limits]\nmax_cost_per_month = 0\n")
    wait_until(lambda: pool.ads("condor_status", "-constraint", "Draining"), "the node to close")
    assert jobs(pool, "JobStatus") == [2]
    pool.file.write_text(f'{FILE}[limits]\nmax_cost_per_month = 0\nover_budget = "evict"\n')
    wait_until(lambda: not pool.elastic_nodes() and jobs(pool, "JobStatus") == [1], "the eviction")
    pool.state.database.unlink()
    (month,) = pool.json("status")["budgets"]
    assert (month["spent"] > 0, month["left"], month["assumed"]) == (True, 0, False)
    assert "0.00 left" in pool.roost("status").stdout
    assert "max_cost_per_month (0) is spent; it renews" in " ".join(
        pool.roost("why", job, check=False).stdout.split()
    )
    assert launched(pool) == 1
