"""Tokens, retirement and a lost state directory, in one pool. The tests run in order."""

import json
import shutil
from types import SimpleNamespace

import pytest

from roost.hosts import credentials
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.state import StateDir
from roost.state.tokens import Issuer
from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, finish_undisturbed, group, machines, start_held_job

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

DOMAIN = "campus.roost.internal"
TOKEN = "/etc/condor/tokens.d/roost"


@pytest.fixture(scope="module")
def pool(module_network, tmp_path_factory):
    head, busy, off = (module_network.add(name) for name in ("head", "busy", "off"))
    base = HEAD + group("head", "manager submit", head)
    site = Site(
        module_network, tmp_path_factory.mktemp("keys"), base + group("workers", "execute", busy, off)
    )
    site.up()

    def up_with(*workers):
        name = "renamed" if "renamed" in site.text else "workers"
        site.write(base + group(name, "execute", *workers))
        return site.up().stderr

    state = StateDir(site.directory / ".roost")
    return SimpleNamespace(site=site, head=head, busy=busy, off=off, up_with=up_with, state=state)


def tokens(pool):
    return {
        t["id"]: t["state"] for t in json.loads(pool.site.roost("token", "--list", "--json").stdout)["tokens"]
    }


def is_refused(host):
    return "AUTHENTICATE" in host.run("condor_status", check=False).stderr


def test_a_workers_token_gets_no_other_and_no_name_of_another_group(pool):
    for daemon in ("collector", f"schedd -name {pool.head.name}", f"master -name {pool.head.name}"):
        for key in ("", "-key POOL"):
            done = pool.busy.run(f"condor_token_fetch -type {daemon} {key}", check=False)
            assert "eyJ" not in done.stdout and "Server " in done.stderr, done
    assert pool.head.run(f"condor_token_create -identity alice@{DOMAIN}").stdout.startswith("eyJ")

    for name, claimed in ((pool.head.name, "workers"), ("other", "head"), ("honest", "workers")):
        ad = f'MyType = "DaemonMaster"\nName = "{name}"\nRoostGroup = "{claimed}"\nTrial = true\n'
        pool.busy.run("condor_advertise UPDATE_MASTER_AD", input=ad)
    query = "condor_status -master -af Name -constraint Trial"
    assert wait_for(lambda: pool.busy.run(query).stdout.split(), "the last ad") == ["honest"]


def test_a_host_that_is_off_loses_a_shared_token_while_the_others_move_to_their_own(pool):
    # The first release gave all of a group's hosts one token.
    shared = Issuer(pool.state, DOMAIN).issue(worker_identity("workers", DOMAIN), WORKER_RIGHTS)
    credentials.Register().write(pool.state)
    pool.head.run("rm /var/lib/roost/host/tokens.json")
    credentials.register(pool.state, shared, "workers", "up")
    for host in (pool.busy, pool.off):
        host.write(TOKEN, shared + "\n", mode=0o600)
    job = start_held_job(pool.head, pool.busy)
    pool.off.kill()

    assert "Its token is revoked" in pool.up_with(pool.busy)

    pool.off.boot()
    wait_for(lambda: is_refused(pool.off), "the returning host to be refused")
    wait_for(lambda: machines(pool.head) == {pool.busy.name}, "only the listed host to be in the pool")
    assert pool.busy.read(TOKEN).strip() != shared
    finish_undisturbed(pool.head, pool.busy, job)


def test_a_lost_key_and_the_revocations_come_back_from_the_manager(pool):
    key, before, held = (pool.state.secrets / "POOL").read_bytes(), tokens(pool), pool.busy.read(TOKEN)
    identity = (pool.state.root / "pool.json").read_text()
    shutil.rmtree(pool.state.root)
    pool.state.secrets.mkdir(parents=True)
    (pool.state.root / "pool.json").write_text(identity)
    (pool.state.secrets / "POOL").write_text("another pool's key")
    assert "is not the signing key that the managers have" in pool.site.up(check=False).stderr
    (pool.state.secrets / "POOL").unlink()

    assert "Recovered the pool's signing key and the record of 2 tokens" in pool.site.up().stderr

    assert (pool.state.secrets / "POOL").read_bytes() == key
    assert (tokens(pool), pool.busy.read(TOKEN)) == (before, held)
    assert (pool.state.root / ".gitignore").read_text() == "*\n"
    assert is_refused(pool.off)

    # A manager that the first release configured has the revocations, and no list.
    pool.head.run("rm /var/lib/roost/host/tokens.json")
    (pool.state.root / "tokens.json").write_text("{}")
    pool.site.up()
    assert {i for i, state in before.items() if state == "revoked"} <= credentials.Register.read(
        pool.state
    ).revoked
    assert is_refused(pool.off)


def test_a_host_that_moves_to_another_group_is_heard_under_it(pool):
    old = credentials.id_of(pool.busy.read(TOKEN).strip())
    pool.site.write(pool.site.text.replace("groups.workers", "groups.renamed"))

    assert "restart HTCondor" in pool.site.up().stdout

    query = "condor_status -af RoostGroup"
    wait_for(lambda: pool.head.run(query, check=False).stdout == "renamed\n", "the new group")
    assert tokens(pool)[old] == "revoked"


def test_a_busy_host_drains_can_be_put_back_and_leaves_when_it_is_empty(pool):
    def draining():
        return pool.head.run("condor_status -af Draining -constraint PartitionableSlot").stdout == "true\n"

    job, held = start_held_job(pool.head, pool.busy), pool.busy.read(TOKEN).strip()
    assert "drained" in pool.up_with()
    wait_for(draining, "the drain")
    assert "takes jobs again" in pool.up_with(pool.busy)
    wait_for(lambda: not draining(), "the drain to end")
    pool.busy.run("! systemctl -q is-active roost-leave")
    pool.up_with()
    assert "drained" in pool.up_with()

    finish_undisturbed(pool.head, pool.busy, job)

    wait_for(
        lambda: pool.busy.run("test -e /usr/local/sbin/roost-host", check=False).returncode, "it to leave"
    )
    pool.up_with()
    assert tokens(pool)[credentials.id_of(held)] == "revoked"
