"""Placement on partitionable slots. A burst of jobs spreads under any policy, so these come singly."""

from collections import Counter

import pytest

from tests.support.builders import fixed_workers, running, sleepers, slots
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


@pytest.mark.parametrize(("placement", "expected"), [("pack", [4]), ("spread", [2, 2])])
def test_jobs_that_come_one_at_a_time_land_by_the_placement(pools, placement, expected):
    # With 16 cores, the recipe that ranks by SlotID gives 4/0 where it promises to spread.
    pool = pools.up(f'{HEAD}{fixed_workers(nodes=2, cpus=16)}\n[scheduling]\nplacement = "{placement}"')
    wait_until(lambda: len(slots(pool)) == 2, "both nodes to join")

    for count in range(1, 5):
        pool.submit(sleepers())
        wait_until(lambda n=count: sum(map(int, slots(pool, "Cpus"))) == 32 - n, "the job's node to report")

    wait_until(lambda: len(running(pool, "RemoteHost")) == 4, "four jobs to run")
    nodes = Counter(slot.partition("@")[2] for slot in running(pool, "RemoteHost"))
    assert sorted(nodes.values()) == expected
    pool.roost("down", "--force")
