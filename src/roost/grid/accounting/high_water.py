"""The most that the ledger has ever held of each month, kept outside it so that a loss shows.

APEL replaces a month's totals with whatever it is sent. Totals from a ledger that was lost, or restored from
an old backup, would take back work that the site has been credited with.
"""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from roost.errors import RoostError
from roost.grid.accounting.ledger import Ledger, Month, Tally
from roost.state import write_file

# More than any ledger has, for a month that is known to have had more jobs but not how many.
_UNKNOWN = 2**62


class HighWaterMarks:
    """For each month and submit host, the tally that the ledger must reach before it gives totals."""

    def __init__(self, ledger: Ledger, files: Sequence[Path]) -> None:
        """The first file is needed. The others are spare copies, kept where that is possible."""
        self._ledger = ledger
        self._files = files
        self._marks: dict[str, dict[str, Tally]] = {}
        for path in files:
            # Either copy may be what was lost.
            with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
                for month, hosts in json.loads(path.read_bytes()).items():
                    known = self._marks.setdefault(month, {})
                    for host, numbers in hosts.items():
                        mark = Tally(*map(int, numbers))
                        known[host] = max(mark, known.get(host, mark))

    def knows(self, month: Month) -> bool:
        return str(month) in self._marks

    def is_short(self, month: Month) -> bool:
        """Later jobs are not counted, or they would soon make up the number of the lost ones."""
        for host, mark in self._marks.get(str(month), {}).items():
            # With no job of a host's, no total of its is sent, and none replaced.
            held = self._ledger.tallies(month, until=mark.latest_end).get(host)
            if held and (held.jobs < mark.jobs or held.wall_s < mark.wall_s):
                return True
        return False

    def doubt(self, month: Month) -> None:
        tallies = self._ledger.tallies(month)
        self._marks[str(month)] = {host: each._replace(jobs=_UNKNOWN) for host, each in tallies.items()}

    def accept(self, month: Month) -> None:
        """Take what the ledger has as the whole month."""
        self._marks.setdefault(str(month), {}).update(self._ledger.tallies(month))

    def raise_to_ledger(self, months: Iterable[Month]) -> None:
        for month in months:
            if not self.is_short(month):
                self.accept(month)
        if not self._marks or self._ledger.dry_run:
            return
        needed, *spares = self._files
        write_file(needed, content := json.dumps(self._marks, sort_keys=True) + "\n")
        for spare in spares:
            if spare.parent.is_dir():
                with contextlib.suppress(RoostError):
                    write_file(spare, content)
