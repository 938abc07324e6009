"""The page in Chromium, on pools made from values."""

import contextlib
from collections import Counter

import pytest
from playwright.sync_api import expect

from roost.model.plan import Plan
from roost.model.pool_view import DaemonFault, NodeState, Unavailable
from roost.model.snapshot import Cause
from roost.monitor.history import Sample
from roost.web.document import simulation_page
from tests.support.pools import pool_text, roost
from tests.web.scenes import Stage, activity, batch, claim, large_stage, launch, node, pool, shortfall, tick

MARKUP = "\"'><img src=x onerror=alert(1)><!--<script>"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with large_stage(tmp_path_factory.mktemp("large")) as stage:
        yield stage


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_2000_nodes_can_be_arranged_searched_and_linked_to(large, visit):
    page = visit(large.url)
    expect(page.locator("#matrix .cell")).to_have_count(2000)
    page.locator("label", has_text="State").click()
    expect(page.locator("[role=group][aria-label=Booting] .cell")).to_have_count(90)
    page.get_by_label("Search the nodes").fill("LAB39 missing")
    expect(page.locator("#nodes tbody tr")).to_have_count(6)
    expect(page.locator("#matrix .cell:not(.dim)")).to_have_count(6)

    page.goto(large.url + "#by=user&search=")
    expect(page.locator("#matrix .caption b").first).to_have_text("user01")
    page.locator("#users button", has_text="user07").click()
    on_nodes = sum("user07" in each.held_by for each in large.recorder.latest().picture.nodes)
    expect(page.locator("#matrix .cell:not(.dim)")).to_have_count(on_nodes)
    assert page.url.endswith("#by=user&range=hour&search=user07")


def test_on_a_dark_phone_it_fits_and_states_differ_by_more_than_colour(large, visit):
    page = visit(large.url, viewport=PHONE, color_scheme="dark")
    expect(page.locator("#legend .cell")).to_have_count(6)
    assert fits(page)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
    shapes = page.locator("#legend .cell").evaluate_all(
        """cells => cells.map(cell => getComputedStyle(cell))
            .map(s => [s.backgroundImage, s.borderStyle, s.boxShadow].join())
            .map(shape => shape.replace(/rgba?\\(.*?\\)/g, ""))"""
    )
    assert len(set(shapes)) == 6


def test_the_keyboard_reaches_nodes_and_keeps_its_place_over_a_refresh(stage, visit):
    nodes = [node(f"cloud-{number:02}", claim("ann", 2)) for number in range(60)]
    stage.show(tick(*nodes))
    page = visit(stage.url)
    expect(page.locator("#matrix .cell")).to_have_count(60)
    for key in ("/", "Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#tip")).to_contain_text("cloud-01")
    stage.show(tick(node("cloud-01", claim("ann", 9)), *nodes[2:]))
    expect(page.locator("#tip")).to_contain_text("9 of 16")
    expect(page.locator("#matrix")).to_be_focused()
    expect(page.locator("[aria-selected]")).to_have_attribute(
        "aria-label", "cloud-01, busy, 9 of 16 cores busy"
    )


def test_every_text_from_the_pool_stays_text(stage, visit):
    odd = node(MARKUP + "n" * 200, claim(MARKUP), state=NodeState.DRAINING, drain_reason=MARKUP + "</script>")
    plan = Plan(shortfalls=(shortfall(1, Cause.NO_MATCH, MARKUP),), holds=(MARKUP,))
    jobs = activity(batch(1, MARKUP, MARKUP, holds=[(1, MARKUP)], command=MARKUP))
    jobs.jobs["__proto__"] = Counter(held=1)
    stage.show(tick(odd, plan=plan, actions=[launch(1, MARKUP)], held=1), jobs)
    page = visit(stage.url + "#by=user", viewport=PHONE)
    page.locator("#matrix .node").first.hover()
    for part in ("banners", "matrix", "tip", "stuck", "decisions", "users", "batches", "nodes"):
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert fits(page)


def test_a_failing_daemon_is_stuck_with_its_own_error(stage, visit):
    stage.recorder.take_faults([DaemonFault("cloud-a", "startd", "keeps crashing", f"No {MARKUP}")])
    stage.show(tick(node("cloud-a")))
    page = visit(stage.url)
    expect(page.locator("#stuck")).to_contain_text(f"The startd of cloud-a keeps crashingNo {MARKUP}")
    expect(page.locator("#cpus-total")).to_have_text("0")


def test_it_says_when_a_source_is_away_and_when_ticks_stop(stage, visit):
    stage.show(tick(view=Unavailable("the collector refused")))
    page = visit(stage.url)
    expect(page.locator(".banner.source")).to_have_text("HTCondor is unavailable. The collector refused")
    expect(page.locator("#jobs-running")).to_have_text("\N{EN DASH}")
    stage.show(tick(node("cloud-a", claim("ann"))))
    expect(page.locator("#jobs-running")).to_have_text("1")
    expect(page.locator(".banner.source")).to_have_count(0)
    # The server still answers; only its picture grows old.
    object.__setattr__(stage.recorder.latest(), "taken", stage.recorder.latest().taken - 600)
    expect(page.locator(".banner.stale")).to_contain_text("has not finished a look")


def test_a_browser_that_was_given_the_token_keeps_refreshing(tmp_path, visit):
    (tmp_path / "token").write_text("0123456789abcdef")
    with contextlib.closing(Stage(tmp_path, pool(f'[web]\ntoken_file = "{tmp_path}/token"'))) as stage:
        stage.show(tick(idle=1))
        page = visit(stage.url, http_credentials={"username": "me", "password": "0123456789abcdef"})
        expect(page.locator("#jobs-idle")).to_have_text("1")
        stage.show(tick(idle=2))
        expect(page.locator("#jobs-idle")).to_have_text("2")
        (tmp_path / "token").unlink()
        expect(page.locator(".banner.stale")).to_contain_text("`token_file` under [web] names cannot be read")
        (tmp_path / "token").write_text("another0123456789")
        refused = visit(stage.url, http_credentials={"username": "me", "password": "forgotten"})
        expect(refused.locator("body")).to_contain_text("any name, with the token as the password")


def test_a_simulated_run_is_one_file_with_the_same_charts(tmp_path, visit):
    samples = [Sample(10 * n, 64, 48 if n < 5000 else 8, 0, 48, 7, cost_per_hour=2.5) for n in range(10_001)]
    file = tmp_path / "run.html"
    file.write_text(simulation_page(MARKUP, [("Cost", "69.44", MARKUP)], samples, 4.0))
    page = visit(file.as_uri())
    expect(page.locator("#tiles")).to_have_text(f"Cost69.44{MARKUP}")
    expect(page.locator("#chart-cores .key")).to_contain_text("48 busy")
    expect(page.locator("#chart-cost")).to_contain_text("limit 4.00")
    page.locator("#charts").press("End")
    expect(page.locator("#chart-cores .key li").first).to_have_text("8 busy")
    expect(page.locator("#cursor")).to_have_text("1d 3h")
    assert file.stat().st_size < 100_000


def test_a_simulated_run_shows_what_a_limit_held_back_as_the_terminal_does(tmp_path, visit):
    (tmp_path / "pool.toml").write_text(pool_text(more="[limits]\nmax_cpus = 2"))
    (tmp_path / "log").write_text("1 0 0 600 2 -1 -1 -1 -1 -1 1 7 1 -1 -1 1 -1 -1\n" * 2)
    shown = roost("simulate", "log", "--boot", "10s", "--html", "run.html", cwd=tmp_path).stdout
    assert "0.2 job-hours  (max-cpus)" in shown
    page = visit((tmp_path / "run.html").as_uri())
    expect(page.locator(".tile", has_text="Held back")).to_have_text("Held back0.2 job-hoursmax-cpus")
