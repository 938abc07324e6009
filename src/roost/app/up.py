"""`up`: bringing every place of a pool to what its file says."""

from collections.abc import Sequence
from typing import NamedTuple

from roost import poolfile
from roost.app import keys, places, this_machine
from roost.app.context import Context
from roost.app.places import PoolChange
from roost.condor import existing, vetting
from roost.errors import PoolFileError
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures, UpRequest
from roost.state import applied, projects


class UpResult(NamedTuple):
    failures: Failures
    directions: Sequence[str]
    """What to tell the admin, such as how to log in."""


def plan(
    context: Context, request: UpRequest, listener: Listener = SILENT, *, dry_run: bool = False
) -> PoolChange | None:
    """What `apply` would do. Keys that the state directory has lost are first fetched from the managers.

    A dry run does not fetch them, and then returns None: it has nothing to compare with.
    """
    pool, state = context.pool, context.state
    if not (pool.groups or pool.htcondor.collectors):
        raise PoolFileError(f"{context.file}: groups: is missing; there is no pool to bring up")
    vetting.refuse_bad_knobs(pool, context.file)
    projects.refuse_to_abandon(pool, state)
    this_machine.refuse_to_start(pool, state, context.file)
    if keys.recover(context, listener, dry_run=dry_run, compare=True, replace=request.replace) and dry_run:
        return None
    return PoolChange.gather(places.of(context, listener), lambda place: place.plan(request))


def apply(context: Context, request: UpRequest, change: PoolChange) -> UpResult:
    """Returns when the pool's daemons answer."""
    pool, state = context.pool, context.state
    for place in change.places:
        place.prepare(request)
    if pool.htcondor.collectors:
        existing.up(pool, state)
    keys.settle(context)
    failures: Failures = {}
    with places.alone(state, wait=pool.local or pool.all_on_this_machine):
        # Both before the first write elsewhere, since a command may fail with something made.
        projects.enter(pool, state)
        applied.record(state, context.file, poolfile.read_standalone(context.file, pool))
        for place in change.places:
            failures |= place.apply(request)
    return UpResult(failures, [line for place in change.places for line in place.directions()])


def bring_up(context: Context, request: UpRequest, listener: Listener = SILENT) -> UpResult:
    """Plan and apply, with no pause for consent."""
    change = plan(context, request, listener)
    assert change
    return apply(context, request, change)
