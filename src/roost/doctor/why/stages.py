"""The stages that a job goes through, the first that it has not passed, and what was logged of that one."""

from enum import Enum

from roost.condor.inquiry import DONE, HELD, IDLE, RUNNING, Record
from roost.condor.job_history import failed
from roost.doctor.why.facts import Case


class Stage(Enum):
    SUBMITTED = "submitted"
    MATCHED = "matched"
    CLAIMED = "claimed"
    INPUT_SENT = "input sent"
    STARTED = "started"
    RAN = "ran"
    OUTPUT_RETURNED = "output returned"
    COLLECTED = "collected"


_HOLD_CODES = {
    Stage.SUBMITTED: (15, 16, 22, 25),
    Stage.INPUT_SENT: (13, 18, 32),
    Stage.STARTED: (6, 7, 8, 9, 10, 14, 19, 20, 23, 35, 43, 45, 48, 49),
    Stage.OUTPUT_RETURNED: (12, 33),
}


def stage_of(job: Record) -> Stage:
    """The first that the job has not passed, on its latest attempt."""
    status = job.number("JobStatus")
    if status == DONE:
        return Stage.RAN if failed(job) else Stage.COLLECTED
    if status == HELD:
        for stage, codes in _HOLD_CODES.items():
            if job.number("HoldReasonCode") in codes:
                return Stage.RAN if stage is Stage.OUTPUT_RETURNED and failed(job) else stage
        if job.number("LastJobStatus") == RUNNING:
            return Stage.RAN
    elif job.values.get("transferringoutput"):
        return Stage.OUTPUT_RETURNED
    elif job.values.get("transferringinput"):
        return Stage.INPUT_SENT
    # The queue's count of starts lags behind a job that runs.
    if job.number("NumJobStarts") or job.number("JobCurrentStartExecutingDate") or status not in (IDLE, HELD):
        return Stage.RAN
    if job.number("NumShadowStarts"):
        return Stage.STARTED
    return Stage.CLAIMED if job.number("FirstJobMatchDate") else Stage.MATCHED


def passed(stage: Stage) -> str:
    """A line of evidence."""
    before = list(Stage)[: list(Stage).index(stage)]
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
