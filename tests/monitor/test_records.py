"""History and usage: what is counted, what is kept, and what happens when the file is lost."""

import contextlib
import csv
import io
import json
import random
import sqlite3
import time

import pytest

from roost.condor.activity import Finished
from roost.controller.act import Action
from roost.errors import StateUnavailable
from roost.model.pool_view import Unavailable
from roost.model.resources import Resources
from roost.monitor import census, usage
from roost.monitor.history import Sample, Series
from roost.monitor.journal import MOST_REMOVALS, HistoryDatabase, Notes
from roost.monitor.usage import DAY_S, Amounts, Key
from roost.state import StateDir
from tests.support.pools import roost
from tests.web.scenes import DESKTOPS, NOON, TEXT, Stage, claim, instance, launch, node, pool, tick

BUSY = node("cloud-a", claim("ann", 8), claim("bo", 4))


def run(directory, *ticks, between=lambda stage: None):
    with contextlib.closing(Stage(directory, pool())) as stage:
        for each in ticks:
            published = stage.show(each)
            between(stage)
    return published


def used(directory, *by):
    return {
        tuple(filter(None, key)): amounts for key, amounts in HistoryDatabase(StateDir(directory)).usage(by)
    }


def minutes(count, *nodes, start=NOON, **options):
    return [tick(*nodes, now=start + 60 * minute, **options) for minute in range(count + 1)]


def test_an_hour_of_a_node_is_split_between_its_users_and_nobody(tmp_path):
    run(tmp_path, *minutes(60, BUSY))
    found = used(tmp_path, "user")
    assert found["ann",] == pytest.approx(Amounts(core_hours=8, cost=0.1))
    assert found["bo",] == pytest.approx(Amounts(core_hours=4, cost=0.05))
    assert found[()] == pytest.approx(Amounts(cost=0.05, idle_core_hours=4))


def test_who_takes_a_nodes_memory_or_gpus_pays_for_them_and_the_node_is_paid_once():
    crowded = node(
        "cloud-a", claim("ann", 1, 60_000), claim("bo", 1, gpus=2), total=Resources(16, 60_000, 0, 2)
    )
    rates = usage.rates(census.take(pool(), tick(crowded)))
    assert {user: (rate.cost, rate.gpu_hours) for (user, _), rate in rates.items()} == {
        "ann": (0.1, 0),
        "bo": (0.1, 2),
        "": (0, 0),
    }


def test_usage_is_split_at_midnight(tmp_path):
    run(tmp_path, *minutes(1, BUSY, start=NOON + DAY_S / 2 - 15))
    hours = {day: amounts.core_hours for (day,), amounts in used(tmp_path, "day").items()}
    assert hours == pytest.approx({"2026-03-31": 12 * 15 / 3600, "2026-04-01": 12 * 45 / 3600})


def test_a_long_silence_or_a_clock_set_back_is_not_billed(tmp_path):
    run(tmp_path, tick(BUSY, now=NOON), tick(BUSY, now=NOON + 7200), tick(BUSY, now=NOON + 3600))
    assert used(tmp_path)[()].core_hours == pytest.approx(12 / 60)


def test_while_htcondor_is_away_machines_cost_and_the_charts_have_a_gap(tmp_path):
    published = run(tmp_path, *minutes(3, instances=[instance("cloud-a")], view=Unavailable("down")))
    assert used(tmp_path)[()] == pytest.approx(Amounts(cost=0.01))
    assert published.history()["hour"]["rows"] == []


def test_finished_jobs_count_where_they_last_ran():
    hosts = ("cloud-x1y2.internal", "LAB001.example.org", "elsewhere.example.org")
    jobs = [Finished("ann@example.org", host, NOON, 30, 7200) for host in hosts]
    counted = dict(usage.of_jobs(pool(DESKTOPS.format(2)), jobs, NOON))
    assert list(counted) == [("2026-03-31", "ann", group) for group in ("cloud", "desktops", "")]
    assert set(counted.values()) == {Amounts(lost_core_hours=2, jobs=1, wait_s=30)}


def test_a_step_is_the_mean_over_time_and_not_over_samples():
    series = Series(step=10, span=100)
    series.add(Sample(0, 10, 0, 0, 0, 0), until=1)
    series.add(Sample(1, 20, 0, 0, 0, 0), until=15)
    assert [row[:2] for row in series.as_json()["rows"]] == [[0, 19], [10, 20]]


def test_charts_and_decisions_outlive_the_controller(tmp_path):
    start = time.time() - 600
    before = run(tmp_path, *minutes(2, BUSY, start=start), tick(BUSY, now=start + 130, actions=[launch(1)]))
    after = run(tmp_path, tick(now=start + 300))
    assert after.history() == before.history()
    assert len(after.history()["hour"]["rows"]) >= 26
    assert [each["action"] for each in after.picture.summary["decisions"]] == ["launch"]


def test_each_of_the_newest_removals_is_kept_with_its_reason(tmp_path):
    names = [f"cloud-{number}" for number in range(MOST_REMOVALS + 1)]
    together = [Action("remove", name, "it has been idle", (name,)) for name in names[1:]]
    refused = Action("remove", "kept", "it has been idle", ("kept",), "a job has just started")
    first = Action("remove", names[0], "it did not join", (names[0],))
    journal = HistoryDatabase(StateDir(tmp_path))
    run(tmp_path, tick(actions=[first, refused]))
    assert journal.removal_of(names[0]) == (names[0], NOON, "it did not join")
    assert journal.removal_of("kept") is None
    run(tmp_path, tick(now=NOON + 60, actions=together))
    assert journal.removal_of(names[1]) == (names[1], NOON + 60, "it has been idle")
    assert journal.removal_of(names[0]) is None


def test_a_failure_that_repeats_is_listed_once(tmp_path):
    published = run(tmp_path, *minutes(3, actions=[launch(1, failure="none left")]))
    assert len(published.picture.summary["decisions"]) == 1
    assert published.actions["launch", False] == 4


def test_twelve_years_stay_bounded_and_thinning_loses_no_hours(tmp_path):
    journal, notes, first = HistoryDatabase(StateDir(tmp_path)), Notes(began=0), NOON - 12 * 365 * DAY_S
    for now in range(int(first), int(NOON) + 1, 60 * DAY_S):
        days = [now - back * DAY_S for back in range(60)]
        notes.unsaved_usage = {Key(usage.day_of(day), "ann", "cloud"): Amounts(core_hours=1) for day in days}
        for series in notes.series.values():
            series.add(Sample(now - 100 * series.step, 1, 1, 1, 1, 1), now)
            series.trim(now)
        journal.save(notes, now)
    rows = used(tmp_path, "day")
    assert 400 <= sum(len(day) == 10 for (day,) in rows) <= 431
    assert len(rows) < 550
    assert rows["2020-02",].core_hours == 29
    assert min(rows) == ("2016-03",)
    assert journal.path.stat().st_size < 200_000


def overwrite(path):
    path.write_bytes(random.Random(1).randbytes(20_000))


def spoil_a_value(path):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE samples SET cpus = 'x'")


@pytest.mark.parametrize("harm", [overwrite, spoil_a_value, lambda path: path.write_bytes(b"")])
def test_a_damaged_file_is_replaced_at_the_start(tmp_path, harm):
    run(tmp_path, *minutes(1, BUSY))
    harm(tmp_path / "history.db")
    published = run(tmp_path, *minutes(1, BUSY, start=NOON + 600))
    assert published.picture.summary["unavailable"] == []
    assert used(tmp_path)[()].core_hours == pytest.approx(12 / 60)


@pytest.mark.parametrize("harm", [overwrite, lambda path: path.unlink()])
def test_the_charts_are_written_again_when_the_file_is_lost_under_a_controller(tmp_path, harm):
    journal, notes = HistoryDatabase(StateDir(tmp_path)), Notes(began=NOON)
    notes.series["hour"].add(Sample(NOON, 4, 1, 0, 1, 0), NOON + 60)
    journal.save(notes, NOON + 100)
    harm(journal.path)
    journal.save(notes, NOON + 200)
    assert journal.load(NOON + 200).series["hour"].as_json() == notes.series["hour"].as_json()


def test_usage_waits_in_memory_while_the_file_cannot_be_written(tmp_path):
    directory = tmp_path / "not-yet"
    with contextlib.closing(Stage(directory, pool())) as stage:
        for each in minutes(3, BUSY):
            published = stage.show(each)
        assert published.picture.summary["unavailable"][0]["source"] == "stored history"
        assert published.history()["hour"]["rows"]
        directory.mkdir()
    assert used(directory)[()].core_hours == pytest.approx(12 * 3 / 60)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "history.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    assert "format 2" in run(tmp_path, *minutes(1, BUSY)).picture.summary["unavailable"][0]["reason"]
    with pytest.raises(StateUnavailable, match="format 2"):
        used(tmp_path)
    assert path.read_bytes() == before


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    (directory / "pool.toml").write_text(TEXT)
    state = StateDir(directory / ".roost")
    state.create()
    notes = Notes(began=NOON)
    notes.unsaved_usage = {
        Key("2026-03-30", "ann", "cloud"): Amounts(core_hours=10, cost=1, jobs=1, wait_s=100),
        Key("2026-03-31", "ann", "cloud"): Amounts(core_hours=20, cost=2, jobs=3, wait_s=20),
        Key("2026-03-31", "", "cloud"): Amounts(cost=0.5, idle_core_hours=5),
        **{
            Key("2026-03-01", name, "cloud"): Amounts(core_hours=1)
            for name in ("=1+1", " @x", 'a,"b"\x1b[2J')
        },
    }
    HistoryDatabase(state).save(notes, NOON)
    return lambda *arguments, **options: roost("report", "usage", *arguments, cwd=directory, **options)


def test_the_report_sums_the_days_asked_for(report):
    found = json.loads(report("--by", "User, group", "--since", "2026-03-30", "--json").stdout)
    assert [(row["user"], row["core_hours"], row["wait_mean_s"]) for row in found["rows"]] == [
        (None, 0, None),
        ("ann", 30, 30),
    ]
    assert (found["total"]["cost"], found["total"]["idle_core_hours"]) == (3.5, 5)


def test_a_name_that_starts_like_a_formula_stays_text(report):
    rows = csv.DictReader(io.StringIO(report("--until", "2026-03-01", "--csv").stdout))
    assert [row["user"] for row in rows] == ["' @x", "'=1+1", 'a,"b"\\x1b[2J']


def test_the_table_has_a_total_and_no_control_characters(report):
    text = report().stdout
    assert text.splitlines()[-1].split()[:4] == ["total", "33.00", "0.00", "3.50"]
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["--by", "vo"], "day, user, group and batch"), (["--since", "01/02/2026"], "2026-03-01")],
)
def test_bad_options_say_what_to_write(report, arguments, said):
    done = report(*arguments, check=False)
    assert done.returncode == 2
    assert said in done.stderr
