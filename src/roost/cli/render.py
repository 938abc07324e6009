"""roost render"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roost.app import render
from roost.app.context import Context
from roost.app.render import BundleFormat
from roost.cli import options
from roost.cli.listener import PRINTER
from roost.cli.output import err
from roost.errors import UsageError


def command(
    group: Annotated[str | None, typer.Argument(help="By default, every group.")] = None,
    format: Annotated[
        BundleFormat, typer.Option(case_sensitive=False, help="What to write.")
    ] = BundleFormat.FILES,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Where. One group's script can go to stdout instead."
        ),
    ] = None,
    controller: Annotated[bool, typer.Option(help="Have the managers run the controller.")] = True,
    file: options.File = None,
) -> None:
    """Write what `roost up` would apply, for another tool to deliver. It holds no secret.

    `files` is a directory for each group, `script` a self-contained shell script for each group, `salt`
    a state tree with its pillar and top files, and `puppet` a module called roost. The secrets stay in the
    state directory.
    """
    context = Context.open(file)
    names = [context.group_named(group)] if group else list(context.pool.groups)
    if not names:
        raise UsageError(f"{context.file} has no groups to render")
    if out is None and (format != BundleFormat.SCRIPT or len(names) > 1):
        raise UsageError("there is more than one file to write", "Name a directory with --out.")
    rendered = render.bundles(context, names, format, PRINTER, controller=controller)
    if out is None:
        sys.stdout.write(next(iter(rendered.files.values())).decode())
        return
    render.write(rendered, out, PRINTER)
    err.print(f"Wrote {', '.join(names)} to {out}. Each group's secrets are in {rendered.secrets}.")
