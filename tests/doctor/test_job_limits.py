"""What `check`, `why` and the scaler make of the pool's limits on jobs, on real daemons."""

import json

import pytest

from roost.engine import account
from tests.support.builders import running, sleepers
from tests.support.pools import pool_text, roost
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

RULES = """
[htcondor]
config = ["site.conf"]

[jobs]
cpus = { max = 2 }
memory = { default = "256MiB", max = "1GiB" }
wall_time = { default = "1s", max = "1h" }
max_running_per_user = 2
concurrency_limits = { matlab = 1 }
"""
LONG = "allowed_execute_duration = 900"


@pytest.fixture(scope="module")
def pool(pools):
    made = pools.write(pool_text(max_nodes=3, cpus=4, idle_timeout="5m") + RULES)
    (made.directory / "site.conf").write_text('Rack = "r4"\nSTARTD_ATTRS = Rack\n')
    made.roost("up", "--allow-undersized")
    return made


def findings(pool, tmp_path, *arguments):
    """As a user has them, who has no pool file."""
    environment = pool.context.tool_environment()
    done = roost(*arguments, "--json", cwd=tmp_path, env=environment, check=False)
    return [f"{each['id']}: {each['message']} {each['fix']}" for each in json.loads(done.stdout)["findings"]]


def test_check_names_each_limit_with_no_pool_file(pool, tmp_path):
    (tmp_path / "big.sub").write_text(sleepers(3, "request_cpus = 3\nconcurrency_limits = matlb"))
    over, misspelt, capped = findings(pool, tmp_path, "check", "big.sub")
    assert over.startswith("over-limit") and "limit is 2 cores. Lower request_cpus to 2" in over
    assert "Did you mean `matlab`?" in misspelt
    assert "At most 2 of your jobs" in capped


def test_nothing_is_bought_for_jobs_that_a_limit_holds_back_and_why_names_it(pool, tmp_path):
    short = pool.submit('executable = /bin/sleep\narguments = 900\nrequirements = Rack == "r4"\nqueue')
    wait_until(lambda: pool.ads("condor_q", "-hold"), "the default time to pass")
    assert pool.ads("condor_q")[0]["RequestMemory"] == 256
    edited = pool.submit(sleepers(1, "hold = true"))
    pool.tool("condor_qedit", edited, "RequestCpus", 4)
    pool.tool("condor_release", edited)
    many = pool.submit(sleepers(20, LONG))
    wait_until(lambda: len(running(pool, "ProcId")) == 2 and len(pool.ads("condor_q", "-hold")) == 2)

    plan = pool.json("plan")
    assert [(each["cause"], each["jobs"]) for each in plan["shortfall"]] == [("max-running-per-user", 18)]
    assert (plan["launch"], len(pool.elastic_nodes())) == ([], 1)
    timed, over, capped, _ = findings(pool, tmp_path, "why", short, edited, many)
    assert "default of 1s" in timed and "up to 3600 (1h)" in timed
    assert "limit is 2 cores" in over and f"condor_qedit {edited}.0 RequestCpus 2" in over
    assert capped.startswith("max-running-per-user") and "already runs 2 jobs" in capped


def test_a_blocked_users_jobs_are_held_until_the_block_is_lifted(pool, tmp_path):
    waits, before = pool.submit(sleepers(1, "requirements = false")), pool.file.read_text()
    pool.file.write_text(f'{before}blocked_users = ["{account.name()}"]')
    pool.roost("up", "--allow-undersized")
    wait_until(lambda: pool.ads("condor_q", waits, "-hold"), "the job to be held")
    (blocked,) = findings(pool, tmp_path, "why", waits)
    assert blocked.startswith("user-blocked") and "Ask its admin" in blocked

    pool.file.write_text(before)
    pool.roost("up", "--allow-undersized")
    wait_until(lambda: not pool.ads("condor_q", waits, "-hold"), "the job to go on")
