"""`roost loadtest`."""

import contextlib
import secrets
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

from roost.cli import here, options
from roost.cli.context import Context
from roost.cli.output import confirm, emit_json, err, out, print_table, table
from roost.condor.client import Client
from roost.engine import master
from roost.errors import UsageError
from roost.loadtest import daemon_memory, sleepers, timed_run
from roost.render import sizing
from roost.this_machine.node import all_nodes
from roost.units import counted, format_span, parse_span

_THROW_AWAY = """schema = 1
name = "loadtest"
providers.here.type = "local"
groups.head = { roles = ["manager", "submit"], provider = "here" }
"""
_MILESTONES = {
    "accepted": "Jobs accepted",
    "matched": "First match",
    "first_start": "First start",
    "last_finish": "Last finish",
}


def command(
    jobs: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many jobs.")] = 100,
    sleep: Annotated[str, typer.Option(metavar="SPAN", help="How long each job sleeps.")] = "10s",
    sleeper_slots: Annotated[
        int, typer.Option(min=0, max=100_000, metavar="N", help="Run them on this many pretended cores.")
    ] = 0,
    timeout: Annotated[
        str, typer.Option(metavar="SPAN", help="Give up when nothing happens for this long.")
    ] = "10m",
    file: options.File = None,
    as_json: options.Json = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
) -> None:
    """Time a run of sleep jobs, and compare the daemons' peak memory with what `roost size` predicts.

    With --sleeper-slots the jobs run on throw-away nodes of a local pool, which is itself made for the
    occasion when there is no pool file. For any other pool, run it on a submit host as an ordinary user.
    Only daemons on this machine are measured. However it ends, its jobs and nodes are removed.
    """
    spans = _span("--sleep", sleep), _span("--timeout", timeout)
    load = timed_run.Load(jobs, *spans, mark=secrets.token_hex(8), on_sleepers=sleeper_slots > 0)
    context = Context.find(file)
    if sleeper_slots and context and not context.pool.local:
        raise UsageError(
            "sleeper slots need a local pool", "Run it where there is no pool file: it makes one."
        )
    action = f"submit {counted(jobs, 'job')} that sleep for {format_span(load.sleep)}"
    if dry_run:
        out.print(f"Would {action}.")
        return
    local = bool(sleeper_slots or (context and context.pool.local))
    confirm(f"Go ahead and {action}? Elastic groups will grow for them.", yes or local)
    with contextlib.ExitStack() as stack:
        if sleeper_slots:
            context = context or stack.enter_context(_throw_away_pool())
            _ = context.client  # Says so if the pool is down.
            arguments = context.pool, context.state, context.engine, sleeper_slots, load.mark
            stack.enter_context(sleepers.running(*arguments))
        # On a submit host, the way in is the host's own configuration.
        client = context.client if context and (local or context.pool.htcondor.collectors) else Client()
        with daemon_memory.Peaks(_daemons(context if local else None)) as peaks, _progress(jobs) as show:
            timeline = timed_run.run(client, load, show)
    report = _report(load, timeline, peaks)
    emit_json(report) if as_json else _print(report)


def _span(option: str, text: str) -> timedelta:
    try:
        return parse_span(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


@contextlib.contextmanager
def _throw_away_pool() -> Iterator[Context]:
    with tempfile.TemporaryDirectory(prefix="roost-loadtest-") as directory:
        file = Path(directory, "pool.toml")
        file.write_text(_THROW_AWAY)
        context = Context.open(file)
        here.up(context, controller=False, allow_undersized=True)
        try:
            yield context
        finally:
            here.down(context, force=True)


def _daemons(local: Context | None) -> Callable[[], list[psutil.Process]]:
    if local is None:
        return lambda: list(psutil.process_iter())
    return lambda: master.processes([*all_nodes(local.state), *sleepers.nodes(local.state)])


@contextlib.contextmanager
def _progress(jobs: int) -> Iterator[Callable[[timed_run.Timeline], None]]:
    with err.status("Submitting") as status:
        yield lambda timeline: status.update(
            f"{len(timeline.running):,} running, {len(timeline.finished):,} of {jobs:,} done"
        )


def _report(load: timed_run.Load, timeline: timed_run.Timeline, peaks: daemon_memory.Peaks) -> dict[str, Any]:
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


def _print(report: dict[str, Any]) -> None:
    out.print(f"{counted(report['jobs'], 'job')}, at most {report['peak_running']:,} at once\n")
    for name, label in _MILESTONES.items():
        out.print(f"{label:<18}{report['seconds'][name]:>8} s")
    out.print(f"{'Starts per second':<18}{report['starts_per_second']:>8}\n")
    if not report["daemons"]:
        out.print("No daemon runs on this machine, so no memory was measured.")
        return
    rows = [
        (row["name"], row["processes"], row["peak_mib"], row["predicted_mib"] or "", _miss(row))
        for row in (*report["daemons"], {"name": "control plane", "processes": "", **report["control_plane"]})
    ]
    columns = ("DAEMON", "PROCESSES", "PEAK MiB", "PREDICTED", "OFF BY")
    print_table(table(columns, rows, right=columns[1:]))


def _miss(row: dict[str, Any]) -> str:
    return f"{row['predicted_mib'] / row['peak_mib'] - 1:+.0%}" if row["predicted_mib"] else ""
