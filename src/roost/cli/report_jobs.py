"""`roost report jobs`."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from roost.app import past_jobs
from roost.app.runs.result import total_cost
from roost.cli.days import Since, Until, days_between
from roost.cli.listener import PRINTER
from roost.cli.opening import open_or_own
from roost.cli.options import File, Json
from roost.cli.output import emit_json, err, print_table, table
from roost.condor.past_jobs import PastJob
from roost.units import counted, format_mib, format_span

_COLUMNS = (
    "JOB",
    "USER",
    "BATCH",
    "ENDED (UTC)",
    "STATE",
    "EXIT",
    "TIME",
    "MEMORY",
    "ASKED",
    "CORES",
    "COST",
)


def command(since: Since = None, until: Until = None, file: File = None, as_json: Json = False) -> None:
    """List the jobs that have ended: how, what they used, and what they cost.

    It also works after the pool has stopped. Days are in UTC.
    On a submit host it needs no pool file, and then lists your own.
    """
    first, last = days_between(since, until)
    jobs, omissions = past_jobs.between(open_or_own(file, or_applied=True), first, last, PRINTER)
    for omission in omissions:
        PRINTER.say(f"note: {omission}.")
    cost = total_cost([job.result.cost for job in jobs])
    if as_json:
        emit_json({"since": first, "until": last, "jobs": list(map(_as_json, jobs)), "cost": cost})
    elif jobs:
        print_table(table(_COLUMNS, map(_row, jobs), _COLUMNS[5:]))
        over = sum(job.result.overused_memory for job in jobs)
        overused = f" {over:,} used more memory than asked for, marked with !." * bool(over)
        err.print(f"{counted(len(jobs), 'job')}; cost {_cost(cost)}.{overused}")
    else:
        err.print(f"No job has ended {'on those days' if first or last else 'yet'}.")


def _as_json(job: PastJob) -> dict[str, Any]:
    ended = datetime.fromtimestamp(job.ended, UTC).isoformat(timespec="seconds")
    return {
        **asdict(job.result),
        "queue": job.queue or None,
        "user": job.user,
        "batch": job.batch,
        "ended": ended,
    }


def _row(job: PastJob) -> Sequence[object]:
    result = job.result
    used, asked = (
        format_mib(mib) if mib else "-" for mib in (result.peak_memory_mib, result.request_memory_mib)
    )
    cores = f"{result.cpu_s / result.wall_s:.1f}" if result.wall_s and result.cpu_s is not None else "-"
    return (
        *(
            result.id,
            job.user,
            job.batch,
            f"{datetime.fromtimestamp(job.ended, UTC):%Y-%m-%d %H:%M}",
            result.state,
        ),
        f"signal {result.signal}" if result.signal else "-" if result.exit_code is None else result.exit_code,
        format_span(timedelta(seconds=result.wall_s)),
        *(
            "! " * result.overused_memory + used,
            asked,
            f"{cores} of {result.request_cpus or 1}",
            _cost(result.cost),
        ),
    )


def _cost(cost: float | None) -> str:
    return "unknown" if cost is None else f"{cost:,.4f}"
