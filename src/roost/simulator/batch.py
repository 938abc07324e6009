"""A simulated HTCondor pool: one queue, a negotiator and partitionable nodes.

Jobs start only in negotiation cycles, placed by the rank that roost renders, or by reusing the claim of
the same user's last job. The scaler's own packing has no say in it.
"""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from roost.model.pool_view import Claim, Node, NodeState, PoolView, Queue, Shape
from roost.model.protocols import SCALE_IN, Drain
from roost.model.reserve import Reserve
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.simulator.clock import Clock
from roost.simulator.job import Job

_MEMORY_QUANTUM_MIB = 128


@dataclass(frozen=True)
class Habits:
    """The HTCondor settings that decide when and where a job starts."""

    negotiator_interval_s: float = 10
    pack: bool = True
    max_running: int = 10_000
    claim_worklife_s: float = 1200
    reserves: Mapping[str, Reserve] = field(default_factory=dict)
    """By group."""


def taken(job: Job, offering: Offering) -> Resources | None:
    """What the job takes of an empty node of this offering, if it would run there."""
    if not offering.resources.holds(job.request) or not (job.matches is None or offering.key in job.matches):
        return None
    rounded = math.ceil(job.request.memory_mib / _MEMORY_QUANTUM_MIB) * _MEMORY_QUANTUM_MIB
    return (
        job.request._replace(memory_mib=rounded) if rounded <= offering.resources.memory_mib else job.request
    )


@dataclass(slots=True, eq=False)
class Line:
    """One user's waiting jobs that ask for the same thing."""

    example: Job
    fits: dict[str, Resources]
    jobs: deque[tuple[Job, float]] = field(default_factory=deque)
    """Each with the time since which it has, in all, been waiting."""


@dataclass(slots=True, eq=False)
class Startd:
    name: str
    offering: Offering
    kind: str
    free: Resources
    stamped: bool
    seniority: int
    reserved_until: float = 0.0
    running: dict[int, tuple[Job, Claim, float]] = field(default_factory=dict)
    """Each job with its claim and how long it had waited."""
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
                tuple([claim for _, claim, _ in self.running.values()]),
                drain_reason=self.drain_reason,
                drain_id=str(self.drains) if self.drain_reason else "",
                jobs_started=self.jobs_started,
            )
        return self.ad


class SimulatedBatch:
    """A `Batch`. Whoever provides the machines calls `join` and `leave`."""

    def __init__(self, clock: Clock, habits: Habits) -> None:
        self._clock = clock
        self._habits = habits
        self._offerings: dict[str, Offering] = {}
        self._last_offered: Sequence[Offering] = ()
        self._lines: dict[tuple[object, ...], Line] = {}
        self._fits: dict[tuple[object, ...], dict[str, Resources]] = {}
        self._open: dict[str, Startd] = {}
        self._usage: Counter[str] = Counter()
        self._serial = itertools.count()
        self._cycle_due = False
        self.nodes: dict[str, Startd] = {}
        self.on_empty: Callable[[Startd], object] = lambda node: None
        self.changes = 0
        """Goes up whenever `observe` would give another answer."""
        self.waiting = self.running = self.cpus = self.busy_cpus = self.evictions = 0
        self.waits_s: list[float] = []
        """Of each finished job: all the time that it spent in the queue."""
        self.last_finish = 0.0

    def submit(self, job: Job, waited_s: float = 0.0) -> None:
        key = job[2:]
        if key not in self._lines:
            if key[::2] not in self._fits:
                fits = {name: taken(job, each) for name, each in self._offerings.items()}
                self._fits[key[::2]] = {name: takes for name, takes in fits.items() if takes}
            self._lines[key] = Line(job, self._fits[key[::2]])
        jobs = self._lines[key].jobs
        (jobs.appendleft if waited_s else jobs.append)((job, self._clock.now - waited_s))
        self.waiting += 1
        self._stir()

    def join(self, name: str, offering: Offering, *, stamped: bool = True) -> None:
        """Without `stamped`, the node has no id: it is one of the site's own."""
        self._learn(offering)
        node = Startd(name, offering, offering.key, offering.resources, stamped, next(self._serial))
        self.nodes[name] = self._open[name] = node
        self.cpus += offering.resources.cpus
        self._stir()
        self.on_empty(node)

    def leave(self, name: str) -> int:
        """The node is gone. Its jobs wait again, and start from their beginning. Returns how many."""
        node = self.nodes.pop(name, None)
        if node is None:
            return 0
        evicted = [self._release(node, serial) for serial in list(node.running)]
        for job, _, waited_s in evicted:
            self.submit(job, waited_s)
        self._open.pop(name, None)
        self.cpus -= node.offering.resources.cpus
        self.evictions += len(evicted)
        self.changes += 1
        return len(evicted)

    def set_drain(self, node: Startd, reason: str) -> None:
        node.drain_reason, node.ad = reason, None
        node.drains += bool(reason)
        self._list(node)
        self._stir()

    def observe(self, offerings: Sequence[Offering]) -> PoolView:
        if offerings != self._last_offered:
            self._last_offered = offerings
            for offering in offerings:
                self._learn(offering)
        shapes = tuple(
            [
                Shape(line.example.user, len(line.jobs), line.example.request, line.fits)
                for line in self._lines.values()
            ]
        )
        queue = Queue("simulated", shapes, self.waiting, self.running, 0, self._habits.max_running)
        nodes = tuple([node.ad or node.advertise() for node in self.nodes.values()])
        return PoolView(nodes, (queue,), collector_started=-math.inf, negotiators=("simulated",))

    def drain_if_empty(self, nodes: Sequence[Node]) -> Mapping[str, Drain]:
        return {ad.name: self._drain(ad) for ad in nodes}

    def _drain(self, ad: Node) -> Drain:
        node = self.nodes.get(ad.name)
        if node is None:
            return Drain.UNREACHABLE
        # A drain that the ad does not show may be a person's.
        if node.running or (node.drain_reason and ad.state is not NodeState.DRAINING):
            return Drain.BUSY
        if not node.drain_reason:
            self.set_drain(node, SCALE_IN)
        return Drain.ACCEPTED

    def cancel_drain(self, nodes: Sequence[Node]) -> Mapping[str, str]:
        failures = {}
        for ad in nodes:
            if (node := self.nodes.get(ad.name)) and ad.drain_id == str(node.drains):
                self.set_drain(node, "")
            else:
                failures[ad.name] = "it has no such drain" if node else "it does not answer"
        return failures

    def stop(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.leave(node.name)

    def occupied(self, node_ids: Collection[str]) -> Collection[str]:
        return {name for name in node_ids if name in self.nodes and self.nodes[name].running}

    def _learn(self, offering: Offering) -> None:
        if offering.key not in self._offerings:
            self._offerings[offering.key] = offering
            self._fits = {}
            for line in self._lines.values():
                if takes := taken(line.example, offering):
                    line.fits = {**line.fits, offering.key: takes}

    def _stir(self) -> None:
        """Something has changed, so the next negotiation cycle may match."""
        self.changes += 1
        if self.waiting and self._open and not self._cycle_due:
            self._cycle_due = True
            interval = self._habits.negotiator_interval_s
            # Half an interval out of step with the ticks: a real negotiator does not wait for the scaler.
            self._clock.after((interval / 2 - self._clock.now) % interval, self._negotiate)

    def _negotiate(self) -> None:
        self._cycle_due = False
        # Fair share, roughly: whoever has the fewest cores goes first.
        for line in sorted(self._lines.values(), key=lambda line: self._usage[line.example.user]):
            ranked = [
                (self._rank(node, line.example.user), node)
                for node in self._open.values()
                if (takes := line.fits.get(node.kind)) and self._accepts(node, takes)
            ]
            heapq.heapify(ranked)
            while ranked and line.jobs and self.running < self._habits.max_running:
                _, node = heapq.heappop(ranked)
                self._start(line, node, Claim(line.example.user, line.fits[node.kind], self._clock.now))
                if _holds(node.free, line.fits[node.kind]):
                    heapq.heappush(ranked, (self._rank(node, line.example.user), node))

    def _rank(self, node: Startd, user: str) -> tuple[bool, bool, float, bool, int]:
        """The lowest wins: the site's own nodes, those without GPUs, the placement, and then the ties."""
        total = node.offering.resources
        placement = node.free.cpus if self._habits.pack else -node.free.cpus / total.cpus
        return node.stamped, total.gpus > 0, placement, not node.users[user], node.seniority

    def _start(self, line: Line, node: Startd, claim: Claim) -> None:
        job, since = line.jobs.popleft()
        if not line.jobs:
            del self._lines[job[2:]]
        serial = next(self._serial)
        node.running[serial] = job, claim, self._clock.now - since
        self._account(node, job.user, claim.resources, 1)
        node.jobs_started += 1
        self.waiting -= 1
        self.changes += 1
        self._clock.after(job.run_s, partial(self._finish, node, serial))

    def _finish(self, node: Startd, serial: int) -> None:
        if serial not in node.running:
            return  # It was evicted.
        job, claim, waited_s = self._release(node, serial)
        self.waits_s.append(waited_s)
        self.last_finish = self._clock.now
        if line := self._heir(node, job, claim):
            self._start(line, node, claim)
            return
        self._stir()
        if not node.running:
            self._emptied(node)

    def _heir(self, node: Startd, job: Job, claim: Claim) -> Line | None:
        """The schedd hands a young claim, whole, to the same user's next job that fits it."""
        if node.drain_reason or self._clock.now - claim.since >= self._habits.claim_worklife_s:
            return None
        if same := self._lines.get(job[2:]):
            return same
        reserve = self._habits.reserves.get(node.offering.group)
        for line in self._lines.values():
            takes = line.fits.get(node.kind) if line.example.user == job.user else None
            if (
                takes
                and _holds(claim.resources, takes)
                and not (reserve and reserve.refuses_claim(claim.resources, takes))
            ):
                return line
        return None

    def _emptied(self, node: Startd) -> None:
        reserve = self._habits.reserves.get(node.offering.group)
        if reserve and reserve.refuses(node.offering.resources, Resources(1)):
            node.reserved_until = self._clock.now + reserve.seconds
            self._clock.after(reserve.seconds, self._stir)
        self.on_empty(node)

    def _accepts(self, node: Startd, takes: Resources) -> bool:
        if node.reserved_until > self._clock.now and not node.running:
            reserve = self._habits.reserves[node.offering.group]
            return _holds(node.free, takes) and not reserve.refuses(node.offering.resources, takes)
        return _holds(node.free, takes)

    def _release(self, node: Startd, serial: int) -> tuple[Job, Claim, float]:
        job, claim, _ = entry = node.running.pop(serial)
        self._account(node, job.user, claim.resources, -1)
        return entry

    def _account(self, node: Startd, user: str, takes: Resources, jobs: int) -> None:
        node.free, node.ad = node.free.minus(takes, jobs), None
        self._list(node)
        self._usage[user] += takes.cpus * jobs
        self.busy_cpus += takes.cpus * jobs
        self.running += jobs
        node.users[user] += jobs

    def _list(self, node: Startd) -> None:
        if node.free.cpus > 0 and not node.drain_reason:
            self._open[node.name] = node
        else:
            self._open.pop(node.name, None)


def _holds(free: Resources, takes: Resources) -> bool:
    """`Resources.holds`, for the innermost loop."""
    return free[0] >= takes[0] and free[1] >= takes[1] and free[2] >= takes[2] and free[3] >= takes[3]
