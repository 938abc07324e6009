"""Data goes to stdout and progress to stderr. Text from jobs and nodes is never read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from roost.errors import RoostError, UsageError
from roost.model.finding import Finding, Severity

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold blue"}


def plain(value: object) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def one_line(text: object) -> str:
    return plain(" ".join(str(text).split()))


def number(value: float | None, digits: int = 0) -> str:
    """A dash, if it is unknown."""
    return "-" if value is None else f"{value:,.{digits}f}"


def emit_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> Table:
    """`right` names the columns of numbers. Show it with `print_table`."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        grid.add_column(column, justify="right" if column in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    return grid


def print_table(grid: Table) -> None:
    """In a pipe, each row stays on one line."""
    (out if out.is_terminal else Console(width=10_000)).print(grid, soft_wrap=False)


def confirm(question: str, yes: bool) -> None:
    """Returns only if the user agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError("nothing was changed: there is no terminal to ask on", "Add --yes to go ahead.")
    typer.confirm(question, abort=True, err=True)


def print_error(error: RoostError) -> None:
    err.print(Text.assemble(("error: ", _STYLES[Severity.ERROR]), plain(error.message)))
    if error.fix:
        err.print(Text.assemble(("fix: ", "bold"), plain(error.fix)))


def print_findings(findings: Sequence[Finding], as_json: bool = False, console: Console = out) -> None:
    if as_json:
        emit_json({"findings": [asdict(finding) for finding in findings]})
        return
    for finding in findings:
        place = "".join(f"{part}:" for part in (finding.file, finding.line) if part)
        console.print(
            Text.assemble(
                (plain(f"{place} ") if place else "", "bold"),
                (f"{finding.severity}: ", _STYLES[finding.severity]),
                plain(finding.message),
                (f" [{finding.id}]", "dim"),
            )
        )
        for line in finding.evidence:
            console.print("  " + plain(line).replace("\n", "\n  "))
        if finding.fix:
            console.print(Text.assemble(("  fix: ", "bold"), plain(finding.fix).replace("\n", "\n       ")))
