"""Jobs that start again and again."""

import re

from roost.doctor.scan import brief
from roost.doctor.why import program
from roost.doctor.why.facts import Case
from roost.doctor.why.stages import JobStage, logged, passed
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted, format_mib

START_LOOP = Rule("start-loop", Severity.ERROR, "Nodes accept the job and fail to start it, again and again.")
RESTART_LOOP = Rule(
    "restart-loop", Severity.WARNING, "The job starts, is stopped or requeued, and starts anew."
)

_AT_ONCE_S = 30
# A starter that gives up after it has announced the job leaves no reason but that it has gone.
_STARTER_GONE = re.compile(r"not found at execution machine|starter", re.IGNORECASE)


def looping(case: Case) -> Finding | None:
    job = case.job
    tries, starts = int(job.number("NumShadowStarts")), int(job.number("NumJobStarts"))
    reason = job.text("VacateReason") or job.text("LastShadowException") or case.traces.logged_error
    reason = brief(re.sub(r"^Error from \S+: ", "", reason), 400).rstrip(".")
    at_once = _STARTER_GONE.search(reason) and job.number("RemoteWallClockTime") < _AT_ONCE_S * tries
    failures = tries - (job.number("JobStatus") == 2) if at_once else tries - starts
    if failures >= 2 and job.number("NumHolds") < 2 and not job.number("NumJobCompletions"):
        return _start_loop(case, failures, "" if at_once else reason)
    if job.number("NumJobCompletions") and program.ending(job):
        times = counted(int(job.number("NumJobCompletions")), "time")
        sent_back = "max_retries or on_exit_remove is what sends it back to the queue."
        return program.failure(case, f"has ended {times} and is run again: its program", "", sent_back)
    if job.number("NumHolds") >= 2:
        message = f"{case.subject} was held and released {counted(int(job.number('NumHolds')), 'time')}."
        last = (f"The last hold: {brief(job.text('LastHoldReason'), 600)}",)
        return RESTART_LOOP(message, "Mend that, and bound periodic_release by NumHolds.", evidence=last)
    if starts >= 3 and job.values.get("successcheckpointexitcode") is None:
        cause = brief(job.text("RequeueReason"), 400) or reason or "it was evicted"
        if (used_mib := job.number("MemoryUsage")) > (asked_mib := job.number("RequestMemory")):
            cause += f"; it used {format_mib(used_mib)} of memory, and requested {format_mib(asked_mib)}"
        message = f"{case.subject} has started from the beginning {counted(starts, 'time')}: {cause}."
        fix = "Check on_exit_remove. If nodes evict it, make it shorter, or let it save checkpoints."
        return RESTART_LOOP(message, fix, evidence=(f"It last ran on {case.node}.",))
    return None


def _start_loop(case: Case, failures: int, reason: str) -> Finding:
    node = case.node
    reason = reason or next(iter(case.traces.starter), "the node's starter ends at once, and gives no reason")
    fix = f"The fault is the node's. Its admin should read its StarterLog, and run `roost doctor` on {node}."
    if "scratch" in reason.lower():
        fix = f"On {node}, EXECUTE must have room, and every directory above it must be open (chmod o+x)."
    elif "USER_JOB_WRAPPER" in reason:
        fix = (
            f"On {node}, the admin must install that file and make it executable, or remove USER_JOB_WRAPPER."
        )
    evidence = (
        f"{counted(failures, 'attempt')} failed; the last was on {node}.",
        passed(JobStage.STARTED),
        *logged(case),
    )
    return START_LOOP(f"{case.subject} fails to start, in a loop: {reason}.", fix, evidence=evidence)
