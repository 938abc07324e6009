"""What real elastic nodes do by themselves. The test takes the controller's place."""

import time

import pytest

from roost.model.supply import InstanceState
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

# Three ticks of ten minutes: the large node stays reserved for longer than the test runs.
POOL = f"""{HEAD.replace('tick = "1s"', 'tick = "10m"')}
[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 2 }}
machines = [
  {{ type = "small", cpus = 1, memory = "1GiB", price = 0.1 }},
  {{ type = "large", cpus = 8, memory = "8GiB", price = 0.8 }},
]
"""


def launch(pool, machine, node_id):
    provider = pool.context.providers["here"]
    provider.launch(next(each for each in provider.offerings() if each.machine == machine), [node_id])
    return provider


def submit(pool, cpus):
    return pool.submit(f"executable = /bin/true\nrequest_cpus = {cpus}\nqueue\n")


def run(pool, cpus):
    cluster = submit(pool, cpus)
    wait_until(lambda: not pool.ads("condor_q", cluster), f"the job with {cpus} cores to end", interval=1)


@pytest.mark.timeout(600)
def test_a_large_node_that_has_emptied_takes_a_wide_job_and_no_small_one(pools):
    pool = pools.up(POOL, controller=False)
    launch(pool, "large", "workers-large")
    run(pool, cpus=8)
    emptied = "NumDynamicSlots == 0 && JobStarts == {}"
    wait_until(
        lambda: pool.ads("condor_status", "-constraint", emptied.format(1)), "the node to empty", interval=1
    )

    small = submit(pool, 1)
    # This one overtakes it, and its claim is not handed on either.
    run(pool, cpus=8)
    wait_until(
        lambda: pool.ads("condor_status", "-constraint", emptied.format(2)),
        "the node to empty again",
        interval=1,
    )
    (job,) = pool.ads("condor_q", small)
    assert (job["JobStatus"], job["NumJobStarts"]) == (1, 0)
    # To the scaler the node still matches, or it would take the refusal for a fault.
    assert not pool.json("plan")["shortfall"]


def test_the_collectors_start_time_outlives_other_ads(pools):
    pool = pools.up(POOL + "[htcondor.knobs]\nCLASSAD_LIFETIME = 12\n", controller=False)
    log = next(pool.state.nodes.glob("head*/log/CollectorLog"))
    wait_until(
        lambda: log.read_text().count("Done cleaning") >= 3, "three sweeps for expired ads", interval=1
    )
    with pool.context.batch() as batch:
        started = batch.observe([]).collector_started
    assert 0 < started < time.time() - 12


def test_an_idle_node_stops_itself_when_no_controller_comes(pools):
    text = POOL.replace("size =", 'idle_timeout = "1s"\nsize =') + '[scaling]\nunattended_timeout = "2s"\n'
    pool = pools.up(text, controller=False)
    provider = launch(pool, "small", "workers-alone")
    wait_until(lambda: provider.instances()[0].state is InstanceState.STOPPED, "the node to stop", 240, 1)
    assert pool.json("plan")["remove"] == [{"node": "workers-alone", "reason": "its machine has stopped"}]
