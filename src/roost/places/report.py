"""What one attempt to plan or change a node said, line by line, and its error if it failed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from roost.errors import RoostError
from roost.units import some_of

_DRIFT = ("drift: ", "foreign: ", "skew: ")
"""A file of roost's was changed; there is other configuration; the version differs."""

BUSY = "jobs are running"
"""The error of a host that will not leave the pool yet."""


def jobs_in_the_way(nodes: Sequence[str]) -> RoostError:
    return RoostError(f"{BUSY} on {some_of(nodes)}; nothing was removed", "Wait, or evict them with --force.")


class NoConnection(RoostError):
    """ssh failed, perhaps halfway. Running the same thing again is safe."""


class HostUnreachable(NoConnection):
    """Nothing was run on the host. Try again when it is back."""


class WayBarred(HostUnreachable):
    """What stands between here and the host will not pass by itself. Stop waiting, and mend it."""


@dataclass(frozen=True)
class NodeReport:
    """Lines of the form `WORD: TEXT`, as `roost-host` prints them. Local nodes report in the same form."""

    lines: tuple[str, ...] = ()
    error: RoostError | None = None

    def said(self, word: str) -> list[str]:
        """The rest of each line that starts with `word` and a colon."""
        return [line.removeprefix(f"{word}: ") for line in self.lines if line.startswith(f"{word}: ")]

    @property
    def changes(self) -> list[str]:
        return self.said("change")

    @property
    def diff(self) -> tuple[str, ...]:
        """The changes and the drift, each followed by the lines that it adds to a file or takes out."""
        shown = (line for line in self.lines if line.startswith(("change: ", "    ", *_DRIFT)))
        return tuple(re.sub("^(foreign|skew): ", "drift: ", line.removeprefix("change: ")) for line in shown)

    def passages(self, word: str) -> Iterator[tuple[str, ...]]:
        """As `said`, each with the indented lines that follow it."""
        for at, line in enumerate(self.lines):
            if line.startswith(f"{word}: "):
                below = takewhile(lambda each: each.startswith("    "), self.lines[at + 1 :])
                yield line.removeprefix(f"{word}: "), *(each[4:] for each in below)

    @property
    def drifted(self) -> bool:
        return any(line.startswith(_DRIFT) for line in self.lines)

    @property
    def restarts(self) -> bool:
        return any(change.startswith("restart HTCondor") for change in self.changes)

    @property
    def jobs(self) -> int | None:
        """How many a restart would end. None for a host that has never run in the pool."""
        return next(map(int, self.said("jobs")), None)

    @property
    def size(self) -> tuple[int, int] | None:
        """Cores, and memory in MiB."""
        for line in self.said("size"):
            cpus, memory_mib = line.split()
            return int(cpus), int(memory_mib)
        return None
