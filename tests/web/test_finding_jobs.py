"""The page in Chromium, as people use it to get from what they see to their jobs."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from roost.model.job_sample import JobSample
from roost.model.plan import Plan
from roost.model.pool_view import NodeState, PoolView, Queue, Shape
from roost.model.resources import Resources
from roost.model.snapshot import Cause, Supply
from roost.model.supply import Quota
from roost.planner import decide
from tests.web.scenes import (
    DESKTOPS,
    NOON,
    OFFERING,
    activity,
    batch,
    claim,
    instance,
    node,
    pool,
    shortfall,
    tick,
)

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
UNKNOWN = "\N{EN DASH}"


def marked(page):
    return page.locator("#matrix .node:not(.dim) .name b")


def rows(page, table):
    return page.locator(f"#{table} tbody tr")


def test_names_and_ids_lead_to_their_own_jobs_and_nodes(stage, visit):
    nodes = (
        node("cloud-a", claim("li"), claim("li")),
        node("cloud-b", claim("alice", 4)),
        node("cloud-c", claim("alice", 4), claim("bob")),
    )
    jobs = activity(
        batch(4, "li", "night run", on=["cloud-a.example.org"] * 2),
        batch(5, "alice", on=["cloud-b", "cloud-c"], idle=8),
        batch(15, "bob", "night run 2", on=["cloud-c"]),
        priorities={"li@example.org": 700.0, "alice@example.org": 4000.0},
    )
    stage.show(tick(*nodes, idle=8), jobs)
    page = visit(stage.url)
    expect(rows(page, "users").locator("td")).to_have_text(
        f"alice 2 8 0 8 4,000 li 2 0 0 2 700 bob 1 0 0 1 {UNKNOWN}".split()
    )

    page.locator("#users").get_by_text("li", exact=True).click()
    expect(marked(page)).to_have_text(["cloud-a"])
    expect(rows(page, "batches")).to_have_count(1)

    for words, on, found in (
        ("NIGHT", ["cloud-a", "cloud-c"], ["4.0", "15.0"]),
        ("night  Run", ["cloud-a"], ["4.0"]),
        ("night bob", ["cloud-c"], ["15.0"]),
        ("5", ["cloud-b", "cloud-c"], ["5.0"]),
        ("cloud-c", ["cloud-c"], ["5.0", "15.0"]),
        ("5.30", [], []),
        ("5.3", [], ["5.0"]),
    ):
        page.get_by_label("Search the matrix").fill(words)
        expect(marked(page)).to_have_text(on)
        expect(page.locator("#batches small button:first-child")).to_have_text(found)
    expect(page.locator("#found")).to_have_text("Job 5.3 is waiting.roost why 5.3")

    page.goto(stage.url + "#by=user")
    expect(page.get_by_label("Search the matrix")).to_have_value("")
    page.locator("#batches").get_by_text("night run 2").click()
    expect(marked(page)).to_have_text(["cloud-c"])
    page.goto(stage.url + "#search=li")
    expect(marked(page)).to_have_text(["cloud-a"])
    expect(page.get_by_label("Group", exact=True)).to_be_checked()


def test_use_that_is_not_reported_yet_is_unknown(stage, visit):
    started = batch(7, "ann", on=["cloud-a"])
    stage.show(tick(node("cloud-a")), activity(started))
    page = visit(stage.url + "#search=7.0")
    expect(page.locator("#found")).to_contain_text("running on cloud-a. Memory used: not reported yet")
    expect(rows(page, "users").locator("td").nth(4)).to_have_text(UNKNOWN)
    reported = started._replace(spans=[started.spans[0]._replace(used_mib=90, granted_mib=128)])
    stage.show(tick(node("cloud-a", claim("ann", 2))), activity(reported))
    page.reload()
    expect(page.locator("#found")).to_contain_text("Memory used: 90 MiB of 128")
    expect(rows(page, "users").locator("td").nth(4)).to_have_text("2")


def test_every_reason_is_whole_and_one_more_is_never_hidden(stage, visit):
    long = "Transfer of input failed: " + "a/long/path " * 40 + "is missing"
    jobs = activity(
        batch(1, "ann", holds=[(3, long), (2, "Error from slot1_1@cloud-a: over 128 MB")]),
        batch(2, "ann", holds=[(4, "Error from slot1_7@cloud-b: over 256 MB")]),
    )
    plan = Plan(shortfalls=tuple(shortfall(1, Cause.NO_MATCH, f"cause {n}") for n in range(5)))
    stage.show(tick(plan=plan, held=9), jobs)
    page = visit(stage.url)
    expect(page.locator("#stuck .held b")).to_have_text(["6 jobs held", "3 jobs held"])
    reason = page.locator("#stuck p", has_text="Transfer")
    expect(reason).to_have_text(long)
    assert reason.evaluate("p => p.scrollHeight <= p.clientHeight")
    expect(page.locator("#stuck .waiting")).to_have_count(5)
    expect(page.locator("#stuck .more")).to_have_count(0)


@pytest.mark.parametrize(
    ("limit", "quota", "said"),
    [
        (0.5, 1000, "cost limitlimits.max_cost_per_hour is 0.5Nodes cost 0.40 per hour, and one more would"),
        (400.0, 40, "quotaThe quota N2_CPUS in us-east1 is 40"),
    ],
)
def test_a_limit_that_binds_is_shown_with_its_value_and_its_jobs(stage, visit, limit, quota, said):
    stage.pool = stage.pool.model_copy(
        update={"limits": stage.pool.limits.model_copy(update={"max_cost_per_hour": limit})}
    )
    nodes = tuple(node(name, claim("ann", 16)) for name in ("cloud-a", "cloud-b"))
    sample = JobSample(((9, 2), (9, 3)), ("fits",))
    shape = Shape("ann@example.org", 2, Resources(16), {OFFERING.key: Resources(16)}, sample=sample)
    ceiling = Quota("us-east1", "N2_CPUS", quota, 32)
    supply = Supply(
        [replace(OFFERING, quota_use={ceiling.key: 16})], [instance(n.name) for n in nodes], [ceiling]
    )
    view = PoolView(nodes, (Queue("head.example.org", (shape,), 2, 2),), negotiators=("head.example.org",))
    seen = tick(view=view, supply=supply)
    stage.show(replace(seen, plan=decide.plan(seen.snapshot, stage.pool)))
    page = visit(stage.url)
    expect(page.locator("#stuck")).to_contain_text(f"2 jobs not served{said}")
    expect(page.locator("#stuck")).to_contain_text("Jobs 9.2, 9.3 in fitsroost why 9.2")
    expect(rows(page, "quota").filter(has_text="N2_CPUS")).to_contain_text(f"32 / {quota:,}")


def test_on_a_phone_a_desktop_in_use_and_a_missing_host_are_a_tap_away(stage, visit):
    stage.pool = pool(DESKTOPS.format(2))
    long = "a-workstation-in-the-east-wing.chemistry.example.org"
    nodes = node("lab001.example.org", state=NodeState.OWNER), node(long, claim("ann"))
    for now in (NOON - 60, NOON):
        stage.show(tick(*nodes, now=now), activity(batch(1, "ann", on=[long])))
    page = visit(stage.url, **PHONE)
    expect(page.locator("#matrix .owner .name")).to_have_text("lab001.example.orgowner")
    expect(page.locator("#tiles")).to_contain_text("16 closed")
    expect(page.locator("#stuck")).to_have_text(
        "1 host missinglab002.example.orgroost why lab002.example.org"
    )
    assert marked(page).evaluate_all("names => names.map(b => b.scrollWidth <= b.clientWidth)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("#matrix .node.missing").tap()
    expect(page.locator("#tip")).to_contain_text("not in the collector")
    page.locator("#batches code").tap()
    expect(page.locator("#note")).to_contain_text("/home/bin/run.sh")
    page.locator("#chart-cores svg").tap()
    expect(page.locator("#chart-cores svg .cursor")).to_have_count(1)
    expect(page.locator("#note")).to_be_hidden()
