"""A kind of provider is one folder and one line in the table: `shed` is both, and the source has neither."""

import os
from pathlib import Path

import pytest

from tests.support.pools import HEAD
from tests.support.waiting import wait_until

THE_LINE = """
import sys

if "roost" in sys.orig_argv:
    from roost.providers.kinds import KINDS

    KINDS["shed"] = "tests.providers.shed"
"""
POOL = f"""{HEAD}
[providers.garden]
type = "shed"
directory = "shed"

[groups.workers]
roles = ["execute"]
provider = "garden"
size = {{ max = 2 }}
idle_timeout = "1s"
machines = [{{ type = "small", cpus = 1, memory = "1GiB" }}]
shed = {{ shelf = "top" }}
"""


@pytest.fixture
def pool(pools, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(THE_LINE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]))
    made = pools.write(POOL)
    yield made
    made.roost("down", "--force", "--yes")


@pytest.mark.scenarios
def test_it_goes_through_up_scaling_and_down(pool):
    shed, gate = pool.directory / "shed", pool.directory / "gate"
    assert "build the shed" in pool.roost("up", "--dry-run").stdout
    assert "--yes" in pool.roost("up", check=False).stderr and not shed.exists()
    pool.roost("up", "--yes")

    waits = f"-c 'until test -e {gate}; do sleep 0.2; done'"
    pool.submit(f'executable = /bin/sh\narguments = "{waits}"\nqueue 2')
    wait_until(lambda: len(pool.ads("condor_status", "-constraint", 'Activity == "Busy"')) == 2, "both jobs")
    assert len(list(shed.glob("top/*"))) == 2
    assert "jobs are running" in pool.roost("down", "--yes", check=False).stderr

    gate.touch()
    wait_until(lambda: not list(shed.glob("top/*")), "the nodes to go")
    assert [job["ExitCode"] for job in pool.ads("condor_history")] == [0, 0]
    pool.roost("down", "--yes")
    assert not shed.exists() and pool.processes() == []
