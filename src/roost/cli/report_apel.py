"""`roost report apel`"""

import re
import sys
from pathlib import Path
from typing import Annotated, get_args

import typer

from roost.app import apel_run
from roost.app.apel_run import ApelOutcome, ApelRequest
from roost.app.context import Context
from roost.cli.listener import PRINTER
from roost.cli.options import DryRun, File, Json
from roost.cli.output import emit_json, err, plain
from roost.errors import UsageError
from roost.grid.accounting.ledger import Month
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
    force: Annotated[
        bool, typer.Option("--force", help="With --month: send its totals although the ledger has lost jobs.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Enter finished grid jobs in the ledger, and write APEL messages for those not yet reported.

    Without --history it runs on each gateway host in turn, as a timer there also does. Printing to stdout
    does not count as reporting. With grid.apel.send, and no --history or --out, APEL's sender is then run.
    """
    context = Context.open(file)
    grid = apel_run.accounted_grid(context)
    if as_json and out == _STDOUT:
        raise UsageError("--json and --out - both want stdout", "Drop one of them.")
    kinds = list(dict.fromkeys(map(_kind, kind or grid.apel.kinds)))
    wanted = _month(month)
    if force and not wanted:
        raise UsageError("--force applies to one month", "Name it with --month.")
    # Each gateway host has a ledger of its own.
    if not history and not context.pool.local and context.pool.with_role("gateway"):
        from roost.cli.forwarding import forward_to_gateways

        forward_to_gateways(context)
    to = sys.stdout if out == _STDOUT else out
    outcome = apel_run.run(context, ApelRequest(kinds, wanted, history or (), to, dry_run, force), PRINTER)
    _tell(outcome, as_json, "stdout" if out == _STDOUT else "nowhere (a dry run)" if dry_run else None)
    if outcome.error:
        raise outcome.error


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


def _tell(outcome: ApelOutcome, as_json: bool, instead: str | None) -> None:
    intake, reports = outcome.intake, outcome.reports
    if as_json:
        counts = {key: getattr(intake, key) for key in ("added", "repeated", "passed_over", "set_aside")}
        written = [
            {"kind": r.kind, "records": r.records, "files": r.files, "directory": str(r.destination)}
            for r in reports
        ]
        refused = list(map(str, outcome.refused))
        emit_json({**counts, "written": written, "refused_months": refused, "sent": outcome.sent})
        return
    err.print(
        f"Accounted {counted(intake.added, 'job')}; {intake.repeated:,} already in the ledger, "
        f"{intake.passed_over:,} never ran or not from the grid, {intake.set_aside:,} set aside."
    )
    for report in reports:
        if report.records:
            amount = f"{counted(report.records, 'record')} in {counted(report.files, 'file')}"
            err.print(f"{report.kind}: {amount}, to {plain(instead or report.destination)}")
        elif not report.refused:
            err.print(f"{report.kind}: {'no job ended in that month' if report.month else 'nothing new'}")
    if outcome.sent:
        err.print(f"APEL's sender sent {counted(outcome.sent, 'message')}.")
