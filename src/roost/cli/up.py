"""`roost up`."""

from typing import Annotated

import typer

from roost import poolfile
from roost.app import this_machine
from roost.cli import here, options
from roost.cli.context import Context
from roost.cli.output import err, out
from roost.condor import vetting
from roost.errors import PoolFileError, UsageError
from roost.places.canary import Scope
from roost.state import applied, projects
from roost.web.site import noted_url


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
    context = Context.open(file)
    if not (context.pool.groups or context.pool.htcondor.collectors):
        raise PoolFileError(f"{context.file}: groups: is missing; there is no pool to bring up")
    vetting.refuse_bad_knobs(context.pool, context.file)
    projects.refuse_to_abandon(context.pool, context.state)
    this_machine.refuse_to_start(context.pool, context.state, context.file)
    if not here.applies(context):
        from roost.cli import remote

        remote.up(
            context,
            dry_run=dry_run,
            yes=yes,
            controller=not no_controller,
            replace=replace,
            scope=scope,
            allow_undersized=allow_undersized,
        )
        return
    steps = here.changes(context, scope=scope, controller=not no_controller)
    if dry_run:
        out.print("\n".join(f"Would {step}" for step in steps) or "Nothing to change.")
        return
    here.up(context, scope=scope, controller=not no_controller, allow_undersized=allow_undersized)
    here.keep_up(context)
    applied.record(context.state, context.file, poolfile.read(context.file))
    err.print(f"Pool {context.pool.name} is up{'' if steps else '; nothing to change'}.")
    if steps and (url := noted_url(context.state)):
        err.print(f"Its page is at {url}")
