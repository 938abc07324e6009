"""No verb replaces a lost key, or forgets a revocation, when no manager can be asked."""

import shutil
from importlib.resources import files

import pytest

from tests.support.pools import roost

VERBS = [["up", "--yes"], ["up", "--dry-run"], ["token", "desktops"], ["render", "--out", "out"]]


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rendered")
    (directory / "pool.toml").write_text((files("roost.poolfile") / "examples/campus.toml").read_text())
    roost("render", "--out", "out", cwd=directory)
    (directory / "bin").mkdir()
    (directory / "bin/ssh").write_text("#!/bin/sh\necho 'ssh: connect to host: no route' >&2\nexit 255\n")
    (directory / "bin/ssh").chmod(0o755)
    return directory


@pytest.fixture
def run(rendered, tmp_path):
    """Runs roost in a copy of the site, where every host is off."""
    shutil.copytree(rendered, tmp_path, dirs_exist_ok=True)
    return lambda *words: roost(*words, cwd=tmp_path, env={"PATH": str(tmp_path / "bin")}, check=False)


@pytest.mark.parametrize("verb", VERBS, ids=" ".join)
def test_no_second_key_is_made(run, tmp_path, verb):
    shutil.rmtree(tmp_path / ".roost/secrets")

    done = run(*verb)

    assert done.returncode != 0
    assert "is lost" in done.stderr and "/etc/condor/passwords.d/POOL" in done.stderr
    assert not (tmp_path / ".roost/secrets/POOL").exists()


def test_a_directory_put_together_by_hand_needs_its_revocations_and_is_ignored_by_git(
    run, rendered, tmp_path
):
    state = tmp_path / ".roost"
    shutil.rmtree(state)
    (state / "secrets").mkdir(parents=True)
    for name in ("pool.json", "secrets/POOL"):
        shutil.copy(rendered / ".roost" / name, state / name)

    assert "no manager says what is revoked" in run("render", "--out", "out").stderr

    (state / "tokens.json").write_text("{}")
    assert run("render", "--out", "out").returncode == 0
    assert (state / ".gitignore").read_text() == "*\n"
