"""The provider by itself, on real Slurm. Its nodes run the site's HTCondor, and have no manager to join."""

import signal
from dataclasses import replace

import pytest

from roost import engine
from roost.errors import OutOfQuota, ProviderRefused, ProviderUnavailable
from roost.model.supply import InstanceState
from roost.places.listener import SILENT
from roost.places.place import UpRequest
from roost.providers.slurm.provider import cancel
from roost.state.tokens import Issuer
from roost.state.wiring import record
from tests.providers.slurm.cluster import Slurm
from tests.support.pools import Pools
from tests.support.provider_contract import ProviderContract, launch, listed
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios
CLOSED = 'partition = "closed"'


@pytest.fixture
def make(slurm, tmp_path_factory):
    def make(request="", cluster=slurm, size='cpus = 1, memory = "1GiB"', set_up=True, tick="1s"):
        group, site = cluster.group(size=size, slurm=request), f'htcondor = "{engine.require().prefix}"'
        text = cluster.pool_text(group, provider=site).replace('tick = "1s"', f'tick = "{tick}"')
        context = Pools(tmp_path_factory).write(text).context
        context.state.create()
        Issuer(context.state, context.pool.domain).create_key()
        record(context.state, ["127.0.0.1:1"])
        if set_up:
            context.drivers["slurm"].place(SILENT).apply(UpRequest())
        return context.providers["hpc"]

    yield make
    slurm.tool("scancel", "--me")


class TestSlurmProvider(ProviderContract):
    @pytest.fixture
    def provider(self, make):
        return make()

    @pytest.fixture
    def stranger(self, make):
        return make()


def submit(provider, *nodes):
    provider.launch(provider.offerings()[0], [f"borrowed-{node}" for node in nodes])


def await_state(provider, state):
    return wait_until(lambda: [each for each in provider.instances() if each.state is state], state)


def test_a_queued_one_is_withdrawn_and_one_that_has_just_started_is_not(slurm, make):
    provider = make()
    [node] = launch(provider, "started")
    provider.delete([replace(listed(provider)[node], state=InstanceState.QUEUED)])
    assert list(slurm.jobs(node).values()) == ["RUNNING"] and list(listed(provider)) == [node]

    provider = make(CLOSED)
    submit(provider, "waits")
    provider.delete(await_state(provider, InstanceState.QUEUED))
    assert not slurm.jobs("borrowed-waits") and not listed(provider)
    wait_until(lambda: not provider.instances(), "it to leave the list")


def test_a_queued_one_is_not_granted_the_room_of_one_that_is_deleted_with_it(slurm, make, monkeypatch):
    provider = make(size='cpus = 16, memory = "1GiB"')
    launch(provider, "first")
    submit(provider, "next")
    await_state(provider, InstanceState.QUEUED)
    [queued] = slurm.jobs("borrowed-next")

    def cancel_as_slurm_schedules(cluster, doomed):
        cancel(cluster, doomed)
        wait_until(lambda: slurm.jobs().get(queued) != "PENDING", "Slurm to hand the room on")

    monkeypatch.setattr("roost.providers.slurm.provider.cancel", cancel_as_slurm_schedules)
    provider.delete(provider.instances())
    assert slurm.tool("squeue", "-t", "all", "-hj", queued, "-o", "%T:%N") == "CANCELLED:"


def test_one_that_ends_by_itself_is_reported_until_it_is_deleted(slurm, make):
    provider = make()
    [node] = launch(provider, "ends")
    slurm.tool("scancel", *slurm.jobs(node))
    provider.delete(await_state(provider, InstanceState.STOPPED))
    wait_until(lambda: not provider.instances(), "it to leave the list")


def test_the_same_users_jobs_with_similar_names_are_not_ours(slurm, make):
    provider = make(CLOSED)
    submit(provider, "alike")
    name = slurm.tool("squeue", "-hj", *slurm.jobs("borrowed-alike"), "-o", "%j")
    others = {
        slurm.tool("sbatch", "--parsable", "-p", "closed", "-J", similar, "--wrap=true")
        for similar in (f"my-{name}", f"{name}2", f"{name}|x", "borrowed-alike")
    }
    provider.delete(wait_until(lambda: [i for i in provider.instances() if "PartitionDown" in i.reason]))
    assert set(slurm.jobs("borrowed-alike")) == others


@pytest.mark.parametrize(
    ("more", "key"),
    [
        ({"request": 'time = "11h"'}, "slurm.time"),
        ({"size": 'cpus = 17, memory = "1GiB"'}, "machines (cpus)"),
    ],
)
def test_one_that_can_never_start_fails_with_the_key_to_change(slurm, make, more, key):
    provider = make(**more)
    submit(provider, "never")
    [failed] = await_state(provider, InstanceState.FAILED)
    assert key in failed.failure.detail.partition("change groups.borrowed.")[2].split(", or ")
    provider.delete([failed])
    assert not slurm.jobs("borrowed-never")


def test_a_refusal_says_what_to_do(make):
    with pytest.raises(ProviderRefused, match=r"groups\.borrowed\.slurm\.partition"):
        submit(make('partition = "nowhere"'), "refused")
    with pytest.raises(ProviderRefused, match="run `roost up`"):
        submit(make(set_up=False), "refused")


def test_an_sbatch_that_timed_out_leaves_one_allocation(slurm, make):
    provider = make(CLOSED, tick="5s")
    assert not provider.instances()
    slurm.signal("slurmctld", signal.SIGSTOP)
    try:
        with pytest.raises(ProviderUnavailable, match="sbatch"):
            submit(provider, "late")
    finally:
        slurm.signal("slurmctld", signal.SIGCONT)
    [first] = wait_until(lambda: slurm.jobs("borrowed-late"), "the job that seemed to have failed")
    submit(provider, "late")
    assert list(slurm.jobs("borrowed-late")) == [first]

    name = slurm.tool("squeue", "-hj", first, "-o", "%j")
    slurm.tool("sbatch", "-p", "closed", "-J", name, "--wrap=true")  # As one that arrived later still.
    wait_until(lambda: provider.maintain() or list(slurm.jobs("borrowed-late")) == [first], "one to go")
    assert [each.state for each in provider.instances()] == [InstanceState.QUEUED]


def test_the_sites_limit_is_a_back_off_and_keeps_what_was_submitted(make):
    with Slurm("MaxJobCount=3") as small:
        provider = make(CLOSED, small)
        with pytest.raises(OutOfQuota):
            submit(provider, "a", "b", "c", "d", "e")
        assert 0 < len(provider.instances()) == len(small.jobs()) < 5


def test_the_token_is_renewed_while_an_allocation_waits(slurm, make):
    provider = make(CLOSED)
    submit(provider, "patient")
    token = max(slurm.home.glob("roost/*/tokens/borrowed"), key=lambda path: path.stat().st_mtime)
    first = token.read_text()
    provider.maintain()
    assert token.read_text() != first and token.stat().st_mode & 0o777 == 0o600


def test_a_node_that_cannot_start_says_why(slurm, make):
    provider = make(CLOSED)
    submit(provider, "blind")
    for token in slurm.home.glob("roost/*/tokens/borrowed"):
        token.unlink()
    slurm.tool("scontrol", "update", f"JobId={next(iter(slurm.jobs('borrowed-blind')))}", "Partition=main")
    wait_until(lambda: any("does not see" in each.boot_failure for each in provider.instances()), "its words")
