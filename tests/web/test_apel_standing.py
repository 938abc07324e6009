"""What `status` and the metrics show of the gateways' reporting to APEL."""

import io
from dataclasses import replace

from rich.console import Console

from roost.cli import status_views
from roost.condor.activity import Activity
from roost.model.apel_standing import ApelStanding
from roost.monitor.picture import paint
from roost.web import metrics
from tests.web.scenes import NOON, pool, tick
from tests.web.test_server import samples

SENDING = '\n[grid]\nsite = "TOWER"\napel.send = true\n'
STANDINGS = [
    ApelStanding("ce1", waiting_jobs=3, last_success=int(NOON) - 600),
    ApelStanding("ce2", 1, 7, int(NOON) - 7200, "ssmsend exited with 1: [bold]no"),
]


def picture(more=SENDING):
    return paint(pool(more), tick(), Activity([], {}, {}, accounting=STANDINGS))


def test_status_gives_each_gateways_backlog_and_last_success():
    console = Console(file=io.StringIO(), width=200)

    console.print(status_views.screen(picture().as_json(), None))

    shown = console.file.getvalue()
    assert "ce1: 3 jobs to account, 0 messages to send, last success 10m ago" in shown
    assert "7 messages to send, last success 2h ago; ssmsend exited with 1: [bold]no" in shown


def test_the_metrics_give_the_whole_backlog_and_the_gateway_that_is_furthest_behind(stage):
    found = samples(metrics.exposition(replace(stage.show(tick()), picture=picture())))

    assert (found["roost_apel_backlog", "jobs"], found["roost_apel_backlog", "messages"]) == (4, 7)
    assert found["roost_apel_last_success_timestamp_seconds",] == int(NOON) - 7200


def test_nothing_is_shown_once_sending_is_switched_off():
    assert picture("").summary["accounting"] == []
