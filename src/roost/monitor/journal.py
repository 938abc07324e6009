"""The file that keeps the charts' history, the latest decisions and usage. No job or machine depends on it.

It is opened anew for each use, so it may be deleted or damaged at any time.
"""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from roost.errors import StateUnavailable
from roost.monitor.decisions import Decision
from roost.monitor.history import RANGES, Sample, Series
from roost.monitor.usage import DAY_S, Amounts, Key, day_of
from roost.state import StateDir
from roost.state.database import connect, format_of, is_damage, set_aside

log = logging.getLogger(__name__)
T = TypeVar("T")

FORMAT = 1
MOST_DECISIONS = 30
DAYS_KEPT = 400
"""Older days are merged into months."""
MONTHS_KEPT_S = 3653 * DAY_S

_SUMS = ("seconds", *Sample._fields[1:])
_KEY = "day, user, group_name"
_TABLES = (
    f"CREATE TABLE samples (step INTEGER, time INTEGER, {', '.join(f'{name} REAL' for name in _SUMS)},"
    " PRIMARY KEY (step, time)) WITHOUT ROWID",
    "CREATE TABLE usage (day TEXT, user TEXT, group_name TEXT,"
    f" {', '.join(f'{name} REAL' for name in Amounts._fields)}, PRIMARY KEY ({_KEY})) WITHOUT ROWID",
    "CREATE TABLE decisions (time REAL, action TEXT, summary TEXT, reason TEXT)",
    "CREATE TABLE cursors (queue TEXT PRIMARY KEY, job TEXT)",
    "CREATE TABLE origin (began REAL)",
    f"PRAGMA user_version = {FORMAT}",
)
_ADD_ON = "ON CONFLICT DO UPDATE SET " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in Amounts._fields
)
_TOTALS = ", ".join(f"total({name})" for name in Amounts._fields)


class DamagedHistory(StateUnavailable):
    """The history file cannot be read. Set it aside and start a new one."""


@dataclass
class Notes:
    """What the controller keeps in memory, so that the page has it whatever becomes of the file."""

    began: float
    """Jobs that ended before this were not ours to count."""
    series: dict[str, Series] = field(
        default_factory=lambda: {name: Series(*r) for name, r in RANGES.items()}
    )
    decisions: list[Decision] = field(default_factory=list)
    """The newest first."""
    cursors: dict[str, str] = field(default_factory=dict)
    """By queue, the last finished job that was counted."""
    unsaved_usage: dict[Key, Amounts] = field(default_factory=dict)
    saved: float = 0.0


class HistoryDatabase:
    """The SQLite file `history.db`."""

    def __init__(self, state: StateDir) -> None:
        self.path: Path = state.root / "history.db"

    def load(self, now: float) -> Notes:
        notes = Notes(began=now)
        with self._open("rw") as database:
            notes.began = min([now, *(row[0] for row in _rows(database, "origin", tuple[float]))])
            notes.decisions = _rows(database, "decisions", Decision)
            notes.cursors = dict(_rows(database, "cursors", tuple[str, str]))
            rows = _rows(database, "samples WHERE seconds > 0", tuple[float, ...])
        for series in notes.series.values():
            series.sums = {int(row[1]): row[2:] for row in rows if row[0] == series.step}
        return notes

    def decisions(self) -> list[Decision]:
        with self._open("ro") as database:
            return _rows(database, "decisions", Decision)

    def usage(self, by: Sequence[str], since: str = "", until: str = "9") -> list[tuple[Key, Amounts]]:
        """Totals for each value of the `Key` fields in `by`. A merged month counts as its first day."""
        columns = dict(zip(Key._fields, _KEY.split(", "), strict=True))
        keys = ", ".join(column if name in by else "''" for name, column in columns.items())
        within = "substr(day || '-01', 1, 10) BETWEEN ? AND ?"
        query = f"SELECT {keys}, {_TOTALS} FROM usage WHERE {within} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        with self._open("ro") as database:
            rows = database.execute(query, (since, until)).fetchall()
        return [(Key(*map(str, row[:3])), Amounts(*row[3:])) for row in rows]

    def save(self, notes: Notes, now: float) -> None:
        """All or nothing, so that a job is counted exactly when its cursor moves."""
        try:
            self._save(notes, now)
        except DamagedHistory as error:
            self.set_aside(error)
            self._save(notes, now)
        notes.unsaved_usage, notes.saved = {}, now

    def set_aside(self, damage: DamagedHistory) -> None:
        with _translated(self.path):
            kept = set_aside(self.path)
        log.warning("%s; it is kept as %s, and usage starts again from now", damage, kept)

    def _save(self, notes: Notes, now: float) -> None:
        with _translated(self.path):
            self.path.touch(mode=0o600)
        with self._open("rw", writing=True) as database:
            fresh = not _rows(database, "origin", tuple[float])
            for series in notes.series.values():
                _save_series(database, series, 0 if fresh else min(notes.saved, now), now)
            _replace(database, "origin", [(notes.began,)])
            _replace(database, "decisions", notes.decisions)
            _replace(database, "cursors", list(notes.cursors.items()))
            _add_usage(database, notes.unsaved_usage)
            if day_of(now) != day_of(notes.saved):
                _thin_usage(database, now)
            database.execute("COMMIT")

    @contextmanager
    def _open(self, mode: str, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """To a reader, a file that is not there, or is still empty, holds empty tables."""
        with _translated(self.path):
            there = writing or self.path.exists()
            with closing(connect(self.path, mode if there else "memory")) as database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                found = format_of(database, self.path, FORMAT)
                for statement in _TABLES if found < 1 else ():
                    if writing:
                        database.execute(statement)
                    elif statement.startswith("CREATE"):
                        database.execute(statement.replace("TABLE", "TEMP TABLE", 1))
                yield database


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, ValidationError, UnicodeDecodeError) as error:
        if not is_damage(error):
            reason = getattr(error, "strerror", error)
            raise StateUnavailable(
                f"cannot use {path}: {reason}", "Free some space or mend the permissions."
            ) from None
        fix = "Restore it from a backup, or let the controller start a new one."
        raise DamagedHistory(f"{path} is damaged ({str(error).splitlines()[0][:100]})", fix) from None


def _rows(database: sqlite3.Connection, source: str, kind: type[T]) -> list[T]:
    """SQLite keeps no checksums, so each value's type is checked."""
    rows = database.execute(f"SELECT * FROM {source}").fetchall()
    return TypeAdapter(list[kind]).validate_python(rows) if rows else []  # type: ignore[valid-type]


def _insert(database: sqlite3.Connection, into: str, rows: Sequence[Sequence[Any]], then: str = "") -> None:
    if rows:
        database.executemany(f"{into} VALUES ({', '.join('?' * len(rows[0]))}) {then}", rows)


def _replace(database: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    database.execute(f"DELETE FROM {table}")
    _insert(database, f"INSERT INTO {table}", rows)


def _save_series(database: sqlite3.Connection, series: Series, since: float, now: float) -> None:
    changed = [(series.step, at, *sums) for at, sums in series.sums.items() if at + series.step >= since]
    _insert(database, "REPLACE INTO samples", changed)
    stale = "DELETE FROM samples WHERE step = ? AND time NOT BETWEEN ? AND ?"
    database.execute(stale, (series.step, now - series.span - series.step, now))


def _add_usage(database: sqlite3.Connection, usage: Mapping[Key, Amounts]) -> None:
    _insert(database, "INSERT INTO usage", [(*key, *amounts) for key, amounts in usage.items()], _ADD_ON)


def _thin_usage(database: sqlite3.Connection, now: float) -> None:
    old, month = "length(day) = 10 AND day < ?", (day_of(now - DAYS_KEPT * DAY_S)[:7],)
    merged = f"SELECT substr(day, 1, 7), user, group_name, {_TOTALS} FROM usage WHERE {old} GROUP BY 1, 2, 3"
    database.execute(f"INSERT INTO usage {merged} {_ADD_ON}", month)
    database.execute(f"DELETE FROM usage WHERE {old}", month)
    database.execute("DELETE FROM usage WHERE day < ?", (day_of(now - MONTHS_KEPT_S)[:7],))
