"""`roost run`."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from roost.app import run
from roost.app.context import Context
from roost.app.watch import Headway
from roost.cli import options
from roost.cli.listener import PRINTER
from roost.cli.output import err
from roost.units import format_span


def command(
    submit_file: Annotated[Path, typer.Argument(help="An HTCondor submit file, or a DAG that ends in .dag.")],
    file: options.File = None,
) -> None:
    """Run a submit file to its end, and exit 1 if any job failed, was held or cannot run.

    A local pool that is down is started first, and stopped afterwards. With no pool file, the pool is the
    size of this machine. As with condor_submit, paths in the file are relative to the current directory.
    A DAG whose submit files are beside it, and not here, runs in its own folder. Ctrl-C removes the jobs.
    """
    with _display() as show:
        outcome = run.to_the_end(submit_file, Context.find(file), show, PRINTER)
    if outcome.failures or outcome.left:
        raise typer.Exit(1)


@contextlib.contextmanager
def _display() -> Iterator[Callable[[Headway], None]]:
    """A bar on a terminal; elsewhere, a line whenever a count changes."""
    live, shown = Live(console=err, transient=True, auto_refresh=False), ""

    def show(headway: Headway) -> None:
        nonlocal shown
        queued, done, nodes, seconds = headway
        line = f"waiting {queued.waiting:,}  running {queued.running:,}  done {done:,}"
        line += f"  held {queued.held:,}" * bool(queued.held) + f"  nodes {nodes}"
        elapsed = f"{format_span(timedelta(seconds=seconds)):>7}"
        if err.is_terminal:
            live.start()
            total = done + queued.waiting + queued.running + queued.held
            live.update(
                Group(ProgressBar(total or 1, done, width=50), Text(f"{line}  {elapsed}")), refresh=True
            )
        elif line != shown:
            err.print(f"{elapsed}  {line}")
        shown = line

    try:
        yield show
    finally:
        live.stop()
