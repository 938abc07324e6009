"""How one submission is getting on. Runs in the bindings' process."""

import contextlib
import functools
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from roost.condor import demand
from roost.condor.ads import Ad
from roost.condor.library import htcondor

_IDLE, _DONE, _HELD = 1, 4, 5
_SCHEDULER_UNIVERSE = 7
_CRASHED_DAGMAN = 'JobStatus == 1 && ExitCode =?= 4 && regexp("/condor_dagman$", Cmd)'
_LEAVE_S = 10
_CLOCK = re.compile(r"\btime\(|\bCurrentTime\b|\bClock(Min|Day)\b", re.IGNORECASE)
_PROJECTION = [
    *("ClusterId", "DAGManJobId", "JobStatus", "JobUniverse", "NumShadowStarts", "NumJobStarts"),
    *("PeriodicRelease", "Requirements"),
]


class Queued(NamedTuple):
    """How many of one submission's jobs are still in the queue, by state."""

    waiting: int
    """With held jobs that have a rule for their own release."""
    running: int
    held: int
    steering: int
    """Jobs that run on the submit host, such as DAGMan. They alone are no sign of progress."""
    restarts: int
    """The most times that one waiting job has been started and come back."""
    timed: bool
    """A waiting job's requirements read the clock, so what does not match now may match later."""
    only: str
    """A constraint for the submission's jobs."""


def _family(schedd: Any, cluster: int) -> str:
    """The cluster, and the jobs of its DAG at any depth."""
    inner = schedd.query(f"JobUniverse == {_SCHEDULER_UNIVERSE}", ["ClusterId", "DAGManJobId"])
    parents = {job["ClusterId"]: job.get("DAGManJobId") for job in inner}
    dags = [cluster]
    for dag in dags:  # The list grows as it is read.
        dags += [child for child, parent in parents.items() if parent == dag and child not in dags]
    return f"(ClusterId == {cluster} || member(DAGManJobId, {{{', '.join(map(str, dags))}}}) =?= true)"


def queued(cluster: int) -> Queued:
    schedd = htcondor.Schedd()
    only, by_status = _family(schedd, cluster), Counter[int]()
    steering, restarts, timed = 0, 0, False
    for job, count in demand.grouped(schedd, only, _PROJECTION):
        status = int(job.number("jobstatus"))
        if job.number("jobuniverse") == _SCHEDULER_UNIVERSE and status not in (_HELD, _DONE):
            steering += count
            continue
        releases_itself = job.expression("periodicrelease") or job.values.get("periodicrelease") is True
        by_status[_IDLE if status == _HELD and releases_itself else status] += count
        if status == _IDLE:
            restarts = max(restarts, int(job.number("numshadowstarts") - job.number("numjobstarts")))
            timed |= bool(_CLOCK.search(job.expression("requirements") or ""))
    waiting = by_status.pop(_IDLE, 0) + sum(count for _, count in demand.to_come(schedd, [], only))
    held, _ = by_status.pop(_HELD, 0), by_status.pop(_DONE, 0)
    return Queued(waiting, by_status.total(), held, steering, restarts, timed, only)


def dagman_crashes(only: str) -> int:
    """The starts of a DAGMan that has hit a fatal error. The schedd would start it again for ever."""
    jobs = htcondor.Schedd().query(f"{only} && {_CRASHED_DAGMAN}", ["NumJobStarts"])
    return max((job["NumJobStarts"] for job in jobs), default=0)


def unfinished(cluster: int, most: int) -> list[tuple[str, str]]:
    """The ids of jobs that are waiting or held, and each hold's reason."""
    schedd = htcondor.Schedd()
    stuck = f"{_family(schedd, cluster)} && member(JobStatus, {{{_IDLE}, {_HELD}}})"
    jobs = map(Ad, schedd.query(stuck, ["ClusterId", "ProcId", "HoldReason"], limit=most))
    return [(f"{job.number('clusterid')}.{job.number('procid')}", job.text("holdreason")) for job in jobs]


def endings(path: Path) -> dict[str, str]:
    """By job id, what went wrong with each job that has ended since the last call; "" if nothing did."""
    found = {}
    for event in _reader(path).events(stop_after=0) if path.exists() else ():
        job = f"{event.cluster}.{event.proc}"
        if event.type == htcondor.JobEventType.JOB_ABORTED:
            found[job] = "was removed"
            with contextlib.suppress(UnicodeDecodeError):
                found[job] += f": {event.get('Reason', 'no reason given')}"
        elif event.type == htcondor.JobEventType.JOB_TERMINATED:
            status, signal = event.get("ReturnValue"), event.get("TerminatedBySignal")
            found[job] = f"was killed by signal {signal}" if signal else ""
            found[job] = f"exited with status {status}" if status else found[job]
    return found


@functools.cache
def _reader(path: Path) -> Any:
    """One reader for each log, which keeps its place between calls."""
    return htcondor.JobEventLog(str(path))


def settle() -> int:
    """Give removed jobs a moment to leave. Returns how many jobs are still waiting or running."""
    schedd, deadline = htcondor.Schedd(), time.monotonic() + _LEAVE_S
    while schedd.query("JobStatus == 3", ["ClusterId"], limit=1) and time.monotonic() < deadline:
        time.sleep(0.1)
    counts = demand.counts(schedd)
    return counts.idle + counts.running
