"""The list of lost nodes, where there are several collectors."""

from roost.condor import lost
from roost.state.wiring import recorded
from roost.this_machine.local_tools import controller_config
from tests.support.pools import HEAD
from tests.support.waiting import wait_until


def test_every_collector_that_answers_gets_the_list(pools):
    pool = pools.up(HEAD + '[groups.spare]\nroles = ["manager"]\nprovider = "here"\n', controller=False)
    collectors = recorded(pool.state)
    assert len(collectors) == 2
    with controller_config(pool.state).open("a") as config:
        config.write("COLLECTOR_HOST = 127.0.0.1:1, $(COLLECTOR_HOST)\n")

    with pool.context.batch(learn=True) as batch:
        batch.bindings.call(lost.announce, pool.state.pool_id, ["workers-a", "workers-b"])

    for address in collectors:
        asking = ("condor_status", "-pool", address, "-subsystem", "RoostLostNodes")
        (listed,) = wait_until(lambda asking=asking: pool.ads(*asking), f"the list at {address}")
        assert listed["RoostNodes"] == "workers-a,workers-b"
