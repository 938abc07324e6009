"""Patience, and the rule on small jobs, on real daemons. The test takes the controller's place."""

import pytest

from roost.model.patience import Sweep
from tests.controller.test_elastic_nodes import launch
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.scenarios, pytest.mark.timeout(600)]

REFUSAL_S = 60
POOL = f"""{HEAD}
[scaling]
claim_timeout = "{2 * REFUSAL_S}s"

[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 100 }}
machines = [
  {{ type = "small", cpus = 1, memory = "1GiB", price = 0.1 }},
  {{ type = "large", cpus = 8, memory = "8GiB", price = 0.8 }},
]
"""


@pytest.fixture(scope="module")
def up(pools):
    return pools.up(POOL, controller=False)


@pytest.fixture
def pool(up):
    yield up
    up.tool("condor_rm", "-all", check=False)
    wait_until(lambda: not up.ads("condor_q", "-attributes", "ClusterId"), "an empty queue")


def submit(pool, seconds, *lines, count=1):
    return pool.submit(
        "\n".join(["executable = /bin/sleep", f"arguments = {seconds}", *lines, f"queue {count}\n"])
    )


def ended(pool, cluster, jobs=1):
    def found():
        history = pool.ads("condor_history", cluster)
        return len(history) >= jobs and history

    return wait_until(found, f"{jobs} of cluster {cluster} to end", 240, 1)


def planned(pool):
    plan = pool.json("plan")
    nodes = {each["machine"]: each["count"] for each in plan["launch"]}
    return nodes, {each["cause"]: each["jobs"] for each in plan["shortfall"]}


def why(pool, cluster):
    return [finding["id"] for finding in pool.json("why", cluster, check=False)["findings"]]


def test_a_patient_sweep_is_measured_and_gets_more_nodes_only_as_its_patience_ends(pool):
    sweep = submit(pool, 2, "+RoostPatience = 21600", count=300)
    assert planned(pool) == ({"small": 1}, {"patience": 299})
    assert "waits-to-save" in why(pool, sweep)
    provider = launch(pool, "small", "workers-small")
    ended(pool, sweep, 2)
    assert planned(pool)[0] == {}
    with pool.context.batch() as batch:
        (queue,) = batch.observe(provider.offerings()).queues
    runs = queue.runs[Sweep(queue.shapes[0].user, "sleep", 1, 0)]
    assert sum(2 <= (run.seconds or 0) < 60 for run in runs) >= 2

    ended(pool, submit(pool, 0))  # It is not patient, and overtakes them.
    assert pool.ads("condor_q", sweep, "-idle")

    pool.tool("condor_qedit", sweep, "RoostPatience", "1")
    nodes, unmet = planned(pool)
    assert (bool(nodes), unmet) == (True, {})
    provider.delete(provider.instances())


def test_a_large_node_takes_its_own_small_jobs_at_once_and_later_ones_only_when_they_have_waited(pool):
    own = submit(pool, 3600, count=2)
    wide = submit(pool, 3600, "request_cpus = 3")
    launch(pool, "large", "workers-large")

    def running():
        jobs = pool.ads("condor_q", own, wide, "-run")
        return len(jobs) == 3 and jobs

    assert all(job["JobCurrentStartDate"] - job["QDate"] < REFUSAL_S for job in wait_until(running, "starts"))

    small = submit(pool, 0)
    wait_until(lambda: why(pool, small)[0] == "room-reserved", "the node to tell of its jobs", REFUSAL_S / 2)
    assert planned(pool) == ({"small": 1}, {})
    # The schedd is handed what is left of the node after this one, and must not use it for the other.
    passing = submit(pool, 3600, "request_cpus = 2", "priority = 1")
    (job,) = ended(pool, small)
    assert job["JobCurrentStartDate"] - job["QDate"] >= REFUSAL_S
    assert pool.ads("condor_q", passing)[0]["JobCurrentStartDate"] < job["JobCurrentStartDate"]
