"""Faults in reporting to APEL: a sender that fails or never runs, lost jobs, and a second reporter."""

import contextlib
import socket
import time
from collections.abc import Iterator
from datetime import timedelta

from roost.condor import activity
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import BatchUnavailable
from roost.grid.accounting import gateway_jobs, last_run
from roost.grid.accounting.apel import AccountingPaths
from roost.model.apel_standing import ApelStanding
from roost.model.finding import Finding, Rule, Severity
from roost.poolfile import Pool
from roost.poolfile.grid import Apel, Grid
from roost.state import StateDir
from roost.units import counted, format_span

NOT_SENT = Rule("accounting-not-sent", Severity.ERROR, "The last run did not get its messages to APEL.")
STOPPED = Rule("accounting-stopped", Severity.WARNING, "APEL's sender has not been run for three periods.")
MONTH_REFUSED = Rule(
    "accounting-month-refused", Severity.ERROR, "The ledger has lost jobs, so a month's totals are withheld."
)
SECOND_REPORTER = Rule(
    "accounting-second-reporter", Severity.ERROR, "The timer of htcondor-ce-apel reports the same jobs."
)
REBUILD = (
    "Restore the ledger, or give older history to `roost report apel --history FILE`. "
    "`--month YYYY-MM --force` sends the totals as they are."
)


def findings(pool: Pool, state: StateDir, client: Client) -> Iterator[Finding]:
    if pool.grid and pool.with_role("gateway"):
        for standing in _standings(pool, pool.grid, state, client):
            yield from judge(pool.grid.apel, standing, time.time(), timed=not pool.local)


def _standings(pool: Pool, grid: Grid, state: StateDir, client: Client) -> list[ApelStanding]:
    """A gateway host knows its own at first hand. Elsewhere, the schedds' ads tell."""
    places, found = AccountingPaths.of(pool, grid, state), {}
    if grid.apel.send and not pool.local:
        # A collector that does not answer has a finding of its own.
        with contextlib.suppress(BatchUnavailable), Bindings(client) as bindings:
            found = {each.gateway.split(".")[0]: each for each in bindings.call(activity.apel_standings)}
    if places.finished.is_dir():
        host = socket.gethostname().split(".")[0]
        second = not pool.local and gateway_jobs.second_reporter_runs()
        found[host] = last_run.read(places.last_run, host)._replace(second_reporter=second)
    return list(found.values())


def judge(apel: Apel, standing: ApelStanding, now: float, *, timed: bool = True) -> Iterator[Finding]:
    """`timed` is whether a timer should be running accounting."""
    gateway, since = standing.gateway, now - standing.last_success
    last = f"{format_span(timedelta(seconds=round(since)))} ago" if standing.last_success else "never"
    backlog = f"Backlog: {counted(standing.waiting_messages, 'message')}. Last success: {last}."
    if apel.send and standing.failure:
        fix = "Mend that, then run `roost report apel`. `journalctl -u roost-apel` has the details."
        yield NOT_SENT(f"Sending to APEL fails on {gateway}. {backlog}", fix, evidence=(standing.failure,))
    elif apel.send and timed and standing.last_success and since > 3 * apel.every.total_seconds():
        yield STOPPED(f"{gateway} has stopped sending. {backlog}", "See `systemctl status roost-apel.timer`.")
    for month in standing.refused_months.split():
        message = f"The ledger on {gateway} has lost jobs of {month}, so that month's totals are not sent."
        yield MONTH_REFUSED(message, REBUILD)
    if standing.second_reporter:
        yield SECOND_REPORTER(
            f"{gateway_jobs.SECOND_TIMER} runs on {gateway} too, so APEL may count each job twice.",
            f"Run `systemctl disable --now {gateway_jobs.SECOND_TIMER}` there.",
        )
