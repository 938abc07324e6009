"""Where a gateway's finished jobs are to be found, and taking them in from there."""

import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from roost.condor.client import Client
from roost.errors import BatchUnavailable, UsageError
from roost.grid.accounting import history
from roost.grid.accounting.high_water import HighWaterMarks
from roost.grid.accounting.intake import Intake
from roost.grid.accounting.ledger import Ledger, Month
from roost.poolfile import Pool
from roost.state import StateDir

SECOND_TIMER = "condor-ce-apel.timer"
_SECOND_SCRIPT = Path("/usr/share/condor-ce/condor_ce_apel.sh")


def second_reporter_runs() -> bool:
    """Whether htcondor-ce-apel reads, and deletes, the same files on this host."""
    asked = ["systemctl", "--quiet", "is-active", SECOND_TIMER]
    return _SECOND_SCRIPT.exists() and subprocess.run(asked).returncode == 0


@dataclass(frozen=True)
class GatewayJobs:
    """The schedd writes each job twice: to a file that accounting deletes, and to a history that it trims."""

    finished: Path
    histories: Sequence[Path]
    """Each schedd's current history file."""
    second_installed: bool = False
    second_runs: bool = False

    @classmethod
    def here(cls, pool: Pool, state: StateDir, finished: Path) -> Self:
        if pool.local:
            return cls(finished, sorted(state.nodes.glob("*/spool/history")))
        try:
            named = Client().run("condor_config_val", "HISTORY").stdout.strip()
        except BatchUnavailable:
            named = ""
        return cls(finished, [Path(named)] if named else [], _SECOND_SCRIPT.exists(), second_reporter_runs())

    def take_in(self, intake: Intake, marks: HighWaterMarks) -> None:
        was_empty = not intake.ledger.months()
        if self.second_runs:
            intake.warn(f"{SECOND_TIMER} reports these jobs too, so their files are left to it; stop one")
        intake.from_schedd(self.finished, keep=self.second_runs)
        if not (was_empty or self.second_installed or any(map(marks.is_short, recent_months(intake.ledger)))):
            return
        for current in self.histories:
            older = sorted(current.parent.glob(f"{current.name}.[0-9]*"))
            if _recover(intake, [*older, current]) and was_empty and older:
                _doubt_start(intake.ledger, marks, older[0])


def recent_months(ledger: Ledger) -> list[Month]:
    """The ledger's last two: those that can still gain jobs."""
    return ledger.months()[-2:]


def _recover(intake: Intake, files: Sequence[Path]) -> int:
    before = intake.added
    for path in files:
        try:
            intake.recover_from(path)
        except FileNotFoundError:
            continue  # The schedd makes its history when the first job leaves the queue.
        except (OSError, UsageError) as error:
            intake.warn(f"the schedd's history could not be searched for lost jobs: {error}")
    if found := intake.added - before:
        intake.warn(f"the ledger lacked {found:,} of the jobs in the schedd's history, and now has them")
    return found


def _doubt_start(ledger: Ledger, marks: HighWaterMarks, oldest: Path) -> None:
    """An earlier ledger has had jobs, and left no mark of how many. The history may not go back to all."""
    first = Month.of(min(history.first_end(oldest), time.time()))
    for month in ledger.months():
        if month <= first and not marks.knows(month):
            marks.doubt(month)
