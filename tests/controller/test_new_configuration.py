"""On real daemons, a group's new configuration is proved by one node."""

import pytest

from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


def configure(pool, knobs):
    pool.file.write_text(pool_text(max_nodes=4, cpus=1, idle_timeout="10m", more=f"knobs = {{ {knobs} }}"))
    pool.roost("up", "--allow-undersized")


def startd_died(node):
    log = node.home / "log/MasterLog"
    return log.exists() and "exited with status 1" in log.read_text()


@pytest.mark.timeout(600)
def test_a_node_whose_startd_dies_is_followed_by_no_other_until_the_file_is_mended(pools):
    pool = pools.up(pool_text(max_nodes=4, cpus=1, idle_timeout="10m"))
    wait_until(pool.state.database.exists, "the controller's first tick")
    assert not pool.elastic_nodes()

    # The node would otherwise stop itself while it is being asked about.
    configure(pool, 'STARTD = "/bin/false", "MASTER.DAEMON_SHUTDOWN_FAST" = "false"')
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nqueue 3\n")
    wait_until(lambda: any(startd_died(each) for each in pool.elastic_nodes()), "the startd to die", 240, 1)
    (node,) = pool.elastic_nodes()
    plan = pool.json("plan")
    assert (plan["launch"], [(each["jobs"], each["cause"]) for each in plan["shortfall"]]) == (
        [],
        [(2, "unproved")],
    )
    assert node.id in plan["hold"][0]
    assert "unproved" in pool.roost("status").stdout
    assert "unproved" in pool.roost("why", f"{cluster}.2", check=False).stdout
    assert len(pool.elastic_nodes()) == 1

    configure(pool, 'SITE_NOTE = "mended"')
    wait_until(
        lambda: len(pool.ads("condor_q", "-constraint", "JobStatus == 2")) == 3, "all jobs to run", 300, 1
    )
    assert not any("unproved" in hold for hold in pool.json("plan")["hold"])
