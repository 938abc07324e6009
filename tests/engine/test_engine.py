"""Fetching HTCondor, through this system's own apt mirror."""

import json
import os
import signal
import subprocess
import sys

import pytest

from roost import engine
from tests.support.pools import roost
from tests.support.waiting import wait_until


@pytest.mark.scenarios
def test_a_fetch_survives_a_kill_and_two_at_once(tmp_path):
    cache = tmp_path / "my cache"
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "ROOST_HTCONDOR": ""}
    command = [sys.executable, "-m", "roost", "engine", "install", "--json"]

    def start():
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
        )

    with start() as interrupted:
        wait_until(
            lambda: list(cache.glob("roost/engines/partial/lists/*Release")),
            "the fetch to begin",
            interval=0.02,
        )
        os.killpg(interrupted.pid, signal.SIGKILL)
    assert roost("engine", "show", cwd=tmp_path, env=environment, check=False).returncode == 1

    (one, one_said), (other, other_said) = [process.communicate() for process in [start(), start()]]
    assert json.loads(one) == json.loads(other)
    assert (one_said + other_said).count(b"Downloading") == 1
    assert [path.name for path in (cache / "roost/engines").iterdir() if path.is_dir()] == [
        f"condor-{json.loads(one)['version']}"
    ]


def test_a_named_or_installed_htcondor_is_used(tmp_path):
    prefix, empty = engine.ensure().prefix, {"XDG_CACHE_HOME": str(tmp_path), "ROOST_HTCONDOR": ""}
    for settings, source in (
        ({"ROOST_HTCONDOR": str(prefix)}, "ROOST_HTCONDOR"),
        ({"PATH": f"{prefix}/sbin"}, "installed"),
    ):
        shown = json.loads(roost("engine", "install", "--json", cwd=tmp_path, env=empty | settings).stdout)
        assert (shown["prefix"], shown["source"]) == (str(prefix), source)


def test_with_no_way_to_get_one_it_says_what_to_install(tmp_path):
    bare = {"XDG_CACHE_HOME": str(tmp_path), "ROOST_HTCONDOR": "", "PATH": str(tmp_path)}
    for settings in (bare, {"ROOST_HTCONDOR": str(tmp_path)}):
        done = roost("engine", "install", cwd=tmp_path, env=settings, check=False)
        assert (done.returncode, "dnf install condor" in done.stderr) == (1, True)
