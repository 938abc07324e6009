"""`roost down`."""

from pathlib import Path
from typing import Annotated

import typer

from roost.app import strays, this_machine
from roost.cli import here, options
from roost.cli.context import GENERATED_FILE, Context, chosen_file, likely_state
from roost.cli.output import err
from roost.errors import PoolFileError
from roost.hosts.records import Roster
from roost.state import StateDir, projects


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
        context = Context.open(file, or_applied=True)
    except PoolFileError:
        # With the folder gone, or only its .roost, there are still the processes to go by.
        chosen = chosen_file(file)
        files = [chosen] if file else [chosen, chosen.parent / GENERATED_FILE]
        if not any(_stop_strays(likely_state(each), each, force, dry_run) for each in files):
            raise
        return
    pool, state = context.pool, context.state
    projects.refuse_to_abandon(pool, state)
    had_strays = _stop_strays(state, context.file, force, dry_run)
    if not here.applies(context) or Roster.read(state).hosts:
        from roost.cli import remote

        remote.down(context, dry_run=dry_run, yes=yes, force=force)
        if not dry_run:
            projects.leave(pool, state)
    elif had_strays or this_machine.is_running(state):
        if state.exists:
            here.down(context, force=force, dry_run=dry_run)
        if not dry_run:
            err.print(f"Pool {pool.name} is down.")
    else:
        err.print(f"Pool {pool.name} is already down.")


def _stop_strays(state: StateDir, file: Path, force: bool, dry_run: bool) -> bool:
    """False if there are none."""
    found = strays.of(state, file)
    if found and not force:
        this_machine.refuse_while_jobs_run(state, found)
    if not dry_run:
        strays.stop(found)
    for stray in found:
        err.print(f"{'Would stop' if dry_run else 'Stopped'} the pool that was started in {stray.started_in}")
    return bool(found)
