"""`loadtest`: timing a run of sleep jobs, and setting the daemons' memory beside the model's."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from roost.app import down, up
from roost.app.context import Context
from roost.condor.client import Client
from roost.engine import master
from roost.loadtest import daemon_memory, sleepers, timed_run
from roost.places.listener import SILENT, Listener
from roost.places.place import UpRequest
from roost.render import sizing
from roost.this_machine.node import all_nodes

_THROW_AWAY = """schema = 1
name = "loadtest"
providers.here.type = "local"
groups.head = { roles = ["manager", "submit"], provider = "here" }
"""
_MILESTONES = ("accepted", "matched", "first_start", "last_finish")


def run(
    context: Context | None,
    load: timed_run.SleepJobs,
    sleeper_slots: int,
    progress: Callable[[timed_run.Timeline], None],
    listener: Listener = SILENT,
) -> dict[str, Any]:
    """The report, as its JSON has it."""
    local = bool(sleeper_slots or (context and context.pool.local))
    with contextlib.ExitStack() as stack:
        if sleeper_slots:
            context = context or stack.enter_context(_throw_away_pool(listener))
            _ = context.client  # Says so if the pool is down.
            arguments = context.pool, context.state, context.engine, sleeper_slots, load.mark
            stack.enter_context(sleepers.running(*arguments))
        # On a submit host, the way in is the host's own configuration.
        client = context.client if context and (local or context.pool.htcondor.collectors) else Client()
        with daemon_memory.Peaks(_daemons(context if local else None)) as peaks:
            timeline = timed_run.run(client, load, progress)
    return _report(load, timeline, peaks)


@contextlib.contextmanager
def _throw_away_pool(listener: Listener) -> Iterator[Context]:
    with tempfile.TemporaryDirectory(prefix="roost-loadtest-") as directory:
        file = Path(directory, "pool.toml")
        file.write_text(_THROW_AWAY)
        context = Context.open(file)
        up.bring_up(context, UpRequest(controller=False, allow_undersized=True), listener)
        try:
            yield context
        finally:
            down.take_down(context, force=True)


def _daemons(local: Context | None) -> Callable[[], list[psutil.Process]]:
    if local is None:
        return lambda: list(psutil.process_iter())
    return lambda: master.processes([*all_nodes(local.state), *sleepers.nodes(local.state)])


def _report(
    load: timed_run.SleepJobs, timeline: timed_run.Timeline, peaks: daemon_memory.Peaks
) -> dict[str, Any]:
    nodes = peaks.counts["startd"] or sizing.plan(timeline.peak_running).nodes
    predicted = sizing.daemon_memory_mib(timeline.peak_running, load.jobs, nodes)
    modelled = predicted.keys() & peaks.mib.keys()
    return {
        "jobs": load.jobs,
        "peak_running": timeline.peak_running,
        "seconds": {name: _rounded(getattr(timeline, f"{name}_s")) for name in _MILESTONES},
        "starts_per_second": _rounded(timeline.starts_per_second),
        "daemons": [
            {
                "name": name,
                "processes": peaks.counts[name],
                "peak_mib": _rounded(mib),
                "predicted_mib": _rounded(predicted.get(name)),
            }
            for name, mib in sorted(peaks.mib.items(), key=lambda item: (item[0] not in modelled, -item[1]))
        ],
        "control_plane": {
            "peak_mib": _rounded(sum(peaks.mib[name] for name in modelled)),
            "predicted_mib": _rounded(sum(predicted[name] for name in modelled)),
        },
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
