"""The policies for nodes in a local pool: what the scaler buys, keeps and drains under them."""

import json

import pytest

from roost.engine import account
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

GROUP = """
[groups.{0}]
roles = ["execute"]
provider = "here"
machines = [{{ type = "small", cpus = 2, memory = "4GiB", gpus = {1} }}]
"""


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.write()
    (pool.directory / "check.sh").write_text(f"! grep . {pool.directory}/sick\n")
    pool.file.write_text(f"""{HEAD}
[htcondor]
knobs.POLLING_INTERVAL = 1
[jobs]
close_black_holes = true
drain_for_wide_jobs = true
[scheduling.accounting_groups]
biology = {{ share = 1, users = ["{account.name()}"] }}
others = {{ share = 1 }}
{GROUP.format("plain", 0)}size = {{ min = 2, max = 2 }}
scratch = "{pool.directory}/scratch"
health_check = "check.sh"
health_check_every = "1s"
{GROUP.format("cards", 1)}size.max = 1
gpu_jobs_only = true
{GROUP.format("paid", 0)}size.max = 1
owners = ["biology"]
guest_grace = "5s"
""")
    pool.roost("up", "--allow-undersized")
    return pool


@pytest.fixture(autouse=True)
def _empty_queue(pool):
    yield
    pool.tool("condor_rm", "-all", check=False)


def submit(pool, script, group="plain", count=1, more="", account="others"):
    return pool.submit(f"""
        executable = /bin/sh
        arguments = "-c '{script}'"
        requirements = RoostGroup == "{group}"
        should_transfer_files = yes
        accounting_group = {account}
        {more}
        queue {count}
    """)


def running(pool, cluster):
    return pool.ads("condor_q", "-constraint", f"ClusterId == {cluster} && JobStatus == 2")


def nodes(pool, group):
    return sorted(node.id for node in pool.elastic_nodes() if node.id.startswith(group))


def log(pool):
    return pool.state.controller_log.read_text()


def test_no_node_is_bought_for_a_job_that_its_group_refuses_and_an_owner_evicts_a_guest(pool):
    guest = submit(pool, "sleep 900", "paid")
    submit(pool, "true", "cards")
    wait_until(lambda: "(no-match)" in log(pool), "a verdict")
    said = json.dumps(pool.json("why", "--all", check=False))
    assert "gpu_jobs_only" in said and "started only for their `owners`" in said
    assert not nodes(pool, "paid") and not nodes(pool, "cards")

    gpu = submit(pool, "sleep 900", "cards", more="request_gpus = 1")
    submit(pool, "sleep 900", "paid", account="biology")
    (beside,) = wait_until(lambda: running(pool, guest), "the guest to start beside the owner")
    second = submit(pool, "sleep 900", "paid", account="biology")
    (owner,) = wait_until(lambda: running(pool, second), "the owner to take the guest's place")
    assert owner["JobCurrentStartDate"] >= beside["JobCurrentStartDate"] + 4
    # The queue learns of the eviction from the guest's shadow, which may end after the owner's has begun.
    wait_until(lambda: not running(pool, guest), "the guest to be back in the queue")
    wait_until(lambda: running(pool, gpu), "the GPU job to start")


def test_one_node_is_drained_for_a_wide_job_which_gets_it(pool):
    small = submit(pool, "sleep $INT(pace)", count=200, more="priority = 9\npace = 3 + $(Process) % 3")
    wait_until(lambda: len(running(pool, small)) == 4, "small jobs to fill the nodes")
    wide = submit(pool, "sleep 900", more="request_cpus = 2")
    (job,) = wait_until(lambda: running(pool, wide), "the wide job to start")
    node = job["RemoteHost"].rpartition("@")[2].partition(".")[0]
    wait_until(lambda: f"reopen {node}: it has the room that it was making" in log(pool), "the reason")
    assert not pool.ads("condor_q", "-constraint", "JobStatus == 1 && NumJobStarts > 0")


def test_a_paid_black_hole_is_replaced_and_its_scratch_space_goes_with_it(pool):
    bad, good = nodes(pool, "plain")
    assert len(list((pool.directory / "scratch").iterdir())) == 2
    submit(pool, f"case $PWD in {pool.directory}/scratch/*{bad}/*) exit 1;; esac; sleep 1", count=500)
    wait_until(lambda: f"remove {bad}: it is empty, and it failed" in log(pool), "the black hole to go")
    wait_until(lambda: bad not in nodes(pool, "plain"), "its machine to go")
    wait_until(lambda: not list(pool.directory.glob(f"scratch/*{bad}")), "its scratch space to go")
    assert good in nodes(pool, "plain")


def test_nodes_that_fail_their_check_are_not_kept_or_bought_again_and_again(pool):
    (pool.directory / "sick").write_text("no /data\n")
    wait_until(lambda: "below its minimum: new nodes of plain" in log(pool), "the group to rest")
    wait_until(lambda: not nodes(pool, "plain"), "the closed nodes to go")
    plan = pool.json("plan")
    assert not plan["launch"] and "its health check failed: no /data" in " ".join(plan["hold"])
