"""A simulated HTCondor pool: one queue, a negotiator and partitionable nodes.

Jobs start only in negotiation cycles, placed by the rank that roost renders, or by reusing the claim of
the same user's last job. The scaler's own packing has no say in it.
"""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from roost.model.job_limits import JobLimits
from roost.model.patience import RUNS_READ, SHORT_QUEUE, Sweep, SweepRun
from roost.model.pool_view import Claim, Node, NodeState, PoolView, Queue
from roost.model.protocols import SCALE_IN, Drain
from roost.model.reserve import Reserve
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.simulator.clock import SimulatedClock
from roost.simulator.job import LoggedJob
from roost.simulator.lines import JobLine, JobLines, QueuedJob
from roost.simulator.startds import RunningJob, SimulatedNode, Vacancies

T = TypeVar("T")


@dataclass(frozen=True)
class Habits:
    """The HTCondor settings that decide when and where a job starts."""

    negotiator_interval_s: float = 10
    pack: bool = True
    max_running: int = 10_000
    claim_worklife_s: float = 1200
    reserves: Mapping[str, Reserve] = field(default_factory=dict)
    """By group."""
    patience_s: float = 0.0
    """Of a job that has none of its own."""
    limits: JobLimits = field(default_factory=JobLimits)


class SimulatedBatch:
    """A `Batch`. Whoever provides the machines calls `join` and `leave`."""

    def __init__(self, clock: SimulatedClock, habits: Habits) -> None:
        self._clock = clock
        self._habits = habits
        self._kinds: set[str] = set()
        self._last_offered: Sequence[Offering] = ()
        self._lines = JobLines(habits.patience_s)
        self._vacancies = Vacancies(habits.pack)
        self._usage: Counter[str] = Counter()
        self._running_by_user: Counter[str] = Counter()
        self._starts: defaultdict[Sweep, Counter[float]] = defaultdict(Counter)
        """When the patient jobs that run were started."""
        self._history: deque[tuple[Sweep | None, SweepRun]] = deque(maxlen=RUNS_READ)
        self._serial = itertools.count()
        self._cycle_due = self._refused = False
        self.nodes: dict[str, SimulatedNode] = {}
        self.on_empty: Callable[[SimulatedNode], object] = lambda node: None
        self.on_finish: Callable[[LoggedJob], object] = lambda job: None
        self.changes = 0
        """Goes up whenever `observe` would give another answer."""
        self.upheavals = 0
        """Goes up when a node joins or leaves, or a negotiation cycle leaves one empty."""
        self.waiting = self.running = self.cpus = self.busy_cpus = self.empty_nodes = self.evictions = 0
        self.waits_s: list[float] = []
        """Of each finished job: all the time that it spent in the queue."""
        self.last_finish = 0.0

    def submit(self, job: LoggedJob) -> None:
        self._queue(QueuedJob(job, self._clock.now, self._clock.now))

    def join(self, name: str, offering: Offering, *, stamped: bool = True) -> None:
        """Without `stamped`, the node has no id: it is one of the site's own."""
        self.learn(offering)
        now, rule = self._clock.now, self._habits.reserves.get(offering.group)
        node = self.nodes[name] = SimulatedNode(
            name, offering, offering.key, offering.resources, stamped, next(self._serial), now, rule
        )
        self._vacancies.update(node, now)
        self.cpus += offering.resources.cpus
        self.empty_nodes += 1
        self.upheavals += 1
        self._stir()
        self.on_empty(node)

    def leave(self, name: str) -> int:
        """The node is gone. Its jobs wait again, and start from their beginning. Returns how many."""
        node = self.nodes.pop(name, None)
        if node is None:
            return 0
        evicted = [self._release(node, serial) for serial in list(node.running)]
        self._vacancies.discard(node)
        for ticket, claim, started, _ in evicted:
            self._account(node, claim, -1)
            self._queue(ticket._replace(since=ticket.since + self._clock.now - started))
        self.cpus -= node.offering.resources.cpus
        self.empty_nodes -= not evicted
        self.evictions += len(evicted)
        self.changes += 1
        self.upheavals += 1
        return len(evicted)

    def set_drain(self, node: SimulatedNode, reason: str) -> None:
        node.drain_reason, node.ad = reason, None
        node.drains += bool(reason)
        self._vacancies.update(node, self._clock.now)
        self._stir()

    def learn(self, offering: Offering) -> None:
        """Jobs are matched against each offering that has been seen."""
        if offering.key not in self._kinds:
            self._kinds.add(offering.key)
            self._lines.learn(offering)

    def observe(self, offerings: Sequence[Offering]) -> PoolView:
        if offerings != self._last_offered:
            self._last_offered = offerings
            for offering in offerings:
                self.learn(offering)
        now, short = self._clock.now, self.waiting <= SHORT_QUEUE
        shapes = tuple([line.as_shape(now, short_queue=short) for line in self._lines])
        runs = self._runs({shape.patience.sweep for shape in shapes if shape.patience})
        habits, counts = self._habits, (self.waiting, self.running, 0)
        by_user = dict(self._running_by_user) if habits.limits.running_per_user else {}
        queue = Queue("simulated", shapes, *counts, habits.max_running, runs, habits.limits, by_user)
        nodes = tuple([node.ad or node.advertise() for node in self.nodes.values()])
        return PoolView(nodes, (queue,), collector_started=-math.inf, negotiators=("simulated",))

    def _runs(self, sweeps: Collection[Sweep]) -> dict[Sweep, list[SweepRun]]:
        runs = {
            each: [SweepRun(at, None, jobs) for at, jobs in self._starts[each].items()] for each in sweeps
        }
        for sweep, run in self._history if sweeps else ():
            if sweep in runs:
                runs[sweep].append(run)
        return runs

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

    def drain(self, nodes: Sequence[Node], reason: str = SCALE_IN) -> Mapping[str, str]:
        for ad in nodes:
            if (node := self.nodes.get(ad.name)) and not node.drain_reason:
                self.set_drain(node, reason)
        return {ad.name: "it does not answer" for ad in nodes if ad.name not in self.nodes}

    def evict(self, nodes: Sequence[Node]) -> None:
        self.stop(nodes)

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

    def _queue(self, ticket: QueuedJob) -> None:
        self._lines.add(ticket)
        self.waiting += 1
        self._stir()

    def _stir(self) -> None:
        """Something has changed, so the next negotiation cycle may match."""
        self.changes += 1
        if self.waiting and self._vacancies and not self._cycle_due:
            self._cycle_due = True
            interval = self._habits.negotiator_interval_s
            # Half an interval out of step with the ticks: a real negotiator does not wait for the scaler.
            self._clock.after((interval / 2 - self._clock.now) % interval, self._negotiate)

    def _negotiate(self) -> None:
        self._refused = False
        # Fair share, roughly: whoever has the fewest cores goes first.
        for user in sorted(self._lines.users, key=self._usage.__getitem__):
            for line in self._lines.fitting(user, self._most_memory):
                self._match(line)
        self.upheavals += self.empty_nodes > 0
        self._cycle_due = self._refused
        if self._refused:  # Time alone ends a refusal.
            self._clock.after(self._habits.negotiator_interval_s, self._negotiate)

    def _most_memory(self, cpus: int) -> float:
        return self._vacancies.most_memory(cpus) if self.running < self._habits.max_running else -1

    def _match(self, line: JobLine) -> None:
        user, cpus, now = line.example.user, line.example.request.cpus, self._clock.now
        accepts = partial(self._accepts, line)
        most = self._habits.limits.running_per_user or math.inf
        while line.tickets and self.running < self._habits.max_running and self._running_by_user[user] < most:
            if not (node := self._vacancies.best(user, cpus, line.memory_mib, accepts)):
                return
            claim = Claim(user, line.fits[node.kind], now)
            self.empty_nodes -= not node.running
            self._account(node, claim, 1)
            self._start(line, node, claim)
            self._vacancies.update(node, now)

    def _accepts(self, line: JobLine, node: SimulatedNode) -> bool:
        takes = line.fits.get(node.kind)
        if not takes or not _holds(node.free, takes):
            return False
        refused = node.refuses(line.tickets[0], self._clock.now)
        self._refused |= refused
        return not refused

    def _start(self, line: JobLine, node: SimulatedNode, claim: Claim) -> None:
        ticket, now, serial = self._lines.pop(line), self._clock.now, next(self._serial)
        sweep = line.patience.sweep if line.patience else None
        node.running[serial] = RunningJob(ticket, claim, now, sweep)
        if sweep:
            self._starts[sweep][now] += 1
        node.jobs_started += 1
        node.ad = None
        self.waiting -= 1
        self.changes += 1
        self._clock.after(ticket.job.run_s, partial(self._finish, node, serial))

    def _finish(self, node: SimulatedNode, serial: int) -> None:
        if serial not in node.running:
            return  # It was evicted.
        ticket, claim, started, sweep = self._release(node, serial)
        self.waits_s.append(started - ticket.since)
        self._history.append((sweep, SweepRun(started, ticket.job.run_s)))
        now = self.last_finish = self._clock.now
        self.on_finish(ticket.job)
        if line := self._heir(node, claim):
            self._start(line, node, claim)
            return
        self._account(node, claim, -1)
        if not node.running:
            node.emptied = now
            self.empty_nodes += 1
        self._vacancies.update(node, now)
        self._stir()
        if not node.running:
            self.on_empty(node)

    def _heir(self, node: SimulatedNode, claim: Claim) -> JobLine | None:
        """The schedd hands a young claim, whole, to the same user's next job that fits it."""
        if node.drain_reason or self._clock.now - claim.since >= self._habits.claim_worklife_s:
            return None
        held = claim.resources
        for line in self._lines.fitting(
            claim.user, lambda cpus: held.memory_mib if cpus <= held.cpus else -1
        ):
            takes = line.fits.get(node.kind)
            if (
                takes
                and _holds(held, takes)
                and not (node.reserve and node.reserve.refuses_claim(held, takes))
            ):
                return line
        return None

    def _release(self, node: SimulatedNode, serial: int) -> RunningJob:
        tenant = node.running.pop(serial)
        if tenant.sweep:
            _count(self._starts[tenant.sweep], tenant.started, -1)
        return tenant

    def _account(self, node: SimulatedNode, claim: Claim, claims: int) -> None:
        node.free, node.ad = node.free.minus(claim.resources, claims), None
        _count(node.users, claim.user, claims)
        self._usage[claim.user] += claim.resources.cpus * claims
        self.busy_cpus += claim.resources.cpus * claims
        self.running += claims
        _count(self._running_by_user, claim.user, claims)


def _count(counter: Counter[T], key: T, more: int) -> None:
    """Keeps no zero."""
    counter[key] += more
    if not counter[key]:
        del counter[key]


def _holds(free: Resources, takes: Resources) -> bool:
    """`Resources.holds`, for the innermost loop."""
    return free[0] >= takes[0] and free[1] >= takes[1] and free[2] >= takes[2] and free[3] >= takes[3]
