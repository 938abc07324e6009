from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.model.pool_view import ConcurrencyLimit, NodeState, Queue
from roost.model.protocols import SCALE_IN
from roost.model.resources import Resources
from roost.model.snapshot import Override
from roost.model.supply import Quota
from tests.planner.situations import (
    GIB,
    GPU,
    LARGE,
    NOW,
    SMALL,
    Situation,
    bought,
    jobs,
    offering,
    pool,
    unmet,
)


@pytest.mark.parametrize(
    ("shapes", "nodes"),
    [
        ([jobs(1000), jobs(100, 8, 32)], 113),
        ([jobs(1000, gib=16)], 250),
        ([jobs(100, cpus=9)], 100),
        ([jobs(100, cpus=9), jobs(100, cpus=7)], 100),
        ([jobs(10, disk_gib=400)], 5),
        ([jobs(1, gib=1 + n % 3, user=f"u{n}") for n in range(32)], 2),
    ],
)
def test_jobs_are_packed_on_every_resource(shapes, nodes):
    plan = Situation(*shapes).plan()
    assert bought(plan) == {"large": nodes}
    assert not plan.shortfalls


def test_a_backlog_gets_large_nodes_and_its_remainder_a_small_one():
    both = (SMALL, LARGE)
    assert bought(Situation(jobs(34, on=both), offerings=both).plan()) == {"large": 2, "small": 1}


def test_jobs_of_different_users_share_a_large_node():
    both = (SMALL, LARGE)
    shapes = [jobs(1, gib=1 + n % 4, on=both, user=f"u{n}") for n in range(16)]
    assert bought(Situation(*shapes, offerings=both).plan()) == {"large": 1}


def test_memory_hungry_jobs_get_the_machine_that_is_cheapest_for_each_job():
    both = (LARGE, offering("highmem", 16, 256, 1.6))
    assert bought(Situation(jobs(32, gib=16, on=both), offerings=both).plan()) == {"highmem": 2}


def test_small_nodes_do_not_use_up_a_group_that_large_ones_would_serve():
    both = (offering("small", 2, 8, 0.1), LARGE)
    plan = Situation(jobs(64, on=both), offerings=both, file=pool(size="{ max = 4 }")).plan()
    assert (bought(plan), unmet(plan)) == ({"large": 4}, {})


def test_a_backlog_that_cannot_be_served_buys_no_larger_node_for_others():
    scarce = replace(GPU, quota_use={"r/GPUS": 2})
    shapes = jobs(5000, gpus=1, on=(scarce,)), jobs(1, on=(SMALL, LARGE))
    plan = Situation(*shapes, offerings=(SMALL, LARGE, scarce), quotas=[Quota("r", "GPUS", 0, 0)]).plan()
    assert (bought(plan), unmet(plan)) == ({"small": 1}, {"quota": 5000})


def test_the_cheaper_group_fills_before_the_dearer():
    both = (offering("other", 16, 64, 3.0, group="b"), LARGE)
    plan = Situation(jobs(80, on=both), offerings=both, file=pool(size="{ max = 2 }")).plan()
    assert bought(plan) == {"large": 2, "other": 3}


def test_the_cheapest_zone_fills_to_its_quota_and_the_next_takes_the_rest():
    cheap = offering("large", 16, 64, 0.5, zone="z2", quota_use={"r2/CPUS": 16})
    situation = Situation(
        jobs(80, on=(LARGE, cheap)), offerings=(LARGE, cheap), quotas=[Quota("r2", "CPUS", 50, 10)]
    )
    assert {each.offering.zone: each.count for each in situation.plan().launches} == {"z2": 2, "z1": 3}


def test_booting_and_free_room_count_but_cores_without_memory_do_not():
    situation = Situation(jobs(16 + 6 + 1))
    situation.machine()
    situation.node(used=Resources(10, GIB))
    situation.node(used=Resources(1, 64 * GIB))
    assert bought(situation.plan()) == {"large": 1}
    situation.wait(jobs(16 + 6))
    assert not situation.plan().launches


def test_the_last_ad_of_a_deleted_machine_is_no_room():
    situation = Situation(jobs(1))
    del situation.instances[situation.node()]
    assert bought(situation.plan()) == {"large": 1}


def test_the_sites_own_nodes_are_used_first_unless_their_owner_is_there():
    situation = Situation(jobs(32))
    situation.node(name="server", id=None)
    situation.node(name="desktop", id=None, state=NodeState.OWNER)
    assert bought(situation.plan()) == {"large": 1}


def test_plain_jobs_fill_a_gpu_node_that_gpu_jobs_need_and_buy_none():
    both = (LARGE, GPU)
    plan = Situation(jobs(4, gpus=1, on=both), jobs(28 + 16, on=both), offerings=both).plan()
    assert bought(plan) == {"gpu": 2, "large": 1}


def test_plain_jobs_do_not_keep_a_gpu_node_while_a_cheaper_one_serves():
    situation = Situation(jobs(8, on=(LARGE, GPU)), offerings=(LARGE, GPU))
    situation.node(GPU)
    assert bought(situation.plan()) == {"large": 1}
    situation.machine()
    assert [each.instance.machine for each in situation.plan(after_s=30).removals] == ["gpu"]


def test_plain_jobs_take_a_gpu_node_as_a_last_resort_and_only_once():
    situation = Situation(jobs(8, on=(GPU,)), offerings=(LARGE, GPU))
    assert bought(situation.plan()) == {"gpu": 1}
    situation.machine(GPU)
    assert not situation.plan().acts


def test_a_small_job_does_not_keep_a_large_node_that_has_just_emptied():
    situation = Situation(jobs(1, on=(SMALL, LARGE)), offerings=(SMALL, LARGE))
    situation.node(jobs_started=1)
    assert bought(situation.plan()) == {"small": 1}
    situation.wait(jobs(1, cpus=8))
    assert not situation.plan().acts


def test_a_drain_is_cancelled_before_anything_is_launched():
    situation = Situation(jobs(16))
    name = situation.node(state=NodeState.DRAINING, drain_reason=SCALE_IN, free=Resources())
    plan = situation.plan()
    assert ([each.node.name for each in plan.reopenings], plan.launches, plan.removals) == ([name], (), ())


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (pool(size="{ max = 3 }"), "group-size"),
        (pool("limits.max_cpus = 63"), "max-cpus"),
        (pool("limits.max_cost_per_hour = 3.0"), "max-cost-per-hour"),
    ],
)
def test_a_limit_counts_booting_nodes_and_is_named(file, cause):
    situation = Situation(jobs(100), file=file)
    situation.machine()
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 2}, {cause: 52})


def test_a_cost_limit_is_met_exactly_despite_floats():
    dime = offering("large", 16, 64, 0.1)
    plan = Situation(jobs(1000), offerings=(dime,), file=pool("limits.max_cost_per_hour = 0.3")).plan()
    assert bought(plan) == {"large": 3}


def test_each_schedd_has_its_own_ceiling():
    situation = Situation()
    situation.queues = (Queue("ap1", (jobs(100),), running=8, max_running=40), Queue("ap2", (jobs(16),)))
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 3}, {"max-jobs-running": 68})
    assert plan.shortfalls[0].queue == "ap1"


def test_a_concurrency_limit_is_shared_and_weighted():
    shapes = jobs(10, limits={"db": 2}), jobs(100, limits={"db": 1}, user="bob")
    plan = Situation(*shapes, limits={"db": ConcurrencyLimit(30, 4)}).plan()
    assert (bought(plan), unmet(plan)) == ({"large": 1}, {"concurrency-limit": 94})
    assert plan.shortfalls[0].shape.user == "bob"


def test_a_deferred_job_gets_its_node_shortly_before_its_time():
    situation = Situation(jobs(1, not_before=NOW + 3600))
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({}, {"deferred": 1})
    assert bought(situation.plan(after_s=plan.due - NOW)) == {"large": 1}
    assert situation.now < NOW + 3600


def test_the_minimum_is_kept_with_the_cheapest_machine_and_jobs_count_towards_it():
    situation = Situation(jobs(16), offerings=(LARGE, SMALL), file=pool(size="{ min = 3, max = 5 }"))
    assert bought(situation.plan()) == {"large": 1, "small": 2}


@pytest.mark.parametrize(("override", "nodes"), [(Override(nodes=2), 2), (Override(paused=True), 0)])
def test_an_override_outranks_demand(override, nodes):
    plan = Situation(jobs(100)).plan(overrides={"a": override})
    assert (sum(bought(plan).values()), unmet(plan)) == (nodes, {"override": 100 - 16 * nodes})


CATALOGUE = (SMALL, LARGE, GPU, offering("highmem", 8, 128, 0.9), offering("other", 32, 64, 1.7, group="b"))
ANY_JOBS = st.builds(
    jobs,
    st.integers(1, 60),
    st.sampled_from([1, 1, 2, 3, 8, 20]),
    st.sampled_from([1, 2, 7, 30, 100]),
    gpus=st.sampled_from([0, 0, 0, 1]),
    on=st.one_of(st.just(CATALOGUE), st.lists(st.sampled_from(CATALOGUE), unique=True)),
)


@given(st.lists(ANY_JOBS, max_size=8), st.sampled_from([10, 100, 10_000]))
def test_every_job_is_served_or_explained_and_nothing_is_bought_twice(shapes, max_cpus):
    situation = Situation(*shapes, offerings=CATALOGUE, file=pool(f"limits.max_cpus = {max_cpus}"))
    plan = situation.plan()
    capacity = Resources()
    for each in plan.packing_order:
        capacity = capacity.plus(each.resources)
        situation.machine(each)
    served = Resources()
    for shape in shapes:
        served = served.plus(
            shape.request, shape.count - sum(s.jobs for s in plan.shortfalls if s.shape is shape)
        )
    assert capacity.holds(served)
    assert capacity.cpus <= max_cpus
    assert not situation.plan().launches


def test_jobs_that_fit_only_a_full_node_of_the_site_say_so():
    situation = Situation(replace(jobs(5), fits={"server": Resources(1)}))
    situation.node(name="server", id=None, kind="server", used=Resources(14))
    assert unmet(situation.plan()) == {"busy": 3}


SCARCE = replace(GPU, quota_use={"r/GPUS": 2})


@pytest.mark.parametrize("shapes", [1, 50])
def test_jobs_that_get_no_machine_leave_a_schedds_ceiling_to_others(shapes):
    situation = Situation(offerings=(LARGE, SCARCE), quotas=[Quota("r", "GPUS", 2, 0)])
    stuck = [jobs(500 // shapes, gpus=1, on=(SCARCE,), user=f"u{n}") for n in range(shapes)]
    situation.queues = (Queue("ap", (*stuck, jobs(1000)), max_running=34),)
    plan = situation.plan()
    assert bought(plan) == {"gpu": 1, "large": 2}
    assert sum(unmet(plan).values()) == 1500 - 34


def test_jobs_that_get_no_machine_leave_a_concurrency_limit_to_others():
    shapes = jobs(50, gpus=1, on=(SCARCE,), limits={"db": 1}), jobs(16, limits={"db": 1}, user="bob")
    situation = Situation(
        *shapes,
        offerings=(LARGE, SCARCE),
        quotas=[Quota("r", "GPUS", 0, 0)],
        limits={"db": ConcurrencyLimit(20, 0)},
    )
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 1}, {"quota": 20, "concurrency-limit": 30})


def test_jobs_whose_nodes_are_booting_keep_their_turn_under_a_ceiling():
    other = offering("other", 16, 64, 1.0, group="b")
    situation = Situation(offerings=(LARGE, SCARCE, other), file=pool(size="{ max = 2 }"))
    shapes = jobs(99, gpus=1, on=(SCARCE,)), jobs(99, user="bob"), jobs(99, on=(other,), user="cy")
    situation.queues = (Queue("ap", shapes, max_running=48),)
    situation.machine(), situation.machine()
    assert bought(situation.plan()) == {"other": 1}


def test_jobs_that_the_sites_nodes_will_run_count_against_a_ceiling():
    situation = Situation()
    local = replace(jobs(16, user="bob"), fits={"server": Resources(1)})
    situation.queues = (Queue("ap", (local, jobs(100)), max_running=32),)
    situation.node(name="server", id=None, kind="server")
    assert bought(situation.plan()) == {"large": 1}


def test_a_boundless_weight_does_not_lift_a_concurrency_limit():
    shapes = jobs(1, limits={"db": float("inf")}), jobs(100, limits={"db": 1}, user="bob")
    assert bought(Situation(*shapes, limits={"db": ConcurrencyLimit(16, 0)}).plan()) == {"large": 1}


@pytest.mark.parametrize("limit", ["max_cpus = 20", "max_cost_per_hour = 1.25"])
def test_an_outdated_node_counts_as_what_it_was_bought_as(limit):
    shrunk = offering("large", 2, 8, 0.125, config="new")
    situation = Situation(jobs(100, on=(shrunk,)), offerings=(shrunk,), file=pool(f"limits.{limit}"))
    situation.node(LARGE, used=LARGE.resources)
    situation.node(shrunk, used=shrunk.resources)
    assert bought(situation.plan()) == {"large": 1}


@given(st.lists(ANY_JOBS, max_size=8), st.sampled_from([10, 100, 10_000]), st.integers(0, 100))
def test_a_ceiling_is_never_passed_and_is_blamed_only_when_it_binds(shapes, max_cpus, ceiling):
    situation = Situation(offerings=CATALOGUE, file=pool(f"limits.max_cpus = {max_cpus}"))
    situation.queues = (Queue("ap", tuple(shapes), max_running=ceiling),)
    plan = situation.plan()
    served = sum(shape.count for shape in shapes) - sum(unmet(plan).values())
    assert 0 <= served <= ceiling
    left = max_cpus - sum(each.resources.cpus for each in plan.packing_order)
    affordable = {each.key for each in CATALOGUE if each.resources.cpus <= left}
    assert served == ceiling or all(affordable.isdisjoint(each.shape.fits) for each in plan.shortfalls)
