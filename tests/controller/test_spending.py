"""What has been spent outlives the controller, its database and its manager."""

import json
import random
from pathlib import Path

import pytest

from roost.controller.leadership import Leadership
from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.model.resources import Resources
from roost.monitor.picture import paint
from roost.providers import kinds
from roost.simulator import setting
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, World, simulate

POOL = """
schema = 1
name = "test"
htcondor.collectors = ["cm.example.org"]
providers.cloud = {{ type = "gce", project = "simulated" }}
limits = {{ max_cost_per_day = {cap}, over_budget = "{over}" }}
[groups.workers]
roles = ["execute"]
provider = "cloud"
size.max = 100
gce.zones = ["us-east1-b"]
machines = [{{ type = "node", cpus = 4, memory = "16GiB", price = 0.25 }}]
"""


def scene(cap, over, jobs, run_s):
    pool = kinds.parse(POOL.format(cap=cap, over=over), Path("pool.toml"))
    log = [LoggedJob(0, run_s, Resources(1, 2048))] * jobs
    return pool, setting.declared_offerings(pool), log, Conditions(setting.habits(pool))


def tick(world, pool, store, after_s=0):
    world.clock.advance(world.clock.now + after_s)
    providers = {setting.PROVIDER: world.provider}
    return Controller(pool, world.batch, providers, store, world.clock, rng=random.Random(after_s)).tick()


@pytest.fixture
def spent(tmp_path):
    """A pool that has run one node for an hour, and has none now."""
    pool, *rest = scene(6, "finish", 4, 3000)
    world, store = World(pool, *rest), Store(tmp_path / "state.db")
    for after_s in (0, 100, 3400, 100, 0):
        last = tick(world, pool, store, after_s)
    assert (world.provider.cost, world.provider.machines) == (0.25, {})
    assert paint(pool, last).summary["budgets"] == [
        {
            "period": "day",
            "limit": 6,
            "spent": 0.25,
            "left": 5.75,
            "forecast": 0.25,
            "renews": 86_400,
            "assumed": False,
        }
    ]
    return world, pool, store


@pytest.mark.parametrize(
    ("deleted", "damaged", "amount"),
    [
        ((), (), 0.25),
        (("state.db",), (), 0.25),
        ((), ("state.db",), 0.25),
        ((), ("spending.json",), 0.25),
        (("state.db",), ("spending.json",), 6),
    ],
)
def test_a_new_controller_knows_what_was_spent_or_assumes_the_worst(
    spent, tmp_path, deleted, damaged, amount
):
    world, pool, _ = spent
    for name in deleted:
        (tmp_path / name).unlink()
    for name in damaged:
        (tmp_path / name).write_bytes(b"\xff" * 5000)
    assert tick(world, pool, Store(tmp_path / "state.db"), 60).plan.balances[0].spent == pytest.approx(amount)


def test_another_manager_takes_the_figures_over(spent):
    world, pool, store = spent
    standby = Leadership.__new__(Leadership)
    standby._store = Store(None)
    for spending in (None, store.memory().spending, ["nonsense"]):
        standby._adopt("cm1", json.loads(json.dumps({"format": 1, "overrides": {}, "spending": spending})))
    assert tick(world, pool, standby._store, 60).plan.balances[0].spent == pytest.approx(0.25)


def test_the_time_after_a_down_is_not_charged(tmp_path):
    pool, *rest = scene(6, "finish", 4, 3000)
    world, path = World(pool, *rest), tmp_path / "state.db"
    tick(world, pool, Store(path))
    world.clock.advance(3600)
    world.provider.delete(world.provider.instances())
    Store(path).stop_meter(3600)
    assert tick(world, pool, Store(path), 36_000).plan.balances[0].spent == pytest.approx(0.25)


@pytest.mark.parametrize("over", ["finish", "evict"])
def test_work_that_costs_three_budgets_ends_with_no_day_over(over):
    outcome = simulate(*scene(6, over, 96, 10_000))
    assert (outcome.finished, outcome.evictions) == (96, 0)
    assert len(outcome.cost_by_day) >= 3
    assert max(outcome.cost_by_day) <= 6
    assert sum(outcome.cost_by_day) == pytest.approx(outcome.cost)
    assert outcome.cost < 1.2 * outcome.ideal_cost


def test_only_evict_stops_a_job_that_outlasts_the_budget():
    finish, evict = (simulate(*scene(0.1, over, 1, 2000)) for over in ("finish", "evict"))
    assert (finish.finished, finish.evictions, finish.cost > 0.1) == (1, 0, True)
    assert (evict.finished, evict.evictions > 0) == (0, True)
    assert 0.09 < max(evict.cost_by_day) <= 0.1
