"""Finds the statements of a submit or configuration file. What they mean is left to HTCondor."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from roost.model.finding import Finding, Rule

_FLAGS = re.IGNORECASE | re.ASCII | re.DOTALL
_ASSIGNMENT = re.compile(r"([^\s=:]+)(?:\s*(=)|\s+(@=|\+[,;|&*]{0,2}=))\s*(.*)", _FLAGS)
_QUEUE = re.compile(r"(?:queue|iter(?:ate?|a)?)(?:\s+(.*))?", _FLAGS)
_INCLUDE = re.compile(r":?@?include\b([^:=]*):\s*(.*)", _FLAGS)
_CONDITIONAL = re.compile(r":?(if|elif|else|endif)(?:\s+(.*))?", _FLAGS)


class StatementKind(Enum):
    """What a statement of a submit or configuration file does."""

    ASSIGNMENT = auto()
    QUEUE = auto()
    INCLUDE = auto()
    CONDITIONAL = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Statement:
    """One statement of a file, with the lines that it spans."""

    file: str
    line: int
    last_line: int
    text: str
    """On one line, without continuations."""
    kind: StatementKind
    name: str = ""
    """What is assigned, as written; the options of an include; the keyword of a conditional."""
    value: str = ""
    operator: str = ""
    body: tuple[str, ...] = ()
    """The lines of an `@=` value or of a queue statement's list, with the line that closes them."""

    @property
    def key(self) -> str:
        """The name as HTCondor looks it up: `+Project` is `my.project`."""
        return self.name.lower().replace("+", "my.", self.name.startswith("+"))

    def finding(self, rule: Rule, message: str, fix: str, evidence: Iterable[str] = ()) -> Finding:
        return rule(message, fix, file=self.file, line=self.line, evidence=tuple(evidence))


def statements(file: str, content: str) -> list[Statement]:
    lines = _logical_lines(content)
    found = []
    for first, last, text in lines:
        statement = _classify(Statement(file, first, last, text, StatementKind.OTHER))
        if closing := _closing_line(statement):
            body = []
            for _, last, text in lines:  # noqa: B007 - `last` is read after the loop
                body.append(text)
                if closing.fullmatch(text):
                    break
            statement = replace(statement, body=tuple(body), last_line=last)
            if statement.kind is StatementKind.ASSIGNMENT:
                statement = replace(statement, value="\n".join(body[:-1]))
        found.append(statement)
    return found


def _logical_lines(text: str) -> Iterator[tuple[int, int, str]]:
    first = number = 0
    parts: list[str] = []
    for number, physical in enumerate(text.split("\n"), 1):
        line = physical.strip(string.whitespace)
        if line.startswith("#"):
            # Inside a continued line, HTCondor keeps the last character of a comment.
            line = line[-1] if parts else ""
        if not parts:
            first = number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip(string.whitespace):
                yield first, number, joined
            parts = []
    if joined := "".join(parts).strip(string.whitespace):
        yield first, number, joined


def _classify(statement: Statement) -> Statement:
    text = statement.text
    if match := _INCLUDE.fullmatch(text):
        return replace(statement, kind=StatementKind.INCLUDE, name=match[1].strip(), value=match[2])
    if match := _CONDITIONAL.fullmatch(text):
        return replace(statement, kind=StatementKind.CONDITIONAL, name=match[1], value=match[2] or "")
    if match := _QUEUE.fullmatch(text):
        return replace(statement, kind=StatementKind.QUEUE, value=match[1] or "")
    if match := _ASSIGNMENT.fullmatch(text):
        operator = match[2] or match[3]
        return replace(
            statement, kind=StatementKind.ASSIGNMENT, name=match[1], operator=operator, value=match[4]
        )
    return statement


def _closing_line(statement: Statement) -> re.Pattern[str] | None:
    if statement.operator == "@=":
        return re.compile(re.escape(f"@{statement.value}"))
    has_list = re.search(
        r"\b(in|from|matching)\b(\s|files|dirs|any|\[[-\d\s:]*\])*\(", statement.value, _FLAGS
    )
    if statement.kind is StatementKind.QUEUE and has_list and not statement.value.endswith(")"):
        return re.compile(r"\).*")
    return None


def nesting(given: Iterable[Statement]) -> Iterator[tuple[Statement, int]]:
    """Each statement, with the number of `if` blocks that are open after it."""
    depth = 0
    for statement in given:
        if statement.kind is StatementKind.CONDITIONAL:
            depth += {"if": 1, "endif": -1}.get(statement.name.lower(), 0)
        yield statement, depth
