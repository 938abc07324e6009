"""The waiting jobs as a packer sees them, and which of them fill a given room."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from roost.model.plan import Shortfall
from roost.model.pool_view import Shape
from roost.model.resources import Resources
from roost.planner.guards import Block

_MOST_MISSES = 64
"""Bounds the search for a job that fits a gap, so that distinct jobs cost n log n and not n squared."""

Size = tuple[int, int, int, int]
"""GPUs, cores, memory and disk: the order in which jobs are packed, largest first."""
Part = tuple[str, Shape, int]
"""A queue, a shape and how many of its jobs."""


def size_of(resources: Resources) -> Size:
    return resources[3], resources[0], resources[1], resources[2]


def copies(room: Size, job: Size) -> int:
    """How many such jobs the room holds. A job takes a core, whatever it asks for."""
    most = room[1] // (job[1] or 1)
    if job[2] and room[2] < most * job[2]:
        most = room[2] // job[2]
    if job[3] and room[3] < most * job[3]:
        most = room[3] // job[3]
    if job[0] and room[0] < most * job[0]:
        most = room[0] // job[0]
    return most


@dataclass(slots=True, eq=False)
class Demand:
    """Jobs that are the same to a packer, whoever they belong to."""

    fits: Mapping[str, Resources]
    size: Size
    count: int = 0
    """Those that have no room yet."""
    parts: list[Part] = field(default_factory=list)
    barred: Block | None = None
    """Why some machines that match were taken out of `fits`."""
    allowance: int | None = None
    """On probation: how many nodes these jobs may still get."""
    worth: float = 0.0
    """The least that one job can cost per hour."""

    def shortfalls(self, block: Block, left: int) -> Iterator[Shortfall]:
        for queue, shape, jobs in reversed(self.parts):
            if left <= 0:
                return
            yield Shortfall(queue, shape, min(jobs, left), *block)
            left -= jobs


Load = list[tuple[Demand, int]]
"""The jobs on one node."""
Refuses = Callable[[Resources, Load], bool]
"""Whether a node turns away a job of that size, once it has been given that load."""


class Backlog:
    """The demands, indexed for each kind of machine by what a job takes there."""

    def __init__(self, demands: list[Demand]) -> None:
        self.demands = sorted(demands, key=lambda demand: demand.size)
        self.jobs = sum(demand.count for demand in demands)
        self._indexes: dict[str, tuple[list[Size], list[Demand]]] = {}

    def _index(self, kind: str) -> tuple[list[Size], list[Demand]]:
        if kind not in self._indexes:
            rows = [
                (size_of(each.fits[kind]), each) for each in self.demands if each.count and kind in each.fits
            ]
            rows.sort(key=itemgetter(0))
            self._indexes[kind] = [row[0] for row in rows], [row[1] for row in rows]
        return self._indexes[kind]

    def fill(
        self, kind: str, free: Resources, first: Demand | None = None, refuses: Refuses | None = None
    ) -> Load:
        """The jobs that would go into this room: those of `first`, then the largest first. Takes none."""
        sizes, demands = self._index(kind)
        room, load, misses = size_of(free), [], 0
        if first and (fitting := min(first.count, copies(room, size := size_of(first.fits[kind])))):
            load.append((first, fitting))
            room = _less(room, size, fitting)
        at = bisect_right(sizes, room) - 1
        while at >= 0 and room[1] > 0 and misses < _MOST_MISSES:
            size, demand = sizes[at], demands[at]
            if not demand.count:
                del sizes[at], demands[at]
            elif demand is first:
                pass
            elif fitting := min(demand.count, copies(room, size)):
                if refuses and refuses(demand.fits[kind], load):
                    misses += 1
                else:
                    load.append((demand, fitting))
                    room = _less(room, size, fitting)
            else:
                misses += 1
                at = bisect_right(sizes, _largest_below(size, room), 0, at)
            at -= 1
        return load

    def take(self, load: Load, nodes: int = 1) -> None:
        for demand, jobs in load:
            demand.count -= jobs * nodes
            self.jobs -= jobs * nodes


def _less(room: Size, job: Size, jobs: int) -> Size:
    return (
        room[0] - job[0] * jobs,
        room[1] - (job[1] or 1) * jobs,
        room[2] - job[2] * jobs,
        room[3] - job[3] * jobs,
    )


def _largest_below(size: Size, room: Size) -> Size:
    """Where to look next, after `size` did not fit: all that lies between fails for the same reason."""
    if size[0] > room[0]:
        return room
    if size[1] > room[1]:
        return size[0], room[1], room[2], room[3]
    if size[2] > room[2]:
        return size[0], size[1], room[2], room[3]
    return size[0], size[1], size[2], room[3]
