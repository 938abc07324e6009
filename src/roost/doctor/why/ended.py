"""Jobs that have ended, and those among them that only look like a success."""

import re
from collections.abc import Iterator
from dataclasses import replace

from roost.condor.inquiry import HELD, REMOVED
from roost.doctor.sandbox.gaps import NOWHERE
from roost.doctor.sandbox.outputs import left_behind
from roost.doctor.scan import brief
from roost.doctor.why import program
from roost.doctor.why.facts import Case
from roost.model.finding import Finding, Rule, Severity
from roost.units import format_mib

ENDED = Rule("job-ended", Severity.NOTE, "The job has finished or was removed.")
UNCOLLECTED = Rule("output-in-spool", Severity.NOTE, "The output waits on the submit host to be fetched.")

_MANY_FILES = 20
_MANY_BYTES = 2**30


def ended(case: Case) -> list[Finding]:
    job, ago = case.job, case.since("EnteredCurrentStatus")
    if job.number("JobStatus") == REMOVED:
        return [_removed(case)]
    if program.ending(job):
        return [
            program.failure(case, f"ended {ago} ago: its program", "Then submit again."),
            *_uncollected(case),
        ]
    message = f"{case.subject} finished {ago} ago, with status {job.number('ExitCode')}."
    place = job.text("OutputDestination") or case.sides.sandbox.directory / job.text("OutputDirectory")
    finished = ENDED(message, f"Its output is in {place}.", evidence=tuple(_returned(case)))
    return [*_unexpected(case, message), *(list(_uncollected(case)) or [finished])]


def _removed(case: Case) -> Finding:
    job, reason = case.job, case.job.text("RemoveReason")
    message = (
        f"{case.subject} was removed {case.since('EnteredCurrentStatus')} ago: "
        f"{brief(reason, 400) or 'no reason given'}."
    )
    hold = job.text("HoldReason") or job.text("LastHoldReason")
    evidence = (*case.traces.policy, *[f"Before that it was held: {brief(hold, 600)}"] * bool(hold))
    if not reason or re.search("condor_rm|by user|DAG ", reason):
        return ENDED(message, "Submit it again if you want it.", evidence=evidence)
    if job.number("LastJobStatus") == HELD:
        fix = "Mend what held it, and submit again."
    elif not job.number("NumShadowStarts"):
        fix = (
            "It never started. "
            f"`roost check {job.text('JobSubmitFile') or 'FILE'}` compares it with the nodes."
        )
    else:
        fix = (
            "Keep it within that, "
            f"or {'ask the admin' if 'system' in reason.lower() else 'change `periodic_remove`'}."
        )
    return case.at(
        "periodic_remove", replace(ENDED(message, fix, evidence=evidence), severity=Severity.WARNING)
    )


def _unexpected(case: Case, finished: str) -> Iterator[Finding]:
    # A script's status is that of its last command, so it hides the failures before that.
    shown = (
        each for each in program.gaps_shown(case) if each[0].certain and each[0].seen in case.traces.stderr
    )
    if missed := next((each for each in shown if each[1].rule is not NOWHERE), None):
        need, gap = missed
        fix = f"{gap.fix} With `set -e`, a script stops at its first error."
        finding = gap.rule(
            f"{finished} But a step of it failed: {gap.cause}", fix, evidence=case.printed(need.seen)
        )
        yield case.at(gap.command, finding)
    for seen, gap in left_behind(case.sides):
        evidence = (f"It writes there in `{brief(seen)}`.", *_returned(case))
        yield case.at(gap.command, gap.rule(f"{finished} {gap.cause}", gap.fix, evidence=evidence))


def _returned(case: Case) -> Iterator[str]:
    job, sandbox = case.job, case.sides.sandbox
    if not case.sides.in_scratch or job.text("OutputDestination"):
        return
    if names := [name.strip() for name in job.text("SpooledOutputFiles").split(",") if name.strip()]:
        yield f"What came back, beside stdout and stderr: {program.listing(sorted(names))}."
        if sandbox.outputs is None and (len(names) > _MANY_FILES or job.number("BytesSent") > _MANY_BYTES):
            yield (
                f"That is {format_mib(job.number('BytesSent') / 2**20)}, "
                "since every new file at the top comes back. "
                'To choose, write `transfer_output_files = NAMES`, or `= ""` for none.'
            )
    elif sandbox.outputs is None:
        yield (
            "No file came back but stdout and stderr. "
            "Files in directories do only if transfer_output_files names them."
        )


def _uncollected(case: Case) -> Iterator[Finding]:
    if case.job.text("SUBMIT_Iwd") and not case.job.number("StageOutFinish"):
        message = (
            f"{case.subject} has ended. It was submitted with -spool or -remote, "
            "so its output waits on the submit host."
        )
        yield UNCOLLECTED(
            message, f"`condor_transfer_data {case.target}` fetches it, until ten days after its end."
        )
