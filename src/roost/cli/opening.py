"""Opens the pool that a command is for, or sends the command to where that pool's controller runs."""

from pathlib import Path

from roost.app.context import Context
from roost.cli.output import err, plain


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


def to_manager(context: Context | None) -> None:
    """Run this very command where the controller is, and exit as it does. Returns if that is here."""
    if context and context.is_managed_elsewhere:
        from roost.cli.forwarding import forward

        forward(context)
