"""`roost attach`."""

from roost.app import admins
from roost.app.context import Context
from roost.cli import options
from roost.cli.listener import PRINTER
from roost.cli.output import err, plain
from roost.hosts.records import Roster
from roost.units import counted


def command(dry_run: options.DryRun = False, file: options.File = None) -> None:
    """Take up a running pool on this machine, from its pool file and ssh to its hosts. No host is changed.

    The keys and records come from the managers. From then on every verb works from here as from the machine
    that set the pool up, and each of the two learns what the other has done.
    """
    context = Context.open(file)
    pool_id, name = admins.attach(context, PRINTER, dry_run=dry_run), context.pool.name
    if dry_run:
        err.print(f"Would attach to pool {name} ({pool_id}).")
        return
    if losses := admins.undone(context):
        err.print(plain(f"warning: {admins.describe(context, losses)}\n{admins.OVERWRITE_ADVICE}"))
    if hosts := Roster.read(context.state).hosts:
        err.print(f"Attached to pool {name} ({pool_id}), which has {counted(len(hosts), 'host')}.")
    else:
        err.print(
            f"Attached to pool {name} ({pool_id}). Its managers have no list of its hosts, nor its pool file "
            "to compare yours with: `roost up` leaves both there."
        )
