"""Carries out a plan. It may be killed between any two calls: the next tick picks up from what exists."""

import random
import string
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from roost import planner
from roost.controller.store import Store
from roost.errors import (
    BatchUnavailable,
    ProviderError,
    ProviderRefused,
    ProviderUnavailable,
    RoostError,
    StateUnavailable,
)
from roost.model.plan import Closure, Launch, Plan, Proof, Removal, Reopening
from roost.model.pool_view import Node
from roost.model.protocols import Batch, Drain, Provider
from roost.model.snapshot import Memory, Phase, Record
from roost.model.supply import Offering

_ID_LETTERS = string.ascii_lowercase + string.digits
_ID_LENGTH = 8
_UNASKED = (Proof.NONE, Proof.WAIVED)


class Action(NamedTuple):
    """One thing that a tick did or failed to do, for the log and the page."""

    verb: Literal["launch", "remove", "reopen", "close", "maintain"]
    subject: str
    """The offering, the node or the provider."""
    reason: str
    nodes: tuple[str, ...] = ()
    failure: str | None = None
    """Why it did not happen, or may not have."""

    def __str__(self) -> str:
        what = f"{len(self.nodes):,} x {self.subject}" if self.verb == "launch" else self.subject
        if self.failure:
            return f"did not {self.verb} {what}: {self.failure}"
        return f"{self.verb} {what}: {self.reason}"


class Actor:
    """Makes the calls to providers and HTCondor that a plan asks for."""

    def __init__(
        self, batch: Batch, providers: Mapping[str, Provider], store: Store, memory: Memory, now: float
    ) -> None:
        self._batch = batch
        self._providers = providers
        self._store = store
        self._now = now
        self._named: set[str] = set()
        self.memory = memory
        self.actions: list[Action] = []

    def record(self, plan: Plan, rng: random.Random) -> list[Launch]:
        """Name the new nodes and write that down, before any provider hears of them."""
        if not plan.launches:
            return []
        records = dict(self.memory.records)
        names: dict[Offering, list[str]] = {}
        for offering, asker in zip(plan.packing_order, plan.asked_by, strict=True):
            node_id = f"{offering.group}-{''.join(rng.choices(_ID_LETTERS, k=_ID_LENGTH))}"
            cpus, cost = offering.resources.cpus, offering.known_cost
            records[node_id] = Record(
                offering.group, offering.key, cpus, cost, self._now, Phase.INTENDED, self._now, asked_by=asker
            )
            names.setdefault(offering, []).append(node_id)
            self._named.add(node_id)
        self.memory = replace(self.memory, records=records)
        self._store.save(self.memory)
        return [
            launch
            if launch.ids
            else replace(launch, ids=tuple(names[launch.offering].pop() for _ in range(launch.count)))
            for launch in plan.launches
        ]

    def remember(self) -> None:
        # The store keeps it in this process, and says that the disk is full once that holds up a launch.
        with suppress(StateUnavailable):
            self._store.save(self.memory)

    def reopen(self, reopenings: Sequence[Reopening]) -> None:
        self._tell("reopen", reopenings, self._batch.cancel_drain)

    def close(self, closures: Sequence[Closure]) -> None:
        for label in dict.fromkeys(each.label for each in closures):
            alike = [each for each in closures if each.label == label]
            self._tell("close", alike, partial(self._batch.drain, reason=label))

    def _tell(
        self,
        verb: Literal["reopen", "close"],
        orders: Sequence[Reopening | Closure],
        call: Callable[[Sequence[Node]], Mapping[str, str]],
    ) -> None:
        if not orders:
            return
        try:
            failures = call([each.node for each in orders])
        except BatchUnavailable as error:
            failures = {each.node.name: str(error) for each in orders}
        for each in orders:
            name = each.node.name
            self.actions.append(Action(verb, name, each.reason, (name,), failures.get(name)))

    def launch(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            offering, failure = launch.offering, None
            try:
                self._providers[offering.provider].launch(offering, launch.ids)
                self._enter(Phase.REQUESTED, launch.ids)
            except ProviderUnavailable as error:
                failure = str(error)  # The intents stand, and the next tick looks for their machines.
            except ProviderError as error:
                failure = str(error)
                self._refused(launch, error)
            except RoostError as error:  # Something that the nodes need, such as their token, is not there.
                failure = str(error)
                self._refused(launch, ProviderRefused(error.message, error.fix))
            self.actions.append(Action("launch", offering.key, launch.reason, launch.ids, failure))

    def _refused(self, launch: Launch, error: ProviderError) -> None:
        # Those of an earlier call may exist, and go on counting. Others that were made will be adopted.
        self._enter(Phase.REQUESTED, launch.ids)
        refused = self._named.intersection(launch.ids)
        records = {name: each for name, each in self.memory.records.items() if name not in refused}
        if spending := self.memory.spending:
            unspent = launch.offering.known_cost * len(refused)
            spending = spending._replace(per_hour=max(0.0, round(spending.per_hour - unspent, 12)))
        self.memory = planner.after_refusal(
            replace(self.memory, records=records, spending=spending), launch.offering, error, self._now
        )

    def remove(self, removals: Sequence[Removal]) -> None:
        if not removals:
            return
        cleared = [each for each in removals if each.proof in _UNASKED]
        running = [each for each in removals if each.proof not in _UNASKED]
        try:
            cleared += self._vacant(self._drained(running))
        except BatchUnavailable as error:
            told = {action.subject for action in self.actions}
            self._note([each for each in running if each.instance.id not in told], str(error))
        # A queued machine that has just been granted is not withdrawn, and stays as any new one does.
        ids = (each.instance.id for each in cleared)
        self._enter(Phase.LEAVING, [id_ for id_ in ids if self.memory.records[id_].phase is not Phase.QUEUED])
        if stopping := [each.node for each in cleared if each.node and each.proof not in _UNASKED]:
            self.remember()
            with suppress(BatchUnavailable):  # It is empty and closed; deleting the machine ends it too.
                self._batch.stop(stopping)
        if evicting := [each.node for each in cleared if each.node and each.proof is Proof.WAIVED]:
            with suppress(BatchUnavailable):  # Its jobs are then found stranded on a lost node.
                self._batch.evict(evicting)
        for name, provider in self._providers.items():
            if own := [each for each in cleared if each.provider == name]:
                try:
                    provider.delete([each.instance for each in own])
                    self._note(own, None)
                except RoostError as error:
                    self._note(own, str(error))

    def _drained(self, removals: Sequence[Removal]) -> list[Removal]:
        nodes = [each.node for each in removals if each.node]
        answers = self._batch.drain_if_empty(nodes) if nodes else {}
        closed, busy, mute = [], [], []
        for each in removals:
            answer = answers.get(each.node.name, Drain.UNREACHABLE) if each.node else Drain.ACCEPTED
            if answer is Drain.BUSY:
                busy.append(each)
            elif answer is Drain.UNREACHABLE and each.proof is Proof.DRAIN:
                mute.append(each)
            else:
                closed.append(each)
        self._note(busy, "it has a job")
        self._note(mute, "it does not answer")
        # Their idle time starts again, so that they do not take others' turns on every tick.
        self._enter(Phase.IDLE, [each.instance.id for each in (*busy, *mute)])
        return closed

    def _vacant(self, removals: Sequence[Removal]) -> list[Removal]:
        occupied: Collection[str] = ()
        if removals:
            occupied = set(self._batch.occupied([each.instance.id for each in removals]))
        kept = [each for each in removals if each.instance.id in occupied]
        self._note(kept, "a schedd has a job on it")
        self._enter(Phase.SILENT, [each.instance.id for each in kept if each.node is None])
        return [each for each in removals if each.instance.id not in occupied]

    def maintain(self) -> None:
        for name, provider in self._providers.items():
            try:
                provider.maintain()
            except RoostError as error:
                self.actions.append(Action("maintain", name, "upkeep", (), str(error)))

    def _note(self, removals: Iterable[Removal], failure: str | None) -> None:
        self.actions += [
            Action("remove", r.instance.id, r.reason, (r.instance.id,), failure) for r in removals
        ]

    def _enter(self, phase: Phase, node_ids: Sequence[str]) -> None:
        if node_ids:
            known = self.memory.records
            changed = {name: known[name]._replace(phase=phase, since=self._now) for name in node_ids}
            self.memory = replace(self.memory, records={**known, **changed})
