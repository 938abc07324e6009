"""Small jobs are kept off large nodes, where a smaller one can be had."""

from roost.model.pool_view import Claim
from roost.model.resources import Resources
from roost.model.snapshot import Phase
from tests.planner.situations import GIB, LARGE, NOW, SMALL, Situation, bought, jobs, pool, removed, unmet

BOTH = (LARGE, SMALL)


def beside(used, count=1, **more):
    situation = Situation(jobs(count, on=BOTH), offerings=BOTH, **more)
    return situation, situation.node(used=used)


def test_a_small_job_gets_its_own_node_and_not_the_gap_beside_a_wide_one():
    assert bought(beside(Resources(9, GIB))[0].plan()) == {"small": 1}


def test_it_joins_a_node_that_has_many_jobs():
    situation = Situation(jobs(1, on=BOTH), offerings=BOTH)
    situation.node(used=Resources(7, 7 * GIB), claims=(Claim("bob", Resources(1, GIB), 0),) * 7)
    plan = situation.plan()
    assert not plan.launches
    assert not plan.shortfalls


def test_it_takes_the_gap_when_no_node_can_be_added():
    plan = beside(Resources(9, GIB), 8, file=pool(size="{ max = 1 }"))[0].plan()
    assert (bought(plan), unmet(plan)) == ({}, {"group-size": 1})


def test_no_large_node_is_bought_for_it_while_one_has_room():
    situation = Situation(jobs(7), offerings=BOTH)
    situation.node(used=Resources(9, GIB))
    plan = situation.plan()
    assert not plan.launches
    assert not plan.shortfalls


def test_booting_large_nodes_count_for_the_sweep_that_they_were_bought_for():
    situation = Situation(jobs(330, on=BOTH), offerings=BOTH)
    for each in situation.plan().packing_order:
        situation.machine(each)
    assert not situation.plan(after_s=10).acts


def test_a_new_large_node_goes_before_a_small_job_can_take_it():
    situation = Situation(jobs(1, on=BOTH), offerings=BOTH)
    situation.machine(SMALL, phase=Phase.BOOTING)
    large = situation.node(started=NOW)
    assert removed(situation.plan()) == [large]


def test_a_large_node_for_a_wide_job_is_no_reason_to_let_a_small_one_into_a_gap():
    situation, _ = beside(Resources(9, GIB))
    situation.wait(jobs(1, on=BOTH), jobs(1, cpus=16))
    assert bought(situation.plan()) == {"large": 1, "small": 1}
