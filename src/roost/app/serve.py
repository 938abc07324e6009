"""`serve`: the controller, with its page and its metrics."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from roost.app.control import Control
from roost.controller.tick import Tick
from roost.monitor.journal import HistoryDatabase
from roost.monitor.reader import JobPoller
from roost.monitor.recorder import Recorder, Seen
from roost.poolfile.web import ListenAddress
from roost.web.site import PageHost


def until_stopped(file: Path | None, listen: ListenAddress | None) -> None:
    """Runs in the main thread, until SIGINT or SIGTERM."""
    with Control(file) as control, shown(control, listen) as show:
        for tick in control.ticks():
            show(tick)


@contextmanager
def shown(control: Control, listen: ListenAddress | None) -> Iterator[Callable[[Tick], None]]:
    """Serves the page, and gives the function that puts a tick on it without waiting."""
    context = control.context
    with (
        closing(Recorder(HistoryDatabase(context.state))) as recorder,
        closing(PageHost(context.pool, context.state, recorder.latest, listen)) as site,
        closing(JobPoller(context.client, context.pool, recorder)) as reader,
    ):

        def show(tick: Tick) -> None:
            pool = control.context.pool
            site.follow(pool)
            troubles = [("pool file", control.trouble)] if control.trouble else []
            recorder.take_tick(Seen(pool, tick, site.url, troubles))
            reader.follow(pool)

        yield show
