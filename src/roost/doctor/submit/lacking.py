"""What a job's scripts use and it will not be given, and what they write and it will not bring back."""

import re
from collections.abc import Iterator
from dataclasses import replace

from roost.doctor.sandbox.contents import StartDirectory, sandbox_of
from roost.doctor.sandbox.foresight import foreseen
from roost.doctor.sandbox.gaps import NOT_INHERITED, BothSides, Gap
from roost.doctor.sandbox.outputs import left_behind
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.scan import brief
from roost.doctor.submit.facts import GRID, VM, DryRunJob, SubmitFacts
from roost.model.finding import Finding, Rule, Severity

SYNTAX = Rule("script-syntax", Severity.WARNING, "A shell script of the job does not parse.")

_MOST_JOBS = 5
_MOST_LINES_SHOWN = 5


def lacks(facts: SubmitFacts, side: UserSide) -> Iterator[Finding]:
    for job in [job for job in facts.distinct_jobs if job.universe not in (GRID, VM)][:_MOST_JOBS]:
        sides = BothSides(replace(sandbox_of(job.record, side.from_nodes), in_dag=facts.in_dag), side)
        yield from _unreadable_scripts(job, sides)
        gaps = [*((need.seen, gap) for need, gap in foreseen(sides)), *left_behind(sides)]
        for rule in dict.fromkeys(gap.rule for _, gap in gaps):
            finding = _finding(job, [(seen, gap) for seen, gap in gaps if gap.rule is rule])
            if sides.sandbox.start is not StartDirectory.EITHER or rule is NOT_INHERITED:
                yield finding
            elif job.said("transfer_input_files"):
                either = "It works on a node that shares this file system, and on no other."
                yield replace(finding, severity=Severity.NOTE, evidence=(*finding.evidence, either))


def _unreadable_scripts(job: DryRunJob, sides: BothSides) -> Iterator[Finding]:
    for script in sides.scripts:
        # What follows a plain `exit` or `exec` may be anything.
        read = re.split(r"(?m)^(?:exit\b|exec [^\d<>&]).*", script.text)[0]
        for_bash = script.is_shell and script.interpreter in ("", "sh", "bash") and "\r" not in script.text
        if for_bash and (error := sides.side.syntax_error(script.text)) and sides.side.syntax_error(read):
            message = f"The shell cannot read {script.name}: {error}."
            yield job.finding(
                "executable" if script.path else "arguments", SYNTAX, message, "Mend that line."
            )


def _finding(job: DryRunJob, gaps: list[tuple[str, Gap]]) -> Finding:
    (seen, first), *others = gaps
    also = (f"Also: {gap.cause} {gap.fix}" for _, gap in others[:_MOST_LINES_SHOWN])
    command = first.command if job.said(first.command) else "executable"
    return job.finding(command, first.rule, first.cause, first.fix, brief(seen), *also)
