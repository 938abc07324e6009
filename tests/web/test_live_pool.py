"""The page, `status` and usage on a real pool while jobs run. The tests follow one pool through its life."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from playwright.sync_api import expect

from roost.condor import activity
from roost.condor.bindings import Bindings
from roost.controller import supervisor
from roost.monitor.journal import HistoryDatabase
from tests.support.pools import pool_text
from tests.support.waiting import wait_until
from tests.web.scenes import get

pytestmark = pytest.mark.scenarios

MARKUP = "<img src=x onerror=alert(1)>"
SLEEP = "executable = /bin/sleep\ntransfer_executable = false\nshould_transfer_files = yes\narguments = 900\n"


@pytest.fixture(scope="module")
def pool(pools):
    """Two nodes of two cores. Three jobs run, two fit nowhere and one is held."""
    pool = pools.up(pool_text(idle_timeout="10m", more="[limits]\nmax_cost_per_hour = 1.0"))
    shutil.copy("/bin/sleep", pool.directory / MARKUP)
    pool.submit(SLEEP + "queue 3")
    pool.submit(SLEEP + "batch_name = wide\nrequest_cpus = 64\nqueue 2")
    pool.submit(f"executable = {MARKUP}\nhold = true\nqueue")
    pool.tool("condor_qedit", "3.0", "HoldReason", '"<b>[red]why"')
    pool.url = pool.json("status")["url"]
    wait_until(lambda: served(pool)["cpus"]["busy"] == served(pool)["jobs"]["running"] == 3)
    wait_until(lambda: sum(slot["Cpus"] for slot in slots(pool) if slot["State"] == "Claimed") == 3)
    return pool


def served(pool):
    return json.loads(
        wait_until(lambda: (reply := get(pool.url + "api/status")).status == 200 and reply.body)
    )


def slots(pool):
    return pool.ads(
        "condor_status", "-attributes", "Name,State,Cpus,PartitionableSlot,TotalSlotCpus,RoostNodeId"
    )


def recorded(pool):
    return {key.user: amounts for key, amounts in HistoryDatabase(pool.state).usage(["user"])}


def test_the_page_agrees_with_htcondors_own_tools(pool, visit):
    page = visit(pool.url)
    nodes = [slot for slot in slots(pool) if slot.get("PartitionableSlot")]
    queue = pool.ads("condor_q", "-allusers", "-attributes", "JobStatus,Owner")
    jobs = Counter(job["JobStatus"] for job in queue)
    figures = {
        "cpus-total": sum(int(slot["TotalSlotCpus"]) for slot in nodes),
        "cpus-free": sum(slot["Cpus"] for slot in nodes),
        "cpus-busy": sum(slot["Cpus"] for slot in slots(pool) if slot["State"] == "Claimed"),
        "node-count": len(nodes),
        "jobs-idle": jobs[1],
        "jobs-running": jobs[2],
        "jobs-held": jobs[5],
    }
    assert list(figures.values()) == [4, 1, 3, 2, 2, 3, 1]
    for name, figure in figures.items():
        expect(page.locator(f"#{name}")).to_have_text(str(figure))
    expect(page.locator("#cost")).to_have_text("0.20")
    expect(page.locator("#nodes code")).to_have_text(sorted(slot["RoostNodeId"] for slot in nodes))
    expect(page.locator("#users td:not(:last-child)")).to_have_text([queue[0]["Owner"], "3", "2", "1", "3"])
    expect(page.locator("#stuck")).to_contain_text("64 cores")
    expect(page.locator("#decisions")).to_contain_text("small in workers")
    expect(page.locator("#batches code").first).to_have_text(MARKUP)
    expect(page.locator("#batches .problem")).to_have_text("<b>[red]why")
    assert page.locator("img").count() == 0

    def priorities_agree():
        official = pool.tool("condor_userprio", "-af", "Priority").stdout.split()
        shown = served(pool)["users"][0]["priority"]
        return shown and any(shown == pytest.approx(float(each), rel=0.05) for each in official)

    wait_until(priorities_agree)


def test_status_is_the_api_and_has_its_views(pool):
    told, api = pool.json("status"), served(pool)
    assert told.keys() == api.keys()
    for key in ("nodes", "jobs", "cpus", "cost_per_hour", "shortfall", "url", "groups", "controller"):
        assert told[key] == api[key]
    assert [node["free_cpus"] for node in pool.json("status", "nodes", "--available")["nodes"]] == [1]
    assert pool.roost("status", "--claimed").stdout.count(" busy ") == 2
    listing = pool.roost("status", "jobs").stdout
    assert MARKUP in listing
    assert "<b>[red]why" in listing
    assert pool.roost("status", "cost").stdout.splitlines()[1].split() == [
        "workers",
        "small",
        "local",
        "2",
        "4",
        "3",
        "0.20",
    ]


def test_a_job_that_fits_nowhere_is_named_wherever_its_cause_is(pool, visit):
    for verb in ("plan", "status"):
        (unserved,) = pool.json(verb)["shortfall"]
        assert (unserved["job_ids"], unserved["batches"]) == (["2.0", "2.1"], ["wide"])
    page = visit(pool.url, permissions=["clipboard-read", "clipboard-write"])
    cause = page.locator("#stuck li", has_text="64 cores")
    expect(cause).to_contain_text("Jobs 2.0, 2.1 in wide")
    cause.get_by_label("Copy roost why 2.0").click()
    expect(page.locator("#note")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "roost why 2.0"


def test_a_search_for_a_running_job_marks_its_node(pool, visit):
    (job,) = pool.ads("condor_q", "1.2", "-attributes", "RemoteHost")
    node = job["RemoteHost"].rpartition("@")[2].partition(".")[0]
    page = visit(pool.url + "#search=1.2")
    expect(page.locator("#found")).to_contain_text(f"Job 1.2 is running on {node}")
    expect(page.locator("#matrix .node:not(.dim) .name b")).to_have_text([node])


def test_jobs_that_no_node_runs_are_counted_and_told_apart(pool, visit):
    held = [pool.submit(SLEEP + "hold = true\nqueue 3") for _ in range(2)]
    pool.tool("condor_qedit", held[0], "HoldReason", '"the disk is full"')
    pool.tool("condor_qedit", f"{held[0]}.2", "HoldReason", '"caf\udce9 is closed"')  # One Latin-1 byte.
    local = pool.submit("universe = local\nexecutable = /bin/true\nrequirements = false\nqueue")
    factory = pool.submit(SLEEP + "batch_name = plus-tard-é\nrequest_cpus = 64\nmax_idle = 2\nqueue 50")
    try:
        page = visit(pool.url)
        expect(page.locator("#batches tr", has_text="plus-tard-é")).to_contain_text("2+48 to come")
        expect(page.locator("#jobs-to-come")).to_have_text("48")
        expect(page.locator("#users td").nth(2)).to_have_text("5+48 to come")
        expect(page.locator("#batches tbody tr")).to_have_count(7)
        expect(page.locator("#batches tr", has_text="disk").locator(".problem")).to_have_text(
            ["2 held: the disk is full", "1 held: café is closed"]
        )
        expect(page.locator("#stuck li", has_text="The disk is full")).to_contain_text("2 jobs held")
        expect(page.locator("#stuck li", has_text="Local-universe")).to_contain_text(f"roost why {local}.0")
        told = " ".join(pool.roost("status").stdout.split())
        assert f"[submit-host]; see `roost why {local}.0`" in told
        assert "5 waiting, 7 held, 48 to come" in told
    finally:
        pool.tool("condor_rm", *held, local, factory)


def test_the_page_and_the_watch_follow_the_pool_by_themselves(pool, visit):
    page = visit(pool.url)
    expect(page.locator("#jobs-running")).to_have_text("3")
    command = [sys.executable, "-m", "roost", "status", "--watch"]
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=pool.directory, stdout=subprocess.PIPE, text=True, **restore) as watch:
        try:
            assert any("3 running, 2 waiting, 1 held" in line for line in watch.stdout)
            pool.tool("condor_rm", "2")
            assert any("3 running, 0 waiting, 1 held" in line for line in watch.stdout)
        finally:
            watch.send_signal(signal.SIGINT)
            watch.communicate()
    assert watch.returncode == 0
    expect(page.locator("#jobs-idle")).to_have_text("0")
    expect(page.locator("#stuck")).not_to_contain_text("64 cores")


def test_the_page_says_when_the_controller_is_frozen_and_recovers(pool, visit):
    page = visit(pool.url)
    expect(page.locator("#freshness b")).to_have_text("Live")
    controller = supervisor.find(pool.state.root, "controller")
    controller.suspend()
    try:
        expect(page.locator(".banner.stale")).to_contain_text("The controller does not answer")
        expect(page.locator("#jobs-running")).to_have_text("3")
    finally:
        controller.resume()
    expect(page.locator(".banner")).to_have_count(0)


def test_a_second_pool_and_a_second_controller(pool, pools):
    refused = pool.roost("serve", check=False)
    assert refused.returncode == 1
    assert "already has a controller" in refused.stderr
    assert served(pool)["url"] == pool.url

    other = pools.up(pool_text().replace('"test"', '"other"'), controller=False)
    assert [other.json("status")[key] for key in ("up", "controller", "url")] == [True, False, None]
    busy = other.roost("serve", "--listen", pool.url.split("/")[2], check=False)
    assert busy.returncode == 1
    assert "Address already in use" in busy.stderr
    other.roost("up", "--allow-undersized")
    assert json.loads(get(other.json("status")["url"] + "api/status").body)["pool"] == "other"
    other.roost("down")


def test_each_job_is_counted_once_across_a_crash(pool):
    wait_until(lambda: pool.ads("condor_q", "1.0", "-constraint", "time() - JobCurrentStartDate > 2"))
    pool.tool("condor_rm", "1.0")
    pool.submit(SLEEP.replace("900", "0") + "queue 2")
    wait_until(lambda: sum(amounts.jobs for amounts in recorded(pool).values()) == 3)
    crashed = supervisor.find(pool.state.root, "controller")
    os.kill(crashed.pid, signal.SIGKILL)
    wait_until(lambda: supervisor.find(pool.state.root, "ticking") not in (None, crashed))
    pool.submit(SLEEP.replace("900", "0") + "accounting_group = Bio.lab\nqueue")
    wait_until(lambda: sum(amounts.jobs for amounts in recorded(pool).values()) >= 4)

    ran = [job for job in pool.ads("condor_history") if "JobStartDate" in job]
    total = pool.json("report", "usage", "--by", "group")["total"]
    assert total["jobs"] == len(ran) == 4
    assert total["wait_mean_s"] == pytest.approx(
        sum(job["JobStartDate"] - job["QDate"] for job in ran) / 4, abs=0.1
    )
    removed = next(job for job in ran if job["JobStatus"] == 3)
    assert total["lost_core_hours"] * 3600 >= removed["RemoteWallClockTime"] - 0.1 > 0
    assert total["core_hours"] > 0
    assert total["cost"] == pytest.approx(0.05 * (total["core_hours"] + total["idle_core_hours"]), rel=0.1)

    charged = pool.json("report", "usage", "--by", "month,accounting-group")
    assert {row["accounting_group"]: row["jobs"] for row in charged["rows"]} == {None: 3, "bio.lab": 1}
    held_s = sum(job["RemoteWallClockTime"] * job["CpusProvisioned"] for job in ran)
    assert charged["total"]["core_hours"] * 3600 == pytest.approx(held_s, abs=0.01)
    assert charged["total"]["cost"] == pytest.approx(0.05 * held_s / 3600, abs=1e-6)
    assert charged["total"]["efficiency"] < 0.5 and len(charged["omissions"]) == 1


def test_jobs_that_have_gone_from_the_history_are_not_missed_in_silence(pool):
    oldest = pool.ads("condor_history")[-1]["GlobalJobId"]
    cursors = {oldest.partition("#")[0]: oldest}
    (history,) = pool.state.nodes.glob("*/spool/history")
    with Bindings(pool.context.client) as bindings:
        assert bindings.call(activity.finished, cursors, 0)[2] == []
        history.write_bytes(re.findall(rb"(?s).*?\n\*\*\*[^\n]*\n", history.read_bytes())[-1])
        assert [gap.queue for gap in bindings.call(activity.finished, cursors, 0)[2]] == list(cursors)

    assert (
        "3 of the 4 that were recorded are missing" in pool.roost("report", "usage", "--by", "batch").stderr
    )


def test_a_pool_that_is_down_says_so_and_keeps_its_usage(pool):
    pool.roost("down", "--force")
    done = pool.roost("status", "--json", check=False)
    status = json.loads(done.stdout)
    assert (done.returncode, status["up"], status["url"], status["jobs"]["idle"]) == (1, False, None, None)
    assert "is down" in done.stderr
    assert "(no job)" in pool.roost("report", "usage").stdout
