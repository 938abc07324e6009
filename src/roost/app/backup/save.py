"""`backup`: gathering from this machine, the managers and the gateways, while they all run."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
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
from roost.units import some_of

# With Python's library alone, since the host may have an older roost. With no roost there, nothing writes.
_SQLITE_COPY = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60).backup(sqlite3.connect(sys.argv[2]))"
_PRINT = (
    '[ -f "$1" ] || exit 0; [ -x "$2" ] && [ "${1##*.}" = db ] || exec cat "$1"; '
    'copy=$(mktemp "$1.XXXXXX") && trap \'rm -f "$copy"\' EXIT && "$2" -c "$3" "$1" "$copy" && cat "$copy"'
)


def backup(
    context: Context, path: Path, listener: Listener = SILENT, *, partial: bool = False
) -> BackupManifest:
    """`partial` goes on without a part that cannot be had. Even so, no backup that has it is replaced."""
    pool, state = context.pool, context.state
    if not state.exists:
        raise UsageError(f"pool {pool.name} has not been set up from here", "Run `roost attach` first.")
    earlier = _earlier_backup(path, state.pool_id)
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
        if earlier:
            _refuse_to_lose(path, earlier, tree)
        manifest = BackupManifest(
            pool_id=state.pool_id,
            pool_name=pool.name,
            domain=pool.domain,
            made=datetime.now(UTC),
            missing=missing,
        )
        archive.write(path, tree, manifest)
    return manifest


def _earlier_backup(path: Path, pool_id: str) -> BackupManifest | None:
    """Of the file that would be replaced. Raises if that is anything but a backup of this pool."""
    if not path.parent.is_dir():
        raise UsageError(f"there is no directory {path.parent}")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    with suppress(UsageError):
        if (manifest := archive.manifest_of(path)).pool_id == pool_id:
            return manifest
    raise UsageError(f"{path} is there already, and is no backup of this pool", "Name another file.")


def _refuse_to_lose(path: Path, earlier: BackupManifest, tree: BackupTree) -> None:
    """Once a host has lost its disk, the earlier file has the only copy of its books."""
    counted = (name for name in earlier.members if name.endswith((*books.ALL, tree.priorities.name)))
    if lost := [name for name in counted if not (tree.root / name).exists()]:
        raise RoostError(
            f"{path} was not replaced, as it has what a new backup would lack: {some_of(lost)}",
            "Keep it for `roost restore`, and name another file.",
        )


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
