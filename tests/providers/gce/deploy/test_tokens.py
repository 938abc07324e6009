"""The workers' token in Secret Manager."""

import time

import jwt
import pytest

from roost.errors import PoolFileError, ProviderError
from roost.hosts import credentials
from roost.providers.gce.secrets import WorkerTokens
from roost.state.tokens import Issuer, signing_secret
from tests.providers.gce.deploy.deployment import ON_SITE
from tests.standin.families.secrets import Secrets

DAY = 86400
EXISTING = '[htcondor]\ncollectors = ["cm.example.org"]\nworker_token_file = "token"'


def tokens(deployment):
    return WorkerTokens(deployment.cloud.api(), deployment.pool, "google", deployment.state)


def versions(cloud):
    [secret] = cloud[Secrets].items.values()
    return secret.versions


def claims(token):
    return jwt.decode(token.strip(), options={"verify_signature": False})


def age(deployment, days):
    """Make the token in the secret that much older."""
    old = claims(versions(deployment.cloud)[-1])
    old |= {"iat": old["iat"] - days * DAY, "exp": old["exp"] - days * DAY}
    key = signing_secret(Issuer(deployment.state, "").key_file.read_bytes())
    versions(deployment.cloud)[-1] = jwt.encode(old, key, "HS256").encode()


@pytest.fixture
def pool(deployment):
    deployment.edit(heads=ON_SITE, zones=["us-east1-b"]).up()
    return deployment


def test_the_token_can_only_advertise_and_read(cloud, pool):
    [token] = versions(cloud)
    assert claims(token)["sub"] == "workers@workers.burst.roost.internal"
    assert claims(token)["scope"] == "condor:/ADVERTISE_STARTD condor:/ADVERTISE_MASTER condor:/READ"


def test_a_month_old_token_is_replaced_and_its_version_destroyed(cloud, pool):
    age(pool, days=29)
    tokens(pool).maintain()
    assert len(versions(cloud)) == 1

    age(pool, days=2)
    tokens(pool).maintain()
    old, new = versions(cloud)
    assert old is None and claims(new)["exp"] > time.time() + 89 * DAY
    pool.up()
    assert credentials.Register.read(pool.state).find(claims(new)["jti"]).group == "workers"


def test_the_token_changes_when_a_new_key_signs_and_no_sooner(cloud, pool):
    signers = []
    for _ in range(2):
        Issuer(pool.state, "").keyring.advanced().write(pool.state)
        pool.up()
        signers.append(jwt.get_unverified_header(versions(cloud)[-1].strip())["kid"])

    assert signers == ["POOL", "roost-1"]


def test_google_is_asked_once_an_hour_and_a_spoilt_secret_is_mended(cloud, pool):
    upkeep = tokens(pool)
    upkeep.maintain()
    versions(cloud).append(b"\xff not a token")
    cloud.calls.clear()

    cloud.advance(3500)
    upkeep.maintain()
    assert cloud.calls == []

    cloud.advance(200)
    upkeep.maintain()
    assert claims(versions(cloud)[-1])


def test_a_version_that_somebody_destroyed_is_replaced(cloud, pool):
    versions(cloud)[-1] = None
    tokens(pool).maintain()
    assert claims(versions(cloud)[-1])


def test_a_revoked_token_is_replaced_by_the_next_up_and_the_controller_agrees(cloud, pool):
    [listed] = credentials.Register.read(pool.state).tokens
    assert listed.id == claims(versions(cloud)[0])["jti"]

    credentials.revoke(pool.state, listed.id)
    pool.up()
    tokens(pool).maintain()

    old, new = versions(cloud)
    assert old is None and claims(new)["jti"] != listed.id


def test_a_deleted_secret_is_reported_with_the_way_back(cloud, pool):
    cloud[Secrets].items.clear()
    with pytest.raises(ProviderError, match="group workers is missing") as caught:
        tokens(pool).maintain()
    assert "roost up" in caught.value.fix


def supplied(days=1):
    return jwt.encode({"sub": "w@site", "exp": int(time.time()) + days * DAY}, "k" * 32, "HS256")


def test_the_token_of_an_existing_pool_is_published_as_it_is_given(cloud, deployment):
    deployment.edit(heads="", top=EXISTING, zones=["us-east1-b"]).write()
    file, first, second = deployment.directory / "token", supplied(1), supplied(2)
    file.write_bytes(f"\ufeff# From the site's admin\r\n\r\n  {first} \r\n".encode())
    deployment.up()
    assert versions(cloud) == [f"{first}\n".encode()]

    file.write_text(second)
    tokens(deployment).maintain()
    assert versions(cloud) == [None, f"{second}\n".encode()]


def test_a_supplied_token_that_expires_is_reported_and_does_not_end_the_controller(deployment):
    deployment.edit(heads="", top=EXISTING, zones=["us-east1-b"]).write()
    (deployment.directory / "token").write_text(supplied(1))
    deployment.up()
    (deployment.directory / "token").write_text(supplied(-1))
    with pytest.raises(ProviderError, match="has expired"):
        deployment.provider().maintain()


def test_two_groups_cannot_keep_their_tokens_in_one_secret(cloud, deployment):
    cloud[Secrets].seed("site-token")
    second = """
[groups.more]
roles = ["execute"]
provider = "google"
size = { max = 1 }
machines = [{ type = "n2-standard-4", price = 0.1 }]
gce = { zones = ["us-east1-b"], secret = "site-token" }
"""
    [error] = deployment.edit(heads=ON_SITE, top=second, workers='secret = "site-token"').errors()
    assert "more and workers" in error.message and "site-token" in error.message


@pytest.mark.parametrize(
    "content, cause",
    [(None, "No such file"), ("", "one token"), ("hello", "one token"), (supplied(-1), "expired")],
    ids=["missing", "empty", "junk", "expired"],
)
def test_a_bad_token_file_is_named(deployment, content, cause):
    deployment.edit(heads="", top=EXISTING).write()
    if content is not None:
        (deployment.directory / "token").write_text(content)
    with pytest.raises(PoolFileError, match=cause):
        deployment.site.check()
