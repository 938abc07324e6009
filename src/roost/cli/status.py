"""`roost status`."""

import contextlib
import time
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated

import typer
from rich.console import RenderableType

from roost.app.context import Context
from roost.app.status import looks_as_a_user, looks_at
from roost.cli import status_views
from roost.cli.opening import open_or_own
from roost.cli.options import File, Json
from roost.cli.output import emit_json, out
from roost.controller import loop
from roost.errors import RoostError, UsageError
from roost.monitor import picture
from roost.poolfile import Pool

_SHORTEST_PAUSE_S = 1.0
_REST_FACTOR = 10
"""A watcher takes at most about a tenth of the daemons' time."""


class View(StrEnum):
    NODES = "nodes"
    JOBS = "jobs"
    USERS = "users"
    COST = "cost"


def command(
    view: Annotated[View | None, typer.Argument(case_sensitive=False, help="Show one table in full.")] = None,
    claimed: Annotated[bool, typer.Option("--claimed", help="Only nodes that have a job.")] = False,
    available: Annotated[
        bool, typer.Option("--available", help="Only nodes with a core and memory free.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")] = False,
    file: File = None,
    as_json: Json = False,
) -> None:
    """Show the pool as it is now: cores, nodes, jobs, users, cost, what is stuck, and the page's address.

    It asks HTCondor and the providers itself, so it needs no controller. It exits with 1 if the pool is down
    or HTCondor does not answer. The JSON is the same for every view, and is printed even then.
    On a submit host it needs no pool file, and then shows no prices.
    """
    if watch and as_json:
        raise UsageError("--watch and --json do not go together", "Poll /api/status, or run it in a loop.")
    if claimed or available:
        if view not in (None, View.NODES):
            raise UsageError("--claimed and --available choose nodes", "Use them with `roost status nodes`.")
        view = View.NODES
    source = open_or_own(file, or_applied=True)
    if view is View.COST and not isinstance(source, Context):
        raise UsageError("prices are in the pool file, and there is none here", "Ask the pool's admin.")

    def chosen(status: picture.Json) -> picture.Json:
        nodes = [
            node
            for node in status["nodes"]
            if (node["users"] or not claimed) and (_has_room(node) or not available)
        ]
        return {**status, "nodes": nodes}

    looks = looks_at(source) if isinstance(source, Context) else looks_as_a_user(source)
    with contextlib.closing(looks):
        if watch:
            _watch(looks, lambda status: status_views.screen(chosen(status), view), source.pool)
        status, failure = next(looks)
    if as_json:
        emit_json(chosen(status))
    elif failure is None:
        status_views.show(chosen(status), view)
    if failure:
        raise failure


def _has_room(node: picture.Json) -> bool:
    return bool(node["free_cpus"] > 0 and node["busy_memory_mib"] < node["memory_mib"])


def _watch(
    looks: Iterator[tuple[picture.Json, RoostError | None]],
    draw: Callable[[picture.Json], RenderableType],
    pool: Pool,
) -> None:
    """On a terminal it fills the screen; in a pipe, one picture follows another."""
    from rich.live import Live

    live = Live(console=out, screen=True, auto_refresh=False, vertical_overflow="crop")
    try:
        with live if out.is_terminal else contextlib.nullcontext():
            first = True
            while True:
                started = time.monotonic()
                drawn = draw(next(looks)[0])
                if out.is_terminal:
                    live.update(drawn, refresh=True)
                else:
                    out.print(drawn, "", soft_wrap=False, sep="\n")
                rest_s = 0 if first else _REST_FACTOR * (time.monotonic() - started)
                first = False
                time.sleep(max(_SHORTEST_PAUSE_S, min(loop.interval_s(pool), 5), min(rest_s, 60)))
    except KeyboardInterrupt:
        raise typer.Exit from None
