"""Up and down for a pool whose controller runs on this machine: a local pool, or one that already exists."""

from collections.abc import Callable
from pathlib import Path

import psutil

from roost import engine
from roost.app import this_machine
from roost.cli import control
from roost.cli.context import Context
from roost.cli.engine import ensure
from roost.cli.output import err
from roost.condor import existing, priorities
from roost.controller import supervisor
from roost.errors import RoostError
from roost.grid import local_gateway
from roost.hosts import recovery
from roost.places.canary import WHOLE_POOL, Scope
from roost.render import sizing
from roost.state import write_file
from roost.this_machine import local_pool, upgrade
from roost.this_machine.node import all_nodes


def applies(context: Context) -> bool:
    pool = context.pool
    return pool.local or (bool(pool.htcondor.collectors) and all(map(pool.is_local, pool.groups)))


def changes(context: Context, *, controller: bool, scope: Scope = WHOLE_POOL) -> list[str]:
    found = engine.find(context.pool.htcondor.series)
    steps = [] if found else ["fetch HTCondor"]
    if lost := recovery.look(context.pool, context.state).summary:
        steps.append(f"recover {lost}")
    steps += local_pool.changes(context.pool, context.state, found, scope) if context.pool.local else []
    if found and context.pool.local and not scope.only:
        outdated = upgrade.pending(context.pool, context.state, found)
        steps += [f"move {fixed.node.id} to HTCondor {found.version}" for fixed in outdated]
    if controller != supervisor.running(context.state.root):
        steps.append("start the controller" if controller else "stop the controller")
    return steps


def up(context: Context, *, controller: bool, allow_undersized: bool, scope: Scope = WHOLE_POOL) -> None:
    pool, state = context.pool, context.state
    if pool.local and not allow_undersized:
        sizing.refuse_undersized(pool, dict.fromkeys(pool.groups, psutil.virtual_memory().total // 2**20))
    found = ensure(pool.htcondor.series)
    state.create()
    if (lost := recovery.look(pool, state)).summary:
        lost.restore(pool, state)
        err.print(f"Recovered {lost.summary} from a manager")
    with state.lock("converge"):
        had_controller = supervisor.running(state.root)
        # Workers that outlived their head may still run jobs, and are not this command's to stop.
        was_down = not had_controller and not local_pool.has_leftovers(state)

        def see_to_controller() -> None:
            if controller and control.start_supervised(context):
                err.print("Started the controller")
            elif had_controller and not controller:
                supervisor.stop(state.root)
                err.print("Stopped the controller")

        try:
            if pool.local:
                _local_up(context, found, see_to_controller, scope)
            else:
                existing.up(pool, state)
                see_to_controller()
            if controller:
                control.await_first_tick(state)
        except BaseException:
            if was_down:
                this_machine.stop(state)
            elif not had_controller:
                supervisor.stop(state.root)
            raise


def _local_up(
    context: Context, found: engine.Engine, see_to_controller: Callable[[], None], scope: Scope
) -> None:
    pool, state = context.pool, context.state
    if not scope.only and upgrade.roll(pool, state, found, err.print):
        supervisor.stop(state.root)  # The next one makes nodes of the new series.
    local_gateway.prepare(pool, state)
    local_pool.up(pool, state, found, err.print, see_to_controller, scope)
    local_gateway.up(pool, state, found, err.print)
    for change in priorities.apply(pool, state, context.client.output):
        err.print(change)


def down(context: Context, *, force: bool, dry_run: bool = False) -> None:
    state = context.state
    with state.lock("converge"):
        if not force:
            this_machine.refuse_while_jobs_run(state)
        if dry_run:
            for node in all_nodes(state):
                err.print(f"Would {'remove' if node.elastic else 'stop'} {node.id}")
            return
        if not force and supervisor.running(state.root):
            supervisor.stop(state.root)
            try:
                this_machine.refuse_while_jobs_run(state)  # One may have started during the last tick.
            except RoostError:
                control.start_supervised(context)
                raise
        this_machine.stop(state)


def _borrowed_marker(context: Context) -> Path:
    return context.state.root / "started-by-run"


def mark_borrowed(context: Context) -> None:
    """Note that the pool is up only for `roost run`, so that the last one to end takes it down."""
    write_file(_borrowed_marker(context), "")


def is_borrowed(context: Context) -> bool:
    return _borrowed_marker(context).exists()


def keep_up(context: Context) -> None:
    _borrowed_marker(context).unlink(missing_ok=True)
