"""How jobs have lately fared on each node: the evidence against a black hole."""

from collections.abc import Iterable
from typing import NamedTuple

FEWEST_FAILURES = 5
"""In a row on one node, before it is looked at."""


class JobOutcome(NamedTuple):
    """One job's run on one node."""

    host: str
    """The end of the slot's name."""
    user: str
    sweep: str
    """Equal for jobs that should fare alike."""
    job: tuple[int, int]
    started: float
    ended: float
    """For one that still runs, when it was seen."""
    failed: bool | None
    """None while it runs."""


def failure_streaks(outcomes: Iterable[JobOutcome]) -> dict[str, list[JobOutcome]]:
    """By host: its most failures in a row since its last success, in the order in which they started.

    A job that still runs parts two rows. Failures end first, so without it any node would show one.
    """
    best: dict[str, list[JobOutcome]] = {}
    rows: dict[str, list[JobOutcome]] = {}
    for each in sorted(outcomes, key=lambda each: (each.started, each.job)):
        if each.failed:
            rows.setdefault(each.host, []).append(each)
            if len(rows[each.host]) > len(best.get(each.host, ())):
                best[each.host] = rows[each.host]
        else:
            rows.pop(each.host, None)
            if each.failed is False:
                best.pop(each.host, None)
    return {host: row for host, row in best.items() if len(row) >= FEWEST_FAILURES}
