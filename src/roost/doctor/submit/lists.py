"""Lists of a queue statement that give the jobs other values than were meant."""

import re
from collections.abc import Iterator
from dataclasses import replace

from roost.doctor.scan import brief
from roost.doctor.source import BYTE_ORDER_MARK
from roost.doctor.submit.facts import SubmitFacts
from roost.doctor.vocabulary import COMMANDS
from roost.model.finding import Finding, Rule, Severity

HEADER = Rule("header-row", Severity.WARNING, "The first row of a list names its columns, and becomes a job.")
SPLIT = Rule("row-split", Severity.WARNING, "A space inside a list's column starts the next column.")
TAKEN = Rule("variable-taken", Severity.WARNING, "A list's variable has the name of a line, and replaces it.")
SLASH = Rule("hidden-output", Severity.WARNING, "A list's directory ends in a slash, which hides an output.")

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)


def marked_lists(facts: SubmitFacts) -> Iterator[Finding]:
    for statement, rows in facts.first_rows.items():
        queue = facts.queues[statement]
        if rows[0].startswith("\ufeff") and not re.match(r"\[\s*[1-9]", queue.slice):
            message = f"{queue.source} starts with a byte-order mark (BOM), which the first job gets as text."
            yield statement.finding(BYTE_ORDER_MARK, message, f"Save {queue.source} as UTF-8 without a BOM.")


def header_rows(facts: SubmitFacts) -> Iterator[Finding]:
    for statement, rows in facts.first_rows.items():
        queue = facts.queues[statement]
        first, *rest = (re.split(r"\s*[,\t ]\s*", row) for row in rows)
        names = {name.lower() for name in queue.variables}
        named = all(cell.strip('"\ufeff').lower() in names for cell in first) and rest
        columns = [column for column in zip(first, *rest, strict=False) if rest]
        # A word above a column of numbers, or of files' names.
        titled = all(re.fullmatch(r'\ufeff?"?[A-Za-z_][\w-]*"?', cell) for cell in first) and any(
            all(map(_NUMBER.fullmatch, below))
            or (len(below) > 1 and all(re.search(r"\w\.\w", cell) for cell in below))
            for _, *below in columns
        )
        if (named or (titled and (len(first) > 1 or len(rest) > 2))) and not queue.slice:
            better = replace(queue, slice="[1:]")
            message = (
                f"The first row, `{brief(rows[0], 60)}`, looks like a header, "
                "and becomes a job like the others."
            )
            yield statement.finding(HEADER, message, f"Remove it, or skip it: `queue {better}`.")


def split_rows(facts: SubmitFacts) -> Iterator[Finding]:
    for statement, rows in facts.first_rows.items():
        names = facts.queues[statement].variables
        for row in rows:
            # With a unit separator in it, a row is split only there.
            cells = [] if "\x1f" in row else [cell.strip() for cell in row.split(",")]
            if len(cells) != len(names):
                continue
            for name, cell in zip(names[:-1], cells, strict=False):
                if len(words := cell.split()) > 1:
                    message = (
                        f"Rows are split at spaces as at commas, and quotes do not group, so in "
                        f"`{brief(row, 60)}` {name} is only {brief(words[0], 60)}."
                    )
                    fix = f"Make {name} the last column: that one takes the rest of the row."
                    yield statement.finding(SPLIT, message, fix)


def taken_names(facts: SubmitFacts) -> Iterator[Finding]:
    # With several queue statements, a line may be meant for one of the others.
    for statement, queue in facts.queues.items() if len(facts.queues) == 1 else ():
        for line in facts.setting(*(name for name in map(str.lower, queue.variables) if name in COMMANDS)):
            if line.line and line.value.lower() != f"$({line.key})":
                message = (
                    f"The variable {line.name} is a submit command too, so it replaces line {line.line}."
                )
                yield statement.finding(TAKEN, message, f"Give it another name, such as my_{line.name}.")


def hidden_outputs(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command, name in job.outputs():
            line = job.said(command)
            macro = line and re.search(r"\$\((\w+)\)(\.[\w.]+)$", line.value)
            if line and macro and name.endswith(f"/{macro[2]}"):
                message = f"$({macro[1]}) ends in a slash, so `{command}` is the hidden file {name}."
                better = f"{line.value[: macro.start()]}$Fdb({macro[1]}){macro[2]}"
                yield line.finding(SLASH, message, f"Write `{line.name} = {better}`, which drops the slash.")


CHECKS = (marked_lists, header_rows, split_rows, taken_names, hidden_outputs)
