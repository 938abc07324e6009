"""`status` and `plan`: the pool as it is now, asked of HTCondor and the providers themselves."""

import time
from collections.abc import Generator

from roost.app.context import Context
from roost.app.own_condor import OwnPool
from roost.condor import activity, observe
from roost.condor.bindings import Bindings
from roost.controller import supervisor
from roost.controller.tick import Seconds, Tick
from roost.errors import BatchUnavailable, RoostError, StateUnavailable
from roost.model.plan import Plan
from roost.model.pool_view import PoolView, Unavailable
from roost.model.snapshot import Snapshot
from roost.monitor import picture, reader
from roost.monitor.journal import HistoryDatabase
from roost.web.site import noted_url

_QUERY_S = 120


def next_tick(context: Context) -> Tick:
    """What the controller would see and do now."""
    with context.batch() as batch:
        tick = context.preview(batch)
    if isinstance(tick.snapshot.view, Unavailable):
        raise BatchUnavailable(tick.snapshot.view.reason, "Run `roost doctor`.")
    return tick


def looks_at(context: Context) -> Generator[tuple[picture.Json, RoostError | None], None, None]:
    """The pool's status afresh each time, with the error if it is down."""
    while True:
        # A new context, since one keeps its client, and the pool may have gone down or come up since.
        context = Context(context.file, context.pool, context.state)
        try:
            batch = context.batch()
        except RoostError as error:
            down = Tick(Snapshot(time.time(), Unavailable(str(error))), Plan(), Seconds(0, 0))
            yield _painted(context, down, reader.Details()), error
            continue
        with batch:
            while not isinstance((tick := context.preview(batch)).snapshot.view, Unavailable):
                yield _painted(context, tick, reader.details(batch, tick.snapshot.view)), None
        problem = f"pool {context.pool.name} is down or cannot be reached: {tick.snapshot.view.reason}"
        yield (
            _painted(context, tick, reader.Details()),
            BatchUnavailable(problem, "`roost doctor` looks for the cause."),
        )


def looks_as_a_user(own: OwnPool) -> Generator[tuple[picture.Json, RoostError | None], None, None]:
    """As `looks_at`, from HTCondor alone. Prices and what the controller does are then unknown."""
    question = observe.Question(own.id, prospects=(), policy_reads=frozenset(), to_learn=(), only="true")
    with Bindings(own.client) as bindings:
        while True:
            view: PoolView | Unavailable
            jobs, failure, groups = None, None, set()
            try:
                view = bindings.call(observe.observe, question, timeout=_QUERY_S).view
                groups = {node.group for node in view.nodes if node.group}
                jobs = None if view.silent_queues else bindings.call(activity.activity, timeout=_QUERY_S)
            except BatchUnavailable as error:
                view = Unavailable(str(error))
                failure = BatchUnavailable(f"the pool cannot be reached: {error}", "Tell its admin.")
            tick = Tick(Snapshot(time.time(), view), Plan(), Seconds(0, 0))
            status = picture.paint(own.with_groups(sorted(groups)), tick, jobs).as_json()
            for priced in (status, *status["groups"], *status["users"], *status["nodes"]):
                priced["cost_per_hour"] = None
            for group in status["groups"]:
                group.update(dict.fromkeys(("elastic", "min", "max")))
            yield status | {"controller": None}, failure


def _painted(context: Context, tick: Tick, details: reader.Details) -> picture.Json:
    jobs, faults, troubles = details
    running = supervisor.find(context.state.root, "controller") is not None
    decisions = []
    try:
        decisions = HistoryDatabase(context.state).decisions()
    except StateUnavailable as error:
        troubles += (("stored history", str(error)),)
    url = noted_url(context.state) if running else None
    return picture.paint(
        context.pool, tick, jobs, decisions, controller=running, url=url, troubles=troubles, faults=faults
    ).as_json()
