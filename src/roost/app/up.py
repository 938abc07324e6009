"""`up`: bringing every place of a pool to what its file says."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.app import admins, keys, places, this_machine
from roost.app.context import Context
from roost.app.places import PoolChange
from roost.condor import existing, vetting
from roost.controller import supervisor
from roost.errors import PoolFileError
from roost.hosts.records import Roster
from roost.places.canary import Scope
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures, UpRequest
from roost.state import projects
from roost.this_machine import local_pool


class UpResult(NamedTuple):
    failures: Failures
    directions: Sequence[str]
    """What to tell the admin, such as how to log in."""


def plan(
    context: Context,
    request: UpRequest,
    listener: Listener = SILENT,
    *,
    dry_run: bool = False,
    overwrite: bool = False,
) -> PoolChange | None:
    """What `apply` would do. Keys that the state directory has lost are first fetched from the managers.

    A dry run does not fetch them, and then returns None: it has nothing to compare with.
    `overwrite` accepts a pool file that undoes another admin's changes.
    """
    pool, state = context.pool, context.state
    if not (pool.groups or pool.htcondor.collectors):
        raise PoolFileError(f"{context.file}: groups: is missing; there is no pool to bring up")
    vetting.refuse_bad_knobs(pool, context.file)
    projects.refuse_to_abandon(pool, state)
    this_machine.refuse_to_start(pool, state, context.file)
    if keys.recover(context, listener, dry_run=dry_run, compare=True, replace=request.replace) and dry_run:
        return None
    if not overwrite:
        admins.refuse_older_file(context)
    return compare(context, request, listener)


def compare(context: Context, request: UpRequest, listener: Listener) -> PoolChange:
    return PoolChange.gather(places.of(context, listener), lambda place: place.plan(request))


def apply(context: Context, request: UpRequest, change: PoolChange) -> UpResult:
    """Returns when the pool's daemons answer."""
    pool, state = context.pool, context.state
    for place in change.places:
        place.prepare(request)
    if pool.htcondor.collectors:
        existing.up(pool, state)
    keys.settle(context)
    with admins.turn(context) as publish:
        # All before the first write elsewhere, since a command may fail with something made.
        projects.enter(pool, state)
        admins.note_applied(context)
        publish()
        failures = converge(request, change)
    return UpResult(failures, [line for place in change.places for line in place.directions()])


def converge(request: UpRequest, change: PoolChange) -> Failures:
    """For a caller whose turn it is."""
    return {name: error for place in change.places for name, error in place.apply(request).items()}


def request_as_deployed(context: Context) -> UpRequest | None:
    """An `up` that keeps the pool as it is set up. None if it is down, or another tool deploys it."""
    state, visited = context.state, Roster.read(context.state).hosts
    if not admins.is_shared(context):
        running = supervisor.running(state.root)
        is_up = running or local_pool.is_up(state)
        return UpRequest(running, allow_undersized=True, for_run=True) if is_up else None
    listed = [target.name for target in places.ssh_targets(context)]
    ours = tuple(name for name in listed if name in visited)
    controller = any(host.controller for host in visited.values())
    scope = Scope(() if len(ours) == len(listed) else ours)
    return UpRequest(controller, allow_undersized=True, scope=scope) if ours else None


def bring_up(context: Context, request: UpRequest, listener: Listener = SILENT) -> UpResult:
    """Plan and apply, with no pause for consent."""
    change = plan(context, request, listener)
    assert change
    return apply(context, request, change)
