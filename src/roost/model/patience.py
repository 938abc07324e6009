"""Jobs that may wait to save money, and how long their like have been seen to run."""

from typing import NamedTuple

LONGEST_PATIENCE_S = 7 * 86_400
RUNS_READ = 1000
"""Run times are taken from this many of the jobs that last ended in a queue."""
SHORT_QUEUE = 1000
"""Up to this many waiting jobs, it is cheap to ask when each was submitted."""

Queued = tuple[tuple[float, int], ...]
"""Times at which jobs were submitted, rising, each with how many."""


class Sweep(NamedTuple):
    """Jobs that are expected to run about equally long. Memory and disk change as a job runs."""

    user: str
    program: str
    cpus: int
    gpus: int


class Patience(NamedTuple):
    """How long a shape's jobs may wait, and the sweep whose run times stand for theirs."""

    seconds: float
    sweep: Sweep


class SweepRun(NamedTuple):
    """Jobs of a sweep that started together."""

    started: float
    seconds: float | None
    """How long they took. None while they run."""
    jobs: int = 1
