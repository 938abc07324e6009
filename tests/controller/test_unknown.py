"""What could not be learned is never taken for nothing."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from roost.condor import lost
from roost.condor.activity import Activity, Finished
from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.inquiry import PlainAd
from roost.condor.knobs import NO_CONFIG
from roost.condor.survey import Survey
from roost.controller.act import Actor
from roost.controller.lost import LostNodes
from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.doctor.host.pool import absent_hosts
from roost.errors import BatchUnavailable, PoolFileError, RoostError
from roost.model.plan import Reopening
from roost.model.pool_view import PoolView, Queue, Unavailable
from roost.model.resources import Resources
from roost.model.snapshot import Memory, Override
from roost.monitor import decisions, usage
from roost.monitor.picture import paint
from roost.providers import kinds
from roost.providers.gce import naming
from roost.simulator.batch import Habits
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, World
from roost.state import StateDir
from roost.state.tokens import Issuer
from tests.planner.situations import LARGE, pool
from tests.web import scenes

SILENT = {"ap": Unavailable("timed out")}


class Scripted:
    """In place of the bindings' process: answers by the function, and notes the calls."""

    def __init__(self, answer):
        self.answer, self.calls = answer, []

    def call(self, function, *arguments, timeout=None):
        self.calls.append((function, *arguments))
        return self.answer


def world_with_a_job():
    return World(pool(), [LARGE], [LoggedJob(0, 20, Resources(16))], Conditions(Habits(), boot_s=5))


def controller_of(world, store):
    world.clock.advance(world.clock.now + 10)
    return Controller(pool(), world.batch, {"cloud": world.provider}, store, world.clock)


def batch_with(submit, tmp_path):
    text = scenes.TEXT.replace('["manager", "submit"]', '["manager"]')
    text += f"[groups.ap]\nroles = 'submit'\n{submit}"
    described = kinds.parse(text, Path("pool.toml"))
    return CondorBatch(Client(), described, StateDir(tmp_path, described.name)), described


def test_no_node_is_vacant_until_every_submit_vm_has_been_asked(tmp_path):
    submit = 'provider = "google"\nsize.max = 3\n'
    submit += 'machines = [{ type = "n2-standard-4" }]\ngce.zones = ["us-east1-b"]'
    batch, described = batch_with(submit, tmp_path)
    made = [vm.host for vm in naming.fixed_vms(described, "0" * 8)]
    batch.bindings = Scripted((set(), made[:1]))
    with pytest.raises(BatchUnavailable, match="2 of 3 schedds"):
        batch.occupied(["cloud-a"])
    batch.bindings = Scripted((set(), made))
    assert not batch.occupied(["cloud-a"])


def test_a_submit_host_that_joined_by_itself_is_missed_too(tmp_path):
    batch, _ = batch_with("hosts = []", tmp_path)
    batch.bindings = Scripted((set(), ["ap1", "ap2"]))
    assert not batch.occupied(["cloud-a"])
    batch.bindings = Scripted((set(), ["ap1"]))
    with pytest.raises(BatchUnavailable, match="ap2"):
        batch.occupied(["cloud-a"])


@pytest.mark.parametrize("silent_in_the_tick", [True, False])
def test_a_lost_node_stays_listed_while_its_schedd_is_silent(silent_in_the_tick):
    bindings, provider = (
        Scripted((Counter({"cloud-abcd1234.example.org": 2}), {})),
        world_with_a_job().provider,
    )
    nodes = LostNodes(scenes.pool(), "id", bindings, {"google": provider})
    running = PoolView(queues=(Queue("ap", running=2),))

    def listed(view):
        nodes.follow(scenes.tick(view=view).snapshot)
        return [call[2] for call in bindings.calls if call[0] is lost.announce][-1]

    assert listed(running) == ["cloud-abcd1234"]
    bindings.answer = Counter(), SILENT
    assert listed(PoolView(silent_queues=SILENT) if silent_in_the_tick else running) == ["cloud-abcd1234"]
    bindings.answer = Counter(), {}
    assert listed(running) == []


def test_a_queue_that_could_not_be_read_by_user_is_shown_as_unavailable():
    seen = scenes.tick(scenes.node("cloud-a", scenes.claim("ann")))
    status = paint(scenes.pool(), seen, Activity([], {}, {}, SILENT)).summary
    assert status["unavailable"] == [{"source": "queue ap", "reason": "timed out"}]
    assert status["users"][0]["held"] is None


def test_a_locked_database_holds_the_controller_still(tmp_path, monkeypatch):
    path, world = tmp_path / "state.db", world_with_a_job()
    Store(path).set_override("a", Override(paused=True, at=1))
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: connect(*given, **named | {"timeout": 0}))
    with closing(connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        controller = controller_of(world, Store(path))
        for tick in (controller.tick(), controller_of(world, Store(path, readonly=True)).preview()):
            assert not tick.plan.launches
            assert "database is locked" in tick.plan.holds[0]
    assert (controller.tick().plan.holds, world.provider.machines) == (("a is paused",), {})


def test_a_drain_that_was_not_cancelled_is_not_called_reopened():
    actor = Actor(world_with_a_job().batch, {}, Store(None), Memory(), 0)
    actor.reopen([Reopening(scenes.node("cloud-gone"), "jobs wait")])
    (decision,) = decisions.of_tick(scenes.tick(actions=actor.actions))
    assert (decision.summary, decision.reason) == ("Could not reopen cloud-gone", "it does not answer")


@pytest.mark.parametrize("call", ["offerings", "instances", "quotas", "launch", "delete", "maintain"])
def test_a_file_that_a_provider_lacks_does_not_end_the_tick(call):
    def lacking(*_):
        raise PoolFileError("htcondor.worker_token_file: token: No such file or directory")

    world, store = world_with_a_job(), Store(None)
    setattr(world.provider, call, lacking)
    ticks = [controller_of(world, store).tick() for _ in range(12)]
    assert any("worker_token_file" in str((t.actions, t.troubles, t.plan.holds)) for t in ticks)


def test_a_supplied_worker_token_that_has_gone_is_named(tmp_path):
    state = StateDir(tmp_path, "test")
    state.secrets.mkdir()
    (state.secrets / "given-worker.token").symlink_to(tmp_path / "moved.token")
    with pytest.raises(RoostError, match=r"worker_token_file: cannot read .*moved\.token"):
        Issuer(state, "example.org").worker_token("workers")


def test_any_failure_in_the_bindings_is_unavailable():
    with Bindings(Client(NO_CONFIG)) as bindings:
        with pytest.raises(BatchUnavailable, match="cannot be read: ValueError"):
            bindings.call(int, "junk")
        assert bindings.call(int, "7") == 7


class TestHostsWithOneFirstLabel:
    POOL = scenes.pool(
        '[groups.bio]\nroles = "execute"\nhosts = ["n1.bio.example.org"]\n'
        '[groups.phys]\nroles = "execute"\nhosts = ["n1.phys.example.org"]\n'
    )

    def test_doctor_misses_the_one_that_is_absent(self):
        masters = tuple(PlainAd({"machine": name}) for name in ("head", "N1.bio.example.org"))
        (finding,) = absent_hosts(Survey(masters), self.POOL)
        assert "n1.phys.example.org" in finding.message

    def test_a_stranger_does_not_stand_in_for_either(self):
        nodes = paint(self.POOL, scenes.tick(scenes.node("n1.chem.example.org"), scenes.node("n1"))).nodes
        states = {node.group: node.state for node in nodes}
        assert states == {None: "idle", "bio": "missing", "phys": "missing"}

    def test_a_job_counts_for_the_group_where_it_ran(self):
        job = Finished("ann", "n1.bio.example.org", 0, 0, 0)
        jobs = [job, job._replace(host="n1.phys.example.org")]
        assert [key.group for key, _ in usage.of_jobs(self.POOL, jobs, 1)] == ["bio", "phys"]
