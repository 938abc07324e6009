"""Jobs that are on a node: what they use, and whether they have stalled."""

from collections.abc import Iterator

from roost.condor.inquiry import SUSPENDED, PlainAd
from roost.doctor.why.facts import Case, span
from roost.doctor.why.stages import JobStage, stage_of
from roost.model.finding import Finding, Rule, Severity
from roost.units import format_mib

NOTHING_WAITS = Rule("nothing-waits", Severity.NOTE, "The jobs are running, or there are none.")
STALLED = Rule("job-stalled", Severity.WARNING, "The job has run for an hour with no CPU use and no output.")

_QUIET_S = 3600
_IDLE_CORES = 0.01
MAY_HAVE_STALLED = (
    f"JobUniverse != 7 && time() - JobCurrentStartDate > {_QUIET_S} && "
    f"(CpusUsage ?: ((RemoteUserCpu + RemoteSysCpu) / (time() - JobCurrentStartDate))) < {_IDLE_CORES}"
)
"""For the schedd, so that only such jobs are fetched."""


def _cores(job: PlainAd, now: float) -> float | None:
    """What it has used of late. None until its node has reported."""
    if isinstance(job.values.get("cpususage"), int | float):
        return job.number("CpusUsage")
    cpu_s = job.number("RemoteUserCpu") + job.number("RemoteSysCpu")
    return cpu_s / max(1, now - job.number("JobCurrentStartDate")) if job.number("ResidentSetSize") else None


def _last_output(job: PlainAd) -> float:
    return max(job.number("StdoutMtime"), job.number("StderrMtime"))


def has_stalled(job: PlainAd, now: float) -> bool:
    cores = _cores(job, now)
    quiet_s = now - max(job.number("JobCurrentStartDate") or now, _last_output(job))
    busy = cores is None or max(cores, job.number("GPUsAverageUsage")) >= _IDLE_CORES
    return (
        stage_of(job) is JobStage.RAN
        and quiet_s > _QUIET_S
        and not busy
        and not job.values.get("interactivejob")
    )


def under_way(case: Case) -> Finding:
    job, node, since = case.job, case.node, case.since("EnteredCurrentStatus")
    if job.number("JobStatus") == SUSPENDED:
        message = f"{case.subject} has been suspended on {node} for {since}."
        return NOTHING_WAITS(message, "It goes on when the node's owner leaves, or after `condor_continue`.")
    if job.values.get("transferqueued"):
        message = f"{case.subject} has a place on {node}, and waits its turn to send its files."
        return NOTHING_WAITS(
            message, "The submit host sends only so many at once; `condor_q -io` shows them."
        )
    if stage_of(job) is not JobStage.RAN:
        message = f"{case.subject} has been sending its files to or from {node} for {since}."
        return NOTHING_WAITS(message, "Nothing is wrong.")
    look = (
        f"`condor_tail -stderr {job.job_id}` shows what it prints, "
        f"and `condor_ssh_to_job {job.job_id}` opens a shell beside it"
    )
    if has_stalled(job, case.now):
        message = (
            f"{case.subject} may be hung: it has been on {node} for {case.since('JobCurrentStartDate')}, "
            "and neither computes nor prints."
        )
        fix = (
            f"It may wait for a lock, a server or a file system. {look}, where `ps x` shows what it waits in."
        )
        return STALLED(message, fix, evidence=(*_use(case), *case.printed()))
    message = f"{case.subject} has been running on {node} for {since}."
    return NOTHING_WAITS(message, f"Nothing is wrong. {look}.", evidence=tuple(_use(case)))


def _use(case: Case) -> Iterator[str]:
    job = case.job
    if (cores := _cores(job, case.now)) is None:
        yield "Its node has not yet reported what it uses."
        return
    cpu = span(job.number("RemoteUserCpu") + job.number("RemoteSysCpu"))
    yield (
        f"It uses {cores:.2f} cores and {format_mib(job.number('MemoryUsage'))} of memory, "
        f"and has had {cpu} of CPU time."
    )
    if _last_output(job):
        yield f"Its stdout and stderr last changed {span(case.now - _last_output(job))} ago."
