"""`roost exec`."""

import os
import shutil
import signal
from typing import Annotated

import typer

from roost.cli import options
from roost.cli.opening import open_pool
from roost.errors import RoostError


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The command and its arguments.")
    ],
    file: options.File = None,
) -> None:
    """Run a command against the pool, as in: roost exec -- condor_q -better-analyze.

    The exit status is the command's.
    """
    context = open_pool(file, at_manager=True, or_applied=True)
    environment = {**context.client.environment(), **context.tool_environment()}
    if not shutil.which(words[0], path=environment.get("PATH")):
        raise RoostError(
            f"{words[0]}: no such command", "HTCondor's tools are called condor_q, condor_submit..."
        )
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    whole = [*context.client.wrapper, *words]
    os.execvpe(whole[0], whole, environment)
