"""What controllers and gateways count: spending, usage and the ledger. Copying it, and merging a copy in.

`restore` runs this module on each host that keeps any.
"""

import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from roost.condor.activity import HistoryGap
from roost.controller import spending_file
from roost.controller.store import Store
from roost.errors import RoostError
from roost.grid.accounting import ledger
from roost.monitor.charges import Charge, ChargeKey
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import Amounts, Key
from roost.state import StateDir
from roost.state.database import connect

K = TypeVar("K")

LEDGER = "accounting/ledger.db"
OF_A_CONTROLLER = ("state.db", "history.db", spending_file.NAME)
ALL = (*OF_A_CONTROLLER, LEDGER)


def copy(source: Path, destination: Path) -> None:
    """As of one moment, though a daemon may be writing it."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix != ".db":
        destination.write_bytes(source.read_bytes())
        return
    try:
        with closing(connect(source, "rw")) as live, closing(sqlite3.connect(destination)) as saved:
            live.backup(saved)
    except sqlite3.Error as error:
        destination.unlink(missing_ok=True)
        raise RoostError(f"cannot copy {source}: {error}") from None


def check(saved: StateDir) -> None:
    """Raises unless `merge` can read it all."""
    for path in (saved.root / name for name in ALL if name.endswith(".db")):
        if path.exists():
            with closing(connect(path, "ro")) as database:
                # Ours hold only tables and indexes. A view could be a query that never ends.
                code = database.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')")
                if code.fetchone() or database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise RoostError(f"{path.name} is damaged")
    if Store(saved.database, readonly=True).memory().spending_lost:
        raise RoostError(f"{spending_file.NAME} is damaged")
    with tempfile.TemporaryDirectory() as blank:
        merge(saved, StateDir(Path(blank)), time.time())


def merge(saved: StateDir, live: StateDir, made: float) -> None:
    """No figure goes down, and doing it twice is doing it once. No controller may be running."""
    theirs, ours = Store(saved.database, readonly=True), Store(live.database)
    if spending := theirs.memory().spending:
        ours.adopt_spending(spending)
        ours.save(ours.memory())
    for group, override in theirs.overrides().items():
        ours.set_override(group, override)
    if HistoryDatabase(saved).path.exists():
        _merge_history(HistoryDatabase(saved), HistoryDatabase(live), made)
    if (saved.root / LEDGER).exists():
        with ledger.opened(saved.root / LEDGER, dry_run=True):
            pass  # It refuses a newer format.
        with ledger.opened(live.root / LEDGER) as book:
            book.take_in(saved.root / LEDGER)


def _merge_history(saved: HistoryDatabase, live: HistoryDatabase, made: float) -> None:
    now = time.time()
    old, notes = saved.load(now), live.load(now)
    # A record that began after the backup has none of its jobs. An older one has them all, or lost some.
    overlaps = notes.began < made
    usage = _lacking(saved.usage(Key._fields), live.usage(Key._fields) * overlaps)
    charges = _lacking(saved.charges(ChargeKey._fields), live.charges(ChargeKey._fields) * overlaps)
    notes.unsaved_usage = {key: Amounts(*amounts) for key, amounts in usage}
    notes.unsaved_charges = {key: Charge(*amounts) for key, amounts in charges}
    if not overlaps:
        # What ended in between is counted by neither, unless no controller has run since.
        between = [HistoryGap("", made, notes.began)] * live.path.exists()
        notes.unsaved_gaps = [*saved.coverage()[1], *between]
    for name, series in notes.series.items():
        series.sums = old.series[name].sums | series.sums
    notes.began, notes.cursors = min(old.began, notes.began), old.cursors | notes.cursors
    live.save(notes, now)


def _lacking(
    saved: Iterable[tuple[K, Sequence[float]]], counted: Iterable[tuple[K, Sequence[float]]]
) -> Iterator[tuple[K, list[float]]]:
    known = dict(counted)
    for key, amounts in saved:
        pairs = zip(amounts, known.get(key, [0.0] * len(amounts)), strict=True)
        yield key, [max(0.0, then - now) for then, now in pairs]


if __name__ == "__main__":
    try:
        merge(StateDir(Path(sys.argv[1])), StateDir(Path(sys.argv[2])), float(sys.argv[3]))
    except RoostError as failure:
        sys.exit(f"error: {failure}")
