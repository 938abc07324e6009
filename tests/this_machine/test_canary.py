"""A change to a running local pool's fixed nodes."""

import pytest

from roost.this_machine.node import all_nodes
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

POOL = f"""{HEAD}
[groups.fixed]
roles = ["submit", "execute"]
provider = "here"
size = {{ min = 2, max = 2 }}
machines = [{{ type = "small", cpus = 1, memory = "1GiB" }}]
"""


def test_a_bad_change_is_rolled_back_on_one_node_and_a_controller_never_takes_up_an_unreadable_one(pools):
    pool = pools.up(POOL)
    pool.submit('executable = /bin/sleep\narguments = 999\nrequirements = RoostNodeId == "fixed-1"\nqueue')
    (job,) = wait_until(lambda: [process for process in pool.processes() if process.name() == "sleep"])
    before = {node.id: node.config.read_text() for node in all_nodes(pool.state)}

    def up_with(knobs, *arguments):
        pool.file.write_text(f"{POOL}knobs = {{ {knobs} }}\n")
        return pool.roost("up", "--allow-undersized", *arguments, check=False)

    assert up_with('START = "(1 >"').returncode == 2
    wait_until(lambda: "last good pool file" in pool.state.controller_log.read_text())

    done = up_with('EXECUTE = "/proc/missing"')
    assert done.returncode == 1 and "fixed-2: the " in done.stderr, done.stderr
    assert "It was rolled back" in done.stderr and "fixed-1: left as it was" in done.stderr
    assert {node.id: node.config.read_text() for node in all_nodes(pool.state)} == before

    assert up_with("RANK = 7", "--only", "fixed-3").returncode == 2
    assert up_with("RANK = 7", "--only", "fixed-1").stderr.count("Reconfigured") == 1
    assert "when its jobs have ended" in up_with("NUM_CPUS = 2", "--only", "fixed-1").stderr
    assert job.is_running()

    assert up_with("NUM_CPUS = 2", "--only", "fixed-1", "--force").returncode == 0
    assert "2" in pool.tool("condor_status", "-af", "TotalCpus").stdout
