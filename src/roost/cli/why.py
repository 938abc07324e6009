"""`roost why`."""

from typing import Annotated

import typer

from roost.app.context import Context
from roost.app.why import explain
from roost.cli import options
from roost.cli.findings import Ignore, report
from roost.cli.listener import PRINTER
from roost.cli.opening import to_manager


def command(
    subjects: Annotated[
        list[str] | None,
        typer.Argument(metavar="[JOB|NODE]...", help="Such as 12.0, 12 or lab07. By default, all your jobs."),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Explain every user's jobs.")] = False,
    file: options.File = None,
    ignore: Ignore = None,
    as_json: options.Json = False,
) -> None:
    """Say why jobs wait, are held or keep restarting, or why a node has not joined or takes no jobs.

    With no pool file, it asks the pool that your HTCondor configuration points at. Nothing is changed.
    """
    context = Context.find(file)
    to_manager(context)
    findings = explain(context, subjects or (), PRINTER, everyone=everyone)
    report(findings, ignore, as_json)
