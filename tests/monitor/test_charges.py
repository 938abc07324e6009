"""Usage by accounting group and month, and what a report says that it lacks."""

import contextlib
import shutil
from pathlib import Path

import pytest

from roost.app import usage
from roost.app.context import Context
from roost.app.usage import OwnNodeRates, UsageQuery
from roost.condor.activity import Finished, HistoryGap
from roost.model.resources import Resources
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import DAY_S
from roost.state import StateDir
from tests.web.scenes import DESKTOPS, NOON, Stage, node, pool, tick

POOL = pool(DESKTOPS.format(2))
OWN, PAID = "lab001.example.org", "cloud-a.internal"


def job(account, host=OWN, *, days_ago=0, busy=1.0, gpus=0):
    """Two hours on four cores."""
    held = Resources(4, 100, gpus=gpus)
    return Finished("ann@example.org", host, NOON - days_ago * DAY_S, 0, 0, 7200, 28800 * busy, held, account)


def record(directory, *jobs, gaps=()):
    with contextlib.closing(Stage(directory, POOL)) as stage:
        stage.show(tick(node("cloud-a"), now=NOON))
        stage.recorder.take_finished(POOL, jobs, {}, gaps)


def report(directory, *keys, **options):
    return usage.report(Context(directory, POOL, StateDir(directory)), UsageQuery(keys, **options))


def test_a_chargeback_has_each_groups_hours_efficiency_and_cost_for_each_month(tmp_path):
    record(
        tmp_path,
        job("bio", days_ago=430, busy=0.25),
        job("bio", busy=0.5, gpus=1),
        job("bio", days_ago=1),
        job("", PAID),
    )

    found = report(tmp_path, "month", "accounting_group", rates=OwnNodeRates(core=0.01, gpu=1))

    columns = ("month", "accounting_group", "core_hours", "efficiency", "cost")
    assert [tuple(row[name] for name in columns) for row in found.rows] == [
        ("2025-01", "bio", 8, 0.25, 0.08),
        ("2026-03", None, 8, 1, 0.1),  # A quarter of a node at 0.2 an hour, and no rate on top.
        ("2026-03", "bio", 16, 0.75, 2.16),
    ]
    assert (found.total["jobs"], found.total["cost"]) == (4, pytest.approx(2.34))
    assert [(row["jobs"], row["efficiency"]) for row in report(tmp_path, "month").rows] == [
        (1, 0.25),
        (3, 0.8333),
    ]


def test_jobs_that_the_history_dropped_are_told_of_for_their_days_only(tmp_path):
    record(tmp_path, job("bio"), gaps=[HistoryGap("ap1", NOON - 3 * DAY_S, NOON - DAY_S)])

    assert "left ap1 between 2026-03-28 and 2026-03-30 are missing" in report(tmp_path, "user").omissions[0]
    assert report(tmp_path, "user", last_day="2026-03-27").omissions == []
    assert report(tmp_path, "user", first_day="2020-01-01").omissions[0].startswith("the record begins on")


def test_a_released_file_keeps_its_usage_and_says_that_it_has_no_accounting_groups(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "released/1/state/history.db", tmp_path)
    before = HistoryDatabase(StateDir(tmp_path)).usage(["user"])
    assert "an older roost" in report(tmp_path, "accounting_group").omissions[-1]

    record(tmp_path, job("bio"))

    found = report(tmp_path, "accounting_group")
    assert [row["accounting_group"] for row in found.rows] == ["bio"]
    assert "an older roost" in found.omissions[-1]
    assert set(before) < set(HistoryDatabase(StateDir(tmp_path)).usage(["user"]))
