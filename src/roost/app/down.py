"""`down`: taking a pool away from every place that it is in."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.app import admins, places, strays, this_machine
from roost.app.context import GENERATED_FILE, Context, chosen_file, likely_state
from roost.app.places import PoolChange
from roost.controller.store import Store
from roost.errors import RoostError, StateUnavailable
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures
from roost.places.report import jobs_in_the_way
from roost.state import StateDir, projects
from roost.this_machine import local_pool


class DownResult(NamedTuple):
    failures: Failures
    errors: list[RoostError]
    """One for each place that could not be emptied. None keeps another place from going."""


def stop_strays(state: StateDir, file: Path, *, force: bool, dry_run: bool) -> list[strays.Stray]:
    """Stop what runs on this machine from a state directory that has been moved or deleted."""
    found = strays.of(state, file)
    if found and not force:
        this_machine.refuse_while_jobs_run(state, found)
    if not dry_run:
        strays.stop(found)
    return found


def stop_without_file(file: Path | None, *, force: bool, dry_run: bool) -> list[strays.Stray]:
    """With the folder gone, or only its .roost, there are still the processes to go by."""
    chosen = chosen_file(file)
    for each in [chosen] if file else [chosen, chosen.parent / GENERATED_FILE]:
        if found := stop_strays(likely_state(each), each, force=force, dry_run=dry_run):
            return found
    return []


def plan(context: Context, listener: Listener = SILENT, *, force: bool) -> PoolChange:
    """What `apply` would do. Without `force`, it refuses while jobs run."""
    admins.catch_up(context)
    projects.refuse_to_abandon(context.pool, context.state)
    present = places.of(context, listener) if context.state.exists else []
    change = PoolChange.gather(present, lambda place: place.plan_removal(force=force))
    managed_here = context.pool.htcondor.collectors or local_pool.is_up(context.state)
    if not force and change.changes and managed_here:
        _refuse_while_elastic_nodes_work(context)
    return change


def apply(context: Context, change: PoolChange, *, force: bool) -> DownResult:
    pool, result = context.pool, DownResult({}, [])
    if not change.places:
        return result
    with admins.turn(context):
        for place in reversed(change.places):
            place.halt(force=force)
        for place in change.places:
            try:
                result.failures.update(place.remove(force=force))
                place.changing = False
            except RoostError as error:
                result.errors.append(error)
    if not (result.failures or result.errors):
        projects.leave(pool, context.state)
        with suppress(StateUnavailable):
            Store(context.state.database).stop_meter(time.time())
    return result


def take_down(context: Context, listener: Listener = SILENT, *, force: bool) -> None:
    """Plan and apply, with no pause for consent."""
    result = apply(context, plan(context, listener, force=force), force=force)
    for error in (*result.errors, *result.failures.values()):
        raise error


def _refuse_while_elastic_nodes_work(context: Context) -> None:
    """With no submit host of ours to ask over ssh, a provider's nodes must say that they have no job."""
    remote = {name for name in context.pool.elastic_groups if not context.pool.is_local(name)}
    if remote:
        with context.batch() as batch:
            nodes = batch.observe(()).nodes
        if busy := [node.name for node in nodes if node.claims and node.group in remote]:
            raise jobs_in_the_way(busy)
