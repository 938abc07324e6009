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

from roost.condor.activity import HistoryGap
from roost.errors import StateUnavailable
from roost.monitor.charges import Charge, ChargeKey
from roost.monitor.decisions import Decision, RemovedNode
from roost.monitor.history import RANGES, Sample, Series
from roost.monitor.usage import DAY_S, Amounts, Key, day_of
from roost.state import StateDir
from roost.state.database import connect, format_of, is_damage, set_aside

log = logging.getLogger(__name__)
T = TypeVar("T")

FORMAT = 1
MOST_DECISIONS = 30
MOST_REMOVALS = 10_000
DAYS_KEPT = 400
"""Older days are merged into months."""
MONTHS_KEPT_S = 3653 * DAY_S

_SUMS = ("seconds", *Sample._fields[1:])


@dataclass(frozen=True)
class _DailySums:
    """A table of amounts that are added up by day and by further keys."""

    name: str
    keys: Sequence[str]
    amounts: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return ["group_name" if key == "group" else key for key in self.keys]

    @property
    def definition(self) -> str:
        columns = [*(f"{name} TEXT" for name in self.columns), *(f"{name} REAL" for name in self.amounts)]
        key = f"PRIMARY KEY ({', '.join(self.columns)})"
        return f"CREATE TABLE {self.name} ({', '.join(columns)}, {key}) WITHOUT ROWID"

    def totals(self, keys: Sequence[str], where: str) -> str:
        """A query, with an expression in `keys` for each column."""
        sums = [f"total({name})" for name in self.amounts]
        order = ", ".join(str(place + 1) for place in range(len(keys)))
        selected = ", ".join([*keys, *sums])
        return f"SELECT {selected} FROM {self.name} WHERE {where} GROUP BY {order} ORDER BY {order}"

    def add(self, database: sqlite3.Connection, sums: Mapping[Any, Sequence[float]]) -> None:
        rows = [(*key, *amounts) for key, amounts in sums.items()]
        _insert(database, f"INSERT INTO {self.name}", rows, self._add_on)

    def thin(self, database: sqlite3.Connection, now: float) -> None:
        old, month = "length(day) = 10 AND day < ?", (day_of(now - DAYS_KEPT * DAY_S)[:7],)
        merged = self.totals(["substr(day, 1, 7)", *self.columns[1:]], old)
        database.execute(f"INSERT INTO {self.name} {merged} {self._add_on}", month)
        database.execute(f"DELETE FROM {self.name} WHERE {old}", month)
        database.execute(f"DELETE FROM {self.name} WHERE day < ?", (day_of(now - MONTHS_KEPT_S)[:7],))

    @property
    def _add_on(self) -> str:
        return "ON CONFLICT DO UPDATE SET " + ", ".join(f"{n} = {n} + excluded.{n}" for n in self.amounts)


_USAGE = _DailySums("usage", Key._fields, Amounts._fields)
_CHARGES = _DailySums("charges", ChargeKey._fields, Charge._fields)
_TABLES = (
    f"CREATE TABLE samples (step INTEGER, time INTEGER, {', '.join(f'{name} REAL' for name in _SUMS)},"
    " PRIMARY KEY (step, time)) WITHOUT ROWID",
    _USAGE.definition,
    "CREATE TABLE decisions (time REAL, action TEXT, summary TEXT, reason TEXT)",
    "CREATE TABLE cursors (queue TEXT PRIMARY KEY, job TEXT)",
    "CREATE TABLE origin (began REAL)",
    f"PRAGMA user_version = {FORMAT}",
)
_LATER_TABLES = {
    "charges": (
        _CHARGES.definition,
        "CREATE TABLE gaps (queue TEXT, since REAL, until REAL)",
        # The file's time until now is a gap of no queue in particular.
        "INSERT INTO gaps SELECT '', began, strftime('%s') FROM origin",
    ),
    "removals": ("CREATE TABLE removals (node TEXT, time REAL, reason TEXT)",),
}
"""Tables that a file of the same format may lack, each with the statements that add it."""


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
    unsaved_charges: dict[ChargeKey, Charge] = field(default_factory=dict)
    unsaved_gaps: list[HistoryGap] = field(default_factory=list)
    unsaved_removals: list[RemovedNode] = field(default_factory=list)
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

    def removal_of(self, node: str) -> RemovedNode | None:
        with self._open("ro") as database:
            return next(
                iter(_rows(database, "removals WHERE node = ? ORDER BY time", RemovedNode, node)), None
            )

    def usage(self, by: Sequence[str], since: str = "", until: str = "9") -> list[tuple[Key, Amounts]]:
        """Totals for each value of the `Key` fields in `by`. A merged month counts as its first day."""
        rows = self._totals(_USAGE, by, since, until)
        return [(Key(*map(str, row[:3])), Amounts(*row[3:])) for row in rows]

    def charges(self, by: Sequence[str], since: str = "", until: str = "9") -> list[tuple[ChargeKey, Charge]]:
        """As `usage`, of the jobs that have ended."""
        rows = self._totals(_CHARGES, by, since, until)
        return [(ChargeKey(*map(str, row[:4])), Charge(*row[4:])) for row in rows]

    def coverage(self) -> tuple[float | None, list[HistoryGap]]:
        """When the record began, and its gaps."""
        with self._open("ro") as database:
            began = min((row[0] for row in _rows(database, "origin", tuple[float])), default=None)
            return began, _rows(database, "gaps", HistoryGap)

    def _totals(self, table: _DailySums, by: Sequence[str], since: str, until: str) -> list[Any]:
        keys = [column if key in by else "''" for key, column in zip(table.keys, table.columns, strict=True)]
        query = table.totals(keys, "substr(day || '-01', 1, 10) BETWEEN ? AND ?")
        with self._open("ro") as database:
            return database.execute(query, (since, until)).fetchall()

    def save(self, notes: Notes, now: float) -> None:
        """All or nothing, so that a job is counted exactly when its cursor moves."""
        try:
            self._save(notes, now)
        except DamagedHistory as error:
            self.set_aside(error)
            self._save(notes, now)
        notes.unsaved_usage, notes.unsaved_charges, notes.saved = {}, {}, now
        notes.unsaved_gaps, notes.unsaved_removals = [], []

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
            _insert(database, "INSERT INTO gaps", notes.unsaved_gaps)
            _insert(database, "INSERT INTO removals", notes.unsaved_removals)
            oldest = f"rowid <= (SELECT max(rowid) FROM removals) - {MOST_REMOVALS}"
            database.execute(f"DELETE FROM removals WHERE {oldest}")
            _USAGE.add(database, notes.unsaved_usage)
            _CHARGES.add(database, notes.unsaved_charges)
            for table in (_USAGE, _CHARGES) if day_of(now) != day_of(notes.saved) else ():
                table.thin(database, now)
            database.execute("COMMIT")

    @contextmanager
    def _open(self, mode: str, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """To a reader, a file that is not there, or is still empty, holds empty tables."""
        with _translated(self.path):
            there = writing or self.path.exists()
            with closing(connect(self.path, mode if there else "memory")) as database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                found = format_of(database, self.path, FORMAT)
                has = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
                lacking = (
                    each for name, adding in _LATER_TABLES.items() if name not in has for each in adding
                )
                for statement in (*(_TABLES if found < 1 else ()), *lacking):
                    if writing:
                        database.execute(statement)
                    elif not statement.startswith("PRAGMA"):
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


def _rows(database: sqlite3.Connection, source: str, kind: type[T], *parameters: str) -> list[T]:
    """SQLite keeps no checksums, so each value's type is checked."""
    rows = database.execute(f"SELECT * FROM {source}", parameters).fetchall()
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
