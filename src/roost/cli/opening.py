"""Opens the pool that a command is for, or sends the command to where that pool's controller runs."""

from pathlib import Path
from typing import TYPE_CHECKING

from roost.app.context import Context, chosen_file
from roost.cli.output import err, plain
from roost.errors import PoolFileError

if TYPE_CHECKING:
    from roost.app.own_condor import OwnPool


def open_pool(file: Path | None, *, at_manager: bool = False, or_applied: bool = False) -> Context:
    """With `at_manager`, this does not return if a manager runs the command instead."""
    context = Context.open(file, or_applied=or_applied)
    if context.file_fault:
        err.print(
            plain(f"warning: {context.file_fault}\nGoing by {context.file.name} as it was last applied.")
        )
    if at_manager:
        to_manager(context)
    return context


def open_or_own(file: Path | None, *, or_applied: bool = False) -> "Context | OwnPool":
    """For verbs that only look. With no pool file at all: the pool that this host is in, if there is one."""
    try:
        return open_pool(file, at_manager=True, or_applied=or_applied)
    except PoolFileError:
        from roost.app.own_condor import own_pool

        if file or chosen_file(None).exists() or not (own := own_pool()):
            raise
        return own


def to_manager(context: Context | None) -> None:
    """Run this very command where the controller is, and exit as it does. Returns if that is here."""
    if context and context.is_managed_elsewhere:
        from roost.cli.forwarding import forward

        forward(context)
