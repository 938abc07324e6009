"""Closed nodes, black holes, and drains that make room."""

import functools
import random
from dataclasses import replace
from pathlib import Path

import pytest

from roost.model.job_outcome import JobOutcome
from roost.model.pool_view import UNCHECKED, Claim, Node, NodeState, Standing
from roost.model.protocols import BLACK_HOLE, ON_SUSPICION
from roost.model.resources import Resources
from roost.providers import kinds
from tests.planner.situations import GIB, LARGE, NOW, Situation, bought, jobs, pool, removed, unmet

SICK = {"state": NodeState.CLOSED, "free": Resources(), "closed": "its health check failed: no /data"}


@functools.cache
def campus(more=""):
    text = f"""
        schema = 1
        name = "test"
        jobs = {{ close_black_holes = true, drain_for_wide_jobs = true }}
        scheduling.accounting_groups.bio = {{ share = 1, users = ["ann"] }}
        groups.head = {{ roles = ["manager", "submit"], hosts = ["head"] }}
        [groups.lab]
        roles = ["execute"]
        hosts = []
        {more}
    """
    return kinds.parse(text, Path("pool.toml"))


def fixed_pool(*running, more="", **view):
    """A node n0, n1 and so on for each list of claims."""
    world = Situation(offerings=(), file=campus(more), **view)
    for number, claims in enumerate(running):
        occupy(world, f"n{number}", claims)
    return world


def occupy(world, name, claims):
    free = functools.reduce(Resources.minus, (claim.resources for claim in claims), LARGE.resources)
    state = NodeState.BUSY if claims else NodeState.IDLE
    node = Node(name, LARGE.resources, free, state, LARGE.key, group="lab", slot=f"slot1@{name}")
    if (before := world.nodes.get(name)) and before.drain_reason:
        node = replace(before, free=Resources())
    world.nodes[name] = replace(node, claims=tuple(claims))


def small(count, since=NOW, cpus=1, ranked=False):
    return [Claim("bob", Resources(cpus, 2 * GIB), since, ranked)] * count


def act(world, after_s=10):
    """The nodes closed and reopened, as the controller would."""
    plan = world.plan(after_s)
    for each in plan.reopenings:
        claims = world.nodes.pop(each.node.name).claims
        occupy(world, each.node.name, claims)
    for each in plan.closures:
        fault = each.reason if each.label.startswith(BLACK_HOLE) else ""
        state = NodeState.CLOSED if fault else NodeState.DRAINING
        world.nodes[each.node.name] = replace(
            each.node,
            state=state,
            free=Resources(),
            drain_reason=each.label,
            closed=fault,
            drain_began=world.now,
        )
    return [each.node.name for each in plan.closures], [each.node.name for each in plan.reopenings]


def test_a_paid_node_that_fails_its_check_is_no_supply_and_goes_when_it_is_empty():
    world = Situation(jobs(4))
    busy = world.node(used=Resources(1), jobs_started=3, **SICK)
    empty = world.node(jobs_started=3, **SICK)
    plan = world.plan()
    assert (bought(plan), removed(plan)) == ({"large": 1}, [empty])
    assert "no /data" in plan.removals[0].reason and busy in plan.memory.records


def test_a_node_boots_until_its_first_check_and_one_that_fails_it_rests_its_type():
    world = Situation(jobs(4))
    name = world.node(**{**SICK, "closed": UNCHECKED})
    assert not world.plan(5).acts
    world.node(name=name, **SICK)
    plan = world.plan(5)
    assert (bought(plan), removed(plan), unmet(plan)) == ({}, [name], {"not-joining": 4})
    assert "no /data" in plan.shortfalls[0].detail


def runs(host, numbers, failed, seconds=1, sweep="s"):
    """Jobs start in the order of their numbers."""
    return [JobOutcome(host, "ann", sweep, (1, n), NOW + n, NOW + n + seconds, failed) for n in numbers]


@pytest.mark.parametrize(
    ("outcomes", "closed"),
    [
        pytest.param(
            runs("n0", range(1, 40, 2), True) + runs("n1", [2, 8, 20], False), ["n0"], id="black hole"
        ),
        pytest.param(
            runs("n0", range(9), False) + runs("n0", range(9, 50, 2), True) + runs("n1", [12, 18, 20], False),
            ["n0"],
            id="it broke on the way",
        ),
        pytest.param(
            runs("n0", range(1, 40, 2), True) + runs("n1", [2, 8, 20], None, 700), ["n0"], id="long jobs"
        ),
        pytest.param(
            runs("n0", range(1, 60, 3), True)
            + runs("n1", range(2, 60, 3), True)
            + runs("n2", [3, 9, 30], False),
            ["n0", "n1"],
            id="two of them",
        ),
        pytest.param(
            runs("n0", range(0, 60, 2), True) + runs("n1", range(1, 60, 2), True), [], id="all fail"
        ),
        pytest.param(runs("n0", range(60), True) + runs("n1", range(60), False, sweep="t"), [], id="pinned"),
        pytest.param(
            runs("n0", [0, 1], False) + runs("n1", range(2, 9), False) + runs("n0", range(9, 60), True),
            [],
            id="broken from some job on",
        ),
        pytest.param(
            runs("n0", [0], False) + runs("n0", range(9, 60), True) + runs("n1", range(60, 70), False),
            [],
            id="broken in the middle",
        ),
        pytest.param(
            runs("n0", range(0, 60, 3), True)
            + runs("n0", range(1, 60, 3), None)
            + runs("n1", range(2, 60, 3), False),
            [],
            id="failures end first",
        ),
    ],
)
def test_only_a_node_that_fails_what_succeeds_elsewhere_is_closed(outcomes, closed):
    world = fixed_pool([], [], [], [], outcomes=outcomes)
    world.wait(jobs(100))
    assert act(world, 100) == (closed, [])
    assert all(world.nodes[name].drain_reason.startswith(f"{BLACK_HOLE}: it failed") for name in closed)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6])
def test_a_sweep_that_fails_at_random_closes_nothing(rate):
    rng = random.Random(1)
    outcomes = [runs(f"n{rng.randrange(4)}", [n], rng.random() < rate)[0] for n in range(1500)]
    for seen in range(10, 1500, 30):
        world = fixed_pool([], [], [], [], outcomes=outcomes[:seen])
        world.wait(jobs(100))
        assert act(world) == ([], [])


def test_no_more_than_half_of_the_pool_is_closed_and_a_reopened_node_is_forgiven():
    failing = [run for n in range(3) for run in runs(f"n{n}", range(n, 80, 4), True)]
    world = fixed_pool([], [], [], [], outcomes=failing + runs("n3", range(3, 80, 4), False))
    assert act(world) == (["n0", "n1"], [])
    assert "n2 fails jobs" in world.plan().holds[0]
    del world.nodes["n0"]
    occupy(world, "n0", [])
    world.nodes["n0"] = replace(world.nodes["n0"], drain_ended=NOW + 100)
    assert act(world) == (["n2"], [])


@pytest.mark.parametrize(
    ("later", "after_s", "then"),
    [
        ([], 10, ([], [])),
        ([], 1000, ([], ["n0"])),
        ([True], 10, ([], ["n0"])),
        ([False], 10, (["n0"], ["n0"])),
    ],
)
def test_a_suspect_is_paused_until_the_next_jobs_settle_it(later, after_s, then):
    world = fixed_pool([], [], outcomes=runs("n1", range(4), None, 60) + runs("n0", range(4, 30), True))
    assert act(world) == ([], []), "no job is left to save"
    world.wait(jobs(100))
    assert act(world) == (["n0"], []) and world.nodes["n0"].drain_reason.startswith(ON_SUSPICION)
    world.view["outcomes"] += [runs("n1", [30], failed)[0] for failed in later]
    assert act(world, after_s) == then


def test_the_emptiest_node_is_drained_for_a_wide_job_until_it_has_room():
    world = fixed_pool(small(16), small(12), *[small(16)] * 6)
    world.wait(jobs(2, cpus=8), jobs(500))
    assert act(world) == (["n1"], [])
    occupy(world, "n1", small(9))
    assert act(world) == ([], [])
    occupy(world, "n1", small(8))
    assert act(world) == ([], ["n1"])

    world.wait(jobs(1, cpus=8), jobs(500))
    occupy(world, "n1", small(16))
    assert act(world) == ([], []), "the job did not take the room, so its size rests"
    occupy(world, "n1", small(8) + small(1, world.now, cpus=8))
    assert act(world) == (["n0"], [])
    world.wait(jobs(500))
    assert act(world) == ([], ["n0"])


def test_drains_for_wide_jobs_are_bounded_and_heed_people_and_fair_share():
    world = fixed_pool(*[small(16)] * 8)
    world.wait(jobs(500))
    assert act(world) == ([], [])
    world.nodes["n0"] = replace(world.nodes["n0"], state=NodeState.DRAINING, drain_reason="new fan")
    world.wait(jobs(50, cpus=16), jobs(500, user="bob"))
    world.view["standings"] = {"ann": Standing(9000, 16), "bob": Standing(1000, 112)}
    assert act(world) == ([], [])
    world.view["standings"] = {"ann": Standing(1000, 16), "bob": Standing(1000, 112)}
    assert [act(world), act(world)] == [(["n1", "n2"], []), ([], [])]


def test_a_full_elastic_group_is_drained_too_and_not_reopened_as_a_cancelled_removal():
    world = Situation(jobs(1, cpus=16), jobs(99), file=pool("jobs.drain_for_wide_jobs = true", "{ max = 1 }"))
    name = world.node(used=LARGE.resources, claims=tuple(small(16)))
    assert [act(world), act(world)] == [([name], []), ([], [])]


def test_an_owned_node_is_drained_only_for_its_owners_and_only_until_guests_may_be_evicted():
    world = fixed_pool(small(16), more='owners = ["bio"]\nguest_grace = "1m"')
    world.wait(jobs(1, cpus=8, user="eve@x", account="bio.eve@x"), jobs(1, user="ann@x", account="ann@x"))
    assert act(world) == ([], [])
    world.wait(jobs(1, user="ann@x", account="bio.ann@x"))
    assert [act(world), act(world), act(world, 60), act(world)] == [
        (["n0"], []),
        ([], []),
        ([], ["n0"]),
        ([], []),
    ]
