from dataclasses import replace

import pytest

from roost.model.false_starts import FalseStarts
from roost.model.plan import Proof
from roost.model.pool_view import NodeState, Unavailable
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Override, Phase
from roost.model.supply import Failure, FailureKind, InstanceState
from tests.planner.situations import (
    LARGE,
    NOW,
    SMALL,
    Situation,
    bought,
    jobs,
    offering,
    pool,
    removed,
    unmet,
)

ONE_JOB = Resources(1, 1024)
ELSEWHERE = offering("large", 16, 64, 1.1, zone="z2")


def test_only_an_empty_node_goes_and_only_after_its_timeout():
    situation = Situation()
    empty, _ = situation.node(), situation.node(used=ONE_JOB)
    plan = situation.plan()
    assert not plan.removals
    plan = situation.plan(after_s=plan.due - NOW)
    assert (removed(plan), plan.removals[0].proof) == ([empty], Proof.DRAIN)
    assert situation.now - NOW == situation.pool.groups["a"].idle_timeout.total_seconds()


def test_jobs_too_short_to_be_seen_keep_a_node():
    situation = Situation()
    name = situation.node()
    for started in range(1, 10):
        situation.node(name=name, jobs_started=started)
        assert not situation.plan(after_s=15).removals


@pytest.mark.parametrize(
    "view",
    [{"collector_started": NOW + 50}, {"silent_queues": {"ap2": Unavailable("timed out")}}],
    ids=["collector restarted", "schedd silent"],
)
def test_doubt_holds_back_removals_and_not_launches(view):
    situation = Situation(jobs(1, cpus=8), offerings=(LARGE, SMALL), **view)
    situation.node(SMALL)
    situation.plan()
    plan = situation.plan(after_s=100)
    assert (removed(plan), bought(plan)) == ([], {"large": 1})
    assert plan.holds[0].startswith("not shrinking")


def test_nodes_that_a_restarted_collector_lacks_are_not_replaced():
    situation = Situation(jobs(16), collector_started=NOW)
    situation.machine(phase=Phase.IDLE)
    plan = situation.plan()
    assert (plan.acts, unmet(plan)) == (False, {"hold": 16})


def test_a_stopped_machine_is_deleted_even_when_htcondor_is_down_but_not_in_a_standstill():
    situation = Situation()
    stopped, _ = situation.machine(state=InstanceState.STOPPED), situation.node()
    assert not situation.plan(standstill="two negotiators").acts
    assert removed(situation.plan(after_s=3600, view=Unavailable("down"))) == [stopped]


def test_a_preempted_node_is_replaced_at_once():
    situation = Situation(jobs(16))
    name = situation.node()
    situation.plan()
    situation.instances[name] = replace(situation.instances[name], state=InstanceState.STOPPED)
    plan = situation.plan(after_s=10)
    assert (removed(plan), bought(plan)) == ([name], {"large": 1})


def test_a_persons_drain_is_neither_cancelled_nor_counted_on():
    situation = Situation(jobs(1))
    situation.node(state=NodeState.DRAINING, drain_reason="new disk")
    situation.plan()
    plan = situation.plan(after_s=1000)
    assert (plan.reopenings, plan.removals, bought(plan)) == ((), (), {"large": 1})


def test_two_ads_with_one_id_protect_the_machine():
    situation = Situation()
    name = situation.node(used=ONE_JOB)
    situation.node(name="impostor", id=name)
    situation.plan()
    plan = situation.plan(after_s=1000)
    assert not plan.removals
    assert name in plan.holds[0]


def test_removals_are_capped():
    situation = Situation(file=pool("scaling.max_removals = 2"))
    for _ in range(5):
        situation.node()
    situation.plan()
    plan = situation.plan(after_s=60)
    assert len(plan.removals) == 2
    assert "3 removals" in plan.holds[0]


@pytest.mark.parametrize(
    ("file", "overrides"), [(pool(size="{ min = 2, max = 5 }"), {}), (pool(), {"a": Override(nodes=2)})]
)
def test_the_minimum_stays(file, overrides):
    situation = Situation(file=file)
    for _ in range(3):
        situation.node()
    situation.plan(overrides={"a": Override(paused=True)})
    assert len(situation.plan(after_s=60, overrides=overrides).removals) == 1


@pytest.mark.parametrize("file", [pool(size="{ max = 0 }"), pool("limits.max_cpus = 1")])
def test_a_lowered_limit_takes_only_empty_nodes(file):
    situation = Situation(jobs(100), file=file)
    empty, _ = situation.node(), situation.node(used=ONE_JOB)
    plan = situation.plan()
    assert (removed(plan), plan.launches) == ([empty], ())


def test_an_outdated_node_retires_when_idle_and_is_replaced():
    situation = Situation(jobs(20), offerings=(replace(LARGE, config="new"),))
    empty, _ = situation.node(), situation.node(used=ONE_JOB)
    situation.node(*situation.offerings, used=LARGE.resources)
    plan = situation.plan()
    assert (removed(plan), bought(plan)) == ([empty], {"large": 1})


def test_a_kept_node_that_is_too_small_makes_way():
    situation = Situation(jobs(1, cpus=8), offerings=(SMALL, LARGE), file=pool(size="{ min = 1, max = 1 }"))
    name = situation.node(SMALL)
    plan = situation.plan()
    assert removed(plan) == [name]
    situation.forget(plan)
    assert bought(situation.plan()) == {"large": 1}


def test_a_kept_node_stays_if_its_going_would_not_help():
    file = pool("limits.max_cpus = 4", size="{ min = 1, max = 1 }")
    situation = Situation(jobs(1, cpus=8), offerings=(SMALL, LARGE), file=file)
    situation.node(SMALL)
    assert not situation.plan().acts
    assert not situation.plan(after_s=1000).acts


def test_a_lost_database_hastens_no_removal():
    situation = Situation()
    situation.machine(created=NOW - 86_400)
    situation.memory = Memory()
    assert not situation.plan().removals
    assert [each.proof for each in situation.plan(after_s=600).removals] == [Proof.SCHEDDS]


def test_a_stock_out_moves_the_work_and_the_zone_is_tried_again_ever_later():
    both = (LARGE, ELSEWHERE)
    situation = Situation(jobs(16, on=both), offerings=both)
    rests_s = []
    for _ in range(3):
        name = situation.machine(state=InstanceState.FAILED, failure=Failure(FailureKind.STOCK_OUT, "none"))
        plan = situation.plan()
        assert (removed(plan), plan.launches[0].offering) == ([name], ELSEWHERE)
        situation.forget(plan)
        rests_s.append(situation.plan().due - situation.now)
        assert situation.plan(after_s=rests_s[-1]).launches[0].offering == LARGE
    assert rests_s == [180, 360, 720]


def test_a_quota_failure_rests_all_that_draw_on_it():
    sharing = [offering("large", 16, 64, 1.0, zone=zone, quota_use={"r/CPUS": 16}) for zone in "xy"]
    situation = Situation(jobs(16, on=sharing), offerings=sharing)
    situation.machine(sharing[0], InstanceState.FAILED, failure=Failure(FailureKind.QUOTA, "full", "r/CPUS"))
    plan = situation.plan()
    assert (plan.launches, unmet(plan)) == ((), {"quota": 16})


def test_nodes_that_never_join_open_the_breaker_and_one_that_joins_closes_it():
    both = (LARGE, ELSEWHERE)
    situation = Situation(jobs(1600, on=both), offerings=both)
    for each in situation.plan().packing_order:
        situation.machine(each)
    assert not situation.plan(after_s=599).acts
    plan = situation.plan(after_s=1)
    assert (len(plan.removals), plan.packing_order, unmet(plan)) == (100, (ELSEWHERE,), {"not-joining": 1584})
    situation.forget(plan)
    probe = situation.machine(ELSEWHERE)
    assert not situation.plan(after_s=80).launches
    situation.node(ELSEWHERE, name=probe)
    assert bought(situation.plan(after_s=10)) == {"large": 99}


def test_one_dud_among_nodes_that_join_rests_nothing():
    situation = Situation(jobs(16))
    dud, _ = situation.machine(), situation.node(used=LARGE.resources)
    plan = situation.plan(after_s=600)
    assert (removed(plan), bought(plan)) == ([dud], {"large": 1})


def test_jobs_that_leave_their_nodes_unclaimed_rest_and_then_get_one_node():
    situation = Situation(jobs(160))
    for _ in range(10):
        situation.node()
    assert not situation.plan().acts
    assert not situation.plan(after_s=300).launches
    assert unmet(situation.plan(after_s=10)) == {"unclaimed": 160}
    plan = situation.plan(after_s=30)
    assert (len(plan.removals), plan.launches) == (10, ())
    situation.forget(plan)
    situation.wait(jobs(160), jobs(32, cpus=2, user="bob"))
    assert bought(situation.plan()) == {"large": 4}
    situation.wait(jobs(160))
    assert bought(situation.plan(after_s=300)) == {"large": 1}
    assert bought(situation.plan(overrides={"a": Override(at=situation.now)})) == {"large": 10}


def test_nodes_that_turn_out_not_to_match_are_not_bought_again():
    situation = Situation(jobs(160))
    for _ in range(10):
        situation.node(kind="not as promised")
    plan = situation.plan()
    assert (plan.launches, unmet(plan)) == ((), {"unclaimed": 160})


def test_a_silent_provider_is_blamed_and_its_machines_are_left_alone():
    situation = Situation(jobs(5, on=()))
    situation.node()
    situation.plan()
    plan = situation.plan(after_s=1000, supplies={"cloud": Unavailable("503")})
    assert (plan.acts, unmet(plan), len(plan.memory.records)) == (False, {"provider": 5}, 1)


def test_duds_that_cannot_be_removed_yet_do_not_let_a_probe_out_on_each_tick():
    both = (LARGE, ELSEWHERE)
    situation = Situation(jobs(160, on=both), offerings=both, silent_queues={"ap2": Unavailable("timed out")})
    for _ in range(3):
        situation.machine()
    assert situation.plan(after_s=600).packing_order == (ELSEWHERE,)
    probe = situation.machine(ELSEWHERE)
    assert not situation.plan(after_s=10).launches
    situation.node(ELSEWHERE, name=probe)
    assert bought(situation.plan(after_s=10)) == {"large": 9}


def test_a_failed_boot_is_quoted_in_the_removal_and_for_the_jobs_that_wait():
    situation = Situation(jobs(32))
    failures = (None, Failure(FailureKind.BOOT, "no working GPU driver"))
    for name, failure in zip((situation.machine(), situation.machine()), failures, strict=True):
        situation.instances[name] = replace(
            situation.instances[name], state=InstanceState.STOPPED, failure=failure
        )
    plan = situation.plan()
    assert "its machine failed to boot: no working GPU driver" in [each.reason for each in plan.removals]
    assert not plan.launches and "no working GPU driver" in plan.shortfalls[0].detail


def test_one_dud_that_lingers_is_one_failure():
    situation = Situation(jobs(160), silent_queues={"ap2": Unavailable("timed out")})
    situation.machine()
    for after_s in (600, 10, 10):
        assert not situation.plan(after_s).launches
    assert bought(situation.plan(after_s=40)) == {"large": 10}


def test_a_free_node_is_not_removed_for_the_cost_limit_only_to_be_launched_again():
    free = offering("other", 16, 64, 0.0, group="b")
    file = pool("limits.max_cost_per_hour = 0.5")
    situation = Situation(jobs(16, on=(free,)), offerings=(LARGE, free), file=file)
    situation.node(used=LARGE.resources), situation.node(free)
    assert not situation.plan().acts


def test_only_as_many_kept_nodes_make_way_as_are_needed():
    situation = Situation(jobs(1, cpus=8), offerings=(SMALL, LARGE), file=pool(size="{ min = 5, max = 5 }"))
    for _ in range(5):
        situation.node(SMALL)
    (name,) = removed(situation.plan())
    situation.instances[name] = replace(situation.instances[name], state=InstanceState.DELETING)
    assert not situation.plan(after_s=10).acts


def test_new_nodes_that_stay_in_the_owner_state_trip_the_breaker():
    situation = Situation(jobs(160))
    for _ in range(10):
        situation.node(state=NodeState.OWNER, free=Resources())
    assert not situation.plan().acts
    situation.plan(after_s=300)
    assert unmet(situation.plan(after_s=10)) == {"unclaimed": 160}


def test_a_job_that_is_not_due_is_not_blamed_for_its_empty_node():
    situation = Situation(jobs(1, not_before=NOW + 170), file=pool('scaling.claim_timeout = "1m"'))
    situation.node()
    for after_s in (0, 80, 80, 20, 10):
        plan = situation.plan(after_s)
        assert (plan.acts, unmet(plan)) == (False, {})
    situation.plan(after_s=60)
    assert unmet(situation.plan(after_s=10)) == {"unclaimed": 1}


def test_the_node_of_a_dropped_group_still_counts_after_its_provider_was_silent():
    situation = Situation(jobs(160), file=pool("limits.max_cost_per_hour = 3.0"))
    situation.node(replace(LARGE, group="dropped"), used=LARGE.resources)
    situation.plan(supplies={"cloud": Unavailable("503")})
    assert bought(situation.plan(after_s=10)) == {"large": 2}


def test_nodes_that_stop_before_their_first_job_are_bought_again_ever_more_rarely():
    situation = Situation(jobs(16))
    launches = []
    for _ in range(6):
        name = situation.node()
        situation.plan(after_s=10)
        del situation.nodes[name]
        situation.instances[name] = replace(situation.instances[name], state=InstanceState.STOPPED)
        plan = situation.plan(after_s=10)
        situation.forget(plan)
        launches.append(bool(plan.launches))
        if not plan.launches:
            assert unmet(plan) == {"not-joining": 16}
            assert situation.plan(after_s=situation.plan().due - situation.now).launches
    assert launches == [True, True, False, False, False, False]


def test_jobs_that_no_node_takes_rest_without_their_users_others_of_the_same_size():
    odd = jobs(1, needs="odd")
    situation = Situation(odd)
    situation.node()
    for after_s in (0, 300, 10):
        situation.plan(after_s)
    situation.wait(odd, jobs(160))
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 9}, {"unclaimed": 1})


def test_jobs_that_failed_at_once_get_one_node_and_then_rest():
    situation = Situation(jobs(160, false_starts=FalseStarts.of(1, 1, 2, NOW)))
    plan = situation.plan()
    assert (bought(plan), unmet(plan)) == ({"large": 1}, {"failing": 144})
    situation.wait(jobs(160, false_starts=FalseStarts.of(4, 4, 8, NOW)))
    assert unmet(situation.plan(after_s=1190)) == {"failing": 160}
    assert bought(situation.plan(after_s=10)) == {"large": 1}
    assert FalseStarts.of(20, 0, 20 * 3600, NOW) is None


def test_an_idle_claim_is_room():
    situation = Situation(jobs(16))
    situation.node(used=LARGE.resources, idle_claims=LARGE.resources)
    assert not situation.plan().launches
