"""`roost engine`."""

from typing import Annotated

import typer

from roost import engine
from roost.cli import options
from roost.cli.listener import PRINTER
from roost.cli.output import emit_json, out
from roost.errors import RoostError

Series = Annotated[
    str | None, typer.Option(metavar="N", help="A release series, such as 25. By default the newest.")
]


def install(series: Series = None, as_json: options.Json = False) -> None:
    """Fetch a private copy of HTCondor into your cache, unless there is one, or an installed HTCondor.

    It comes from the apt mirror that this system uses. It needs no root and changes nothing else.
    """
    with PRINTER.progress() as progress:
        found = engine.ensure(series, progress)
    _report(found, as_json)


def show(series: Series = None, as_json: options.Json = False) -> None:
    """Show which HTCondor local pools use: ROOST_HTCONDOR, else the one on PATH, else a private copy."""
    found = engine.find(series)
    if found is None:
        raise RoostError("this machine has no such HTCondor yet", "Run `roost engine install`.")
    _report(found, as_json)


def _report(found: engine.Engine, as_json: bool) -> None:
    if as_json:
        emit_json({"version": found.version, "prefix": str(found.prefix), "source": found.source})
    else:
        out.print(f"HTCondor {found.version} in {found.prefix} ({found.source})")
