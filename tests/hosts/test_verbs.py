"""render, token and join as far as they go without a host, and what ssh's failures are called."""

import json
import re
import time
from importlib.resources import files

import jwt
import pytest
import yaml

from roost.cli.forwarding import without_file_option
from roost.errors import RoostError
from roost.hosts import credentials, ssh
from roost.places.report import HostUnreachable
from roost.providers import kinds
from tests.support.pools import roost


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("campus site")
    (directory / "pool.toml").write_text((files("roost.poolfile") / "examples/campus.toml").read_text())
    return directory


@pytest.fixture(scope="module")
def issued(site):
    return json.loads(roost("token", "desktops", "--lifetime", "2h", "--json", cwd=site).stdout)


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_rendering_repeats_itself_and_holds_no_secret(site):
    for format in ("files", "script", "salt", "puppet"):
        roost("render", "--format", format, "--out", f"out/{format}", cwd=site)
    roost("render", "--format", "salt", "--out", "again", cwd=site)

    assert contents(site / "again") == contents(site / "out/salt")
    secrets = {data.strip() for data in contents(site / ".roost/secrets").values()}
    assert len(secrets) >= 5
    for path, data in contents(site / "out").items():
        assert not any(secret in data for secret in secrets), path
    assert sorted(path.name for path in (site / ".roost/secrets/groups/servers").iterdir()) == ["token"]
    top = yaml.safe_load((site / "out/salt/pillar/top.sls").read_text())
    assert top["base"]["cm1.example.org"] == [{"match": "list"}, "roost.managers"]


def test_a_sites_own_top_file_is_kept(site, tmp_path):
    top = tmp_path / "salt/top.sls"
    top.parent.mkdir()
    top.write_text("base: {'*': [ours]}")

    roost("render", "servers", "--format", "salt", "--out", tmp_path, cwd=site)

    assert top.read_text() == "base: {'*': [ours]}"
    assert "roost.servers" in top.with_name("top.sls.roost").read_text()


def test_a_join_token_can_only_advertise_and_expires(site, issued):
    claims = jwt.decode(issued["token"], options={"verify_signature": False})

    assert claims["scope"] == "condor:/ADVERTISE_STARTD condor:/ADVERTISE_MASTER condor:/READ"
    assert 0 < claims["exp"] - time.time() <= 7200
    assert "\n" not in issued["command"]
    assert issued["token"] not in (site / ".roost/tokens.json").read_text()


def test_a_revoked_token_is_listed_and_refused_by_the_managers_configuration(site, issued):
    roost("token", "--revoke", issued["id"][:8].upper(), "--yes", cwd=site)

    assert re.search(rf"{issued['id'][:8]} .* revoked", roost("token", "--list", cwd=site).stdout)
    assert issued["id"] in roost("render", "managers", "--format", "script", cwd=site).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["token", "submit"], "signing key"),
        (["token", "desktop"], "did you mean `desktops`"),
        (["token", "desktops", "--lifetime", "5"], "--lifetime"),
        (["token", "--revoke", "0"], "--list"),
        (["render", "--format", "salt"], "--out"),
    ],
)
def test_bad_usage_is_named(site, arguments, message):
    done = roost(*arguments, cwd=site, check=False)
    assert done.returncode == 2 and message in done.stderr, done.stderr


def test_join_names_what_is_wrong_with_a_token(site, issued):
    pool, token = kinds.load(site / "pool.toml"), issued["token"]
    claims = jwt.decode(token, options={"verify_signature": False})

    def altered(**changes):
        return jwt.encode(claims | changes, "k" * 32)

    wrapped = f" {token[:50]}\r\n{token[50:]}\r\n\r\n"
    assert credentials.read_join_token(wrapped, pool, "desktops")[1].collectors == ("cm1.example.org",)
    for text, group, message in [
        ("", "desktops", "not a join token"),
        (issued["command"], "desktops", "not a join token"),
        (altered(roost_collectors=5), "desktops", "not a join token"),
        (altered(roost_collectors="cm\nSTART = x"), "desktops", "not a join token"),
        (token, "servers", "for the group desktops"),
        (altered(iss="other.org"), "desktops", "pool of other.org"),
        (altered(exp=1), "desktops", "expired on 1970"),
    ]:
        with pytest.raises(RoostError, match=message):
            credentials.read_join_token(text, pool, group)


@pytest.mark.parametrize(
    ("status", "stderr", "cause", "untouched"),
    [
        (255, "ssh: Could not resolve hostname x: Name or service not known", "its name is not known", True),
        (255, "Host key verification failed.", "its host key is not known", True),
        (255, "Connection to x closed by remote host.", "the connection was lost", False),
        (127, "sh: 1: exec: sudo: not found", "no sudo", False),
        (
            1,
            "Welcome!\n    E: No space\nerror: cannot install\nfix: Mend.",
            "cannot install\n    E: No space",
            False,
        ),
    ],
)
def test_failures_get_their_cause(status, stderr, cause, untouched):
    error = ssh.failure(status, stderr)
    assert error.message.startswith(cause) and error.fix
    assert isinstance(error, HostUnreachable) == untouched


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("status -f a.toml --json", "status --json"),
        ("scale --file=a.toml workers 3", "scale workers 3"),
        ("exec -fa.toml -- tail -f log", "exec -- tail -f log"),
        ("status -wf a.toml", "status -w"),
        ("status -wfa.toml nodes", "status -w nodes"),
        ("status --file -odd.toml -f b.toml -w", "status -w"),
        ("report usage --by -few -f a.toml", "report usage --by -few"),
        ("exec --file a.toml tail -f log", "exec tail -f log"),
        ("exec tail -f log", "exec tail -f log"),
    ],
)
def test_only_the_pool_file_is_left_out_of_a_forwarded_command(given, sent):
    assert without_file_option(given.split()) == sent.split()
