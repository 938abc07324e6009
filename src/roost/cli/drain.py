"""`roost drain`."""

from typing import Annotated

import typer

from roost.app import drain
from roost.cli import options
from roost.cli.opening import open_pool
from roost.cli.output import confirm, err, plain
from roost.model.pool_view import NodeState
from roost.units import counted


def command(
    node: Annotated[str, typer.Argument(help="A name from `roost status nodes`.")],
    cancel: Annotated[bool, typer.Option("--cancel", help="Let the node take jobs again.")] = False,
    file: options.File = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
) -> None:
    """Empty a node for maintenance: it takes no new jobs, and those that are running finish.

    The exceptions are jobs that ask not to be waited for, with nice_user or max_job_retirement_time: they
    go back to the queue.
    """
    context = open_pool(file, at_manager=True)
    found = drain.find(context, node)
    name = plain(found.name)
    if found.state is NodeState.DRAINING and not cancel:
        err.print(f"{name} is already draining.")
        return
    action = f"reopen {name}" if cancel else f"drain {name}, which runs {counted(len(found.claims), 'job')}"
    if dry_run:
        err.print(f"Would {action}.")
        return
    confirm(f"Go ahead and {action}?", yes or context.pool.local)
    if cancel:
        drain.cancel(context, found)
        err.print(f"{name} takes jobs again.")
        return
    drain.start(context, found)
    err.print(f"{name} is draining. `roost drain {name} --cancel` reopens it.")
