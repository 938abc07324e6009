"""The adapter's promises to the controller, on real daemons."""

import os
import time

import pytest

from roost.condor import observe
from roost.condor.bindings import WORN_AFTER_CALLS
from roost.errors import BatchUnavailable
from roost.model.pool_view import NodeState
from tests.support.batch_contract import BUSY, IDLE, BatchContract, in_state
from tests.support.pools import pool_text

GPU_GROUP = """
[groups.gpu]
roles = "execute"
provider = "here"
size.max = 1
knobs.START = 'TARGET.Project =?= "ml"'
machines = [{ type = "t4", cpus = 2, memory = "4GiB", gpus = 1, gpu = { capability = 7.5 } }]
"""


@pytest.fixture(scope="module", params=["25", "23"])
def pool(request, pools):
    text = pool_text(more=GPU_GROUP) + f'[htcondor]\nseries = "{request.param}"\nknobs.DB_LIMIT = 3\n'
    pool = pools.up(text, controller=False)
    provider = pool.context.providers["here"]
    provider.launch(provider.offerings()[0], [IDLE, BUSY])
    pool.submit(f"""
        executable = /bin/sleep
        arguments = 900
        requirements = RoostNodeId == "{BUSY}"
        concurrency_limits = db:2
        queue
    """)
    yield pool
    pool.roost("down", "--force")


@pytest.fixture(scope="module")
def batch(pool):
    with pool.context.batch() as batch:
        in_state(batch, BUSY, NodeState.BUSY)
        yield batch


class TestCondorBatch(BatchContract):
    @pytest.fixture
    def drain_by_hand(self, pool):
        def drain(node, reason):
            pool.tool("condor_drain", "-cancel", node.slot)
            pool.tool("condor_drain", "-reason", reason, node.slot)

        return drain


@pytest.mark.parametrize(
    ("lines", "offerings"),
    [
        ("", {"workers"}),
        ('+Project = "ml"', {"workers", "gpu"}),
        ('+Project = "ml"\nrequest_gpus = 1\nrequire_gpus = Capability >= 7', {"gpu"}),
        ('+Project = "ml"\nrequest_gpus = 1\nrequire_gpus = Capability >= 8', set()),
        ("request_gpus = 1", set()),
        ("request_memory = TARGET.TotalSlotMemory", {"workers"}),
        ('request_cpus = ifThenElse(Missing > 1, 1, "x")', set()),
        ("requirements = Memory > 5000", set()),
        ('request_memory = substr("\u00e9", 0, 1)', set()),
        ('+Odd = real("NaN")\nrequirements = Odd =!= 1', {"workers"}),
    ],
)
def test_jobs_match_the_offerings_that_would_run_them(pool, batch, lines, offerings):
    assert groups_of(shape_of(pool, batch, lines)[0]) == offerings


def test_limits_and_deferral_reach_the_planner(pool, batch):
    shape, view = shape_of(pool, batch, "concurrency_limits = DB")
    assert (shape.limits, view.limits["db"].limit, view.limits["db"].used) == ({"db": 1}, 3, 2)
    assert shape.not_before == pytest.approx(time.time() + 86_400, abs=900)


def shape_of(pool, batch, lines):
    """The job is deferred, so that it waits although a node is free."""
    tomorrow = int(time.time()) + 86_400
    cluster = pool.submit(f"executable = /bin/true\ndeferral_time = {tomorrow}\n{lines}\nqueue")
    view = batch.observe(pool.context.providers["here"].offerings(), f"ClusterId == {cluster}")
    (shape,) = view.queues[0].shapes
    return shape, view


def groups_of(shape):
    return {key.partition("/")[0] for key in shape.fits if "/" in key}


def test_a_frozen_schedd_is_cut_off_at_the_deadline_and_asked_again(pool, batch):
    (schedd,) = (
        p for p in pool.processes() if p.name() == "condor_schedd" and p.parent().name() == "condor_master"
    )
    schedd.suspend()
    try:
        with pytest.raises(BatchUnavailable, match="no answer within 1 s"):
            batch.bindings.call(observe.occupied, [BUSY], timeout=1)
    finally:
        schedd.resume()
    assert set(batch.occupied([BUSY])) == {BUSY}


@pytest.mark.parametrize("controller", [True, False])
def test_only_the_controller_replaces_a_worn_helper_process(pool, controller):
    with pool.context.batch(learn=controller) as batch:
        batch.observe([])
        (first,) = {batch.bindings.call(os.getpid) for _ in range(WORN_AFTER_CALLS)}
        assert batch.observe([]).queues
        second = batch.bindings.call(os.getpid)
        assert (second != first) == controller
        batch.observe([])
        assert batch.bindings.call(os.getpid) == second
