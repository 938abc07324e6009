"""`report apel` and `report glue2`: a grid site's accounting, and its description."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from roost.app.context import Context
from roost.condor.bindings import Bindings
from roost.errors import PoolFileError, RoostError, UsageError
from roost.grid import grid_census
from roost.grid.accounting import ledger, outbox
from roost.grid.accounting.apel import AccountingPaths, ApelReport
from roost.grid.accounting.intake import Intake
from roost.grid.accounting.ledger import Month
from roost.grid.accounting.record import RecordMaker
from roost.grid.endpoints import endpoints
from roost.grid.glue2 import PublishedGateway, PublishedSite
from roost.places.listener import SILENT, Listener
from roost.poolfile.grid import Grid


def accounted_grid(context: Context) -> Grid:
    """The `[grid]` table, which must have what accounting needs."""
    grid = context.pool.grid
    if grid is None or grid.benchmarks is None:
        fix = 'Add [grid] with site = "NAME" and benchmarks = { hepscore23_per_cpu = 12.0 }.'
        raise PoolFileError(f"{context.file}: grid{'.benchmarks' if grid else ''}: is missing", fix)
    return grid


def apel(
    context: Context,
    kinds: Sequence[str],
    month: Month | None,
    history: Sequence[Path],
    out: Path | TextIO | None,
    listener: Listener = SILENT,
    *,
    dry_run: bool,
) -> tuple[Intake, list[ApelReport]]:
    """Enter finished jobs in the ledger, and write the messages. Those for a stream count as unsent."""
    grid = accounted_grid(context)
    assert grid.benchmarks
    places = AccountingPaths.of(context.pool, grid, context.state)
    _check_sources(places, history)
    if not dry_run:
        context.state.create()
    with ledger.opened(places.ledger, dry_run=dry_run) as book:
        reader = RecordMaker(grid, grid.benchmarks.scores, time.time(), routed_only=not history)
        intake = Intake(book, reader, places.set_aside, lambda text: listener.say(f"warning: {text}"))
        for path in history:
            intake.from_history(path)
        if not history and places.finished.is_dir() and context.pool.with_role("gateway"):
            intake.from_schedd(places.finished)
        directory, stream = (out, None) if isinstance(out, Path) else (None, out)
        reports = [
            ApelReport(book, grid.site, kind, (directory or places.destination(kind)).resolve(), month)
            for kind in kinds
        ]
        if stream or dry_run:
            for text in (text for report in reports for text in report.texts()):
                if stream:
                    stream.write(text)
        else:
            outbox.finish(book)
            for report in reports:
                report.deliver()
    return intake, reports


def glue2(context: Context) -> PublishedSite:
    """The live pool, its gateways and each VO's share."""
    pool = context.pool
    if pool.grid is None or not pool.with_role("gateway"):
        raise PoolFileError(
            f"{context.file}: there is no gateway to publish", "Add [grid] and the role `gateway`."
        )
    with Bindings(context.client) as bindings:
        census = bindings.call(grid_census.take, list(pool.with_role("gateway")), timeout=240)
    gateways = [PublishedGateway(e.node, e.host, e.port, e.trouble()) for e in endpoints(pool, context.state)]
    return PublishedSite(pool.name, pool.grid, gateways, census, datetime.now(UTC))


def _check_sources(places: AccountingPaths, history: Sequence[Path]) -> None:
    for path in history:
        if not path.exists() or path.is_dir():
            raise UsageError(f"--history {path}: no such file")
    if not (history or places.finished.is_dir() or places.ledger.exists()):
        fix = "Run this on a gateway host, after `roost up`; or give saved history with --history FILE."
        raise RoostError(f"there is no ledger here, and no finished jobs in {places.finished}", fix)
