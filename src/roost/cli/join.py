"""roost join"""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from roost.app import join
from roost.app.context import Context
from roost.cli import options
from roost.cli.output import confirm
from roost.errors import UsageError

_LARGEST_TOKEN = 65_536


def command(
    group: Annotated[str, typer.Argument(help="The group to join.")],
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `roost token GROUP --format token`. By default, stdin."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The node's name. By default, this host's.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Set an old HTCondor set-up aside.")] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    file: options.File = None,
) -> None:
    """Make this machine a member of a group: install HTCondor, configure it, and see it join the pool.

    It needs root, the pool file and a token, and no state directory. To leave, run `roost-host remove`.
    """
    context = Context.open(file)
    group = context.group_named(group)
    text = join.script(context, group, _read(token_file, group))
    flags = [*(["--name", name] if name else []), *["--replace"] * replace]
    # A token that was piped in leaves no terminal to ask on, and is consent enough.
    if dry_run or not (yes or token_file is None or str(token_file) == "-"):
        _run(text, "plan", *flags)
        if dry_run:
            return
        confirm("Make these changes?", yes)
    _run(text, "apply", *flags)


def _read(token_file: Path | None, group: str) -> str:
    if token_file is not None and str(token_file) != "-":
        with token_file.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST_TOKEN)
    if sys.stdin.isatty():
        fix = f"Pipe in the output of `roost token {group} --format token`, or use --token-file."
        raise UsageError("no token was given", fix)
    return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace").read(_LARGEST_TOKEN)


def _run(text: str, *arguments: str) -> None:
    if not join.run(text, *arguments):
        raise typer.Exit(1)
