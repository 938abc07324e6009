"""The simulated queue, indexed so that jobs which fit no free room cost nothing to pass over."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from roost.model.patience import Patience, Sweep
from roost.model.pool_view import Shape
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.simulator.job import LoggedJob

_MEMORY_QUANTUM_MIB = 128
_LINES_A_BLOCK = 32
_LONG_AGO_S = 120

Fits = dict[str, Resources]
MostMemory = Callable[[int], float]
"""The most memory that a job with so many cores could get."""


def taken(job: LoggedJob, offering: Offering) -> Resources | None:
    """What the job takes of an empty node of this offering, if it would run there."""
    if not offering.resources.holds(job.request) or not (job.matches is None or offering.key in job.matches):
        return None
    rounded = math.ceil(job.request.memory_mib / _MEMORY_QUANTUM_MIB) * _MEMORY_QUANTUM_MIB
    return (
        job.request._replace(memory_mib=rounded) if rounded <= offering.resources.memory_mib else job.request
    )


class QueuedJob(NamedTuple):
    """A job in the queue."""

    job: LoggedJob
    queued: float
    """When it was submitted."""
    since: float
    """The time since which it has, in all, been waiting."""


@dataclass(slots=True, eq=False)
class JobLine:
    """One user's waiting jobs that take the same of the same machines."""

    key: tuple[object, ...]
    example: LoggedJob
    fits: Fits
    memory_mib: float
    """The least that one takes anywhere."""
    patience: Patience | None
    place: tuple[float, int]
    """Among its user's lines: the least patient first, and then the oldest."""
    tickets: deque[QueuedJob] = field(default_factory=deque)
    cohorts: deque[tuple[float, int]] = field(default_factory=deque)
    """When they were submitted, and how many."""
    shape: Shape | None = None

    def as_shape(self, now: float, *, short_queue: bool) -> Shape:
        timed = short_queue or self.patience is not None
        if self.shape is None or timed != bool(self.shape.queued):
            job, cohorts = self.example, self.cohorts
            # Jobs that have waited too long are all alike, however many years they span.
            while len(cohorts) > 1 and cohorts[1][0] + self.place[0] + _LONG_AGO_S < now:
                first, second = cohorts.popleft(), cohorts.popleft()
                cohorts.appendleft((first[0], first[1] + second[1]))
            queued = tuple(cohorts) if timed else ()
            self.shape = Shape(
                job.user, len(self.tickets), job.request, self.fits, patience=self.patience, queued=queued
            )
        return self.shape


@dataclass(slots=True, eq=False)
class _LineBlock:
    """A few neighbouring lines, which are passed over together if even the smallest is too large."""

    lines: list[JobLine] = field(default_factory=list)
    least_mib: float = math.inf


class JobLines:
    """All waiting jobs, by user and size."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._offerings: list[Offering] = []
        self._fits: dict[tuple[object, ...], Fits] = {}
        self._shared: dict[tuple[object, ...], Fits] = {}
        self._lines: dict[tuple[object, ...], JobLine] = {}
        self._shelves: dict[str, dict[tuple[float, int], list[_LineBlock]]] = {}
        """By user, and then by patience and cores: the lines in their order."""
        self._blocks: dict[JobLine, _LineBlock] = {}
        self._serial = itertools.count()

    def __iter__(self) -> Iterator[JobLine]:
        return iter(self._lines.values())

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def users(self) -> list[str]:
        return list(self._shelves)

    def learn(self, offering: Offering) -> None:
        """Another kind of node, which may tell apart jobs that were alike."""
        tickets = [ticket for line in self for ticket in line.tickets]
        self._offerings.append(offering)
        self._fits, self._lines, self._shelves, self._blocks = {}, {}, {}, {}
        for ticket in tickets:
            self.add(ticket)

    def add(self, ticket: QueuedJob) -> None:
        job = ticket.job
        fits = self._fits_of(job)
        patience_s = self._patience_s if job.patience_s is None else job.patience_s
        key = job.user, id(fits), patience_s, patience_s and job.program
        line = self._lines.get(key) or self._open(key, job, fits, patience_s)
        line.shape = None
        if line.tickets and ticket.queued < line.tickets[-1].queued:  # It was evicted.
            line.tickets.appendleft(ticket)
            line.cohorts.appendleft((ticket.queued, 1))
            return
        line.tickets.append(ticket)
        together = line.cohorts.pop()[1] if line.cohorts and line.cohorts[-1][0] == ticket.queued else 0
        line.cohorts.append((ticket.queued, together + 1))

    def pop(self, line: JobLine) -> QueuedJob:
        ticket, line.shape = line.tickets.popleft(), None
        queued, jobs = line.cohorts.popleft()
        if jobs > 1:
            line.cohorts.appendleft((queued, jobs - 1))
        if not line.tickets:
            self._close(line)
        return ticket

    def fitting(self, user: str, most_memory: MostMemory) -> Iterator[JobLine]:
        """The user's lines in their order, less those that are too large. The room may shrink meanwhile."""
        shelves = [
            _within(blocks, cpus, most_memory)
            for (_, cpus), blocks in self._shelves.get(user, {}).items()
            if most_memory(cpus) >= 0
        ]
        return shelves[0] if len(shelves) == 1 else heapq.merge(*shelves, key=attrgetter("place"))

    def _fits_of(self, job: LoggedJob) -> Fits:
        asked = job.request, job.matches
        if asked not in self._fits:
            fits = {each.key: takes for each in self._offerings if (takes := taken(job, each))}
            self._fits[asked] = self._shared.setdefault(tuple(fits.items()), fits)
        return self._fits[asked]

    def _open(self, key: tuple[object, ...], job: LoggedJob, fits: Fits, patience_s: float) -> JobLine:
        memory_mib = min((takes.memory_mib for takes in fits.values()), default=math.inf)
        sweep = Sweep(job.user, job.program, job.request.cpus, job.request.gpus)
        patience = Patience(patience_s, sweep) if patience_s else None
        line = self._lines[key] = JobLine(
            key, job, fits, memory_mib, patience, (patience_s, next(self._serial))
        )
        blocks = self._shelves.setdefault(job.user, {}).setdefault((patience_s, job.request.cpus), [])
        if not blocks or len(blocks[-1].lines) >= _LINES_A_BLOCK:
            blocks.append(_LineBlock())
        block = self._blocks[line] = blocks[-1]
        block.lines.append(line)
        block.least_mib = min(block.least_mib, memory_mib)
        return line

    def _close(self, line: JobLine) -> None:
        del self._lines[line.key]
        block = self._blocks.pop(line)
        block.lines = [each for each in block.lines if each is not line]
        if block.lines:
            block.least_mib = min(each.memory_mib for each in block.lines)
            return
        shelves, shelf = self._shelves[line.example.user], (line.place[0], line.example.request.cpus)
        shelves[shelf] = [each for each in shelves[shelf] if each is not block]
        if not shelves[shelf]:
            del shelves[shelf]
        if not shelves:
            del self._shelves[line.example.user]


def _within(blocks: list[_LineBlock], cpus: int, most_memory: MostMemory) -> Iterator[JobLine]:
    """`JobLines` replaces a list that it takes from, so these stay as they are while jobs start."""
    most_mib = most_memory(cpus)
    for block in blocks:
        if block.least_mib <= most_mib:
            for line in block.lines:
                if line.memory_mib <= most_mib:
                    yield line
                    if (most_mib := most_memory(cpus)) < 0:
                        return
