"""Prices that are unknown, and offerings that lose work."""

from dataclasses import replace

from roost.model.supply import InstanceState
from tests.planner.situations import LARGE, SMALL, Situation, bought, jobs, pool, unmet

UNPRICED = replace(LARGE, cost_per_hour=None, why_unpriced="the catalog is down")
LIMIT = "limits.max_cost_per_hour = 100"


def test_with_no_cost_limit_an_unpriced_machine_is_bought_last():
    assert bought(Situation(jobs(32), offerings=(UNPRICED,)).plan()) == {"large": 2}
    both = (UNPRICED, replace(SMALL, cost_per_hour=50.0))
    assert bought(Situation(jobs(32, on=both), offerings=both).plan()) == {"small": 16}


def test_an_unknown_price_passes_no_cost_limit_and_the_refusal_says_why():
    plan = Situation(jobs(32), offerings=(UNPRICED,), file=pool(LIMIT)).plan()
    assert not plan.launches
    assert "price of a/large/z1 is unknown: the catalog is down" in plan.shortfalls[0].detail


def test_a_running_node_keeps_its_last_price():
    seen = Situation(
        jobs(100, on=(SMALL,)), offerings=(UNPRICED, SMALL), file=pool("limits.max_cost_per_hour = 1.3")
    )
    seen.machine(LARGE)
    assert bought(seen.plan()) == {"small": 2}


def test_a_running_node_that_never_had_a_price_leaves_no_room_under_a_limit():
    seen = Situation(jobs(100, on=(SMALL,)), offerings=(UNPRICED, SMALL), file=pool(LIMIT))
    seen.machine(replace(LARGE, cost_per_hour=0.0))
    plan = seen.plan()
    assert (bought(plan), sum(unmet(plan).values())) == ({}, 100)
    assert "price of a/large/z1 is unknown" in plan.shortfalls[0].detail


def test_offerings_are_ranked_by_the_cost_of_finished_work():
    zones = (replace(LARGE, waste=0.3), replace(LARGE, zone="z2", cost_per_hour=1.2))
    assert [
        each.offering.zone for each in Situation(jobs(16, on=zones), offerings=zones).plan().launches
    ] == ["z2"]


def test_a_halted_machine_that_is_being_deleted_takes_no_place_in_its_group():
    for halted, launched in ((True, {"large": 1}), (False, {})):
        seen = Situation(jobs(16), file=pool(size="{ max = 1 }"))
        seen.machine(state=InstanceState.DELETING, halted=halted)
        assert bought(seen.plan()) == launched
