"""`backup`: gathering from this machine, the managers and the gateways, while they all run."""

import functools
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from roost import poolfile
from roost.app import keys
from roost.app.backup import archive, books, negotiator
from roost.app.backup.archive import BackupManifest, BackupTree
from roost.app.context import Context
from roost.errors import RoostError, UsageError
from roost.hosts import controller, transfer
from roost.places.listener import SILENT, Listener
from roost.places.place import Target
from roost.state import write_file
from roost.state.revision import files_matching

# With Python's library alone, since the host may have an older roost. With no roost there, nothing writes.
_SQLITE_COPY = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60).backup(sqlite3.connect(sys.argv[2]))"
_PRINT = (
    '[ -f "$1" ] || exit 0; [ -x "$2" ] && [ "${1##*.}" = db ] || exec cat "$1"; '
    'copy=$(mktemp "$1.XXXXXX") && trap \'rm -f "$copy"\' EXIT && "$2" -c "$3" "$1" "$copy" && cat "$copy"'
)


def backup(
    context: Context, path: Path, listener: Listener = SILENT, *, partial: bool = False
) -> BackupManifest:
    """Without `partial`, a part that cannot be had leaves an earlier file at `path` as it is."""
    pool, state = context.pool, context.state
    if not state.exists:
        raise UsageError(f"pool {pool.name} has not been set up from here", "Run `roost attach` first.")
    _refuse_to_replace(path, state.pool_id)
    keys.recover(context, listener, compare=True)
    missing = []
    with archive.scratch() as tree:
        for title, gather in _parts(context, tree):
            try:
                gather()
            except RoostError as error:
                missing.append(f"{title}: {error}")
        if missing and not partial:
            raise RoostError(
                "\n    ".join([f"{path} was not written, as it would lack", *missing]),
                "Mend that, or save the rest with --partial.",
            )
        manifest = BackupManifest(
            pool_id=state.pool_id,
            pool_name=pool.name,
            domain=pool.domain,
            made=datetime.now(UTC),
            missing=missing,
        )
        archive.write(path, tree, manifest)
    return manifest


def _refuse_to_replace(path: Path, pool_id: str) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"there is no directory {path.parent}")
    try:
        ours = not path.exists() or archive.manifest_of(path).pool_id == pool_id
    except UsageError:
        ours = path.is_file() and not path.stat().st_size
    if not ours:
        raise UsageError(f"{path} is there already, and is no backup of this pool", "Name another file.")


def _parts(context: Context, tree: BackupTree) -> Iterator[tuple[str, Callable[[], object]]]:
    pool, state = context.pool, context.state
    write_file(tree.pool_file, poolfile.read_standalone(context.file, pool))
    for name, path in files_matching(state, archive.RECORDS).items():
        write_file(tree.state.root / name, path.read_bytes())
    for name in books.ALL:
        if (state.root / name).exists():
            yield name, functools.partial(books.copy, state.root / name, tree.state.root / name)
    for host in keys.holders(context):
        if {"manager", "gateway"} & set(pool.groups[host.group].roles):
            yield f"the books of {host.name}", functools.partial(_fetch_books, host, tree)
    if not pool.htcondor.collectors:
        yield (
            "the priorities",
            lambda: write_file(tree.priorities, archive.STANDINGS.dump_json(negotiator.standings(context))),
        )


def _fetch_books(host: Target, tree: BackupTree) -> None:
    for name in books.ALL:
        argv = ["sh", "-c", _PRINT, "sh", str(controller.STATE.root / name), controller.PYTHON, _SQLITE_COPY]
        transfer.fetch(host, argv, tree.host(host.name).root / name)
