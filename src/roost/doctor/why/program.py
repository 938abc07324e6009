"""A program that ran and went wrong: the cause where the evidence shows one, and the evidence where not."""

import re
import signal
from collections.abc import Iterator

from roost.condor.inquiry import PlainAd
from roost.condor.job_history import failed
from roost.doctor.sandbox.environment import gap_for
from roost.doctor.sandbox.foresight import foreseen
from roost.doctor.sandbox.gaps import NOWHERE, Gap
from roost.doctor.sandbox.needs import MOST_NEEDS, Need, needs_in
from roost.doctor.scan import brief
from roost.doctor.why.facts import Case
from roost.doctor.why.stages import JobStage, passed
from roost.doctor.why.symptoms import Diagnosis, recognised
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted, format_mib

FAILED = Rule("program-failed", Severity.ERROR, "The job's program ended with an error or a signal.")

_SHELL_STATUSES = {126: "a command could not be executed", 127: "a command was not found"}
_OF_A_TERMINAL = re.compile(
    r"_|(OLD)?PWD$|SHLVL|SHELL$|(COLOR)?TERM|LS_|LESS|SSH_|XDG_|DBUS_|HIST|PS\d|MAIL$|BASH_|CONDOR_"
)
_CHECKPOINTED = 85
_MOST_CAUSES = 3
_NAMES_SHOWN = 8


def ending(job: PlainAd) -> str:
    """How the program ended, if that was badly."""
    if not failed(job):
        return ""
    if job.values.get("exitbysignal") is True:
        number = int(job.number("ExitSignal"))
        return f"was killed by signal {number}" + (
            f" ({signal.strsignal(number)})" if 0 < number < 32 else ""
        )
    status = int(job.number("ExitCode"))
    meaning = (
        f"a shell's word for signal {status - 128}" if 128 < status < 160 else _SHELL_STATUSES.get(status)
    )
    return f"exited with status {status}" + (f" ({meaning})" if meaning else "")


def gaps_shown(case: Case) -> Iterator[tuple[Need, Gap]]:
    """What it says that it missed, in order: a script goes on after an error, and others follow from it."""
    needs = {
        (need.sort, need.name): need for need in needs_in((*case.traces.stderr, *case.traces.stdout[-20:]))
    }
    return ((need, gap) for need in _likeliest(list(needs.values())) if (gap := gap_for(need, case.sides)))


def _likeliest(needs: list[Need]) -> list[Need]:
    return (
        needs if len(needs) <= MOST_NEEDS else sorted(needs, key=lambda need: not need.certain)[:MOST_NEEDS]
    )


def diagnoses(case: Case) -> list[Diagnosis]:
    """Those that its own output bears out, the best founded first."""
    gaps = [
        (gap.rule, Diagnosis(gap.cause, gap.fix, gap.command, need.seen)) for need, gap in gaps_shown(case)
    ]
    found = [
        *_one_node(case),
        *_checkpoint(case),
        *(each for rule, each in gaps if rule is not NOWHERE),
        *recognised(case),
    ] or [each for _, each in gaps]
    return list({each.cause: each for each in found}.values())[:_MOST_CAUSES]


def _one_node(case: Case) -> Iterator[Diagnosis]:
    failures, successes = case.siblings.failures, case.siblings.successes
    if list(failures) == [case.node] and failures[case.node] > 2 and successes and case.node not in successes:
        cause = (
            f"All {failures[case.node]:,} failures were on {case.node}, where no job succeeded; "
            f"{sum(successes.values()):,} succeeded on other nodes."
        )
        yield Diagnosis(
            cause,
            f'Tell the admin, and meanwhile add `requirements = Machine != "{case.node}"`.',
            "requirements",
        )


def _checkpoint(case: Case) -> Iterator[Diagnosis]:
    job = case.job
    if job.number("ExitCode") != _CHECKPOINTED or job.number("SuccessCheckpointExitCode"):
        return
    if job.text("TransferCheckpoint") or case.sides.mentions(r"(?i)checkpoint"):
        cause = (
            "That is the usual status after a checkpoint, but HTCondor was not told so, and ended the job."
        )
        yield Diagnosis(cause, f"Add `checkpoint_exit_code = {_CHECKPOINTED}`.", "transfer_checkpoint_files")


def failure(case: Case, lead: str, then: str, *more: str) -> Finding:
    """`lead` joins the job to how it ended; `then` is how to run it again."""
    message = f"{case.subject} {lead} {ending(case.job)}."
    return explained(case, FAILED, message, then, *more) or FAILED(
        message, _next_step(case), evidence=(*case.printed(), *more, *_observed(case))
    )


def explained(case: Case, rule: Rule, message: str, then: str, *more: str) -> Finding | None:
    if not (found := diagnoses(case)):
        return None
    first, *others = found
    also = (f"Also: {each.cause} {each.fix}" for each in others)
    fix = f"{first.fix}{'' if first.fix.endswith('.') else '.'} {then}".rstrip()
    evidence = (*case.printed(first.seen), *more, *also)
    return case.at(first.command, rule(f"{message} {first.cause}", fix, evidence=evidence))


def _observed(case: Case) -> Iterator[str]:
    job, sandbox = case.job, case.sides.sandbox
    if not case.traces.stderr:
        yield case.traces.unread or f"Its stderr, {job.text('Err')}, is empty."
    for need, gap in list(foreseen(case.sides))[:_MOST_CAUSES]:
        yield f"A possible cause, from `{brief(need.seen)}`: {gap.cause} {gap.fix}"
    if not case.has_stdin and (line := case.sides.mentions(r"(?i)\bstdin\b")):
        yield f"A possible cause, from `{brief(line)}`: with no `input` line, its stdin is empty."
    yield passed(JobStage.RAN)
    held = listing(
        [str(each.arrives) if each.arrives.name else each.written + "*" for each in sandbox.inputs]
    )
    where = f"a directory with {held or 'nothing in it'}" if case.sides.in_scratch else str(sandbox.directory)
    yield f"It ran on {case.node}, in {where}."
    if lacking := _variables_left_out(case):
        yield f"This shell has variables that the job did not get: {listing(lacking)}."
    if used_mib := job.number("MemoryUsage"):
        yield (
            f"It was seen using {format_mib(used_mib)} of memory, "
            f"of {format_mib(job.number('RequestMemory'))}."
        )
    if sandbox.arguments:
        yield f"Its arguments were: {case.arguments}."
    if others := sum(case.siblings.successes.values()):
        yield f"{counted(others, 'other job')} succeeded."


def _next_step(case: Case) -> str:
    if case.job.text("Err") in ("", "/dev/null"):
        return (
            "The cause is not known. Add `error = job.$(Process).err` and run it again, to see what it says."
        )
    if case.traces.unread:
        return (
            f"The cause is not known. Read its stderr, {case.job.text('Err')}, "
            "or ask again on its submit host."
        )
    sandbox = case.sides.sandbox
    where = (
        "in a new directory that holds only its inputs"
        if case.sides.in_scratch
        else f"in {sandbox.directory}"
    )
    return (
        f"The cause is not known. If the program also fails {where}, with `env -i` in front, the fault is "
        "its own or in what it lacks; if not, `condor_submit -interactive` lets you try it on a node."
    )


def _variables_left_out(case: Case) -> list[str]:
    """First those that share a word with what the program printed."""
    printed = set(re.findall(r"[a-z]{4,}", " ".join(case.traces.stderr[-20:]).lower()))
    names = [
        name
        for name in sorted(case.side.variables)
        if case.sides.lacks(name) and not _OF_A_TERMINAL.match(name)
    ]
    return sorted(names, key=lambda name: printed.isdisjoint(name.lower().split("_")))


def listing(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN + 1 :] else ""
    return ", ".join(brief(name, 60) for name in (names[:_NAMES_SHOWN] if more else names)) + more
