"""A new configuration is proved by one node."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from roost import planner
from roost.controller.store import MIGRATIONS, Store
from roost.errors import OutOfCapacity
from roost.model.pool_view import NodeState, Unavailable
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Phase
from roost.model.supply import Failure, FailureKind, InstanceState, Quota
from tests.planner.situations import GPU, LARGE, SMALL, Situation, bought, jobs, pool, removed, unmet

NEW = replace(LARGE, config="new")
NEW_ELSEWHERE = replace(NEW, zone="z2", config="new there")


def changed(*shapes, to=(NEW,), old_nodes=0, **more):
    """A pool that has run on `LARGE`, just after its file has changed."""
    situation = Situation(**more)
    for _ in range(old_nodes):
        situation.node()
    situation.plan()
    situation.offerings = to
    situation.wait(*shapes)
    return situation


def test_a_first_configuration_is_bought_in_numbers():
    plan = Situation(jobs(160)).plan()
    assert (bought(plan), plan.holds) == ({"large": 10}, ())


def test_one_node_goes_first_and_the_rest_follow_once_it_offers_its_cores():
    situation = changed(jobs(160))
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 1}, {"unproved": 144})
    name = situation.machine(NEW)
    plan = situation.plan(after_s=60)
    assert not plan.acts
    assert name in plan.holds[0]
    situation.node(NEW, name=name)
    plan = situation.plan()
    assert (bought(plan), plan.holds) == ({"large": 9}, ())
    situation.instances, situation.nodes = {}, {}
    assert bought(situation.plan()) == {"large": 10}


def test_a_group_with_no_nodes_and_no_jobs_buys_nothing():
    plan = changed().plan()
    assert not plan.acts
    assert "unproved" in plan.holds[0]


def test_old_nodes_work_on_until_the_proof():
    situation = changed(jobs(16), old_nodes=2, file=pool(size="{ min = 2, max = 9 }"))
    old = set(situation.nodes)
    plan = situation.plan()
    assert (bought(plan), removed(plan), unmet(plan)) == ({"large": 1}, [], {})
    situation.wait()
    situation.plan(after_s=1000)
    name = situation.machine(NEW)
    assert not situation.plan(after_s=200).acts
    situation.node(NEW, name=name)
    assert set(removed(situation.plan())) == old


@pytest.mark.parametrize(
    "limit",
    [
        {"file": pool(size="{ min = 3, max = 3 }")},
        {"file": pool("limits.max_cpus = 48")},
        {"file": pool("limits.max_cost_per_hour = 3")},
        {"quotas": [Quota("r", "CPUS", 48, 48)]},
    ],
)
def test_a_full_group_gives_up_one_node_for_the_trial(limit):
    plan = changed(jobs(160), to=(replace(NEW, quota_use={"r/CPUS": 16}),), old_nodes=3, **limit).plan()
    assert (len(plan.removals), plan.launches) == (1, ())


def test_a_failed_trial_rests_says_why_and_costs_no_more_old_nodes():
    situation = changed(jobs(160), old_nodes=2, file=pool(size="{ max = 3 }"))
    for rest_s in (60, 120):
        assert bought(situation.plan()) == {"large": 1}
        name = situation.machine(NEW, InstanceState.STOPPED)
        plan = situation.plan(after_s=1)
        assert (removed(plan), plan.launches, unmet(plan)) == ([name], (), {"not-joining": 128})
        assert "stopped before they joined" in plan.holds[0]
        situation.forget(plan)
        assert not situation.plan(after_s=rest_s - 1).acts
        situation.now += 1


@pytest.mark.parametrize(
    "ad",
    [
        {"state": NodeState.OWNER},
        {"broken": "no execute directory"},
        {"total": Resources(), "free": Resources()},
    ],
)
def test_a_node_that_offers_no_cores_proves_nothing(ad):
    situation = changed(old_nodes=1, file=pool(size="{ min = 1, max = 9 }"))
    name = situation.node(NEW, **ad)
    assert not situation.plan().acts
    plan = situation.plan(after_s=situation.pool.scaling.join_timeout.total_seconds())
    assert (removed(plan), plan.launches) == ([name], ())
    assert "offers no cores" in plan.holds[0]
    assert ad.get("broken", "") in plan.holds[0]
    situation.forget(plan)
    assert not situation.plan().acts


@pytest.mark.parametrize("late", [False, True])
def test_a_stock_out_moves_the_trial_elsewhere(late):
    situation = changed(jobs(160, on=(NEW, NEW_ELSEWHERE)), to=(NEW, NEW_ELSEWHERE))
    assert situation.plan().packing_order == (NEW,)
    if late:
        situation.machine(NEW, InstanceState.FAILED, failure=Failure(FailureKind.STOCK_OUT, "none"))
    else:
        situation.memory = planner.after_refusal(situation.memory, NEW, OutOfCapacity("none"), situation.now)
    plan = situation.plan()
    assert plan.packing_order == (NEW_ELSEWHERE,)
    situation.forget(plan)
    situation.node(NEW_ELSEWHERE)
    assert situation.plan(after_s=180).packing_order == (NEW,) * 9


def test_a_mended_file_does_not_wait_for_the_node_that_never_joined():
    situation = changed(jobs(1))
    situation.machine(replace(LARGE, config="broken"))
    assert situation.plan().packing_order == (NEW,)


def test_undoing_the_change_needs_no_proof():
    situation = changed(jobs(160))
    situation.plan()
    situation.offerings = (LARGE,)
    assert bought(situation.plan()) == {"large": 10}


def test_an_unchanged_machine_type_is_sold_as_usual_and_proves_nothing():
    situation = changed(jobs(160), jobs(32, cpus=2, on=(SMALL,)), to=(LARGE, SMALL), old_nodes=1)
    assert bought(situation.plan()) == {"large": 9, "small": 1}


def test_dearer_machines_are_bought_only_once_a_trial_has_failed():
    gpu = replace(GPU, group="b")
    situation = changed(jobs(160, on=(NEW, gpu)), to=(NEW, gpu))
    assert bought(situation.plan()) == {"large": 1}
    situation.machine(NEW, InstanceState.STOPPED)
    assert bought(situation.plan()) == {"gpu": 10}


def test_launches_in_doubt_from_before_the_change_are_not_repeated_as_a_flock():
    situation = changed(jobs(160))
    for _ in range(10):
        del situation.instances[situation.machine(phase=Phase.INTENDED)]
    assert bought(situation.plan()) == {"large": 1}


def test_a_restart_and_a_silent_provider_forget_nothing(tmp_path):
    situation = changed(jobs(160))
    situation.plan(supplies={"cloud": Unavailable("timed out")})
    Store(tmp_path / "state.db").save(situation.memory)
    situation.memory = Store(tmp_path / "state.db").memory()
    assert bought(situation.plan()) == {"large": 1}


def test_with_the_database_lost_old_nodes_show_that_a_proof_is_due():
    situation = changed(jobs(160), old_nodes=2)
    situation.memory = Memory()
    plan = situation.plan()
    assert (bought(plan), removed(plan)) == ({"large": 1}, [])
    situation.instances, situation.nodes = {}, {}
    assert bought(situation.plan()) == {"large": 1}


@pytest.mark.parametrize(("running", "nodes"), [(None, 1), (LARGE, 1), (NEW, 9)])
def test_a_database_of_format_1_is_no_first_configuration(tmp_path, running, nodes):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(";".join([*MIGRATIONS[0], "PRAGMA user_version = 1"]))
    situation = Situation(jobs(160), offerings=(NEW,))
    situation.memory = Store(tmp_path / "state.db").memory()
    if running:
        situation.node(running)
    assert bought(situation.plan()) == {"large": nodes}
    Store(tmp_path / "state.db").save(situation.memory)
    assert Store(tmp_path / "state.db").memory() == situation.memory
