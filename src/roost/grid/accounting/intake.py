"""From history into the ledger. Nothing is deleted before what it held is safely stored."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from roost.errors import UsageError
from roost.grid.accounting import history
from roost.grid.accounting.ledger import Ledger
from roost.grid.accounting.record import DamagedAd, RecordMaker, clean, is_gateways_copy
from roost.state import write_file

_FILES_PER_COMMIT = 1000
_MOST_DAMAGED_AT_START = 200


@dataclass
class Intake:
    """Enters finished jobs in the ledger, and counts what became of each."""

    ledger: Ledger
    reader: RecordMaker
    set_aside_in: Path
    warn: Callable[[str], None]
    added: int = 0
    repeated: int = 0
    passed_over: int = 0
    """Jobs that never ran, or were not the grid's."""
    set_aside: int = 0
    _warned: set[str] = field(default_factory=set)

    def from_history(self, path: Path) -> None:
        """Account a file that someone saved, and leave it as it is."""
        sound, damaged = self._sound, self.set_aside
        with path.open("rb") as file:
            for entry in history.entries(file, str(path)):
                self._take(entry, path)
                if self._sound == sound and self.set_aside - damaged >= _MOST_DAMAGED_AT_START:
                    problem = f"{path}: none of the first {_MOST_DAMAGED_AT_START} ads can be used"
                    raise UsageError(problem, history.ADVICE)
        self.ledger.commit()

    def from_schedd(self, directory: Path, *, keep: bool = False) -> None:
        """Account and clear the files that the schedd writes, one for each job that leaves its queue."""
        with os.scandir(directory) as listing:
            # The schedd writes under a name that starts with a dot, and then renames.
            files = (
                Path(entry) for entry in listing if entry.name.startswith("history.") and entry.is_file()
            )
            while batch := list(itertools.islice(files, _FILES_PER_COMMIT)):
                for path in batch:
                    # Another reporter may just have taken it. The schedd's history has the job too.
                    with contextlib.suppress(FileNotFoundError):
                        self._take(history.SavedAd(1, path.read_bytes().strip()), path)
                self.ledger.commit()
                for path in () if keep or self.ledger.dry_run else batch:
                    path.unlink(missing_ok=True)

    def recover_from(self, path: Path) -> None:
        """Account those jobs in a schedd's own history that the ledger lacks."""
        with path.open("rb") as file:
            for entry in history.entries(file, str(path)):
                # Jobs that another gateway's routes brought in were reported by its accounting.
                if b"RoostVO" in entry.data and not self.ledger.has(clean(entry.job_id)):
                    self._take(entry, path)
        self.ledger.commit()

    @property
    def _sound(self) -> int:
        return self.added + self.repeated + self.passed_over

    def _take(self, entry: history.SavedAd, source: Path) -> None:
        try:
            ad = entry.parse()
            if copy := is_gateways_copy(ad):
                self._warn_once(
                    f"{source} holds a gateway's own copies of routed jobs, which would count twice and are "
                    "left out; use the history of the schedd that it routes to"
                )
            reading = None if copy else self.reader.read(ad)
        except DamagedAd as damage:
            self._put_aside(entry, source, str(damage))
            return
        if reading is None:
            self.passed_over += 1
            return
        if self.ledger.add(reading.record):
            self.added += 1
        else:
            self.repeated += 1
        if reading.unrated_node:
            self._warn_once(f"{reading.unrated_node} gave no benchmark, so its jobs get the site's average")
        if not reading.record.vo:
            self._warn_once(
                f"no mapping gives {reading.record.user} a VO, so its jobs are reported with none"
            )

    def _put_aside(self, entry: history.SavedAd, source: Path, cause: str) -> None:
        # Named by its content, so that reading it again makes no second copy.
        kept = self.set_aside_in / f"{hashlib.sha256(entry.data).hexdigest()[:16]}.ad"
        job = f"job {entry.job_id}" if entry.job_id else "an ad"
        notice = f"{source}:{entry.line}: {job} is set aside: {cause}"
        if not self.ledger.dry_run:
            write_file(kept, f"# {' '.join(notice.split())}\n".encode(errors="replace") + entry.data + b"\n")
            sync(kept.parent)
            notice += f" (kept in {kept})"
        self.set_aside += 1
        self.warn(notice)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self.warn(warning)


def sync(path: Path) -> None:
    """Make a file's content, or a directory's list of names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
