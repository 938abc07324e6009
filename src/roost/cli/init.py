"""`roost init`."""

from pathlib import Path
from typing import Annotated

import typer

from roost.app import init
from roost.cli import options
from roost.cli.output import emit_json, err
from roost.poolfile.schema import json_schema
from roost.providers import kinds


def command(
    example: Annotated[
        str, typer.Option(metavar="NAME", help=f"Which to write: {', '.join(init.examples())}.")
    ] = "local",
    schema: Annotated[
        bool,
        typer.Option("--schema", help="Print the pool file's JSON Schema, for an editor, and write nothing."),
    ] = False,
    file: options.File = None,
) -> None:
    """Write a pool file. The default is a local pool the size of this machine. It never overwrites one."""
    if schema:
        emit_json(json_schema(kinds.model()))
        return
    path, name = file or Path("pool.toml"), example.strip().lower()
    init.write(path, name)
    up = "roost up" if file is None else f"roost up -f {path}"
    err.print(f"Wrote {path}. Next: {'' if name == 'local' else 'put in your own names, then '}{up}")
