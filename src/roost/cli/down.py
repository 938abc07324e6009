"""`roost down`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from roost.app import down
from roost.app.places import PoolChange
from roost.app.strays import Stray
from roost.cli import options, proposals
from roost.cli.listener import PRINTER
from roost.cli.opening import open_pool
from roost.cli.output import confirm, err, print_error
from roost.errors import PoolFileError, RoostError

_AGAIN = "Mend these, and run `roost down` again."


def command(
    file: options.File = None,
    force: Annotated[bool, typer.Option("--force", help="Go ahead although jobs are running.")] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
) -> None:
    """Stop the pool and remove what roost made for it. Refuses while jobs run.

    A local pool keeps its queue and history in the state directory, so waiting jobs are there again after
    the next `up`.
    """
    try:
        context = open_pool(file, or_applied=True)
    except PoolFileError:
        if not _tell_of(down.stop_without_file(file, force=force, dry_run=dry_run), dry_run):
            raise
        return
    had_strays = _tell_of(
        down.stop_strays(context.state, context.file, force=force, dry_run=dry_run), dry_run
    )
    change, name = down.plan(context, PRINTER, force=force), context.pool.name
    here = context.pool.all_on_this_machine and not change.needs_consent
    if here and not (had_strays or change.changes):
        err.print(f"Pool {name} is already down.")
        return
    if not (here or context.state.exists):
        err.print(f"Pool {name} was not brought up from here, or its state directory is gone.")
        err.print("Nothing was removed. If it runs, `roost attach` recovers the state from its managers.")
        return
    if not here:
        proposals.show(reversed(change.proposals))
    if dry_run:
        _end_dry_run(change, here)
        return
    confirm("Remove all this?", yes or not change.needs_consent)
    _raise_for(down.apply(context, change, force=force))
    on_hosts = any(proposal.nodes for proposal in change.proposals)
    err.print(f"Pool {name} is down." + " Job queues, history and logs remain on its hosts." * on_hosts)


def _tell_of(strays: Sequence[Stray], dry_run: bool) -> bool:
    for stray in strays:
        err.print(f"{'Would stop' if dry_run else 'Stopped'} the pool that was started in {stray.started_in}")
    return bool(strays)


def _end_dry_run(change: PoolChange, here: bool) -> None:
    for step in (step for proposal in change.proposals for step in proposal.steps if here):
        err.print(f"Would {step}")
    if doubts := [doubt for proposal in change.proposals for doubt in proposal.doubts]:
        raise RoostError("\n".join(doubts), _AGAIN)


def _raise_for(result: down.DownResult) -> None:
    for error in result.errors if result.failures else result.errors[:-1]:
        print_error(error)
    proposals.raise_for(result.failures, _AGAIN)
    if result.errors:
        raise result.errors[-1]
