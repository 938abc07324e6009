"""A running local pool goes from HTCondor 23 to 25."""

import re
import signal
import subprocess
import sys

import pytest

from tests.support.builders import held_open, slots
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

# Only a group with a second role has fixed nodes that run jobs.
FIXED = """
[groups.desk]
roles = ["submit", "execute"]
provider = "here"
machines = [{ type = "desk", cpus = 1, memory = "1GiB" }]
"""


def text(series):
    return pool_text(max_nodes=1, cpus=1, more=f'{FIXED}\n[htcondor]\nseries = "{series}"')


def series_by_group(pool):
    rows = pool.tool("condor_status", "-master", "-af", "RoostGroup", "CondorVersion", check=False).stdout
    return dict(re.findall(r"(\w+) \$CondorVersion: (\d+)", rows))


def upgrading(pool):
    """`roost up`, once it is waiting for the fixed node's job."""
    command = [sys.executable, "-m", "roost", "up"]
    process = subprocess.Popen(command, cwd=pool.directory, stderr=subprocess.PIPE, text=True)
    said = []
    for line in process.stderr:
        said.append(line)
        if "Waiting for 1 job on desk-1" in line:
            return process
    raise AssertionError("".join(said))


def test_every_node_moves_and_no_job_starts_twice(pools):
    pool = pools.up(text("23"))
    done, log = pool.directory / "done", pool.directory / "jobs.log"
    for group in ("desk", "workers"):
        pool.submit(held_open(done, more=f'requirements = RoostGroup == "{group}"'))
    wait_until(lambda: log.read_text().count("Job executing") == 2, "both jobs to run")
    pool.file.write_text(text("25"))

    with upgrading(pool) as interrupted:
        interrupted.send_signal(signal.SIGINT)
    halfway = {"head": "25", "desk": "23", "workers": "23"}
    wait_until(lambda: series_by_group(pool) == halfway, "the head alone to be upgraded")
    wait_until(lambda: not slots(pool, constraint="Draining"), "the interrupted drain to be undone")

    with upgrading(pool) as resumed:
        done.touch()
        said = resumed.stderr.read()
    assert resumed.returncode == 0, said
    wait_until(lambda: log.read_text().count("Normal termination (return value 0)") == 2, "both jobs to end")
    assert log.read_text().count("Job executing") == 2

    pool.submit(held_open(pool.directory / "never", more='requirements = RoostGroup == "workers"'))
    wait_until(lambda: series_by_group(pool) == dict.fromkeys(halfway, "25"), "a new elastic node")
