"""A local pool changes its key under a running job, and comes back from a backup."""

import shutil

import pytest

from roost.state import write_file
from tests.support.builders import held_open, running
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


def test_a_new_key_and_then_a_lost_state_directory(pools, tmp_path):
    pool = pools.up(pool_text(max_nodes=1).replace("max = 1", "min = 1, max = 1"))
    done, own = pool.directory / "done", pool.state.secrets / "client/user"
    old = own.read_text()
    pool.submit(held_open(done))
    wait_until(lambda: running(pool, "ClusterId"), "the job to start")

    def is_accepted(token):
        current = own.read_text()
        write_file(own, token)
        answer = pool.tool("condor_status", check=False)
        write_file(own, current)
        return answer.returncode == 0

    assert pool.json("token", "--rotate")["accepted"] == ["POOL", "roost-1"]
    assert own.read_text() != old and is_accepted(old)
    assert pool.json("token", "--rotate", "--finish")["accepted"] == ["roost-1"]
    assert not is_accepted(old)
    # The node must sign in anew.
    pool.tool("condor_restart", "-daemon", "collector")
    pool.submit("executable = /bin/true\nlog = jobs.log\nqueue")
    log = pool.directory / "jobs.log"
    wait_until(lambda: "return value 0" in log.read_text(), "a second job to run")
    done.touch()
    wait_until(lambda: log.read_text().count("return value 0") == 2, "the first job to end")
    assert log.read_text().count("Job executing") == 2

    pool.tool("condor_userprio", "-setfactor", "guest@test.roost.internal", 77)
    pool.roost("backup", tmp_path / "pool.zip")
    token = own.read_text()
    pool.roost("down", "--force")
    shutil.rmtree(pool.state.root)
    pool.roost("restore", tmp_path / "pool.zip", "--yes")

    assert is_accepted(token) and not is_accepted(old)
    factors = pool.tool("condor_userprio", "-negotiator", "-allusers", "-af", "Name", "PriorityFactor").stdout
    assert "guest@test.roost.internal 77" in factors
