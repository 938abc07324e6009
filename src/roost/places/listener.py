"""How a long operation tells its caller what it is doing."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from roost.model.finding import Finding
from roost.places.report import NodeReport


class Listener:
    """Hears of each step as it is taken. This one ignores them all; the command line's prints them."""

    def say(self, line: str) -> None:
        """A line of progress."""

    def found(self, findings: Sequence[Finding]) -> None:
        """Faults and warnings that were met on the way."""

    def node_done(self, name: str, report: NodeReport) -> None:
        """One node has been changed, or has failed."""

    @contextlib.contextmanager
    def progress(self) -> Iterator[Callable[[str, float], None]]:
        """Gives a function to call with the step under way, and the share of the whole that is done."""
        yield lambda step, done: None


SILENT = Listener()
