"""`roost backup` and `roost restore`."""

from pathlib import Path
from typing import Annotated

import typer

from roost.app.backup import restore as restoring
from roost.app.backup import save
from roost.app.backup.archive import BackupManifest
from roost.app.context import Context, chosen_file
from roost.cli import options, proposals
from roost.cli.listener import PRINTER
from roost.cli.opening import open_pool
from roost.cli.output import confirm, err, plain
from roost.errors import PoolFileError


def command(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The backup to write.")],
    partial: Annotated[
        bool, typer.Option("--partial", help="Write it although a host or the negotiator does not answer.")
    ] = False,
    file: options.File = None,
) -> None:
    """Save what cannot be rebuilt: keys, revocations, priorities, spending, usage and the grid ledger.

    The pool runs on meanwhile. Job queues are not saved. The file holds the signing key and is not
    encrypted, so only its owner can read it.
    """
    manifest = save.backup(open_pool(file), path, PRINTER, partial=partial)
    _warn_of_gaps(manifest)
    err.print(plain(f"Saved pool {manifest.pool_name} to {path}. Whoever can read it can run the pool."))


def restore(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A backup that `roost backup` wrote.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the backup, and change nothing.")] = False,
    yes: options.Yes = False,
    file: options.File = None,
) -> None:
    """Give the pool back what it has lost since a backup, and bring it up, which rebuilds a lost manager.

    It only adds: no token is revived, no spending forgotten and no job taken from a ledger.
    """
    if not chosen_file(file).exists():
        fix = "The backup has a copy: `unzip FILE pool.toml`."
        raise PoolFileError(f"{chosen_file(file)}: no such pool file", fix)
    context = Context.open(file)
    with restoring.opened(context, path, PRINTER) as restoration:
        manifest = restoration.manifest
        err.print(plain(f"{path} is a sound backup of this pool, from {manifest.made:%Y-%m-%d %H:%M} UTC."))
        _warn_of_gaps(manifest)
        if dry_run:
            return
        confirm("Restore it?", yes)
        restoration.restore_here()
        change = restoration.plan()
        if change and change.needs_consent:
            proposals.show(change.proposals)
            confirm("Make these changes?", yes)
        proposals.raise_for(restoration.apply(change), "Mend these, and run `roost restore` again.")
    err.print(f"Pool {context.pool.name} is restored.")


def _warn_of_gaps(manifest: BackupManifest) -> None:
    for gap in manifest.missing:
        err.print(plain(f"warning: it lacks {gap}"))
