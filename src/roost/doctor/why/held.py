"""Jobs that are held."""

import math
import os
import re
from pathlib import PurePosixPath

from roost.condor.inquiry import SPOOLING_INPUT
from roost.doctor.sandbox.contents import inside_scratch, normal
from roost.doctor.sandbox.outputs import why_unwritten
from roost.doctor.scan import brief
from roost.doctor.why import program
from roost.doctor.why.facts import Case, span
from roost.doctor.why.stages import JobStage, logged, passed, stage_of
from roost.model.finding import Finding, Rule, Severity
from roost.model.job_limits import RUN_TIME
from roost.units import format_mib

OUT_OF_MEMORY = Rule("held-for-memory", Severity.ERROR, "The job used more memory than it requested.")
OUT_OF_DISK = Rule("held-for-disk", Severity.ERROR, "The job used more disk than it requested.")
OUT_OF_CORES = Rule("held-for-cores", Severity.ERROR, "The job used more cores than it requested.")
OUT_OF_TIME = Rule("held-for-time", Severity.ERROR, "The job ran longer than it was allowed to.")
NO_INPUT = Rule("held-for-input", Severity.ERROR, "An input could not be read or sent.")
NO_OUTPUT = Rule("held-for-output", Severity.ERROR, "An output was not made, or could not be stored.")
CANNOT_START = Rule("held-at-start", Severity.ERROR, "The node could not start the executable.")
BY_REQUEST = Rule("held-on-request", Severity.NOTE, "A person or the submit file asked for the hold.")
HELD = Rule("held", Severity.ERROR, "The job is held for another reason, which is shown.")
SPOOLING = Rule("input-spooling", Severity.NOTE, "The job's input is still on its way to the submit host.")

_MEMORY, _DISK = 102, 104
_EXEC_ERRORS = {
    2: (
        "or the interpreter in its `#!` line, is not there",
        "Mend the path; run dos2unix on a Windows script.",
    ),
    8: ("has no `#!` line, or is built for another machine", "Start the script with `#!/bin/bash`."),
    13: ("may not be executed there", "chmod +x it, and open the directories above it."),
}
_ADVICE = {
    (3, 5): "Its own periodic_hold or on_exit_hold did this; change that line if it was not meant.",
    (4,): "Renew the credential.",
    (
        7,
        8,
        9,
        10,
        14,
    ): "The node cannot reach that path as the job's user; `should_transfer_files = yes` avoids it.",
    (20,): "Give it a later deferral_time, or a deferral_window.",
    (21, 26, 27): "That is the pool's policy: keep within it, or ask the admin.",
    (22,): "Make the directory of `log`, and check that you may write there.",
    (23,): "The admin must give you an account on that node; `roost doctor` compares the machines.",
    (32, 33): "Send fewer bytes, or raise max_transfer_input_mb or max_transfer_output_mb.",
    (35, 45): "Check the image's name, and that the nodes may pull it.",
}
_SPOOLING_S = 3600


def _release(case: Case) -> str:
    return f"condor_release {case.target}"


def _said(case: Case) -> tuple[str, ...]:
    return (f"HTCondor says: {brief(case.job.text('HoldReason'), 600)}",)


def _overused(case: Case) -> Finding | None:
    job = case.job
    code, subcode, reason = (
        job.number("HoldReasonCode"),
        job.number("HoldReasonSubCode"),
        job.text("HoldReason"),
    )
    measured = re.search(r"usage: (\d+) megabytes", reason)
    memory_mib = max(job.number("MemoryUsage"), int(measured[1]) if measured else 0)
    # A policy's expression is quoted whole, and a reason is free text: either may name a resource in passing.
    blames_request = "evaluated to" not in reason and re.search("(?i)request|allocated|exceed|usage", reason)
    resources = [
        (OUT_OF_DISK, "disk", _DISK, job.number("DiskUsage") / 1024, job.number("RequestDisk") / 1024),
        (OUT_OF_MEMORY, "memory", _MEMORY, memory_mib, job.number("RequestMemory")),
    ]
    for rule, resource, own_subcode, used_mib, asked_mib in sorted(resources, key=lambda r: r[3] <= r[4]):
        named = resource in reason.lower() and (used_mib > asked_mib or blames_request)
        if named or (subcode == own_subcode and code != 3) or (code == 34 and resource == "memory"):
            return _exceeded(case, rule, resource, used_mib, asked_mib)
    used, asked = job.number("CpusUsage"), job.number("RequestCpus")
    if re.search(r"(?i)cpus?(usage)?\b(?!.?time)|\bcores\b", reason) and (used > asked or blames_request):
        seen = f", and was last seen using {used:.1f}" * (used > asked)
        message = f"{case.subject} is held: it used more cores than the {asked:g} that it requested{seen}."
        fix = "Raise `request_cpus`, or have the program start no more threads or processes than that."
        return case.at("request_cpus", OUT_OF_CORES(message, fix, evidence=_said(case)))
    return None


def held(case: Case) -> Finding:
    job, stage = case.job, stage_of(case.job)
    code, reason = job.number("HoldReasonCode"), job.text("HoldReason")
    if code == SPOOLING_INPUT:
        return _spooling(case)
    if code in (1, 15):
        why = brief(reason) if code == 1 else "it was submitted with `hold = true`"
        return BY_REQUEST(f"{case.subject} is held on request: {why}.", f"`{_release(case)}` lets it run.")
    if code in (3, 21, 26, 34) and (overused := _overused(case)):
        return overused
    if code in (46, 47):
        command = "allowed_job_duration" if code == 46 else "allowed_execute_duration"
        message = (
            f"{case.subject} is held: it ran past its limit of {span(job.number(command.replace('_', '')))}."
        )
        most = case.limits.most.get(RUN_TIME.attribute)
        ceiling = f" The pool allows up to {most} ({span(most)})." if most else ""
        fix = f"Raise `{command}`, in seconds, and submit again.{ceiling}"
        return case.at(command, OUT_OF_TIME(message, fix))
    if code in (3, 12) and program.ending(job):
        unwritten = (
            f"The hold blames file transfer only because {_file(case) or 'an output'} was never written."
        )
        return program.failure(case, "is held because its program", _again(case), *[unwritten] * (code == 12))
    if code in (6, 12, 13):
        return {6: _cannot_start, 12: _output, 13: _input}[int(code)](case)
    advice = next((text for codes, text in _ADVICE.items() if code in codes), "Mend what it names.")
    if unknown := re.search(r"Cannot expand \$\$ expression \((\w+)\)", reason):
        advice = f"$$({unknown[1]}) is looked up in the node's ad; a submit macro is $({unknown[1]})."
    message = f"{case.subject} is held: {brief(reason, 600).rstrip('.')}."
    coded = f"The hold code is {code}, subcode {job.number('HoldReasonSubCode')}."
    evidence = (
        coded,
        *case.traces.policy,
        passed(stage),
        *(case.printed() if stage is JobStage.RAN else logged(case)),
    )
    return HELD(message, f"{advice} Then `{_release(case)}`.", evidence=evidence)


def _again(case: Case) -> str:
    return (
        f"A held job does not see changes to its submit file, so `condor_rm {case.target}` and submit again."
    )


def _spooling(case: Case) -> Finding:
    message = (
        f"{case.subject} is held while its input is copied to the submit host, "
        f"which began {case.since('QDate')} ago."
    )
    if case.now - case.job.number("QDate") < _SPOOLING_S:
        return SPOOLING(message, "That is no fault: it is released by itself. Do not release it by hand.")
    fix = (
        "If the command that submitted it has stopped, or never called `spool()`, the input will not come: "
        f"`condor_rm {case.target}` and submit again. Releasing it would not bring the input."
    )
    return SPOOLING(message, fix)


def _exceeded(case: Case, rule: Rule, resource: str, used_mib: float, asked_mib: float) -> Finding:
    # Use is sampled, so the peak that caused the hold may never have been seen.
    used = f"{format_mib(used_mib)} of {resource}" if used_mib > asked_mib else f"all its {resource}"
    message = f"{case.subject} is held: it used {used}, and requested {format_mib(asked_mib)}."
    more_mib = 2 ** math.ceil(math.log2(max(used_mib, asked_mib, 1) * 1.25))
    attribute, per_mib = ("RequestMemory", 1) if resource == "memory" else ("RequestDisk", 1024)
    written = format_mib(more_mib).replace(" ", "").replace("i", "")
    if 0 < (most_mib := case.limits.most.get(attribute, 0) // per_mib) < more_mib:
        more_mib, written = most_mib, f"{most_mib}MB"
    amount = more_mib * per_mib
    fix = (
        f"Write `request_{resource} = {written}`. "
        f"For what is queued: `condor_qedit {case.target} {attribute} {amount} && {_release(case)}`."
    )
    if more_mib <= max(used_mib, asked_mib):
        fix = f"This pool gives a job at most {format_mib(more_mib)}, so have it use less."
    return case.at(f"request_{resource}", rule(message, fix, evidence=_said(case)))


def _file(case: Case) -> str:
    named = re.search(r"(?:from|to) file (.*?): \(errno", case.job.text("HoldReason"))
    return inside_scratch(named[1]) if named else ""


def _detail(case: Case) -> str:
    cause = re.search(r"\(errno \d+\) ([A-Za-z ]+)", case.job.text("HoldReason"))
    return f"{_file(case)}: {cause[1].strip()}" if _file(case) and cause else "see below"


def _input(case: Case) -> Finding:
    sandbox, file, reason = case.sides.sandbox, _file(case), case.job.text("HoldReason")
    carried = sandbox.carrier_of(normal(sandbox.directory / file)) if file else None
    named = carried[0] if carried else next((each for each in sandbox.inputs if each.written in reason), None)
    command = named.command if named else "transfer_input_files"
    what = {"container_image": "its container image", "executable": "its executable"}.get(command, "an input")
    message = f"{case.subject} is held: {what} could not be sent ({_detail(case)})."
    fix = (
        f"Put the file there and make it readable, then `{_release(case)}`; "
        f"or mend `{command}` and submit again."
    )
    if "symlinks to directories" in reason:
        fix = (
            "HTCondor sends no link to a directory. Put a copy in its place, "
            f"or send a tar file made with -h; then `{_release(case)}`."
        )
    elif file and case.job.number("HoldReasonSubCode") == 2:
        if case.side.has(path := sandbox.directory / file):
            fix = f"It is there now, so `{_release(case)}`."
        elif near := case.side.nearby(path):
            fix = (
                f"Did you mean {os.path.relpath(near, sandbox.directory)}? Mend `{command}` and submit again."
            )
        elif sandbox.in_dag:
            fix = f"If an earlier node makes it, read its stderr: a failure may exit with 0. {fix}"
    return case.at(command, NO_INPUT(message, fix, evidence=_said(case)))


def _output(case: Case) -> Finding:
    file = _file(case)
    if "reading from file" not in case.job.text("HoldReason") or case.job.number("HoldReasonSubCode") != 2:
        message = f"{case.subject} is held: its output could not be stored ({_detail(case)})."
        fix = f"Make the directory, or make room in it; then `{_release(case)}`."
        if "remaps resulted in a cycle" in case.job.text("HoldReason"):
            fix = (
                "Either transfer_output_remaps leads in a circle, or an output's path has more directories "
                "than MAX_REMAP_RECURSIONS. Mend the remaps or shorten the path, and submit again."
            )
        return NO_OUTPUT(message, fix, evidence=_said(case))
    message = f"{case.subject} is held: its program ended without writing {file}."
    fix = "Have it write that file in the directory where it starts, or mend transfer_output_files."
    if "*" in file:
        fix = "Wildcards are not expanded in transfer_output_files. Name a directory, or remove the line."
    elif finding := program.explained(case, NO_OUTPUT, message, _again(case)):
        return finding
    evidence = (*why_unwritten(file, case.sides), *case.printed())
    return case.at("transfer_output_files", NO_OUTPUT(message, fix, evidence=evidence))


def _cannot_start(case: Case) -> Finding:
    name = PurePosixPath(case.job.text("Cmd")).name
    default = ("could not be started", "Try it by hand on a node.")
    fault, fix = _EXEC_ERRORS.get(int(case.job.number("HoldReasonSubCode")), default)
    message = f"{case.subject} is held: {name}{', ' if fault.startswith('or') else ' '}{fault}."
    return case.at(
        "executable", CANNOT_START(message, f"{fix} Then `{_release(case)}`.", evidence=_said(case))
    )
