from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from roost.model.lifetime import Lifetime
from roost.model.pool_view import NodeState
from roost.model.protocols import Drain
from tests.simulator.campaign import Run, play, pool_of
from tests.simulator.faults import Violation, Weather


def test_the_short_campaign():
    struck = sum(map(play, range(150)), Counter())
    assert set(struck) == set(Weather.FAULTS)


@pytest.mark.parametrize(
    "seed",
    [1004, 3804, 4884, 5724, 2349],
    ids=[
        "size.min keeps a wasted node",
        "it outlasts the probation",
        "two groups on probation",
        "most requests are withdrawn",
        "machines stop in their first minute",
    ],
)
def test_rare_storms(seed):
    assert play(seed).total()


def test_a_seed_repeats():
    assert play(7) == play(7)


def trust_stale_ads(run):
    def drain_if_empty(nodes):
        return {node.name: Drain.ACCEPTED if node.state is NodeState.IDLE else Drain.BUSY for node in nodes}

    run.batch.drain_if_empty = drain_if_empty


def forget_to_delete(run):
    run.provider.delete = lambda instances: None


def test_the_campaign_catches_a_planner_that_trusts_every_configuration():
    with pytest.raises(Violation, match="unproved configuration"):
        for seed in range(20):
            run = Run(seed)
            run.provider.instances = partial(call_every_machine_current, run.provider, run.provider.instances)
            run.store.memory = partial(forget_proofs, run.store.memory)
            run.play()


def call_every_machine_current(provider, instances):
    return [replace(each, config=provider.on_sale[0].config) for each in instances()]


def forget_proofs(memory):
    return replace(memory(), proved={})


@pytest.mark.parametrize("sabotage", [trust_stale_ads, forget_to_delete])
def test_the_campaign_catches_a_careless_adapter(sabotage):
    with pytest.raises(Violation):
        for seed in range(20):
            run = Run(seed)
            sabotage(run)
            run.play()


@pytest.mark.parametrize("seed", [24, 44])
def test_the_campaign_catches_a_planner_that_forgets_who_asked_for_a_node(seed):
    run = Run(seed)
    run.store.memory = partial(forget_askers, run.store.memory)
    run.weather.chances = {}
    run.pool = run.pool.model_copy(update={"limits": type(run.pool.limits)()})
    with pytest.raises(Violation, match="do no work"):
        run.play()


@pytest.mark.parametrize("kind", ["matches for a moment", "waits for a moment"])
def test_jobs_that_do_no_work_stop_buying_machines_that_have_a_time_limit(kind):
    """By the time that such a node has booted and stood idle, it no longer counts as new."""
    run = Run(1)
    run.pool, run.weather.chances, run.fruitless = pool_of(0, 4), {}, kind
    run.provider.boot_s, run.provider.quota_cpus = 90, 1000
    run.provider.on_sale = [replace(each, lifetime=Lifetime(900)) for each in run.provider.on_sale]
    run.play()


def forget_askers(memory):
    records = {name: each._replace(asked_by="") for name, each in memory().records.items()}
    return replace(memory(), records=records)
