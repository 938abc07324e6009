"""Daily and monthly budgets: the meter, what is bought, and what happens when the money is gone."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from roost.model.plan import Proof
from roost.model.pool_view import Claim, NodeState, Unavailable
from roost.model.protocols import SCALE_IN
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Override
from roost.model.spending import BudgetPeriod, Spending, merged
from roost.model.supply import InstanceState
from tests.planner.situations import LARGE, Situation, bought, jobs, offering, pool, removed, unmet

HOUR = 3600
MIDNIGHT = datetime(2028, 2, 28, tzinfo=UTC).timestamp()


def budgeted(*shapes, day=None, month=None, over="finish", hour=0, spent=0, **more):
    keys = {"max_cost_per_day": day, "max_cost_per_month": month, "over_budget": f'"{over}"'}
    file = pool("\n".join(f"limits.{key} = {value}" for key, value in keys.items() if value is not None))
    situation = Situation(*shapes, file=file, **more)
    situation.now = MIDNIGHT + hour * HOUR
    situation.memory = Memory(spending=Spending(situation.now, spent, spent))
    return situation


def busy(situation, **more):
    claims = (Claim("ann", Resources(1, 2048), situation.now),) * 16
    return situation.node(used=LARGE.resources, claims=claims, **{"jobs_started": 16, **more})


def test_spent_left_and_forecast_follow_the_calendar():
    situation = budgeted(day=100, month=1000, hour=20)
    busy(situation)
    situation.plan()
    day, month = situation.plan(after_s=2 * HOUR).balances
    assert (day.spent, day.left, day.forecast, day.renewal) == (2, 98, 4, "2028-02-29 00:00 UTC")
    assert (month.forecast, month.renewal) == (28, "2028-03-01 00:00 UTC")
    assert [each.spent for each in situation.plan(after_s=5 * HOUR).balances] == [3, 7]
    assert [each.spent for each in situation.plan(after_s=24 * HOUR).balances] == [3, 3]


def test_a_machine_that_went_while_nobody_looked_is_charged_until_now_and_a_stopped_one_no_longer():
    situation = budgeted(day=100)
    gone, stopped = busy(situation), busy(situation)
    situation.plan()
    situation.nodes.clear()
    del situation.instances[gone]
    situation.instances[stopped] = replace(situation.instances[stopped], state=InstanceState.STOPPED)
    assert situation.plan(after_s=3 * HOUR).balances[0].spent == 6
    assert situation.plan(after_s=HOUR).balances[0].spent == 6


def test_a_clock_that_is_set_back_renews_nothing():
    situation = budgeted(jobs(16), day=10, hour=1, spent=10)
    assert not situation.plan(after_s=-2 * HOUR).launches


def test_no_more_is_bought_than_could_run_for_a_day_until_jobs_are_seen_to_end():
    plan = budgeted(jobs(1600), day=48).plan()
    assert (bought(plan), unmet(plan)) == ({"large": 2}, {"budget": 1568})
    assert "max_cost_per_day (48)" in plan.shortfalls[0].detail
    assert "renews at 2028-02-29 00:00 UTC" in plan.shortfalls[0].detail
    situation = budgeted(jobs(1600), day=48)
    busy(situation, jobs_started=32)
    assert bought(situation.plan()) == {"large": 23}


def test_a_machine_too_dear_to_keep_all_day_is_bought_alone():
    assert bought(budgeted(jobs(1600), day=5).plan()) == {"large": 1}
    assert unmet(budgeted(jobs(16), day=0).plan()) == {"budget": 16}


def test_free_machines_are_bought_whatever_is_spent_and_unpriced_ones_never():
    free = offering("other", 16, 64, 0.0, group="b")
    unpriced = offering("large", 16, 64, None, why_unpriced="no such type is listed")
    assert bought(budgeted(jobs(32, on=[free]), day=1, spent=1, offerings=[free]).plan()) == {"other": 2}
    plan = budgeted(jobs(32, on=[unpriced]), month=1000, offerings=[unpriced]).plan()
    assert not plan.launches
    assert "is unknown: no such type is listed" in plan.shortfalls[0].detail


def test_finish_closes_busy_nodes_removes_empty_ones_and_reopens_at_midnight():
    situation = budgeted(jobs(160), day=48, hour=23, spent=48)
    working, empty = busy(situation), situation.node()
    plan = situation.plan()
    assert ([each.node.name for each in plan.closures], removed(plan)) == ([working], [empty])
    assert (plan.launches, unmet(plan), plan.removals[0].proof) == ((), {"budget": 160}, Proof.DRAIN)
    situation.forget(plan)
    situation.nodes[working] = replace(
        situation.nodes[working], state=NodeState.DRAINING, drain_reason=SCALE_IN
    )
    assert not situation.plan(after_s=60).acts
    plan = situation.plan(after_s=HOUR)
    assert (len(plan.reopenings), bought(plan)) == (1, {"large": 1})


def test_evict_deletes_before_the_cap_whatever_else_is_wrong():
    situation = budgeted(day=10, over="evict", hour=12, spent=9.99)
    name = busy(situation)
    plan = situation.plan(view=Unavailable("no collector"), overrides={"a": Override(paused=True)})
    assert [(each.instance.id, each.proof) for each in plan.removals] == [(name, Proof.WAIVED)]


def test_evict_withdraws_queued_machines_first_whatever_else_is_wrong():
    situation = budgeted(day=10, over="evict", hour=12, spent=9.99)
    running, queued = busy(situation), situation.machine(state=InstanceState.QUEUED)
    plan = situation.plan(view=Unavailable("no collector"), overrides={"a": Override(paused=True)})
    assert [each.instance.id for each in plan.removals] == [queued, running]


def test_nodes_close_while_the_money_still_lasts_for_their_jobs():
    situation = budgeted(day=10, over="evict", hour=1, spent=6)
    name = busy(situation)
    assert not situation.plan().closures
    plan = situation.plan(after_s=2 * HOUR)
    assert ([each.node.name for each in plan.closures], plan.removals) == ([name], ())


@pytest.mark.parametrize(("hourly", "spent"), [("", [20, 560]), ("limits.max_cost_per_hour = 0.5", [3, 327])])
def test_with_every_record_lost_the_most_that_the_limits_allowed_is_taken_as_spent(hourly, spent):
    situation = budgeted(hour=6)
    situation.pool = pool(f"limits.max_cost_per_day = 20\nlimits.max_cost_per_month = 600\n{hourly}")
    situation.machine()
    situation.memory = Memory()
    assert [(each.spent, each.assumed) for each in situation.plan().balances] == [(s, True) for s in spent]


def test_a_new_pool_has_spent_nothing():
    situation = budgeted(jobs(16), day=100, hour=6)
    situation.memory = Memory()
    plan = situation.plan()
    assert (plan.balances[0].spent, bought(plan)) == (0, {"large": 1})


def test_a_standby_keeps_no_reading_of_its_own():
    situation = budgeted(day=100)
    before = situation.memory.spending
    busy(situation)
    assert situation.plan(after_s=HOUR, standstill="standing by").memory.spending == before


def test_of_two_readings_the_later_holds_and_forgives_nothing():
    old, new = Spending(MIDNIGHT + 10, 7, 9, per_hour=100), Spending(MIDNIGHT + HOUR, 1, 20, per_hour=2)
    assert merged(old, new) == merged(new, old) == Spending(MIDNIGHT + HOUR, 7, 20, per_hour=2)
    assert merged(old, Spending(MIDNIGHT + 25 * HOUR)).spent(BudgetPeriod.DAY, MIDNIGHT + 25 * HOUR) == 0


def test_a_queued_machine_costs_nothing_yet_and_counts_against_the_pace():
    situation = budgeted(jobs(1600), day=48)
    situation.machine(state=InstanceState.QUEUED)
    plan = situation.plan()
    assert (plan.balances[0].forecast, bought(plan)) == (0, {"large": 1})
