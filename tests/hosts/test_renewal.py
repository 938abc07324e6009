"""Which token each listed host is given, as time passes and keys change."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import jwt
import pytest

from roost.app import keys, rotation
from roost.app import tokens as token_verb
from roost.app.context import Context
from roost.errors import UsageError
from roost.hosts import credentials, ssh
from roost.hosts.credentials import RENEWED_AFTER, Register
from roost.hosts.kit import BundleMaker

BORROWED = """
[providers.hpc]
type = "slurm"

[groups.borrowed]
roles = ["execute"]
provider = "hpc"
size = { max = 5 }
machines = [{ type = "standard", cpus = 8, memory = "30GiB" }]
slurm = { partition = "main", time = "48h" }
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "pool.toml").write_text((files("roost.poolfile") / "examples/campus.toml").read_text())
    context = Context.open(tmp_path / "pool.toml")
    keys.settle(context)
    Register().write(context.state)
    return context


def kit(site):
    return dataclasses.replace(
        BundleMaker.of(site.pool, site.file, site.state), issuing=True, controller=False
    )


def tokens(site):
    maker = kit(site)
    return [
        maker.secrets("servers", h)["token"].decode().strip() for h in site.pool.groups["servers"].hosts[:2]
    ]


def test_a_token_that_is_old_or_revoked_is_replaced_alone(site):
    first, other = tokens(site)
    register = Register.read(site.state)
    register.find(credentials.id_of(first)).issued -= RENEWED_AFTER + timedelta(days=1)
    register.write(site.state)
    renewed, kept = tokens(site)
    credentials.revoke(site.state, credentials.id_of(renewed))
    replaced, still_kept = tokens(site)

    assert len({credentials.id_of(token) for token in (first, renewed, replaced)}) == 3
    assert other == kept == still_kept


def test_the_old_key_stays_while_joined_machines_or_slurm_nodes_may_need_it(site, monkeypatch):
    monkeypatch.setattr(ssh, "command", lambda *_: ["false"])
    site.file.write_text(site.file.read_text() + BORROWED)
    site = Context.open(site.file)
    joined = token_verb.issue(site, "desktops", timedelta(days=1)).issued
    with pytest.raises(UsageError, match="no new key signs yet"):
        rotation.finish(site)

    # Another tool deploys this pool, so each run takes one step.
    assert [rotation.begin(site).keyring.signing for _ in range(3)] == ["POOL", "roost-1", "roost-1"]
    desktops, slurm = rotation.finish(site).dependants
    assert joined.id[:8] in desktops and slurm.startswith("running nodes of borrowed")

    credentials.revoke(site.state, joined.id)
    switch = {"key": "roost-1", "at": (datetime.now(UTC) - timedelta(hours=49)).isoformat()}
    (site.state.root / "rotation.json").write_text(json.dumps(switch))
    assert rotation.finish(site).keyring.accepted == ["roost-1"]


def test_a_key_is_accepted_before_it_signs_and_its_revocations_go_with_it(site):
    revoked = credentials.id_of(tokens(site)[0])
    credentials.revoke(site.state, revoked)
    seen = []
    for _ in range(4):
        kit(site).issuer.keyring.advanced().write(site.state)
        maker = kit(site)
        held = [name for name in maker.secrets("managers", "") if name.startswith("roost-")]
        seen.append((held, jwt.get_unverified_header(tokens(site)[1])["kid"], revoked in maker.revoked))

    assert seen == [
        (["roost-1"], "POOL", True),
        (["roost-1"], "roost-1", True),
        (["roost-1"], "roost-1", False),
        (["roost-1", "roost-2"], "roost-1", False),
    ]
    assert list(kit(site).secrets("servers", "node01.example.org")) == ["token"]
