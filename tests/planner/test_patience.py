"""How many nodes patient jobs get, and jobs that have only just been submitted."""

from dataclasses import replace

from roost.model.patience import Patience, Sweep, SweepRun
from roost.model.pool_view import Claim
from roost.model.resources import Resources
from tests.planner.situations import LARGE, NOW, SMALL, Situation, bought, jobs, unmet

SWEEP = Sweep("ann", "render", 1, 0)
FULL = Resources(16, 32 * 1024)


def patient(count, waited_s=0, seconds=1200):
    return jobs(count, patience=Patience(seconds, SWEEP), queued=((NOW - waited_s, count),))


def running(*shapes, runs=(), boot_s=90):
    """One full node, which took that long to boot."""
    situation = Situation(*shapes)
    situation.node(used=FULL, claims=(Claim("ann", Resources(1, 2048), 0),) * 16, started=NOW + boot_s)
    situation.queues = (replace(situation.queues[0], runs={SWEEP: runs}),)
    return situation


def lately(seconds):
    return [SweepRun(NOW - 200, seconds, 50), SweepRun(NOW - 1, None, 16)]


def test_a_new_sweep_starts_on_one_node_and_the_rest_wait_on_purpose():
    plan = Situation(patient(5000)).plan()
    assert bought(plan) == {"large": 1}
    ((waiting, cause, detail),) = plan.shortfall_totals()
    assert (waiting > 4980, cause, "on purpose, for up to 20m" in detail) == (True, "patience", True)
    assert plan.due == NOW


def test_longer_runs_get_more_nodes():
    nodes = [bought(running(patient(5000, 300), runs=lately(s)).plan()).get("large", 0) for s in (1, 10, 100)]
    assert nodes[0] == 0
    assert 3 <= nodes[1] <= 6
    assert 45 <= nodes[2] <= 60


def test_runs_from_before_the_sweep_was_submitted_are_not_believed():
    assert bought(running(patient(5000, 100), runs=[SweepRun(NOW - 4000, 3600, 50)]).plan()) == {"large": 1}


def test_first_jobs_that_run_long_do_not_buy_for_all_at_once():
    plan = running(patient(5000, 500), runs=[SweepRun(NOW - 400, None, 16)]).plan()
    assert bought(plan) == {"large": 3}


def test_every_job_gets_a_node_one_boot_before_its_patience_ends():
    assert not running(patient(160, 1000), runs=lately(1)).plan().launches
    assert bought(running(patient(160, 1070), runs=lately(1)).plan()) == {"large": 10}
    assert bought(running(patient(160, 1000), runs=lately(1), boot_s=200).plan()) == {"large": 10}


def test_only_the_jobs_whose_patience_ends_are_bought_for():
    shape = replace(patient(1000), queued=((NOW - 1190, 32), (NOW - 10, 968)))
    plan = running(shape, runs=lately(1)).plan()
    assert (bought(plan), unmet(plan)) == ({"large": 2}, {"patience": 968})


def test_other_jobs_do_not_wait():
    plan = running(patient(100, 10), jobs(32, user="bob"), runs=lately(1)).plan()
    assert (bought(plan), unmet(plan)) == ({"large": 2}, {"patience": 100})


def test_a_deferred_job_is_not_also_patient():
    assert bought(Situation(replace(patient(32), not_before=NOW + 60)).plan()) == {"large": 2}


def test_new_jobs_get_a_third_of_a_boot_for_a_turn_on_a_busy_node():
    situation = running(jobs(16, queued=((NOW, 16),)), boot_s=60)
    plan = situation.plan()
    assert (bought(plan), unmet(plan), plan.due) == ({}, {"just-submitted": 16}, NOW + 20)
    assert bought(situation.plan(after_s=20)) == {"large": 1}


def test_new_jobs_that_no_busy_node_would_take_get_a_node_at_once():
    shape = jobs(16, queued=((NOW, 16),))
    assert bought(Situation(shape).plan()) == {"large": 1}
    situation = Situation(shape)
    situation.node(LARGE, used=FULL, started=NOW + 60, kind="another")
    assert bought(situation.plan()) == {"large": 1}


def test_a_short_patience_still_begins_with_a_few_jobs():
    assert bought(Situation(patient(1000, seconds=300)).plan()) == {"large": 1}


def test_a_large_node_on_its_way_is_enough_however_few_cores_are_needed():
    situation = Situation(
        replace(patient(100), fits=jobs(1, on=(LARGE, SMALL)).fits), offerings=(LARGE, SMALL)
    )
    situation.machine(LARGE)
    assert not situation.plan().acts
