"""`roost report glue2`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roost.app import grid_reports
from roost.cli.opening import open_pool
from roost.cli.options import File, Json
from roost.cli.output import emit_json
from roost.errors import UsageError
from roost.state import write_file

_STDOUT = Path("-")


def command(
    file: File = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Replace this file in one step; `-` is stdout.")
    ] = _STDOUT,
    with_base: Annotated[
        bool,
        typer.Option("--with-base", help="Start with o=glue and its resource group, for an empty slapd."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Describe the live pool, its gateways and each VO's share in GLUE2."""
    context = open_pool(file, at_manager=out == _STDOUT)
    if out.exists() and not out.resolve().is_file():
        raise UsageError(f"--out {out}: not a file that can be replaced", "Name a file, or `-` for stdout.")
    site = grid_reports.glue2(context)
    if out != _STDOUT:
        write_file(out.resolve(), site.ldif(with_base=with_base), 0o644)
    elif not as_json:
        sys.stdout.write(site.ldif(with_base=with_base))
    if as_json:
        emit_json({"entries": [{"dn": dn, "attributes": attributes} for dn, attributes in site.entries()]})
