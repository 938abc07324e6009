"""How one submission is getting on. Runs in the bindings' process."""

import re
import time
from collections import Counter
from typing import Any, NamedTuple

from roost.condor import demand, observe, past_jobs
from roost.condor.ads import Ad
from roost.condor.inquiry import DONE, HELD, IDLE, SPOOLING_INPUT
from roost.condor.library import htcondor
from roost.model.job_result import DagCounts
from roost.model.supply import offering_key

_SCHEDULER_UNIVERSE = 7
_CRASHED_DAGMAN = 'JobStatus == 1 && ExitCode =?= 4 && regexp("/condor_dagman$", Cmd)'
_LEAVE_S = 10
_CLOCK = re.compile(r"\btime\(|\bCurrentTime\b|\bClock(Min|Day)\b", re.IGNORECASE)
_PROJECTION = [
    *("ClusterId", "DAGManJobId", "JobStatus", "JobUniverse", "NumShadowStarts", "NumJobStarts"),
    *("PeriodicRelease", "HoldReasonCode", "Requirements", "IsNoopJob"),
]


class Queued(NamedTuple):
    """How many of one submission's jobs are still in the queue, by state."""

    waiting: int
    """With held jobs whose hold ends by itself."""
    running: int
    held: int
    steering: int
    """Jobs that need no node: DAGMan, and those that are passed over. They alone are no sign of progress."""
    restarts: int
    """The most times that one waiting job has been started and come back."""
    timed: bool
    """What matches no node now may be gone or match later, as when requirements read the clock."""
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
        if job.number("jobuniverse") == _SCHEDULER_UNIVERSE and status not in (HELD, DONE):
            steering += count
            continue
        if past_jobs.is_noop(job):
            steering, timed = steering + count, True
            continue
        by_status[IDLE if status == HELD and _releases_itself(job) else status] += count
        if status == IDLE:
            restarts = max(restarts, int(job.number("numshadowstarts") - job.number("numjobstarts")))
            timed |= bool(_CLOCK.search(job.expression("requirements") or ""))
    waiting = by_status.pop(IDLE, 0) + sum(count for _, count in demand.to_come(schedd, [], only))
    held, _ = by_status.pop(HELD, 0), by_status.pop(DONE, 0)
    return Queued(waiting, by_status.total(), held, steering, restarts, timed, only)


def _releases_itself(job: Ad) -> bool:
    has_rule = job.expression("periodicrelease") or job.values.get("periodicrelease") is True
    # The schedd keeps this hold for a second after condor_submit has sent the files and returned.
    return bool(has_rule) or job.number("holdreasoncode") == SPOOLING_INPUT


def pass_over(cluster: int) -> None:
    """Remove the jobs that are marked as done before. The schedd overlooks a mark that is inherited."""
    marked = f"ClusterId == {cluster} && IsNoopJob =?= true && JobStatus == {IDLE}"
    schedd = htcondor.Schedd()
    # By id: the constraint would also match a factory's own ad, and remove the jobs that it has yet to make.
    if ids := [f"{cluster}.{job['ProcId']}" for job in schedd.query(marked, ["ProcId"])]:
        schedd.act(htcondor.JobAction.Remove, ids, "it succeeded in an earlier run")


def dagman_crashes(only: str) -> int:
    """The starts of a DAGMan that has hit a fatal error. The schedd would start it again for ever."""
    jobs = htcondor.Schedd().query(f"{only} && {_CRASHED_DAGMAN}", ["NumJobStarts"])
    return max((job["NumJobStarts"] for job in jobs), default=0)


def dag_nodes(cluster: int) -> DagCounts | None:
    """As DAGMan last reported them, whether it still runs or not."""
    schedd, own = htcondor.Schedd(), f"ClusterId == {cluster}"
    names = [f"DAG_Nodes{name}" for name in ("Total", "Done", "Failed", "Futile")]
    for ad in map(Ad, schedd.query(own, ["ClusterId", *names]) or schedd.history(own, names, match=1)):
        counts = DagCounts(*(int(ad.number(name.lower())) for name in names))
        return counts if counts.total else None
    return None


def offerings_of_nodes() -> dict[str, str]:
    """By the node's id, the key of the offering that each elastic node was made from."""
    names = ["RoostNodeId", "RoostGroup", "RoostMachine", "RoostZone"]
    made = "RoostMachine isnt undefined && DynamicSlot =!= true"
    ads = map(Ad, observe.collector()[0].query(htcondor.AdType.Startd, made, names))
    rows = ([ad.text(name.lower()) for name in names] for ad in ads)
    return {node: offering_key(*place) for node, *place in rows}


def settle() -> int:
    """Give removed jobs a moment to leave. Returns how many jobs are still waiting or running."""
    schedd, deadline = htcondor.Schedd(), time.monotonic() + _LEAVE_S
    while schedd.query("JobStatus == 3", ["ClusterId"], limit=1) and time.monotonic() < deadline:
        time.sleep(0.1)
    counts = demand.counts(schedd)
    return counts.idle + counts.running
