"""The `Batch` protocol on a real HTCondor pool."""

import contextlib
import copy
import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Self, TypeVar

from roost.condor import observe
from roost.condor.adverts import Prospect
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.outcomes import RecentOutcomes
from roost.errors import BatchUnavailable, StateUnavailable
from roost.model.pool_view import Node, PoolView, Unavailable
from roost.model.protocols import SCALE_IN, Drain
from roost.model.supply import Offering
from roost.poolfile import Pool
from roost.render.execute import gpu_properties
from roost.render.knob import config_text, string
from roost.render.settings import settings
from roost.state import StateDir, write_file
from roost.state.wiring import wiring

T = TypeVar("T")

_QUERY_S = 120
_TOOL_S = 15
_TOOLS_AT_ONCE = 16
# Where the pool file does not say how many schedds there are, one that was seen is missed this long.
_MISSED_FOR_S = 1800
_RELEARN_S = 3600
_EMPTY = 'State != "Claimed" && State != "Matched" && State != "Preempting" && (NumDynamicSlots ?: 0) == 0'
_DRAIN_REFUSED, _ALREADY_DRAINING = "10003", "10001"


class CondorBatch:
    """The controller's way to query a real pool, and to drain and stop its nodes."""

    def __init__(self, client: Client, pool: Pool, state: StateDir, *, learn: bool = False) -> None:
        self.client = client
        self.bindings = Bindings(client)
        self._pool = pool
        self._learn = learn
        self._outcomes = RecentOutcomes(self.bindings) if learn and pool.jobs.close_black_holes else None
        self._lessons_file = state.root / "detected.json"
        known = wiring(pool, state)
        self._only = "true"
        self._pool_id = known.pool_id
        self._configs = {name: config_text(settings(pool, name, known)) for name in pool.elastic_groups}
        self._policy_reads: frozenset[str] = frozenset()
        self._schedds_seen: dict[str, float] = {}
        self._learned_at: dict[tuple[str, str], float] = {}
        self._lessons: dict[str, Mapping[str, str]] = {}
        with contextlib.suppress(OSError, ValueError):
            self._lessons = dict(json.loads(self._lessons_file.read_bytes()))

    def __enter__(self) -> Self:
        self.bindings.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.bindings.close()

    def narrowed(self, only: str) -> Self:
        """The same pool, in which only the waiting jobs that meet a constraint become shapes."""
        narrow = copy.copy(self)
        narrow._only = only
        return narrow

    def observe(self, offerings: Sequence[Offering], only: str = "true") -> PoolView:
        """`only` is a ClassAd constraint that narrows the shapes to some jobs."""
        if self._learn:  # Commands keep their place in a job's log there; the controller keeps nothing.
            self.bindings.retire_if_worn()
        due = time.time() - _RELEARN_S
        types = {(offering.group, offering.machine) for offering in offerings} if self._learn else set()
        question = observe.Question(
            pool_id=self._pool_id,
            prospects=[self.prospect(offering) for offering in offerings],
            policy_reads=self._policy_reads,
            only=f"({self._only}) && ({only})",
            patience_s=self._pool.scaling.patience.total_seconds(),
            to_learn={key for key in types if self._learned_at.get(key, 0) < due},
        )
        view, self._policy_reads, learned = self.bindings.call(observe.observe, question, timeout=_QUERY_S)
        if self._outcomes:
            with contextlib.suppress(BatchUnavailable):  # Then nothing is closed or reopened on this tick.
                view = replace(view, outcomes=self._outcomes.look(view))
        if learned:
            self._remember(learned)
        missing = self._missing({*(queue.name for queue in view.queues), *view.silent_queues})
        return replace(view, silent_queues={**view.silent_queues, **missing})

    def occupied(self, node_ids: Collection[str]) -> Collection[str]:
        found, asked = self.bindings.call(observe.occupied, list(node_ids), timeout=_QUERY_S)
        for name, why in self._missing(asked).items():
            raise BatchUnavailable(f"{name}: {why.reason}")
        return found

    def drain_if_empty(self, nodes: Sequence[Node]) -> Mapping[str, Drain]:
        return dict(zip((node.name for node in nodes), _each(self._drain, nodes), strict=True))

    def drain(self, nodes: Sequence[Node], reason: str = SCALE_IN) -> Mapping[str, str]:
        failures = zip(nodes, _each(lambda node: self._close(node, reason), nodes), strict=True)
        return {node.name: failure for node, failure in failures if failure}

    def evict(self, nodes: Sequence[Node]) -> None:
        _each(lambda node: self._try("condor_off", "-fast", "-master", "-constraint", self._is(node)), nodes)

    def cancel_drain(self, nodes: Sequence[Node]) -> Mapping[str, str]:
        failures = zip(nodes, _each(self._reopen, nodes), strict=True)
        return {node.name: failure for node, failure in failures if failure}

    def stop(self, nodes: Sequence[Node]) -> None:
        _each(lambda node: self._try("condor_off", "-master", "-constraint", self._is(node)), nodes)

    def _drain(self, node: Node) -> Drain:
        check = f"{self._is(node)} && {_EMPTY}"
        status, said = self._try("condor_drain", "-reason", SCALE_IN, "-check", check, *_addressed(node))
        if status == 0:
            return Drain.ACCEPTED
        if _ALREADY_DRAINING in said:
            return Drain.ACCEPTED if node.drain_id and not node.claims else Drain.BUSY
        return Drain.BUSY if _DRAIN_REFUSED in said else Drain.UNREACHABLE

    def _close(self, node: Node, reason: str) -> str | None:
        check = self._is(node)
        status, said = self._try("condor_drain", "-reason", reason, "-check", check, *_addressed(node))
        return None if _ALREADY_DRAINING in said else _drain_failure(status, said)

    def _reopen(self, node: Node) -> str | None:
        if not node.drain_id:
            return "its ad shows no drain"
        # By the drain's id: the ad may be stale, and the node now under a person's drain.
        status, said = self._try("condor_drain", "-cancel", "-request-id", node.drain_id, *_addressed(node))
        return _drain_failure(status, said)

    def _is(self, node: Node) -> str:
        name = f"RoostNodeId =?= {string(node.id)}" if node.id else f"Machine =?= {string(node.name)}"
        return f"RoostPool =?= {string(self._pool_id)} && {name}"

    def _try(self, tool: str, *arguments: str) -> tuple[int, str]:
        try:
            done = self.client.run(tool, *arguments, timeout=_TOOL_S)
        except BatchUnavailable as error:
            return 1, error.message
        return done.returncode, done.stdout + done.stderr

    def prospect(self, offering: Offering) -> Prospect:
        machine = self._pool.groups[offering.group].machine(offering.machine)
        return Prospect(
            offering=offering,
            config=self._configs[offering.group],
            on_this_machine=self._pool.is_local(offering.group),
            gpu=gpu_properties(machine.gpu if machine else None),
            learned=self._lessons.get(f"{offering.group}/{offering.machine}", {}),
        )

    def _remember(self, learned: Mapping[tuple[str, str], Mapping[str, str]]) -> None:
        self._learned_at.update(dict.fromkeys(learned, time.time()))
        self._lessons.update({"/".join(key): attributes for key, attributes in learned.items()})
        with contextlib.suppress(StateUnavailable):  # It can be learned again.
            write_file(self._lessons_file, json.dumps(self._lessons, sort_keys=True))

    def _missing(self, listed: Collection[str]) -> dict[str, Unavailable]:
        """Schedds that the collector does not list. Their jobs may be on any node."""
        now = time.time()
        self._schedds_seen.update(dict.fromkeys(listed, now))
        gone = Unavailable("not in the collector")
        counts = [self._pool.fixed_nodes(group) for group in self._pool.with_role("submit")]
        if len(listed) < (expected := sum(counts)):
            return {f"{expected - len(listed)} of {expected} schedds": gone}
        if self._pool.htcondor.collectors or not all(counts):
            recent = (name for name, seen in self._schedds_seen.items() if now - seen < _MISSED_FOR_S)
            return {name: gone for name in recent if name not in listed}
        return {}


def _drain_failure(status: int, said: str) -> str | None:
    return (" ".join(said.split()) or f"condor_drain exited with status {status}") if status else None


def _addressed(node: Node) -> list[str]:
    """A name from an ad must not be read as an option."""
    return [node.slot.lstrip("-")]


def _each(action: Callable[[Node], T], nodes: Sequence[Node]) -> list[T]:
    with ThreadPoolExecutor(_TOOLS_AT_ONCE) as workers:
        return list(workers.map(action, nodes))
