"""`roost report apel`"""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, get_args

import typer

from roost.cli.context import Context
from roost.cli.options import DryRun, File, Json
from roost.cli.output import emit_json, err, plain
from roost.errors import PoolFileError, RoostError, UsageError
from roost.grid.accounting import ledger, outbox
from roost.grid.accounting.apel import Places, Report
from roost.grid.accounting.intake import Intake
from roost.grid.accounting.ledger import Month
from roost.grid.accounting.record import Reader
from roost.poolfile.fields import nearest
from roost.poolfile.grid import Kind
from roost.units import counted

_STDOUT = Path("-")


def command(
    file: File = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="jobs, summary, normalised or sync; batch or blah for apelparser's logs. "
            "May be repeated. By default grid.apel.kinds.",
        ),
    ] = None,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="Report this whole month, sent before or not.")
    ] = None,
    history: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Account saved `condor_history -long` output, not the live queue. May be repeated.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write; `-` is stdout. By default grid.apel.outgoing."),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Enter finished grid jobs in the ledger, and write APEL messages for those not yet reported.

    Without --history it runs on each gateway host in turn, as a timer there also does. Printing to stdout
    does not count as reporting.
    """
    context = Context.open(file)
    grid = context.pool.grid
    if grid is None or grid.benchmarks is None:
        fix = 'Add [grid] with site = "NAME" and benchmarks = { hepscore23_per_cpu = 12.0 }.'
        raise PoolFileError(f"{context.file}: grid{'.benchmarks' if grid else ''}: is missing", fix)
    if as_json and out == _STDOUT:
        raise UsageError("--json and --out - both want stdout", "Drop one of them.")
    kinds = list(dict.fromkeys(map(_kind, kind or grid.apel.kinds)))
    wanted, places = _month(month), Places.of(context.pool, grid, context.state)
    if not history:
        _forward(context)
    _check_sources(places, history or [])
    if not dry_run:
        context.state.create()
    with ledger.opened(places.ledger, dry_run=dry_run) as book:
        reader = Reader(grid, grid.benchmarks.scores, time.time(), routed_only=not history)
        intake = Intake(book, reader, places.set_aside, lambda text: err.print(f"warning: {plain(text)}"))
        for path in history or ():
            intake.from_history(path)
        if not history and places.finished.is_dir() and context.pool.with_role("gateway"):
            intake.from_schedd(places.finished)
        reports = [
            Report(
                book,
                grid.site,
                each,
                (out if out and out != _STDOUT else places.destination(each)).resolve(),
                wanted,
            )
            for each in kinds
        ]
        _write(book, reports, to_stdout=out == _STDOUT)
    _tell(
        intake, reports, as_json, "stdout" if out == _STDOUT else "nowhere (a dry run)" if dry_run else None
    )


def _forward(context: Context) -> None:
    """Each gateway host has a ledger of its own. Returns if none was deployed from here."""
    if context.pool.local or not context.pool.with_role("gateway"):
        return
    from roost.cli.forwarding import without_file_option
    from roost.hosts import ssh
    from roost.hosts.controller import PROGRAM
    from roost.hosts.records import Roster

    targets = [host.target for host in Roster.read(context.state).hosts.values()]
    statuses = []
    for target in (target for target in targets if target.group in context.pool.with_role("gateway")):
        err.print(f"{target.name}:")
        command = ssh.command(target, ["sh", PROGRAM, *without_file_option(sys.argv[1:])])
        statuses.append(subprocess.run(command, stdin=subprocess.DEVNULL).returncode)
    if statuses:
        raise typer.Exit(1 if any(statuses) else 0)


def _kind(word: str) -> str:
    kinds = list(get_args(Kind))
    if word.lower() not in kinds:
        raise UsageError(f"--kind {word}: {nearest(word, kinds)}")
    return word.lower()


def _month(text: str | None) -> Month | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{4})-(0?[1-9]|1[0-2])", text.strip(), re.ASCII)):
        raise UsageError(f"--month {text}: not a month", "Write it as YYYY-MM, such as 2026-03.")
    return Month(int(found[1]), int(found[2]))


def _check_sources(places: Places, history: list[Path]) -> None:
    for path in history:
        if not path.exists() or path.is_dir():
            raise UsageError(f"--history {path}: no such file")
    if not (history or places.finished.is_dir() or places.ledger.exists()):
        fix = "Run this on a gateway host, after `roost up`; or give saved history with --history FILE."
        raise RoostError(f"there is no ledger here, and no finished jobs in {places.finished}", fix)


def _write(book: ledger.Ledger, reports: list[Report], *, to_stdout: bool) -> None:
    if to_stdout or book.dry_run:
        for report in reports:
            for text in report.texts():
                sys.stdout.write(text if to_stdout else "")
        return
    outbox.finish(book)
    for report in reports:
        report.deliver()


def _tell(intake: Intake, reports: list[Report], as_json: bool, instead: str | None) -> None:
    if as_json:
        counts = {key: getattr(intake, key) for key in ("added", "repeated", "passed_over", "set_aside")}
        written = [
            {"kind": r.kind, "records": r.records, "files": r.files, "directory": str(r.destination)}
            for r in reports
        ]
        emit_json({**counts, "written": written})
        return
    err.print(
        f"Accounted {counted(intake.added, 'job')}; {intake.repeated:,} already in the ledger, "
        f"{intake.passed_over:,} never ran or not from the grid, {intake.set_aside:,} set aside."
    )
    for report in reports:
        if report.records:
            amount = f"{counted(report.records, 'record')} in {counted(report.files, 'file')}"
            err.print(f"{report.kind}: {amount}, to {plain(instead or report.destination)}")
        else:
            err.print(f"{report.kind}: {'no job ended in that month' if report.month else 'nothing new'}")
