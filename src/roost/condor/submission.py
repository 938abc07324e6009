"""Finding a user's queue, telling a cluster's jobs apart, and fetching their output from another machine.

Runs in the bindings' process.
"""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from roost.condor import observe, past_jobs
from roost.condor.ads import Ad
from roost.condor.library import classad, htcondor
from roost.condor.queues import ENDED_BEFORE
from roost.errors import BatchUnavailable
from roost.model.job_result import JobResult

_ARGUMENTS = ("args", "arguments")
# Spooling rewrites these.
_PATHS = ("cmd", "in", "out", "iwd", "transferinput")
_FETCHED_AT_ONCE = 200
_LEAVING_S = 600
"""Jobs enter the history in the order of their ends, give or take this."""


class PlannedJob(NamedTuple):
    """A job as condor_submit would make it."""

    result: JobResult
    identity: str


def remote_queue() -> str:
    """The name of the pool's schedd; "" if this machine has its own, which can read the user's files."""
    with contextlib.suppress(OSError):
        if not htcondor.param.get("SCHEDD_HOST") and Path(htcondor.param["SCHEDD_ADDRESS_FILE"]).is_file():
            return ""
    with contextlib.suppress(htcondor.HTCondorException):
        if htcondor.param.get("SCHEDD_HOST"):
            return str(htcondor.Collector().locate(htcondor.DaemonType.Schedd)["Name"])
    listed = observe.collector()[0].query(htcondor.AdType.Schedd, projection=["Name"])
    if not listed:
        raise BatchUnavailable(
            "the pool lists no submit host", "Ask its admin; `roost doctor` looks for the cause."
        )
    return min(Ad(ad).text("name") for ad in listed)


def identities(cluster: int, spooled: bool, began: float) -> dict[int, str]:
    """By process number, a digest of what each job of a cluster that was submitted since `began` is to do."""
    schedd, ours = htcondor.Schedd(), f"ClusterId == {cluster}"
    wanted = ["ProcId", "TotalSubmitProcs", "Environment", *_ARGUMENTS, *_PATHS]
    jobs = [Ad(ad) for ad in schedd.query(ours, wanted)]
    if not spooled and (not jobs or len(jobs) < jobs[0].number("totalsubmitprocs")):
        # Quick jobs may have left the queue already.
        earlier = ENDED_BEFORE.format(int(began) - _LEAVING_S)
        jobs += map(Ad, schedd.history(ours, wanted, since=earlier))
    return dict(zip((int(job.number("procid")) for job in jobs), _digests(jobs, spooled), strict=True))


def planned(dry_run: Path, spooled: bool) -> list[PlannedJob]:
    """The jobs in a file that `condor_submit -dry-run:full` wrote."""
    ads = map(Ad, classad.parseAds(dry_run.read_text(errors="replace"), classad.ParserType.Old))
    jobs = [ad for ad in ads if ad.number("procid", -1) >= 0]
    return list(map(PlannedJob, map(past_jobs.result_of, jobs), _digests(jobs, spooled)))


def _digests(jobs: Sequence[Ad], spooled: bool) -> list[str]:
    # An environment that all jobs share is the shell's, and changes with it.
    varied = len({job.text("environment") for job in jobs}) > 1
    names = [*_ARGUMENTS, *(() if spooled else _PATHS), *(["environment"] if varied else [])]
    return [hashlib.sha256(job.signature(names).encode()).hexdigest()[:12] for job in jobs]


def spooled_results(cluster: int) -> list[JobResult]:
    """The jobs of a spooled cluster that are in the queue."""
    ads = htcondor.Schedd().query(f"ClusterId == {cluster}", list(past_jobs.ATTRIBUTES))
    return [past_jobs.result_of(Ad(ad)) for ad in ads]


def departed_results(cluster: int, most: int) -> list[JobResult]:
    """The last `most` jobs of a cluster to have left the queue."""
    ads = htcondor.Schedd().history(f"ClusterId == {cluster}", list(past_jobs.ATTRIBUTES), match=most)
    return [past_jobs.result_of(Ad(ad)) for ad in ads]


def ready_to_fetch(cluster: int) -> list[JobResult]:
    """Some of the jobs that have ended, and whose output is still on the submit host."""
    ended = f"ClusterId == {cluster} && JobStatus == 4"
    ads = htcondor.Schedd().query(ended, list(past_jobs.ATTRIBUTES), limit=_FETCHED_AT_ONCE)
    return [past_jobs.result_of(Ad(ad)) for ad in ads]


def fetch_output(job_ids: list[str]) -> None:
    htcondor.Schedd().retrieve(job_ids)


def let_go(job_ids: list[str]) -> None:
    """Have fetched jobs leave the queue as completed, which removing them would not."""
    htcondor.Schedd().edit(job_ids, "LeaveJobInQueue", "false")
