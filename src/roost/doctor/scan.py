"""The statements of a user's file: the macros that they name, and whether they can be read to their end."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from roost.doctor.source import UNREADABLE, Source
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement, StatementKind, statements

ENDLESS = Rule("macro-loop", Severity.ERROR, "Macros expand without end, so HTCondor would hang.")

_MOST_STATEMENTS = 20_000
_LONGEST_LINE = 200_000
_FLAGS = re.IGNORECASE | re.ASCII | re.DOTALL
# `$$(...)` is left for the match, and `$ENV(...)` names no macro.
_MACRO = re.compile(r"(?<!\$)\$(?:F[a-z]*|INT|REAL|STRING|CHOICE|SUBSTR)?\(([\w.]+)([):,?])", _FLAGS)


def scan(source: Source) -> list[Statement]:
    return statements(source.name, source.text)


def macros_in(value: str, *, optional: bool = True) -> list[str]:
    """The macros that a value names, as written. Those with a default, `$(name:1)`, are optional."""
    return [name for name, end in _MACRO.findall(value) if optional or end in "),"]


def unbounded(statements: Sequence[Statement]) -> Finding | None:
    """Why HTCondor, or we, would never get to the end of these statements."""
    if len(statements) > _MOST_STATEMENTS:
        message = f"The file is too large: the limit is {_MOST_STATEMENTS:,} statements."
        return statements[_MOST_STATEMENTS].finding(UNREADABLE, message, "Keep long lists in their own file.")
    if long := next((statement for statement in statements if len(statement.text) > _LONGEST_LINE), None):
        message = f"The line is too long: the limit is {_LONGEST_LINE:,} characters."
        return long.finding(UNREADABLE, message, "Name a directory or a file in place of a long list.")
    last = {
        statement.key: statement for statement in statements if statement.kind is StatementKind.ASSIGNMENT
    }
    # A macro that names itself only appends.
    graph = {key: {name.lower() for name in macros_in(each.value)} - {key} for key, each in last.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        loop = [last[key] for key in error.args[1]]
        message = f"These expand to each other, so HTCondor would hang: {' -> '.join(s.name for s in loop)}."
        return loop[0].finding(ENDLESS, message, "Give one of them a plain value.")
    return None


def unquoted(value: str) -> str:
    """The value with the inside of each double-quoted string blanked, so that offsets still hold."""
    return re.sub(r'"(?:\\"|[^"])*"', lambda match: '"' + " " * (len(match[0]) - 2) + '"', value)


def brief(text: str, width: int = 120) -> str:
    """Someone's text, on one line and short enough for a message."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 3] + "..."
