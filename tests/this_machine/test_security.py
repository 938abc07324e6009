"""Who can do what in a real local pool."""

import os
import subprocess
from pathlib import Path

import jwt
import psutil
import pytest

from roost.engine import account, master
from roost.state import write_file
from roost.state.tokens import WORKER_LIFETIME, Issuer
from roost.this_machine.node import LocalNode, NodeMaker
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

JOB = "executable = /bin/true\nhold = true\nqueue\n"


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.up(pool_text().replace("max = 2", "min = 1, max = 1"))
    wait_until(lambda: pool.ads("condor_status"), "the worker to join")
    return pool


def as_holder_of(pool, tokens, *words):
    settings = {f"_CONDOR_SEC_TOKEN{kind}_DIRECTORY": str(tokens) for kind in ("", "_SYSTEM")}
    environment = {**os.environ, **settings, "CONDOR_CONFIG": str(pool.state.client_config)}
    command = [pool.state.root / "bin" / words[0], *words[1:]]
    return subprocess.run(
        command, env=environment, input=JOB, cwd=pool.directory, capture_output=True, text=True
    )


def test_without_a_token_nothing_can_be_read_or_submitted(pool, tmp_path):
    assert as_holder_of(pool, pool.state.secrets / "client", "condor_submit", "-").returncode == 0
    for words in (["condor_status"], ["condor_q"], ["condor_submit", "-"]):
        assert as_holder_of(pool, tmp_path, *words).returncode != 0
    assert len(pool.ads("condor_q")) == 1


def test_a_worker_has_no_key_and_its_token_only_advertises(pool):
    (worker,) = pool.elastic_nodes()
    key, tokens = (pool.state.secrets / "POOL").read_bytes(), worker.home / "tokens"
    assert not any(key in path.read_bytes() for path in worker.home.rglob("*") if path.is_file())
    assert as_holder_of(pool, tokens, "condor_status").returncode == 0
    assert as_holder_of(pool, tokens, "condor_submit", "-").returncode != 0
    assert as_holder_of(pool, tokens, "condor_drain", pool.ads("condor_status")[0]["Name"]).returncode != 0


@pytest.mark.parametrize("token", ["none", "forged"])
def test_a_node_without_the_pools_token_cannot_join(pool, tmp_path, token):
    context, node = pool.context, LocalNode(tmp_path / "stranger")
    NodeMaker(context.pool, context.state, context.engine).write(
        node, "workers", context.pool.groups["workers"].machines[0]
    )
    claims = jwt.decode((node.home / "tokens/node").read_text().strip(), options={"verify_signature": False})
    (node.home / "tokens/node").unlink()
    if token == "forged":
        write_file(node.home / "tokens/node", jwt.encode(claims, "k" * 32, headers={"kid": "POOL"}))
    node.start(context.engine)
    try:
        log = node.home / "log/StartLog"
        wait_until(
            lambda: log.exists() and "Failed to start non-blocking update" in log.read_text(), "a refusal"
        )
        assert not pool.ads("condor_status", "-any", "-constraint", 'RoostNodeId == "stranger"')
    finally:
        master.stop([node])


def test_everything_listens_on_loopback_only(pool):
    addresses = set()
    for process in pool.processes():
        if process.name() in ("condor_shared_port", "condor_startd", "condor_master", "condor_collector"):
            open_to = (
                c for c in process.net_connections() if c.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
            )
            addresses |= {connection.laddr.ip for connection in open_to}
    assert addresses == {"127.0.0.1"}


def test_no_peer_is_noted_in_the_users_home(pool):
    noted = Path(f"~{account.name()}/.condor/known_hosts").expanduser()
    assert not noted.exists() or pool.context.pool.domain not in noted.read_text()


def test_connections_are_encrypted(pool):
    said = pool.tool("condor_ping", "-verbose", "-type", "schedd", "READ").stdout
    assert "AES" in next(line for line in said.splitlines() if line.startswith("Encryption"))
    assert f"{account.name()}@test.roost.internal" in said


def test_secrets_are_private_and_stay_out_of_configuration_and_logs(pool):
    root = pool.state.root
    secrets = [
        p
        for place in ("secrets/**/*", "nodes/*/tokens/*", "nodes/*/keys/*")
        for p in root.glob(place)
        if p.is_file()
    ]
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    assert root.stat().st_mode & 0o777 == 0o700
    others = [
        *root.glob("*.conf"),
        *root.glob("*.log"),
        *root.glob("nodes/*/condor_config"),
        *root.glob("nodes/*/log/*Log"),
    ]
    written = b"".join(path.read_bytes() for path in others)
    assert not any(path.read_bytes().strip()[-20:] in written for path in secrets)


def test_an_ageing_worker_token_is_replaced_on_running_nodes(pool):
    (worker,), issuer = pool.elastic_nodes(), Issuer(pool.state, "test.roost.internal")
    ageing = issuer.issue("workers@workers.test.roost.internal", lifetime=WORKER_LIFETIME / 2)
    before = (worker.home / "tokens/node").read_text()
    write_file(pool.state.secrets / "worker-workers.token", ageing)
    wait_until(
        lambda: (worker.home / "tokens/node").read_text().strip() not in (before.strip(), ageing),
        "a new token",
    )
    assert as_holder_of(pool, worker.home / "tokens", "condor_status").returncode == 0
