"""`roost scale`."""

from typing import Annotated

import typer

from roost.app import scale
from roost.cli.opening import open_pool
from roost.cli.options import DryRun, File, Yes
from roost.cli.output import confirm, err, out


def command(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="An elastic group.")],
    size: Annotated[str, typer.Argument(metavar="N|auto|pause", help="A number of nodes, auto or pause.")],
    file: File = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Hold a group at N nodes, pause its scaling, or hand it back to the scaler with `auto`.

    This lasts until you change it, and ends the group's back-offs. A node that runs jobs is never
    removed, and the pool file's limits still hold.
    """
    context = open_pool(file, at_manager=True)
    change = scale.plan(context, group, size)
    out.print(f"{change.group}: {change.before} -> {change.after}. {change.meaning}")
    if dry_run:
        return
    if change.after.nodes is not None and not context.pool.local and context.state.exists:
        confirm("Go ahead?", yes)
    scale.apply(context, change)
    err.print("The controller follows this from its next tick.")
