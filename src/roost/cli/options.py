"""The options that several verbs share."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from roost.errors import UsageError
from roost.units import parse_span

File = Annotated[
    Path | None,
    typer.Option(
        "--file", "-f", envvar="ROOST_FILE", metavar="FILE", help="The pool file. By default pool.toml."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def span(option: str, text: str) -> timedelta:
    """The value of an option such as `--timeout 10m`."""
    try:
        return parse_span(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
