"""`roost serve`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from roost.cli.control import Control
from roost.cli.options import File
from roost.controller.tick import Tick
from roost.errors import UsageError
from roost.monitor.journal import Journal
from roost.monitor.reader import Reader
from roost.monitor.recorder import Recorder, Seen
from roost.poolfile.web import Endpoint
from roost.web.site import Site


def command(
    file: File = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve the page here, whatever the pool file says."),
    ] = None,
) -> None:
    """Run the controller, its web page and its metrics in the foreground, until Ctrl-C or SIGTERM.

    `roost up` starts this for you in the background; `roost up --no-controller` leaves it to you. The log
    goes to stderr. Jobs and nodes carry on when it stops.
    """
    try:
        endpoint = None if listen is None else Endpoint.parse(listen)
    except ValueError as error:
        raise UsageError(f"--listen: {error}") from None
    with Control(file) as control, shown(control, endpoint) as show:
        for tick in control.ticks():
            show(tick)


@contextmanager
def shown(control: Control, listen: Endpoint | None) -> Iterator[Callable[[Tick], None]]:
    """Serves the page, and gives the function that puts a tick on it without waiting."""
    context = control.context
    with (
        closing(Recorder(Journal(context.state))) as recorder,
        closing(Site(context.pool, context.state, recorder.latest, listen)) as site,
        closing(Reader(context.client, context.pool, recorder)) as reader,
    ):

        def show(tick: Tick) -> None:
            pool = control.context.pool
            site.follow(pool)
            troubles = [("pool file", control.trouble)] if control.trouble else []
            recorder.take_tick(Seen(pool, tick, site.url, troubles))
            reader.follow(pool)

        yield show
