"""A node whose startd fails is shown with its cause. Like a listed host, it has no key, and keeps trying."""

import json
import urllib.request

import pytest

from roost.engine import master
from roost.this_machine.node import all_nodes
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

LIKE_A_HOST = """
knobs.MASTER_STARTD_BACKOFF_CONSTANT = 1
knobs.MASTER_STARTD_BACKOFF_CEILING = 3
knobs."MASTER.DAEMON_SHUTDOWN_FAST" = false
"""


@pytest.fixture(scope="module")
def pool(pools):
    return pools.up(pool_text(more=LIKE_A_HOST).replace("{ max = 2 }", "{ min = 1, max = 1 }"))


@pytest.fixture
def restart_startd_with(pool):
    wait_until(lambda: pool.json("status")["cpus"]["total"], "a node", interval=1)
    (node,) = pool.elastic_nodes()
    good = node.config.read_text()

    def restart(line):
        node.config.write_text(f"{good}\n{line}\n")
        for process in master.processes([node]):
            if process.name() == "condor_startd":
                process.terminate()
        return node.id

    yield restart
    restart("")
    wait_until(lambda: (s := pool.json("status"))["cpus"]["total"] and not s["faults"], "health", interval=1)


def shown(look, problem):
    def found():
        status = look()
        return [fault["problem"] for fault in status["faults"]] == [problem] and status

    return wait_until(found, f"a startd that {problem}", timeout=90, interval=1)


def page(pool):
    url = pool.json("status")["url"].rstrip("/") + "/api/status"

    def look():
        with urllib.request.urlopen(url) as reply:
            return json.load(reply)

    return look


def doctor(pool):
    findings = pool.json("doctor", check=False)["findings"]
    return " ".join(finding["message"] for finding in findings if finding["id"] == "daemon-failing")


def test_a_crash_loop_shows_everywhere_in_the_daemons_own_words(pool, restart_startd_with):
    name = restart_startd_with("NUM_CPUS = 4 # four")
    for look in (lambda: pool.json("status"), page(pool)):
        status = shown(look, "keeps crashing")
        (node,) = status["nodes"]
        assert (node["name"], node["state"], status["cpus"]["total"]) == (name, "missing", 0)
        assert "4 # four" in node["note"]
    assert f"the startd of {name} keeps crashing" in " ".join(pool.roost("status").stdout.split())
    assert name in (said := doctor(pool)) and "4 # four" in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [("EXECUTE = /nonexistent/scratch", "/nonexistent/scratch"), ("NUM_SLOTS_TYPE_1 = 0\nNUM_SLOTS = 0", "")],
    ids=["broken slot", "no slot"],
)
def test_a_startd_that_offers_no_cores_shows(pool, restart_startd_with, line, cause):
    name = restart_startd_with(line)
    (fault,) = shown(lambda: pool.json("status"), "offers no cores")["faults"]
    assert fault["node"] == name and cause in fault["cause"]
    assert f"{name} offers no cores" in doctor(pool)


def test_doctor_gives_the_error_of_a_collector_that_crashes(pool):
    """It comes last, since the pool does not recover."""
    (head,) = (node for node in all_nodes(pool.state) if not node.elastic)
    head.config.write_text(head.config.read_text() + "COLLECTOR_QUERY_WORKERS = 4 # four\n")
    (collector,) = (each for each in master.processes([head]) if each.name() == "condor_collector")
    collector.terminate()
    wait_until(lambda: "4 # four" in doctor(pool), "the collector's own error", timeout=60, interval=1)
