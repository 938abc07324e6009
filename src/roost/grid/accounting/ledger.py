"""Every accounted job, once. Unlike the rest of the state directory, this file is never disposable."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from roost.errors import StateUnavailable
from roost.grid.accounting.record import JobRecord

FORMAT = 1
_LOCK_WAIT_S = 600
_COLUMNS = ", ".join(f'"{name}"' for name in JobRecord._fields)
# Rows are never deleted, so `number` only grows, and one number says how far a destination has got.
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE jobs (number INTEGER PRIMARY KEY, month INTEGER NOT NULL, {_COLUMNS}, UNIQUE (job_id));
    CREATE INDEX jobs_by_month ON jobs (month);
    CREATE TABLE sent (kind TEXT, destination TEXT, number INTEGER NOT NULL, PRIMARY KEY (kind, destination));
    CREATE TABLE deliveries (staging TEXT PRIMARY KEY, ready INTEGER NOT NULL);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_INSERT = (
    f"INSERT INTO jobs (month, {_COLUMNS}) VALUES (?{', ?' * len(JobRecord._fields)}) ON CONFLICT DO NOTHING"
)


class Month(NamedTuple):
    """A calendar month in UTC, by which APEL sums up jobs."""

    year: int
    month: int

    @classmethod
    def of(cls, time: float) -> Self:
        moment = datetime.fromtimestamp(time, UTC)
        return cls(moment.year, moment.month)

    @property
    def key(self) -> int:
        return self.year * 100 + self.month

    def __str__(self) -> str:
        return f"{self.year}-{self.month:02}"


class Tally(NamedTuple):
    """Enough about some jobs to tell whether another set of them lacks any."""

    jobs: int
    wall_s: int
    latest_end: int


class Total(NamedTuple):
    """A month's jobs that agree in all that APEL tells summaries apart by."""

    submit_host: str
    user: str
    vo: str
    vo_group: str
    vo_role: str
    cpus: int
    benchmark: str
    score: float
    jobs: int
    earliest: int
    latest: int
    wall_s: int
    cpu_s: int
    normalised_wall: float
    normalised_cpu: float


class Ledger:
    """The SQLite file of accounted jobs, and of which have been reported."""

    def __init__(self, database: sqlite3.Connection, dry_run: bool) -> None:
        self._database = database
        self.dry_run = dry_run

    def add(self, record: JobRecord) -> bool:
        """False if the job is there already. It is safe only after `commit`."""
        return self._database.execute(_INSERT, (Month.of(record.end).key, *record)).rowcount == 1

    def has(self, job_id: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM jobs WHERE job_id = ?", (job_id,)).fetchone())

    def months(self) -> list[Month]:
        rows = self._database.execute("SELECT DISTINCT month FROM jobs ORDER BY month")
        return [Month(*divmod(key, 100)) for (key,) in rows]

    def tallies(self, month: Month, until: float = math.inf) -> dict[str, Tally]:
        """For each submit host that has jobs in the month, those of them that had ended by `until`."""
        query = """
            SELECT submit_host, sum("end" <= :until), sum(wall_s * ("end" <= :until)), min(max("end"), :until)
            FROM jobs WHERE month = :month GROUP BY 1
        """
        rows = self._database.execute(query, {"month": month.key, "until": until})
        return {host: Tally(*numbers) for host, *numbers in rows}

    def take_in(self, backup: Path) -> None:
        """Add the jobs of another copy. They count as unsent, unless this ledger had none of its own."""
        empty = self._database.execute("SELECT 1 FROM jobs LIMIT 1").fetchone() is None
        self._database.execute("ATTACH ? AS saved", (str(backup),))
        columns = f"{'number, ' * empty}month, {_COLUMNS}"
        rows = f"SELECT {columns} FROM saved.jobs ORDER BY number"
        self._database.execute(f"INSERT OR IGNORE INTO main.jobs ({columns}) {rows}")
        if empty:
            self._database.execute("REPLACE INTO main.sent SELECT kind, destination, number FROM saved.sent")
        self.commit()

    def commit(self) -> None:
        if not self.dry_run:
            self._database.commit()

    def unsent(self, kind: str, destination: Path) -> Iterator[JobRecord]:
        return self._records("number > ?", self._sent(kind, destination))

    def unsent_months(self, kind: str, destination: Path) -> list[Month]:
        query = "SELECT DISTINCT month FROM jobs NOT INDEXED WHERE number > ? ORDER BY month"
        rows = self._database.execute(query, (self._sent(kind, destination),))
        return [Month(*divmod(key, 100)) for (key,) in rows]

    def of_month(self, month: Month) -> Iterator[JobRecord]:
        return self._records("month = ?", month.key)

    def totals(self, month: Month, *, by_score: bool) -> Iterator[Total]:
        keys = f"submit_host, user, vo, vo_group, vo_role, cpus, benchmark, {'score' if by_score else '0.0'}"
        query = f"""
            SELECT {keys}, count(*), min("end"), max("end"), sum(wall_s), sum(user_cpu_s + system_cpu_s),
                   sum(wall_s * score), sum((user_cpu_s + system_cpu_s) * score)
            FROM jobs WHERE month = ? GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 2, 3, 4, 5, 6, 7, 8
        """
        return map(Total._make, self._database.execute(query, (month.key,)))

    def mark_sent(self, kind: str, destination: Path) -> None:
        query = "REPLACE INTO sent SELECT ?, ?, coalesce(max(number), 0) FROM jobs"
        self._database.execute(query, (kind, str(destination)))

    def deliveries(self) -> list[tuple[Path, bool]]:
        """The staging directories that have not been cleared, and whether each was written in full."""
        rows = self._database.execute("SELECT staging, ready FROM deliveries")
        return [(Path(staging), bool(ready)) for staging, ready in rows]

    def note_delivery(self, staging: Path, *, ready: bool) -> None:
        self._database.execute("REPLACE INTO deliveries VALUES (?, ?)", (str(staging), ready))
        self.commit()

    def forget_delivery(self, staging: Path) -> None:
        self._database.execute("DELETE FROM deliveries WHERE staging = ?", (str(staging),))
        self.commit()

    def _sent(self, kind: str, destination: Path) -> int:
        query = "SELECT coalesce(max(number), 0) FROM sent WHERE kind = ? AND destination = ?"
        return int(self._database.execute(query, (kind, str(destination))).fetchone()[0])

    def _records(self, condition: str, value: int) -> Iterator[JobRecord]:
        query = f"SELECT {_COLUMNS} FROM jobs WHERE {condition} ORDER BY number"
        return map(JobRecord._make, self._database.execute(query, (value,)))


@contextmanager
def opened(path: Path, *, dry_run: bool = False) -> Iterator[Ledger]:
    """One run at a time has the ledger. What is not committed by the end is dropped."""
    if dry_run and not path.exists():
        # With no name, SQLite keeps a file of its own and deletes it.
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            yield Ledger(database, dry_run)
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), _LOCK_WAIT_S), closing(sqlite3.connect(path)) as database:
            # EXTRA syncs the journal's removal too, so that a commit outlasts a power cut.
            database.execute("PRAGMA synchronous = EXTRA")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                problem = f"{path} has format {version}, and this roost reads up to {FORMAT}"
                raise StateUnavailable(problem, "Upgrade roost. Nothing was changed.")
            if not version:
                database.executescript(_SCHEMA)
            yield Ledger(database, dry_run)
    except Timeout:
        raise StateUnavailable(
            f"another run has held {path} for ten minutes", "Wait for it to end."
        ) from None
    except sqlite3.DatabaseError as error:
        fix = "Free some space, mend its permissions or restore it. Do not delete it: no job has been lost."
        raise StateUnavailable(f"cannot use the ledger {path}: {error}", fix) from None
