"""Machines that wait in their provider's queue, and machines with an end of life."""

from dataclasses import replace

from roost.model.lifetime import Lifetime
from roost.model.snapshot import Phase
from roost.model.supply import Failure, FailureKind, InstanceState, QueueTerms
from tests.planner.situations import LARGE, Situation, bought, jobs, offering, pool, removed, unmet

FREE = offering("free", 16, 64, 0.0, group="b", queue=QueueTerms(most=3, overflow_s=1800), join_s=60)
BOTH = (FREE, LARGE)


def waiting(nodes, *shapes, **more):
    seen = Situation(*shapes, offerings=BOTH, **more)
    return seen, [seen.machine(FREE, InstanceState.QUEUED, phase=Phase.REQUESTED) for _ in range(nodes)]


def become(seen, name, state, **more):
    seen.instances[name] = replace(seen.instances[name], state=state, **more)


def test_a_queued_machine_is_supply_for_longer_than_the_join_timeout():
    seen, _ = waiting(2, jobs(32, on=BOTH))
    assert not seen.plan().acts and not seen.plan(after_s=1799).acts


def test_the_providers_time_to_join_starts_at_the_grant():
    seen, [name] = waiting(1, jobs(16, on=BOTH))
    seen.plan(after_s=1000)
    become(seen, name, InstanceState.RUNNING)
    assert not seen.plan(after_s=500).acts and not seen.plan(after_s=59).acts
    assert [each.reason for each in seen.plan(after_s=2).removals] == ["it did not join within 1m"]


def test_the_last_in_the_queue_are_withdrawn_when_their_jobs_have_gone():
    seen, names = waiting(3, jobs(16, on=BOTH))
    assert removed(seen.plan()) == [names[2], names[1]]


def test_a_minimum_keeps_a_queued_machine_and_never_loses_both_it_and_an_idle_node():
    kept = replace(FREE, group="a")
    seen = Situation(offerings=(kept,), file=pool(size="{ min = 1, max = 9 }"))
    queued = seen.machine(kept, InstanceState.QUEUED)
    assert not seen.plan().acts
    seen.node(kept)
    seen.plan()
    assert removed(seen.plan(after_s=100)) == [queued]


def test_a_full_queue_is_waited_for_and_buys_nothing_dearer():
    plan = Situation(jobs(160, on=BOTH), offerings=BOTH).plan()
    assert (bought(plan), unmet(plan)) == ({"free": 3}, {"queue-full": 112})


def test_after_the_stated_wait_another_group_takes_the_jobs_that_it_can():
    seen, names = waiting(2, jobs(16, on=BOTH), jobs(16, on=(FREE,), user="bob"))
    seen.plan()
    plan = seen.plan(after_s=1800)
    assert (bought(plan), removed(plan)) == ({"large": 1}, [names[1]])


def test_one_that_can_never_start_rests_its_offering_with_the_reason():
    seen, [name] = waiting(1, jobs(16, on=(FREE,)))
    seen.plan()
    become(seen, name, InstanceState.FAILED, failure=Failure(FailureKind.OTHER, "lower the time"))
    plan = seen.plan(after_s=10)
    assert (removed(plan), bought(plan)) == ([name], {})
    assert plan.shortfalls[0].detail.endswith("lower the time")


def test_a_node_whose_ad_comes_before_the_listing_is_not_withdrawn():
    seen, [name] = waiting(1)
    seen.node(FREE, used=FREE.resources, name=name)
    assert not seen.plan().acts


def test_a_node_that_is_too_old_for_a_job_does_not_stop_a_new_one():
    mortal = replace(FREE, lifetime=Lifetime(4 * 3600))
    seen = Situation(offerings=(mortal,))
    seen.node(mortal, kind="three hours left")
    seen.plan(after_s=3600)
    seen.wait(jobs(1, on=(mortal,)))
    assert bought(seen.plan()) == {"free": 1}
