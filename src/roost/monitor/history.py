"""Cores, jobs and cost over time, as means over fixed steps. The older, the coarser, so the size is fixed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Sample(NamedTuple):
    """The pool from `time` until the next sample."""

    time: float
    cpus: float
    """Of nodes that have joined."""
    busy_cpus: float
    booting_cpus: float
    running_jobs: float
    idle_jobs: float
    held_jobs: float = 0
    cost_per_hour: float = 0.0


RANGES = {"hour": (5, 3600), "day": (240, 86_400), "month": (7200, 30 * 86_400)}
"""The step of each chart and how far back it goes, in seconds."""


def pieces(start: float, end: float, step: int) -> Iterator[tuple[int, float]]:
    """The steps that a stretch of time touches: when each begins, and how many seconds fall in it."""
    begins = int(start // step) * step
    while begins < end:
        if (seconds := min(end, begins + step) - max(start, begins)) > 0:
            yield begins, seconds
        begins += step


class Series:
    """Samples at one step size, for one of the page's charts."""

    def __init__(self, step: int, span: float) -> None:
        self.step = step
        self.span = span
        self.sums: dict[int, Sequence[float]] = {}
        """By the start of a step: the seconds that were seen, then each value times its seconds."""

    def add(self, sample: Sample, until: float) -> None:
        values = (1, *sample[1:])
        for begins, seconds in pieces(sample.time, until, self.step):
            before = self.sums.get(begins) or [0.0] * len(values)
            self.sums[begins] = [total + value * seconds for total, value in zip(before, values, strict=True)]

    def trim(self, now: float) -> None:
        """Steps in the future go too: the clock was set back."""
        self.sums = {at: sums for at, sums in self.sums.items() if now - self.span - self.step < at <= now}

    def copy(self) -> "Series":
        twin = Series(self.step, self.span)
        twin.sums = dict(self.sums)
        return twin

    def as_json(self) -> dict[str, Any]:
        rows = [
            [begins, *(_short(total / seconds) for total in totals)]
            for begins, (seconds, *totals) in sorted(self.sums.items())
        ]
        return {"step": self.step, "columns": Sample._fields, "rows": rows}


def _short(value: float) -> float:
    rounded = round(value, 4 if value < 1 else 2)
    return int(rounded) if rounded == int(rounded) else rounded
