"""Jobs that start, fail at once, and come back to the queue.

Such a job would buy and hold nodes for ever. Its own ad shows what it has done, so the nodes' START
expression and the planner follow this one rule, and neither needs a memory.
"""

from typing import NamedTuple

AT_ONCE_S = 60
"""A job fails at once if its starts have lasted less than this on average."""
SUSPECT, RESTING = 2, 6
"""From the first count, nodes are bought one at a time; from the second, the job rests between tries."""
MOST_DOUBLINGS = 6


class FalseStarts(NamedTuple):
    """How often a waiting job has failed at once."""

    failures: int
    """One for each start, and one more if it ended in a hold."""
    last: float = 0.0
    """When it last started. Kept only if it rests, so that other jobs stay one shape."""

    @classmethod
    def of(cls, starts: int, holds: int, wall_s: float, last: float) -> "FalseStarts | None":
        failures = starts + min(holds, starts)
        if failures < SUSPECT or wall_s >= AT_ONCE_S * starts:
            return None
        return cls(failures, last) if failures >= RESTING else cls(SUSPECT)

    def rests_until(self, first_rest_s: float) -> float:
        if self.failures < RESTING:
            return 0.0
        return self.last + first_rest_s * (1 << min(self.failures - RESTING, MOST_DOUBLINGS))
