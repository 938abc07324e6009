"""Simulated nodes, and those with room in the order of the rank that roost renders."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from roost.model.patience import Sweep
from roost.model.pool_view import Claim, Node, NodeState
from roost.model.reserve import Reserve
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.simulator.lines import QueuedJob

_SENIORITY = attrgetter("seniority")


class RunningJob(NamedTuple):
    """A running job."""

    ticket: QueuedJob
    claim: Claim
    started: float
    sweep: Sweep | None
    """If it is patient."""


@dataclass(slots=True, eq=False)
class SimulatedNode:
    """One startd with a partitionable slot."""

    name: str
    offering: Offering
    kind: str
    free: Resources
    stamped: bool
    seniority: int
    started: float
    reserve: Reserve | None
    emptied: float = -math.inf
    running: dict[int, RunningJob] = field(default_factory=dict)
    drain_reason: str = ""
    drains: int = 0
    """How many it has begun, which is also the id of the last."""
    jobs_started: int = 0
    users: Counter[str] = field(default_factory=Counter)
    ad: Node | None = None

    def advertise(self) -> Node:
        if self.ad is None:
            state = NodeState.BUSY if self.running else NodeState.IDLE
            self.ad = Node(
                self.name,
                self.offering.resources,
                Resources() if self.drain_reason else self.free,
                NodeState.DRAINING if self.drain_reason else state,
                self.kind,
                self.name if self.stamped else None,
                self.offering.group,
                tuple([tenant.claim for tenant in self.running.values()]),
                drain_reason=self.drain_reason,
                drain_id=str(self.drains) if self.drain_reason else "",
                jobs_started=self.jobs_started,
                started=self.started,
            )
        return self.ad

    def refuses(self, ticket: QueuedJob, now: float) -> bool:
        """What `RoostReserved` says of a job that fits."""
        rule, total = self.reserve, self.offering.resources
        if rule is None or not rule.is_small(total, ticket.job.request, len(self.running)):
            return False
        if not self.running and now < self.emptied + rule.emptied_s:
            return True
        its_own = ticket.queued <= self.started <= now - rule.first_pick_s
        return now < ticket.queued + rule.refusal_s and not its_own


class _Level(NamedTuple):
    """The lowest wins: the site's own nodes, those without GPUs, and then the placement."""

    stamped: bool
    gpus: bool
    placement: float
    cpus: int


class _Alike(NamedTuple):
    """Nodes of a level that agree on this accept the same jobs, and only their age ranks them."""

    memory_mib: int
    free: Resources
    kind: str
    users: tuple[str, ...]
    jobs: int
    started: float
    emptied: float


class Vacancies:
    """The nodes that have a free core and are not drained."""

    def __init__(self, pack: bool) -> None:
        self._pack = pack
        self._levels: dict[_Level, list[_Alike]] = {}
        self._order: list[_Level] = []
        self._nodes: dict[tuple[_Level, _Alike], list[SimulatedNode]] = {}
        self._filed: dict[SimulatedNode, tuple[_Level, _Alike]] = {}
        self._most_memory: dict[int, float] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def most_memory(self, cpus: int) -> float:
        """Negative if no node has that many free cores."""
        if cpus not in self._most_memory:
            tops = (kinds[-1].memory_mib for level, kinds in self._levels.items() if level.cpus >= cpus)
            self._most_memory[cpus] = max(tops, default=-1)
        return self._most_memory[cpus]

    def best(
        self, user: str, cpus: int, memory_mib: float, accepts: Callable[[SimulatedNode], bool]
    ) -> SimulatedNode | None:
        """Of those that rank alike: beside the user's own jobs, and then the oldest."""
        for level in self._order:
            if level.cpus >= cpus:
                kinds = self._levels[level]
                ranked = [
                    (user not in alike.users, (node := self._nodes[level, alike][0]).seniority, node)
                    for alike in kinds[bisect_left(kinds, (memory_mib,)) :]
                ]
                for _, _, node in sorted(ranked):
                    if accepts(node):
                        return node
        return None

    def update(self, node: SimulatedNode, now: float) -> None:
        self.discard(node)
        free, total, rule = node.free, node.offering.resources, node.reserve
        if free.cpus <= 0 or node.drain_reason:
            return
        placement = free.cpus if self._pack else -free.cpus / total.cpus
        level = _Level(node.stamped, total.gpus > 0, placement, free.cpus)
        started = node.started if rule and now < node.started + rule.refusal_s else -math.inf
        emptied = node.emptied if rule and not node.running else -math.inf
        users = tuple(sorted(node.users))
        alike = _Alike(free.memory_mib, free, node.kind, users, len(node.running), started, emptied)
        if level not in self._levels:
            insort(self._order, level)
        if (level, alike) not in self._nodes:
            insort(self._levels.setdefault(level, []), alike)
            self._most_memory.clear()
        insort(self._nodes.setdefault((level, alike), []), node, key=_SENIORITY)
        self._filed[node] = level, alike

    def discard(self, node: SimulatedNode) -> None:
        if (place := self._filed.pop(node, None)) is None:
            return
        (level, alike), nodes = place, self._nodes[place]
        del nodes[bisect_left(nodes, node.seniority, key=_SENIORITY)]
        if not nodes:
            kinds = self._levels[level]
            del self._nodes[place], kinds[bisect_left(kinds, alike)]
            self._most_memory.clear()
            if not kinds:
                del self._levels[level]
                self._order.remove(level)
