"""The stages that a job goes through, the first that it has not passed, and what was logged of that one."""

from enum import Enum

from roost.condor.inquiry import DONE, HELD, IDLE, RUNNING, PlainAd
from roost.condor.job_history import failed
from roost.doctor.why.facts import Case


class JobStage(Enum):
    """The steps of a job, in order."""

    SUBMITTED = "submitted"
    MATCHED = "matched"
    CLAIMED = "claimed"
    INPUT_SENT = "input sent"
    STARTED = "started"
    RAN = "ran"
    OUTPUT_RETURNED = "output returned"
    COLLECTED = "collected"


_HOLD_CODES = {
    JobStage.SUBMITTED: (15, 16, 22, 25),
    JobStage.INPUT_SENT: (13, 18, 32),
    JobStage.STARTED: (6, 7, 8, 9, 10, 14, 19, 20, 23, 35, 43, 45, 48, 49),
    JobStage.OUTPUT_RETURNED: (12, 33),
}


def stage_of(job: PlainAd) -> JobStage:
    """The first that the job has not passed, on its latest attempt."""
    status = job.number("JobStatus")
    if status == DONE:
        return JobStage.RAN if failed(job) else JobStage.COLLECTED
    if status == HELD:
        for stage, codes in _HOLD_CODES.items():
            if job.number("HoldReasonCode") in codes:
                return JobStage.RAN if stage is JobStage.OUTPUT_RETURNED and failed(job) else stage
        if job.number("LastJobStatus") == RUNNING:
            return JobStage.RAN
    elif job.values.get("transferringoutput"):
        return JobStage.OUTPUT_RETURNED
    elif job.values.get("transferringinput"):
        return JobStage.INPUT_SENT
    # The queue's count of starts lags behind a job that runs.
    if job.number("NumJobStarts") or job.number("JobCurrentStartExecutingDate") or status not in (IDLE, HELD):
        return JobStage.RAN
    if job.number("NumShadowStarts"):
        return JobStage.STARTED
    return JobStage.CLAIMED if job.number("FirstJobMatchDate") else JobStage.MATCHED


def passed(stage: JobStage) -> str:
    """A line of evidence."""
    before = list(JobStage)[: list(JobStage).index(stage)]
    return f"Stages passed: {', '.join(each.value for each in before) or 'none'}. Not passed: {stage.value}."


def logged(case: Case) -> tuple[str, ...]:
    """The complaints of the daemons on either side of the job."""
    traces = case.traces
    said = (
        ("The job's log", (traces.logged_error,)),
        ("ShadowLog", traces.shadow),
        ("StarterLog", traces.starter),
    )
    return tuple(f"{log}: {line}" for log, lines in said for line in lines if line)
