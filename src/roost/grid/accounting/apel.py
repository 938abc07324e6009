"""One run of accounting: take in finished jobs, then report them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from roost.grid.accounting import messages, outbox
from roost.grid.accounting.high_water import HighWaterMarks
from roost.grid.accounting.ledger import Ledger, Month
from roost.grid.endpoints import set_aside_ads
from roost.poolfile import Pool
from roost.poolfile.grid import Grid
from roost.render.grid import grid_pool as site
from roost.render.grid.apel_reporting import LAST_RUN
from roost.state import StateDir


@dataclass(frozen=True)
class AccountingPaths:
    """Where a site's accounting keeps things."""

    ledger: Path
    set_aside: Path
    finished: Path
    """The schedd's PER_JOB_HISTORY_DIR."""
    outgoing: Path
    logs: Path

    @classmethod
    def of(cls, pool: Pool, grid: Grid, state: StateDir) -> "AccountingPaths":
        home = state.root / "accounting"
        return cls(
            ledger=home / "ledger.db",
            set_aside=set_aside_ads(state),
            finished=Path(site.finished_jobs(pool)),
            outgoing=grid.apel.outgoing
            or (home / "outgoing" if pool.local else Path("/var/spool/apel/outgoing")),
            logs=grid.apel.logs or (home / "logs" if pool.local else Path("/var/lib/condor-ce/apel")),
        )

    @property
    def last_run(self) -> Path:
        return self.finished.with_name(LAST_RUN)

    @property
    def marks(self) -> tuple[Path, Path]:
        """The second copy outlasts the state directory. Inside the queue, a sender might take it."""
        spare = self.outgoing.parent / f".roost-{self.outgoing.name}-months.json"
        return self.ledger.with_name("months.json"), spare

    def destination(self, kind: str) -> Path:
        return self.outgoing if kind in messages.HEADERS else self.logs


@dataclass
class ApelReport:
    """One kind of record: a whole month of it, or else all that `destination` has not had."""

    ledger: Ledger
    marks: HighWaterMarks
    site: str
    kind: str
    destination: Path
    month: Month | None = None
    records: int = 0
    files: int = 0
    totalled: list[Month] = field(default_factory=list)
    refused: list[Month] = field(default_factory=list)
    """Months whose totals would be too small."""

    def deliver(self) -> None:
        outbox.deliver(self.ledger, self.kind, self.destination, self.texts(), mark_sent=self.month is None)

    def texts(self) -> Iterator[str]:
        """Each message, or each log file."""
        for lines in messages.packed(self.kind, self._records()):
            self.files += 1
            self.records += len(lines) - (self.kind in messages.HEADERS)
            yield "".join(lines)

    def _records(self) -> Iterable[str]:
        ledger, month = self.ledger, self.month
        if self.kind in ("summary", "normalised", "sync"):
            # The server replaces a month's totals with what it is sent, so they are always whole.
            months = [month] if month else ledger.unsent_months(self.kind, self.destination)
            self.refused = list(filter(self.marks.is_short, months))
            self.totalled = [each for each in months if each not in self.refused]
            return (record for each in self.totalled for record in self._totals(each))
        jobs = ledger.of_month(month) if month else ledger.unsent(self.kind, self.destination)
        if self.kind == "jobs":
            return (messages.job(self.site, record) for record in jobs)
        return map(messages.batch_line if self.kind == "batch" else messages.blah_line, jobs)

    def _totals(self, month: Month) -> Iterable[str]:
        if self.kind == "sync":
            tallies = sorted(self.ledger.tallies(month).items())
            return (messages.sync(self.site, month, host, tally.jobs) for host, tally in tallies)
        write: Callable[..., str] = messages.summary if self.kind == "summary" else messages.normalised
        totals = self.ledger.totals(month, by_score=self.kind == "summary")
        return (write(self.site, month, total) for total in totals)
