"""What a worker's token cannot be used for, and what happens when the signing key is lost."""

import os
import subprocess

import pytest

from roost.state import write_file
from roost.state.tokens import Issuer
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

DOMAIN = "test.roost.internal"
OTHERS = """
[groups.workers-big]
roles = ["execute"]
provider = "here"
size = { max = 1 }
machines = [{ type = "big", cpus = 2, memory = "4GiB" }]
"""


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.up(pool_text().replace("max = 2", "min = 1, max = 1") + OTHERS)
    wait_until(lambda: pool.ads("condor_status"), "the worker to join")
    return pool


@pytest.fixture
def as_worker(pool, tmp_path):
    """Runs a tool with a token of the group `workers-big`."""
    write_file(tmp_path / "token", Issuer(pool.state, DOMAIN).worker_token("workers-big") + "\n")
    settings = {f"_CONDOR_SEC_TOKEN{kind}_DIRECTORY": str(tmp_path) for kind in ("", "_SYSTEM")}
    environment = {**os.environ, **settings, "CONDOR_CONFIG": str(pool.state.client_config)}

    def run(tool, *words, stdin=""):
        command = [pool.state.root / "bin" / tool, *words]
        return subprocess.run(
            command, env=environment, input=stdin, capture_output=True, text=True, timeout=90
        )

    return run


@pytest.mark.parametrize("key", [[], ["-key", "POOL"]])
@pytest.mark.parametrize("daemon", ["collector", "schedd", "negotiator"])
def test_no_daemon_trades_a_workers_token_for_another(as_worker, daemon, key):
    done = as_worker("condor_token_fetch", "-type", daemon, *key)

    assert "eyJ" not in done.stdout
    assert "Server " in done.stderr, "the daemon itself must have refused"
    assert as_worker("condor_status").returncode == 0


def test_a_request_for_a_token_is_refused_before_the_worker_can_approve_it(as_worker):
    done = as_worker("condor_token_request", "-identity", f"workers-big@workers.{DOMAIN}")

    assert "does not have a signing key" in done.stderr


@pytest.mark.parametrize("kind", ["startd", "master"])
def test_a_worker_speaks_only_for_its_own_group_and_names(pool, as_worker, kind):
    listing = ["condor_status", *(["-master"] if kind == "master" else []), "-constraint"]
    (real,) = wait_until(lambda: pool.ads(*listing, 'RoostGroup == "workers"'), "the worker's own ad")
    mine = f"workers-big-abc.{DOMAIN}"
    honest = {"Name": f"slot1@{mine}", "Machine": mine, "RoostGroup": "workers-big", "RoostPool": "none"}
    claims = [
        {"Name": "a@elsewhere", "RoostGroup": "workers"},
        {"Name": "b@elsewhere", "RoostGroup": None},
        {"Name": real["Name"]},
        {"Name": "c@elsewhere", "Machine": real["Machine"].upper()},
        {"Name": "d@elsewhere", "RoostNodeId": real["RoostNodeId"]},
        {"Name": f"head-1.{DOMAIN}"},
        {"Name": "e@elsewhere", "RoostGroup": "workers", "AuthenticatedIdentity": f"condor@{DOMAIN}"},
        {},
    ]
    for claim in claims:
        ad = {"MyType": real["MyType"], "MyAddress": real["MyAddress"], "Trial": kind} | honest | claim
        text = "".join(f'{name} = "{value}"\n' for name, value in ad.items() if value)
        as_worker("condor_advertise", f"UPDATE_{kind.upper()}_AD", stdin=text)

    def accepted():
        return [ad["Name"] for ad in pool.ads(*listing, "Trial isnt undefined")]

    wait_until(lambda: honest["Name"] in accepted(), "the honest ad, which was sent last")
    assert accepted() == [honest["Name"]]


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, 0)], ids=["deleted", "emptied"])
def test_a_lost_key_comes_back_from_the_manager(pool, lose):
    file = pool.state.secrets / "POOL"
    key = file.read_bytes()
    lose(file)

    assert "Recovered the pool's signing key" in pool.roost("up", "--allow-undersized").stderr

    assert file.read_bytes() == key
    assert pool.ads("condor_status")
