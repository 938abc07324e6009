"""One round of the controller: observe, plan, record, act."""

import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from roost import planner
from roost.controller.act import Action, Actor
from roost.controller.store import Store
from roost.errors import BatchUnavailable, RoostError, StateUnavailable
from roost.model.plan import Plan
from roost.model.pool_view import PoolView, Unavailable
from roost.model.protocols import Batch, Provider
from roost.model.snapshot import Snapshot, Supply
from roost.poolfile import Pool

_RECORDS = "state.db"


class Seconds(NamedTuple):
    """How long each part of a tick took."""

    observe: float
    decide: float
    act: float = 0.0


@dataclass(frozen=True, slots=True)
class Tick:
    """What one round of the controller saw, decided and did."""

    snapshot: Snapshot
    plan: Plan
    seconds: Seconds
    actions: tuple[Action, ...] = ()
    """What was really done or tried, for the log. A preview has none."""
    troubles: tuple[tuple[str, str], ...] = ()
    """Sources that the decision had to do without, each with the reason."""


class Controller:
    """Runs ticks for one pool.

    `gate` gives a reason to hold still, if there is one. `rng` makes node ids.
    """

    def __init__(
        self,
        pool: Pool,
        batch: Batch,
        providers: Mapping[str, Provider],
        store: Store,
        clock: Callable[[], float] = time.time,
        gate: Callable[[PoolView], str | None] | None = None,
        rng: random.Random | None = None,
    ) -> None:
        self.pool = pool
        self.batch = batch
        self.providers = providers
        self.store = store
        self._clock = clock
        self._gate = gate
        self._rng = rng or random.SystemRandom()

    def preview(self) -> Tick:
        """What a tick would do now. It only reads."""
        started = time.perf_counter()
        troubles: list[tuple[str, str]] = []
        snapshot = self._observe(troubles)
        observed = time.perf_counter()
        plan = planner.plan(snapshot, self.pool)
        seconds = Seconds(observed - started, time.perf_counter() - observed)
        return Tick(snapshot, plan, seconds, troubles=tuple(troubles))

    def tick(self) -> Tick:
        """A failing daemon, provider or disk raises nothing here; it shows in the holds and the actions."""
        tick = self.preview()
        if _RECORDS in dict(tick.troubles):
            return tick  # Saving now would put an empty memory in place of the one that could not be read.
        started = time.perf_counter()
        actor = Actor(self.batch, self.providers, self.store, tick.plan.memory, tick.snapshot.now)
        try:
            launches = actor.record(tick.plan, self._rng)
        except StateUnavailable as error:
            # Shrinking needs no record, and must go on: the machines cost money.
            snapshot = replace(tick.snapshot, no_launch=str(error))
            tick, launches = replace(tick, snapshot=snapshot, plan=planner.plan(snapshot, self.pool)), []
            actor.memory = tick.plan.memory
        actor.reopen(tick.plan.reopenings)
        actor.close(tick.plan.closures)
        actor.launch(launches)
        actor.remove(tick.plan.removals)
        if not tick.snapshot.standstill:
            actor.maintain()
        actor.remember()
        seconds = Seconds(tick.seconds.observe, tick.seconds.decide, time.perf_counter() - started)
        return replace(tick, seconds=seconds, actions=tuple(actor.actions))

    def _observe(self, troubles: list[tuple[str, str]]) -> Snapshot:
        supplies = {name: _ask(name, provider, troubles) for name, provider in self.providers.items()}
        offerings = [o for each in supplies.values() if isinstance(each, Supply) for o in each.offerings]
        view: PoolView | Unavailable
        try:
            view = self.batch.observe(offerings)
        except BatchUnavailable as error:
            view = Unavailable(str(error))
        standstill = None
        if self._gate:
            # With no view, there is no telling whether another controller is the one in charge.
            standstill = self._gate(view) if isinstance(view, PoolView) else view.reason
        try:
            memory, overrides = self.store.memory(), self.store.overrides()
        except StateUnavailable as error:
            # Any group may have been paused, or be held at a size.
            troubles.append((_RECORDS, str(error)))
            return Snapshot(self._clock(), view, supplies, standstill=f"the overrides are unknown: {error}")
        return Snapshot(self._clock(), view, supplies, memory, overrides, standstill)


def _ask(name: str, provider: Provider, troubles: list[tuple[str, str]]) -> Supply | Unavailable:
    try:
        supply = Supply(provider.offerings(), provider.instances())
    except RoostError as error:
        return Unavailable(str(error))
    try:
        return Supply(supply.offerings, supply.instances, provider.quotas())
    except RoostError as error:
        troubles.append((f"quota of {name}", str(error)))
        return supply  # The provider enforces its quotas itself, and a refusal makes the offering rest.
