"""`roost loadtest`."""

import contextlib
import secrets
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from roost.app import loadtest
from roost.app.context import Context
from roost.cli import options
from roost.cli.listener import PRINTER
from roost.cli.output import confirm, emit_json, err, out, print_table, table
from roost.errors import UsageError
from roost.loadtest import timed_run
from roost.units import counted, format_span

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
    spans = options.span("--sleep", sleep), options.span("--timeout", timeout)
    load = timed_run.SleepJobs(jobs, *spans, mark=secrets.token_hex(8), on_sleepers=sleeper_slots > 0)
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
    with _progress(jobs) as show:
        report = loadtest.run(context, load, sleeper_slots, show, PRINTER)
    emit_json(report) if as_json else _print(report)


@contextlib.contextmanager
def _progress(jobs: int) -> Iterator[Callable[[timed_run.Timeline], None]]:
    with err.status("Submitting") as status:
        yield lambda timeline: status.update(
            f"{len(timeline.running):,} running, {len(timeline.finished):,} of {jobs:,} done"
        )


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
