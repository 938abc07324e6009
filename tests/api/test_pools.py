"""The Python API."""

import subprocess
import sys
from pathlib import Path

import pytest

import roost
from roost.app import strays, this_machine
from roost.state import StateDir
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

JOB = "executable = /bin/echo\narguments = $(word)\noutput = said\nrequest_disk = 1MB\nqueue\n"


def test_importing_roost_or_its_plugin_loads_nothing_else_of_it():
    program = "import sys, roost.api.pytest_plugin; print(*sorted(m for m in sys.modules if 'roost' in m))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["roost", "roost.api", "roost.api.pytest_plugin"]


def test_every_public_name_is_there():
    assert all(getattr(roost, name) for name in roost.__all__)
    assert not hasattr(roost, "absent")


def test_a_size_that_is_none_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(roost.RoostError, match="is not a size"), roost.local_pool(memory="plenty"):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.scenarios
def test_two_pools_run_side_by_side_and_go_with_an_exception(pools, monkeypatch):
    written = pools.write(pool_text())
    monkeypatch.chdir(written.directory)
    Path("job.sub").write_text(JOB)
    with pytest.raises(ZeroDivisionError), roost.local_pool(cpus=1) as made, roost.open_pool() as opened:
        for pool, word in ((made, "one"), (opened, "two")):
            result = pool.run("job.sub", values={"word": word})
            assert (result.ok, [job.id for job in result.jobs]) == (True, ["1.0"])
            assert Path("said").read_text() == f"{word}\n"
        _ = 1 / 0
    assert not made.file.parent.exists()
    assert not this_machine.is_running(written.state)


@pytest.mark.scenarios
def test_the_fixtures_pool_goes_when_its_interpreter_is_killed(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, pathlib, subprocess\n"
        "def test(roost_pool):\n"
        "    subprocess.run(['condor_q'], env={**os.environ, **roost_pool.env}, check=True)\n"
        "    pathlib.Path('where').write_text(str(roost_pool.file.parent))\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "roost.api.pytest_plugin"]
    assert subprocess.run(command, cwd=tmp_path).returncode == -9
    home = Path((tmp_path / "where").read_text())
    wait_until(lambda: not home.exists(), "the pool to go")
    assert not strays.of(StateDir(home / ".roost"), home / "pool.toml")
