"""A drain of a fixed local node."""

import pytest

from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

WORKERS = """
[groups.workers]
roles = ["submit", "execute"]
provider = "here"
size = { min = 2, max = 2 }
machines = [{ type = "small", cpus = 1, memory = "1GiB" }]
"""


def test_a_drain_of_a_range_outlasts_the_pool(pools):
    def reasons():
        slots = pool.ads("condor_status")
        return sorted((slot["RoostNodeId"], slot.get("RoostDrain")) for slot in slots)

    pool = pools.up(HEAD + WORKERS, controller=False, name="with space")
    pool.roost("drain", "Workers-[1-2]", "--except", "workers-2", "--reason", " new\r\n disk ")
    pool.roost("down")
    pool.roost("up", "--allow-undersized", "--no-controller")
    wait_until(lambda: reasons() == [("workers-1", "new disk"), ("workers-2", None)], "the drain to show")

    pool.roost("drain", "workers", "--cancel")

    wait_until(lambda: reasons() == [("workers-1", None), ("workers-2", None)], "the drain to end")
