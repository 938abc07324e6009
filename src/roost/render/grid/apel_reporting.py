"""How a gateway reports to APEL: the timer, and the way by which the pool hears how that is going."""

from collections.abc import Iterator
from pathlib import PurePath

from roost.poolfile.grid import Grid
from roost.render.knob import Knob, append, command
from roost.render.part import Directory, Part
from roost.render.systemd import POOL_FILE, roost_timer

FINISHED_JOBS = "/var/lib/condor/roost-finished"
LAST_RUN = "roost-apel.ad"
"""Beside the finished jobs' directory, where the schedd can read it: what the last run left to tell."""


def part(grid: Grid) -> Part:
    finished = Part(directories=(Directory(FINISHED_JOBS, 0o750, "condor"),))
    if grid.benchmarks is None:
        return finished
    every_s = int(grid.apel.every.total_seconds())
    return finished + roost_timer(
        "roost-apel", "Report grid jobs to APEL", f"report apel -f {POOL_FILE}", every_s
    )


def knobs(grid: Grid, finished: PurePath) -> Iterator[Knob]:
    if not grid.apel.send:
        return
    # The jobs are counted afresh, so that the backlog grows even when the timer has stopped.
    script = f'cat "$0/../{LAST_RUN}" 2>/dev/null; echo RoostApelJobs = `ls "$0" | wc -l`'
    yield append("SCHEDD_CRON_JOBLIST", ["ROOSTAPEL"], "The schedd's ad tells how reporting to APEL stands.")
    yield Knob("SCHEDD_CRON_ROOSTAPEL_EXECUTABLE", "/bin/sh")
    yield Knob("SCHEDD_CRON_ROOSTAPEL_ARGS", command(["-c", script, str(finished)]))
    yield Knob("SCHEDD_CRON_ROOSTAPEL_ENV", "PATH=/usr/bin:/bin")
    yield Knob("SCHEDD_CRON_ROOSTAPEL_MODE", "WaitForExit")
    yield Knob("SCHEDD_CRON_ROOSTAPEL_PERIOD", "10s")
