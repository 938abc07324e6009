"""Wires a controller to its adapters, and rewires it when the pool file changes."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

from roost import poolfile
from roost.app.context import Context
from roost.condor import vetting
from roost.condor.batch import CondorBatch
from roost.controller import leadership, loop, supervisor
from roost.controller.lost import LostNodes
from roost.controller.store import Store
from roost.controller.supervisor import STATE_DIR_VARIABLE
from roost.controller.tick import Controller, Tick
from roost.errors import PoolFileError, RoostError, StateUnavailable
from roost.poolfile.named_files import named_in
from roost.providers import kinds
from roost.state import StateDir, applied, projects

_TICKING = "ticking"
_FIRST_TICK_S = 180
log = logging.getLogger(__name__)


def start_supervised(context: Context) -> bool:
    """Start `roost serve` in the background, unless the pool has a controller."""
    environment = {**os.environ, STATE_DIR_VARIABLE: str(context.state.root)}
    return supervisor.start(context.file, context.state.controller_log, environment)


def await_first_tick(state: StateDir) -> None:
    deadline = time.monotonic() + _FIRST_TICK_S
    while not supervisor.find(state.root, _TICKING):
        said = state.controller_log.read_text(errors="replace") if state.controller_log.exists() else ""
        last_lines = said.splitlines()[-3:]
        if time.monotonic() > deadline or (last_lines and supervisor.ENDED in last_lines[-1]):
            problem = "\n".join(["the controller did not start:", *last_lines[:-1]])
            raise RoostError(problem, f"Its log is {state.controller_log}.")
        time.sleep(0.05)


class Control:
    """`with Control(file) as control: for tick in control.ticks(): ...`, in the main thread.

    `context` and `batch` are replaced between ticks when the pool file changes. `trouble` says why the
    file on disk is not the one in force.
    """

    batch: CondorBatch

    def __init__(self, file: Path | None) -> None:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
        logging.raiseExceptions = False
        self.trouble: str | None = None
        self.context = self._open(file)
        self._seen: list[tuple[int, int]] | None = None
        self._held = contextlib.ExitStack()
        self._wired = contextlib.ExitStack()

    def __enter__(self) -> Self:
        _ = self.context.client  # Says so if the pool is down, before anything is created.
        self._pace = loop.Pace()
        with contextlib.ExitStack() as held:
            held.enter_context(loop.sole_controller(self.context.state))
            held.callback(lambda: self._wired.close())
            self.store = Store(self.context.state.database)
            self._wire(self.context)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def ticks(self) -> Iterator[Tick]:
        journal, first = loop.TickLogger(), True
        log.info("controlling pool %s", self.context.pool.name)
        while not self._pace.stopping:
            started = time.monotonic()
            self._follow_file()
            tick = self._controller.tick()
            if delays := self._lost.follow(tick.snapshot):
                tick = replace(tick, plan=replace(tick.plan, holds=tick.plan.holds + delays))
            journal.note(tick)
            yield tick
            if first:
                supervisor.announce(self.context.state.root, _TICKING, os.getpid())
                first = False
            if not self._pace.stopping:
                self._pace.sleep(
                    loop.pause_s(self.context.pool, time.monotonic() - started, tick.seconds.observe)
                )

    def _open(self, file: Path | None) -> Context:
        """A controller that restarts while its file is broken must still look after the machines."""
        context = Context.open(file, or_applied=STATE_DIR_VARIABLE in os.environ)
        try:
            vetting.refuse_bad_knobs(context.pool, context.file)
        except PoolFileError:
            if not (kept := applied.recall(context.state, context.file, kinds.model())):
                raise
            return replace(context, pool=kept)
        return context

    def _wire(self, context: Context) -> None:
        with contextlib.ExitStack() as wired:
            batch = wired.enter_context(context.batch(learn=True))
            if gate := leadership.gate(context.pool, context.client, self.store, context.state.pool_id):
                wired.callback(gate.close)
            self._controller = Controller(context.pool, batch, context.providers, self.store, gate=gate)
            self._lost = LostNodes(context.pool, context.state.pool_id, batch.bindings, context.providers)
            self._wired.close()
            self.context, self.batch, self._wired = context, batch, wired.pop_all()

    def _follow_file(self) -> None:
        file, before = self.context.file, self.context.pool
        try:
            named = (each.path for each in named_in(before) if each.path.exists())
            stamps = [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, (file, *named))]
            if self._seen == stamps:
                return
            self._seen = stamps
            text = poolfile.read(file)
            pool = kinds.parse(text, file)
            if (pool.domain, pool.local, pool.htcondor.series) != (
                before.domain,
                before.local,
                before.htcondor.series,
            ):
                self._seen = None
                raise RoostError(f"{file}: a change of name, domain or series waits for `roost up`")
            if not projects.named(before) <= projects.named(pool):
                raise RoostError(f"{file}: the machines in a project that it no longer names would be lost")
            if pool != before:
                vetting.refuse_bad_knobs(pool, file)
                self._wire(Context(file, pool, self.context.state))
                log.info("following the changes to %s", file)
        except (RoostError, OSError) as error:
            if self.trouble != str(error):
                log.warning("keeping the last good pool file: %s", error)
            self.trouble = str(error)
            return
        self.trouble = None
        with contextlib.suppress(StateUnavailable):
            applied.record(self.context.state, file, poolfile.standalone(text, file, pool))
