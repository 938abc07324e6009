"""All that runs on this machine for a pool, whatever its file now says: controller, gateways and nodes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from roost import engine
from roost.app import control, minimum, strays
from roost.app.context import Context
from roost.condor import priorities
from roost.controller import supervisor
from roost.engine import master
from roost.errors import PoolFileError, RoostError
from roost.grid import local_gateway
from roost.grid.endpoints import local_homes
from roost.loadtest import sleepers
from roost.places.canary import Scope
from roost.places.listener import Listener
from roost.places.place import Failures, Place, Proposal, UpRequest
from roost.poolfile import Pool
from roost.render import sizing
from roost.render.knob import has_macro
from roost.state import StateDir, write_file
from roost.this_machine import local_pool, upgrade
from roost.this_machine.node import all_nodes
from roost.units import counted
from roost.web.site import noted_url

_BORROWED = "started-by-run"


class ThisMachine(Place):
    """A local pool's nodes and gateways, and the controller of any pool whose managers do not run one."""

    def __init__(self, context: Context, listener: Listener) -> None:
        self._context = context
        self._pool, self._state = context.pool, context.state
        self._listener = listener
        self._has_controller = self._pool.local or bool(self._pool.htcondor.collectors)
        self._has_nodes = self._pool.all_on_this_machine or any(map(self._pool.is_local, self._pool.groups))

    def plan(self, request: UpRequest) -> Proposal:
        pool, state = self._pool, self._state
        found = engine.find(pool.htcondor.series) if self._has_nodes else None
        steps = ["fetch HTCondor"] if self._has_nodes and not found else []
        steps += local_pool.changes(pool, state, found, request.scope) if pool.local else []
        if found and pool.local and not request.scope.only:
            outdated = upgrade.pending(pool, state, found)
            steps += [f"move {fixed.node.id} to HTCondor {found.version}" for fixed in outdated]
        if self._has_controller and request.controller != supervisor.running(state.root):
            steps.append("start the controller" if request.controller else "stop the controller")
        return Proposal(steps, needs_consent=False, here=True)

    def prepare(self, request: UpRequest) -> None:
        if self._pool.local and not request.allow_undersized:
            memory_mib = psutil.virtual_memory().total // 2**20
            sizing.refuse_undersized(self._pool, dict.fromkeys(self._pool.groups, memory_mib))
        if self._has_nodes:
            with self._listener.progress() as show:
                engine.ensure(self._pool.htcondor.series, show)

    def apply(self, request: UpRequest) -> Failures:
        state = self._state
        if not self._has_controller:
            return {}
        had_controller = supervisor.running(state.root)
        # Workers that outlived their head may still run jobs, and are not this command's to stop.
        was_down = not had_controller and not local_pool.has_leftovers(state)

        def see_to_controller() -> None:
            if request.controller and control.start_supervised(self._context):
                self._listener.say("Started the controller")
            elif had_controller and not request.controller:
                supervisor.stop(state.root)
                self._listener.say("Stopped the controller")

        try:
            self._start_nodes(request.scope, see_to_controller) if self._pool.local else see_to_controller()
            if request.controller:
                control.await_first_tick(state)
        except BaseException:
            if was_down:
                stop(state)
            elif not had_controller:
                supervisor.stop(state.root)
            raise
        if not request.for_run:
            keep_up(state)
            if request.controller:
                minimum.await_nodes(self._context, self._listener)
        return {}

    def directions(self) -> Sequence[str]:
        url = noted_url(self._state) if self.changing else None
        return [f"Its page is at {url}"] if url else []

    def plan_removal(self, *, force: bool) -> Proposal:
        if not is_running(self._state):
            return Proposal(needs_consent=False, here=True)
        if not force:
            refuse_while_jobs_run(self._state)
        steps = [f"{'remove' if node.elastic else 'stop'} {node.id}" for node in all_nodes(self._state)]
        return Proposal(steps or ["stop the controller"], needs_consent=False, here=True)

    def halt(self, *, force: bool) -> None:
        had_controller = supervisor.running(self._state.root)
        supervisor.stop(self._state.root)
        try:
            if not force:
                refuse_while_jobs_run(self._state)  # One may have started during the last tick.
        except RoostError:
            if had_controller:
                control.start_supervised(self._context)
            raise

    def remove(self, *, force: bool) -> Failures:
        stop(self._state)
        return {}

    def _start_nodes(self, scope: Scope, meanwhile: Callable[[], None]) -> None:
        pool, state, found, say = self._pool, self._state, self._context.engine, self._listener.say
        if not scope.only and upgrade.roll(pool, state, found, say):
            supervisor.stop(state.root)  # The next one makes nodes of the new series.
        local_gateway.prepare(pool, state, found, say)
        local_pool.up(pool, state, found, say, meanwhile, scope)
        local_gateway.up(pool, state, found, say)
        for change in priorities.apply(pool, state, self._context.client.output):
            say(change)


def mark_borrowed(state: StateDir) -> None:
    """Note that the pool is up only for `roost run`, so that the last one to end takes it down."""
    write_file(state.root / _BORROWED, "")


def is_borrowed(state: StateDir) -> bool:
    return (state.root / _BORROWED).exists()


def keep_up(state: StateDir) -> None:
    (state.root / _BORROWED).unlink(missing_ok=True)


def is_running(state: StateDir) -> bool:
    others = [*map(master.Master, local_homes(state)), *sleepers.nodes(state)]
    return supervisor.running(state.root) or local_pool.has_leftovers(state) or bool(master.processes(others))


def refuse_to_start(pool: Pool, state: StateDir, file: Path) -> None:
    strays.refuse(state, file)
    # Quoting does not help: a starter reads its log's path as configuration a second time.
    if has_macro(state.root) and any(map(pool.is_local, pool.groups)):
        raise PoolFileError(
            f"state_dir: HTCondor would expand the $(...) in {state.root}",
            "Rename the folder, or set `state_dir` in the pool file to a path with no $ in it.",
        )


def refuse_while_jobs_run(state: StateDir, adrift: Sequence[strays.Stray] = ()) -> None:
    count = sum(
        each.jobs or len(master.named(each.processes(), "condor_starter", "condor_dagman")) for each in adrift
    )
    if running := count or local_pool.running_jobs(state):
        raise RoostError(
            "\n".join([*map(str, adrift), f"{counted(running, 'job')} still running; nothing was stopped"]),
            "Wait, or use --force: jobs whose queue is kept then start again after the next `roost up`.",
        )


def stop(state: StateDir) -> None:
    supervisor.stop(state.root)
    local_gateway.down(state)
    master.remove(sleepers.nodes(state))
    local_pool.down(state)
