"""`roost up`."""

from typing import Annotated

import typer

from roost.app import up
from roost.cli import options, proposals
from roost.cli.listener import PRINTER
from roost.cli.opening import open_pool
from roost.cli.output import confirm, err, out
from roost.errors import UsageError
from roost.places.canary import Scope
from roost.places.place import UpRequest

_AGAIN = "Mend these, and run `roost up` again."


def command(
    file: options.File = None,
    no_controller: Annotated[
        bool, typer.Option("--no-controller", help="Run no controller, as for `roost serve` by hand.")
    ] = False,
    allow_undersized: Annotated[
        bool,
        typer.Option("--allow-undersized", help="Accept a control plane too small for the pool's maximum."),
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="On hosts, replace an HTCondor set-up that roost did not make.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAME...", help="Change only these hosts or groups.")
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Further names for --only.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Try a change at once on a busy canary, whose jobs are evicted.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Apply this file although it undoes another admin's changes.")
    ] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
) -> None:
    """Bring the pool to what its file says, and return when its daemons answer.

    Run it again after changing the file; when nothing has changed, it does nothing. For servers and cloud
    projects it shows its changes and asks first. A local pool never asks.
    """
    if more and not only:
        raise UsageError(
            f"unexpected argument {more[0]!r}", "Name hosts after --only, and a pool file after -f."
        )
    scope = Scope((*(only or ()), *(more or ())), force)
    request, context = UpRequest(not no_controller, allow_undersized, replace, scope), open_pool(file)
    change = up.plan(context, request, PRINTER, dry_run=dry_run, overwrite=overwrite)
    if change is None:
        return
    if not context.pool.all_on_this_machine:
        proposals.show(change.proposals)
    if dry_run and context.pool.all_on_this_machine:
        steps = [step for proposal in change.proposals for step in proposal.steps]
        out.print("\n".join(f"Would {step}" for step in steps) or "Nothing to change.")
    elif dry_run:
        proposals.raise_for(
            {n: error for each in change.proposals for n, error in each.failures.items()}, _AGAIN
        )
        err.print("Nothing was changed." if change.changes else "Nothing to change.")
    else:
        confirm("Make these changes?", yes or not change.needs_consent)
        result = up.apply(context, request, change)
        proposals.raise_for(result.failures, _AGAIN)
        err.print(f"Pool {context.pool.name} is up{'' if change.changes else '; nothing to change'}.")
        for line in result.directions:
            err.print(line)
