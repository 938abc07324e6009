from dataclasses import replace

import pytest

from roost.condor.activity import Activity
from roost.controller.act import Action
from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.errors import ProviderUnavailable
from roost.model.pool_view import DaemonFault, NodeState, PoolView, Queue, Unavailable
from roost.model.snapshot import Phase, Record
from roost.model.supply import Failure, FailureKind, InstanceState
from roost.monitor import decisions
from roost.monitor.picture import paint
from roost.simulator.batch import Habits
from roost.simulator.run import Conditions, World
from tests.web.scenes import DESKTOPS, OFFERING, claim, instance, launch, node, pool, tick


def status(seen, more=""):
    return paint(pool(more), seen).as_json()


def states(seen, more=""):
    return {each["name"]: each["state"] for each in status(seen, more)["nodes"]}


def record(phase):
    return Record("cloud", OFFERING.key, 16, 0.2, 0, phase, 0)


def test_a_node_that_failed_to_boot_is_shown_with_its_last_lines():
    failure = Failure(FailureKind.BOOT, "no working GPU driver")
    stopped = replace(instance("cloud-a"), state=InstanceState.STOPPED, failure=failure)
    [entry] = [each for each in status(tick(instances=[stopped]))["nodes"] if each["name"] == "cloud-a"]
    assert entry["note"] == "its machine failed to boot: no working GPU driver"


def test_totals_keep_busy_free_closed_and_booting_cores_apart():
    nodes = (
        node("cloud-a", claim("ann", 4), claim("bo", 6)),
        node("cloud-b", claim("ann"), state=NodeState.DRAINING),
    )
    seen = status(tick(*nodes, instances=[instance(f"cloud-{n}") for n in "abc"], idle=7, held=2))
    assert seen["cpus"] == {"total": 32, "busy": 11, "free": 6, "booting": 16, "elastic": 48, "limit": 30_000}
    assert seen["jobs"] == {"idle": 7, "running": 3, "held": 2}
    assert seen["cost_per_hour"] == 0.6
    assert [(user["name"], user["running"], user["cpus"]) for user in seen["users"]] == [
        ("bo", 1, 6),
        ("ann", 2, 5),
    ]


@pytest.mark.parametrize(
    ("machine", "phase", "state", "cost"),
    [
        (InstanceState.STARTING, Phase.BOOTING, "booting", 0.2),
        (InstanceState.RUNNING, None, "booting", 0.2),
        (None, Phase.REQUESTED, "booting", 0.2),
        (InstanceState.RUNNING, Phase.SILENT, "missing", 0.2),
        (InstanceState.RUNNING, Phase.LEAVING, "stopping", 0.2),
        (InstanceState.STOPPED, Phase.BUSY, "stopping", 0),
        (InstanceState.FAILED, Phase.BOOTING, None, 0),
        (None, Phase.LEAVING, None, 0),
    ],
)
def test_a_machine_with_no_ad(machine, phase, state, cost):
    seen = tick(
        instances=[instance("cloud-a", machine)] if machine else [],
        records={"cloud-a": record(phase)} if phase else {},
    )
    assert (states(seen).get("cloud-a"), status(seen)["cost_per_hour"]) == (state, cost)


def test_nodes_show_on_the_tick_that_starts_them():
    assert states(tick(actions=[launch(2)])) == {"cloud-new0": "booting", "cloud-new1": "booting"}
    assert states(tick(actions=[launch(2, failure="none left")])) == {}


def test_an_ad_that_outlives_its_machine_is_no_room():
    seen = tick(node("cloud-a"), instances=[])
    assert states(seen) == {"cloud-a": "stopping"}
    assert status(seen)["cpus"]["free"] == 0


def test_a_listed_host_is_missing_until_it_advertises_under_either_name():
    seen = tick(node("lab001.example.org"), node("LAB002", state=NodeState.OWNER))
    assert states(seen, DESKTOPS.format(3)) == {
        "lab001.example.org": "idle",
        "LAB002": "owner",
        "lab003.example.org": "missing",
    }
    assert {each["group"] for each in status(seen, DESKTOPS.format(3))["nodes"]} == {"desktops"}


def test_a_failed_startd_offers_nothing_whatever_its_last_ad_says():
    names = ("lab001.example.org", "lab002", "joined.example.org")
    faults = [DaemonFault(name, "startd", "keeps crashing", "no EXECUTE") for name in names]
    seen = paint(pool(DESKTOPS.format(2)), tick(node(names[0], claim("ann"))), faults=faults).as_json()
    note = "its startd keeps crashing: no EXECUTE"
    assert [(each["state"], each["note"]) for each in seen["nodes"]] == [("missing", note)] * 3
    assert (seen["cpus"]["total"], seen["cpus"]["busy"]) == (0, 0)


def test_an_ad_cannot_invent_a_group():
    assert status(tick(replace(node("stranger"), group="made-up")))["nodes"][0]["group"] is None


def test_without_htcondor_counts_are_unknown_and_machines_still_cost():
    seen = status(tick(instances=[instance("cloud-a")], view=Unavailable("no collector")))
    assert (seen["up"], seen["jobs"]["idle"], seen["cpus"]["busy"]) == (False, None, None)
    assert (seen["nodes"][0]["state"], seen["cost_per_hour"]) == ("unknown", 0.2)
    assert seen["unavailable"] == [{"source": "HTCondor", "reason": "no collector"}]


def test_without_the_provider_cost_is_unknown_and_nodes_stay_as_they_advertise():
    seen = tick(node("cloud-a"), node("cloud-b", claim("ann")), supply=Unavailable("503"))
    assert states(seen) == {"cloud-a": "idle", "cloud-b": "busy"}
    assert status(seen)["cost_per_hour"] is None
    assert paint(pool(), seen).sample is None


def test_a_silent_queue_is_named_and_is_never_an_empty_one():
    silent = {"b": Unavailable("timed out")}
    assert status(tick(view=PoolView(silent_queues=silent)))["jobs"]["idle"] is None
    partly = status(tick(view=PoolView(queues=(Queue("a", idle=3),), silent_queues=silent)))
    assert (partly["jobs"]["idle"], partly["unavailable"][0]["source"]) == (3, "queue b")


def test_users_keep_their_claims_and_have_no_false_zeros_while_the_queue_is_silent():
    view = PoolView((node("cloud-a", claim("ann")),), silent_queues={"b": Unavailable("timed out")})
    (user,) = paint(pool(), tick(view=view), Activity([], {}, {})).summary["users"]
    assert (user["running"], user["idle"], user["held"]) == (1, None, None)


def test_like_actions_are_one_decision():
    removals = [Action("remove", name, "idle", (name,)) for name in "abc"]
    kept = Action("remove", "d", "idle", ("d",), "it has a job")
    made = decisions.of_tick(tick(actions=[launch(2, "jobs wait"), *removals, kept]))
    assert [each[1:] for each in made] == [
        ("launch", "Started 2 \N{MULTIPLICATION SIGN} n2-standard-16 in us-east1-b", "jobs wait"),
        ("remove", "Removed 3 nodes", "idle"),
        ("failure", "Kept d", "it has a job"),
    ]


def test_an_outdated_machine_costs_what_it_was_bought_for():
    old = replace(instance("cloud-a"), config="before")
    seen = status(
        tick(
            instances=[old], records={"cloud-a": Record("cloud", OFFERING.key, 32, 0.9, 0, Phase.BOOTING, 0)}
        )
    )
    assert (seen["cost_per_hour"], seen["cpus"]["elastic"]) == (0.9, 32)


def test_a_quota_that_cannot_be_read_is_named():
    def quotas():
        raise ProviderUnavailable("503")

    world = World(pool(), [OFFERING], [], Conditions(Habits()))
    world.provider.quotas = quotas
    seen = Controller(pool(), world.batch, {"google": world.provider}, Store(None)).tick()
    assert status(seen)["unavailable"] == [{"source": "quota of google", "reason": "503"}]
