"""`report apel`: take in finished grid jobs, write APEL's messages, and have them sent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

from roost.app.context import Context
from roost.errors import PoolFileError, RoostError, UsageError
from roost.grid.accounting import last_run, ledger, outbox, sender
from roost.grid.accounting.apel import AccountingPaths, ApelReport
from roost.grid.accounting.findings import REBUILD
from roost.grid.accounting.gateway_jobs import GatewayJobs, recent_months
from roost.grid.accounting.high_water import HighWaterMarks
from roost.grid.accounting.intake import Intake
from roost.grid.accounting.ledger import Ledger, Month
from roost.grid.accounting.record import RecordMaker
from roost.model.apel_standing import ApelStanding
from roost.places.listener import SILENT, Listener
from roost.poolfile.grid import Grid


class ApelRequest(NamedTuple):
    """What one run of accounting is asked to do."""

    kinds: Sequence[str]
    month: Month | None
    history: Sequence[Path]
    out: Path | TextIO | None
    """Messages for a stream count as unsent."""
    dry_run: bool
    force: bool

    @property
    def routine(self) -> bool:
        """Whether it goes from the gateway's own jobs to the sender's own queue, as the timer's runs do."""
        return not (self.history or self.out or self.dry_run)


@dataclass
class ApelOutcome:
    """What a run of accounting did."""

    intake: Intake
    reports: list[ApelReport]
    refused: list[Month]
    sent: int | None = None
    """Messages, if the sender was run and took them all."""
    error: RoostError | None = None
    """What went wrong after the rest had been done."""


def accounted_grid(context: Context) -> Grid:
    """The `[grid]` table, which must have what accounting needs."""
    grid = context.pool.grid
    if grid is None or grid.benchmarks is None:
        fix = 'Add [grid] with site = "NAME" and benchmarks = { hepscore23_per_cpu = 12.0 }.'
        raise PoolFileError(f"{context.file}: grid{'.benchmarks' if grid else ''}: is missing", fix)
    return grid


def run(context: Context, request: ApelRequest, listener: Listener = SILENT) -> ApelOutcome:
    grid = accounted_grid(context)
    places = AccountingPaths.of(context.pool, grid, context.state)
    _check_sources(places, request.history)
    if not request.dry_run:
        context.state.create()
    on_gateway = not request.history and places.finished.is_dir() and context.pool.with_role("gateway")
    jobs = GatewayJobs.here(context.pool, context.state, places.finished) if on_gateway else None
    try:
        with ledger.opened(places.ledger, dry_run=request.dry_run) as book:
            outcome = _account(grid, places, book, jobs, request, listener)
            if request.routine:
                _send(grid, places, jobs, outcome)
    except (RoostError, OSError) as error:
        if jobs and request.routine:
            last_run.write(places.last_run, last_run.read(places.last_run)._replace(failure=str(error)))
        raise
    if request.month and any(report.refused for report in outcome.reports):
        outcome.error = RoostError(f"the totals of {request.month} would be too small", REBUILD)
    return outcome


def _account(
    grid: Grid,
    places: AccountingPaths,
    book: Ledger,
    jobs: GatewayJobs | None,
    request: ApelRequest,
    listener: Listener,
) -> ApelOutcome:
    assert grid.benchmarks
    marks = HighWaterMarks(book, places.marks)
    reader = RecordMaker(grid, grid.benchmarks.scores, time.time(), routed_only=not request.history)
    intake = Intake(book, reader, places.set_aside, lambda text: listener.say(f"warning: {text}"))
    for path in request.history:
        intake.from_history(path)
    if jobs:
        jobs.take_in(intake, marks)
    directory, stream = (request.out, None) if isinstance(request.out, Path) else (None, request.out)
    if request.month and request.force:
        marks.accept(request.month)
    reports = [
        ApelReport(
            book, marks, grid.site, kind, (directory or places.destination(kind)).resolve(), request.month
        )
        for kind in request.kinds
    ]
    recent = recent_months(book)
    try:
        _write(book, reports, stream)
    finally:
        # A month that is only shown with --force is still refused afterwards.
        if not (stream and request.force):
            unmarked = (month for month in book.months() if not marks.knows(month))
            marks.raise_to_ledger({*recent, *unmarked, *(m for report in reports for m in report.totalled)})
    refused = sorted({*filter(marks.is_short, recent), *(m for report in reports for m in report.refused)})
    for month in refused:
        intake.warn(f"the ledger has lost jobs of {month}, so that month's totals are not sent. {REBUILD}")
    return ApelOutcome(intake, reports, refused)


def _write(book: Ledger, reports: Sequence[ApelReport], stream: TextIO | None) -> None:
    if stream or book.dry_run:
        for text in (text for report in reports for text in report.texts()):
            if stream:
                stream.write(text)
    else:
        outbox.finish(book)
        for report in reports:
            report.deliver()


def _send(grid: Grid, places: AccountingPaths, jobs: GatewayJobs | None, outcome: ApelOutcome) -> None:
    """Run the sender if that is asked for, and on a gateway note how things stand."""
    last_success = last_run.read(places.last_run).last_success
    if grid.apel.send:
        try:
            outcome.sent = sender.send(grid.apel.sender, places.outgoing)
            last_success = int(time.time())
        except RoostError as error:
            outcome.error = error
    if jobs:
        standing = ApelStanding(
            gateway="",
            waiting_messages=sender.waiting(places.outgoing),
            last_success=last_success,
            failure=outcome.error.message if outcome.error else "",
            refused_months=" ".join(map(str, outcome.refused)),
            second_reporter=jobs.second_runs,
        )
        last_run.write(places.last_run, standing)


def _check_sources(places: AccountingPaths, history: Sequence[Path]) -> None:
    for path in history:
        if not path.exists() or path.is_dir():
            raise UsageError(f"--history {path}: no such file")
    if not (history or places.finished.is_dir() or places.ledger.exists()):
        fix = "Run this on a gateway host, after `roost up`; or give saved history with --history FILE."
        raise RoostError(f"there is no ledger here, and no finished jobs in {places.finished}", fix)
