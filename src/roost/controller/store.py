"""The controller's database: its memory of nodes, failures and spending, and what `roost scale` said.

The file is opened anew for each use, so it may be deleted or damaged at any time. It keeps a rollback
journal, because a reader of a write-ahead log would have to create files.
"""

import json
import logging
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import Json, TypeAdapter, ValidationError

from roost.controller import spending_file
from roost.errors import StateUnavailable
from roost.model.snapshot import EVERY_GROUP, Memory, Override, Record, Rest
from roost.model.spending import Spending, merged
from roost.state.database import connect, format_of, is_damage, set_aside

log = logging.getLogger(__name__)
T = TypeVar("T")

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE nodes (id TEXT NOT NULL UNIQUE, group_name TEXT, offering TEXT, cpus INTEGER,"
        " cost_per_hour REAL, launched REAL, phase TEXT, since REAL, jobs_started INTEGER)",
        "CREATE TABLE rests (key TEXT NOT NULL UNIQUE, group_name TEXT, cause TEXT, detail TEXT,"
        " since REAL, until REAL, strikes INTEGER)",
        "CREATE TABLE overrides (group_name TEXT NOT NULL UNIQUE, nodes INTEGER, paused INTEGER, at REAL)",
    ),
    (
        "CREATE TABLE proved (group_name TEXT NOT NULL UNIQUE, versions TEXT)",
        "ALTER TABLE nodes ADD COLUMN asked_by TEXT NOT NULL DEFAULT ''",
        "CREATE TABLE spending (name TEXT NOT NULL UNIQUE, at REAL, day REAL, month REAL, per_hour REAL,"
        " guessed_at REAL, longest_run_s REAL, longest_run_at REAL)",
    ),
)
"""The statements that lead from each format to the next. Append to it; never edit a released step."""


class StoreUnreadable(StateUnavailable):
    """The file is there, but locked or forbidden. What it holds is unknown; ask again later."""


class Store:
    """The controller's SQLite file, `state.db`.

    With no path, it lives in this process alone. Read-only, it creates and changes no file.
    """

    migrations = MIGRATIONS

    def __init__(self, path: Path | None, readonly: bool = False) -> None:
        self.path = path
        self.readonly = readonly
        self._memory: Memory | None = None
        self._on_disk: Memory | None = None
        self._overrides: dict[str, Override] = {}
        self.trouble: str | None = None
        """Why the last write failed, until one succeeds."""
        with suppress(StoreUnreadable):
            self.overrides()  # Refuses a newer format before anything else happens.

    def memory(self) -> Memory:
        """What was last saved. A writer remembers it even if the file could not take it, or is lost."""
        if self._memory is None or self.readonly:
            memory = self._read(_read_memory) or Memory()
            copy, damaged = spending_file.read(self.path) if self.path else (None, False)
            self._memory = replace(memory, spending=merged(memory.spending, copy), spending_lost=damaged)
        return self._memory

    def save(self, memory: Memory) -> None:
        """Raises `StateUnavailable` if it did not reach the disk."""
        self._memory = memory
        if self.path and (memory != self._on_disk or self.trouble):
            self._write(lambda database: _write_memory(database, memory))
            self._on_disk = memory
        if self.path and memory.spending:
            with suppress(StateUnavailable):  # The database has it.
                spending_file.write(self.path, memory.spending)

    def adopt_spending(self, theirs: Spending | None) -> None:
        """Another manager's reading. The next tick saves it."""
        memory = self.memory()
        self._memory = replace(memory, spending=merged(memory.spending, theirs))

    def stop_meter(self, now: float) -> None:
        """Every machine is gone. The next tick would otherwise take them to have run until then."""
        if (spending := self.memory().spending) and spending.per_hour:
            self.save(replace(self.memory(), spending=spending.as_of(now, 0.0)))

    def overrides(self) -> Mapping[str, Override]:
        """By group. Read afresh, since `roost scale` is another process. Raises `StoreUnreadable`."""
        found = self._read(lambda database: _rows(database, "overrides", Override)) or {}
        if self.path and not self._overrides.keys() <= found.keys():
            self._on_disk = None  # The file was lost; the next save puts back what we know.
        self._overrides = {**self._overrides, **found}
        return self._overrides

    def set_override(self, group: str, override: Override) -> None:
        """One that is older than the group's last is ignored, so that managers can trade theirs."""
        if override.at < self.overrides().get(group, override).at:
            return
        statement = "INSERT OR REPLACE INTO overrides VALUES (?, ?, ?, ?)"
        self._write(lambda database: database.execute(statement, (group, *override)))
        self._overrides = {**self._overrides, group: override}

    def _read(self, query: Callable[[sqlite3.Connection], T]) -> T | None:
        if self.path is None:
            return None
        try:
            mode = "ro" if self.readonly else "rw"  # Only a writer can roll back what a crash left half done.
            with closing(connect(self.path, mode)) as database:
                if self._format(database) < len(self.migrations):
                    return self._read_older(database, query)
                return query(database)
        except (sqlite3.Error, ValidationError, UnicodeDecodeError) as error:
            self._on_disk = None
            if not is_damage(error) and self.path.is_file():
                fix = "End the program that holds it open, or mend its permissions."
                raise StoreUnreadable(f"cannot read {self.path}: {error}", fix) from None
            if is_damage(error) and not self.readonly:
                with suppress(OSError):
                    self._set_aside(self.path, error)
            return None

    def _read_older(self, database: sqlite3.Connection, query: Callable[[sqlite3.Connection], T]) -> T:
        """Migrates a copy, so that reading leaves the file to the roost that wrote it."""
        self._on_disk = None
        with closing(sqlite3.connect(":memory:")) as copy:
            database.backup(copy)
            self._migrate(copy)
            return query(copy)

    def _write(self, change: Callable[[sqlite3.Connection], object]) -> None:
        if self.readonly:
            raise StateUnavailable("the database was opened to be read only")
        if self.path is None:
            return
        try:
            try:
                self._commit(self.path, change)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not is_damage(error):
                    raise
                self._set_aside(self.path, error)
                self._commit(self.path, change)
        except (sqlite3.Error, OSError) as error:
            self.trouble = f"cannot write {self.path}: {getattr(error, 'strerror', error)}"
            raise StateUnavailable(self.trouble, "Free some space or mend the permissions.") from None
        self.trouble = None

    def _commit(self, path: Path, change: Callable[[sqlite3.Connection], object]) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        with closing(connect(path, "rw")) as database:
            database.execute("BEGIN IMMEDIATE")
            self._migrate(database)
            known = [(group, *override) for group, override in self._overrides.items()]
            database.executemany("INSERT OR IGNORE INTO overrides VALUES (?, ?, ?, ?)", known)
            change(database)
            database.execute("COMMIT")

    def _format(self, database: sqlite3.Connection) -> int:
        return format_of(database, self.path, len(self.migrations))

    def _migrate(self, database: sqlite3.Connection) -> None:
        found = self._format(database)
        for step in range(max(0, found), len(self.migrations)):
            for statement in self.migrations[step]:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {step + 1}")
        if found == 1:  # This pool has run, so what it is given next may not be its first configuration.
            database.execute("INSERT INTO proved VALUES (?, '[]')", (EVERY_GROUP,))

    @staticmethod
    def _set_aside(path: Path, error: Exception) -> None:
        kept = set_aside(path)
        log.warning("%s was damaged (%s); it is kept as %s and rebuilt", path, str(error)[:100], kept)


_ADAPTERS: dict[type, TypeAdapter[object]] = {}


def _rows(database: sqlite3.Connection, table: str, row_type: type[T]) -> dict[str, T]:
    """SQLite keeps no checksums, so each value's type is checked."""
    rows = {row[0]: row[1:] for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")}
    if not rows:
        return {}
    if row_type not in _ADAPTERS:
        _ADAPTERS[row_type] = TypeAdapter(dict[str, row_type])  # type: ignore[valid-type]
    return _ADAPTERS[row_type].validate_python(rows)  # type: ignore[return-value]


def _read_memory(database: sqlite3.Connection) -> Memory:
    proved = {group: row[0] for group, row in _rows(database, "proved", tuple[Json[frozenset[str]]]).items()}
    spending = _rows(database, "spending", Spending).get("pool")
    return Memory(_rows(database, "nodes", Record), _rows(database, "rests", Rest), proved, spending)


def _write_memory(database: sqlite3.Connection, memory: Memory) -> None:
    database.execute("DELETE FROM nodes")
    database.execute("DELETE FROM rests")
    records = [(node_id, *record) for node_id, record in memory.records.items()]
    database.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", records)
    rests = [(key, *rest) for key, rest in memory.rests.items()]
    database.executemany("INSERT INTO rests VALUES (?, ?, ?, ?, ?, ?, ?)", rests)
    database.execute("DELETE FROM proved")
    proved = [(group, json.dumps(sorted(versions))) for group, versions in memory.proved.items()]
    database.executemany("INSERT INTO proved VALUES (?, ?)", proved)
    if memory.spending:
        database.execute("REPLACE INTO spending VALUES ('pool', ?, ?, ?, ?, ?, ?, ?)", memory.spending)
