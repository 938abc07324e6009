"""How the jobs that have left the queue ended. Runs in the bindings' process."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from roost.condor.ads import Ad
from roost.condor.inquiry import REMOVED, JobKind, PlainAd, own_schedds
from roost.condor.job_kinds import MOST_KINDS, named
from roost.condor.queues import ENDED_BEFORE

MOST_JOBS = 20_000
_OUTCOME = ("JobStatus", "ExitCode", "ExitSignal", "ExitBySignal", "JobSuccessExitCode", "JobUniverse")


@dataclass(frozen=True, slots=True)
class EndedJobs:
    """The jobs of one cluster or DAG that have left the queue."""

    kinds: tuple[JobKind, ...] = ()
    """A job for each way of ending, and for each node of a DAG that failed."""
    failures: Mapping[str, int] = field(default_factory=dict)
    """How many jobs failed on each node."""
    successes: Mapping[str, int] = field(default_factory=dict)


def failed(job: PlainAd) -> bool:
    """Whether its program ended badly."""
    by_status = job.values.get("exitcode") not in (None, job.number("JobSuccessExitCode"))
    return job.values.get("exitbysignal") is True or by_status


def last_node(job: PlainAd) -> str:
    return (job.text("RemoteHost") or job.text("LastRemoteHost")).rpartition("@")[2]


def of_cluster(cluster: int) -> EndedJobs:
    """For a DAG, its nodes' jobs too."""
    for schedd in own_schedds():
        own = f"ClusterId == {cluster}"
        for first in schedd.query(own, ["QDate"], limit=1) or schedd.history(own, ["QDate"], match=1):
            return _ended(schedd, f"{own} || DAGManJobId =?= {cluster}", int(Ad(first).number("qdate")))
    return EndedJobs()


def _ended(schedd: Any, constraint: str, submitted: int) -> EndedJobs:
    since = ENDED_BEFORE.format(submitted)
    wanted = [*_OUTCOME, "ClusterId", "ProcId", "LastRemoteHost", "DAGNodeName"]
    rows = [
        PlainAd(Ad(row).values) for row in schedd.history(constraint, wanted, match=MOST_JOBS, since=since)
    ]
    # The history runs backwards, so this keeps a DAG node's last attempt.
    attempts = {row.text("DAGNodeName"): row.number("ClusterId") for row in reversed(rows)}
    rows = [row for row in rows if attempts[row.text("DAGNodeName")] == row.number("ClusterId")]
    alike = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.number("ClusterId"), row.number("ProcId"))):
        alike[failed(row) and row.text("DAGNodeName"), *map(row.number, _OUTCOME)].append(row)
    # Failures come first, after a DAG's own job, so that these are not among those left out.
    ranked = sorted(alike.values(), key=lambda rows: ("dagnodename" in rows[0].values, not failed(rows[0])))
    counts = {rows[0].job_id: len(rows) for rows in ranked[:MOST_KINDS]}
    ads = schedd.history(named(counts), [], match=len(counts), since=since) if counts else []
    jobs = sorted((PlainAd.of(Ad(ad)) for ad in ads), key=lambda job: list(counts).index(job.job_id))
    ran = [row for row in rows if row.number("JobStatus") != REMOVED]
    return EndedJobs(
        tuple(JobKind(job, counts[job.job_id]) for job in jobs),
        Counter(last_node(row) for row in ran if failed(row)),
        Counter(last_node(row) for row in ran if not failed(row)),
    )


def latest(constraint: str) -> PlainAd | None:
    ads = (ad for schedd in own_schedds() for ad in schedd.history(constraint, [], match=1))
    return next((PlainAd.of(Ad(ad)) for ad in ads), None)
