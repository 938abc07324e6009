"""`check --fix`: the changes that leave the jobs as they are, and the proof that they do."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roost.condor.dry_run import DryRun
from roost.doctor.scan import scan
from roost.doctor.source import Source
from roost.doctor.submit import script
from roost.doctor.submit.gather import begin
from roost.doctor.submit.queue import QueueStatement
from roost.errors import RoostError
from roost.model.statements import Statement, StatementKind, nesting

MOST_JOBS_COMPARED = 20_000
_CLOCK_READINGS = ("qdate", "enteredcurrentstatus")
_BY_HAND = "Join them by hand: put what differs in a list, as in `queue arguments from ( ... )`."


@dataclass(frozen=True, slots=True)
class Rewrite:
    """The mended text of a submit file."""

    text: str
    jobs: int
    """How many jobs were compared, attribute by attribute."""


def rewrite(text: Source, runner: DryRun) -> Rewrite | None:
    """None if there is nothing to mend. Raises unless the new text makes the very same jobs."""
    new = _mended(text)
    if new == text.text and not text.marked:
        return None
    if new == text.text:
        return Rewrite(new, 0)
    before, after = _jobs(text, runner), _jobs(Source(text.name, new), runner)
    if len(before) != len(after):
        raise RoostError(f"one queue statement would make {len(after)} jobs, not {len(before)}", _BY_HAND)
    for index, (old, fresh) in enumerate(zip(before, after, strict=True)):
        if differing := sorted({name for name, _ in old.items() ^ fresh.items()}):
            raise RoostError(
                f"job {index} would get another {differing[0]} from the rewritten file", _BY_HAND
            )
    return Rewrite(new, len(after))


def _jobs(text: Source, runner: DryRun) -> list[dict[str, str]]:
    reading = begin(text, runner, {})
    settled = reading.settle()
    sizes = [reading.sizes(statement) or (0, 0) for statement in reading.queues]
    if sum(each * items for each, items in sizes) > MOST_JOBS_COMPARED:
        raise RoostError(f"more than {MOST_JOBS_COMPARED:,} jobs are too many to compare", _BY_HAND)
    if settled and not reading.findings and not reading.messages:
        outcome = runner.jobs(
            script.queuing(reading.statements, reading.queues, whole=True).text, timeout=120
        )
        if outcome.accepted:
            return [
                {
                    name: value
                    for name, value in ad.items()
                    if name not in _CLOCK_READINGS and value != "undefined"
                }
                for ad in outcome.jobs
            ]
    raise RoostError("its jobs cannot be compared", "Mend the other findings first, then try --fix again.")


def _mended(text: Source) -> str:
    statements = scan(text)
    queues = [statement for statement in statements if statement.kind is StatementKind.QUEUE]
    conditional = {statement for statement, depth in nesting(statements) if depth}
    newline = "\r\n" if "\r\n" in text.text else "\n"
    lines = text.text.replace(newline, "\n").removesuffix("\n").split("\n")
    if not queues:
        return newline.join([*lines, "queue", ""])
    if len(queues) == 1 or conditional.issuperset(queues):
        return text.text
    for statement in statements[statements.index(queues[0]) :]:
        if statement.kind not in (
            StatementKind.ASSIGNMENT,
            StatementKind.QUEUE,
        ) or statement.operator not in ("", "="):
            raise RoostError(f"line {statement.line} is not a plain assignment", _BY_HAND)
    if statements[-1] != queues[-1]:
        raise RoostError(f"line {statements[-1].line} follows the last queue statement", "Move or remove it.")
    rows, names = _rows(statements)
    varying = [key for key in names if len({row.values.get(key, "") for row in rows}) > 1]
    listed = {
        name.lower() for queue in queues for name in QueueStatement.parse(queue.value).variables or ["item"]
    }
    varying += [key for key in names if key in listed and key not in varying]
    replaced = [s for s in statements if s.kind is StatementKind.QUEUE or s.key in varying]
    # The proof sees only the branches that are in force today.
    if branch := next((statement for statement in replaced if statement in conditional), None):
        raise RoostError(f"line {branch.line} is inside an `if`, and differs between the jobs", _BY_HAND)
    gone = {number for statement in replaced for number in range(statement.line, statement.last_line + 1)}
    comments: dict[int, list[str]] = {}
    for statement in replaced if varying else ():
        numbers = _comments_of(statement, lines)
        queue_line = next(queue.line for queue in queues if queue.line >= statement.line)
        comments.setdefault(queue_line, []).extend(lines[number - 1].strip() for number in numbers)
        gone.update(numbers)
    for number, line in enumerate(lines, 1):
        if number - 1 in gone and not line.strip():
            gone.add(number)
    kept = [line for number, line in enumerate(lines[: queues[-1].last_line], 1) if number not in gone]
    table = _one_queue(rows, {key: names[key] for key in varying}, comments)
    return newline.join([*kept, *table, *lines[queues[-1].last_line :], ""])


def _comments_of(statement: Statement, lines: Sequence[str]) -> list[int]:
    """The numbers of the comment lines in a statement, and of those above it unless they head the file."""
    first = statement.line
    while first > 1 and lines[first - 2].lstrip().startswith("#"):
        first -= 1
    numbers = range(first if first > 1 else statement.line, statement.last_line + 1)
    return [number for number in numbers if lines[number - 1].lstrip().startswith("#")]


class _Row(NamedTuple):
    """A run of jobs with the same values."""

    values: Mapping[str, str]
    jobs: int
    line: int
    """Of its queue statement."""


def _rows(statements: Sequence[Statement]) -> tuple[list[_Row], dict[str, str]]:
    """The runs of jobs, and how each key is spelt."""
    state: dict[str, str] = {}
    names: dict[str, str] = {}
    rows: list[_Row] = []
    for statement in statements:
        if statement.kind is StatementKind.ASSIGNMENT:
            earlier = state.get(statement.key, "").replace("\\", "\\\\")
            itself = rf"\$\({re.escape(statement.key)}\)"
            state[statement.key] = re.sub(itself, earlier, statement.value, flags=re.IGNORECASE)
            names.setdefault(statement.key, statement.name)
        elif statement.kind is StatementKind.QUEUE:
            queue = QueueStatement.parse(statement.value)
            if not re.fullmatch(r"\d{0,9}", queue.count, re.ASCII):
                raise RoostError(f"the count on line {statement.line} is not a plain number", _BY_HAND)
            items = _items(statement, queue)
            if not (items and int(queue.count or 1)):
                raise RoostError(
                    f"line {statement.line} makes no jobs", "Remove it, with the lines meant for it."
                )
            for item in items:
                names |= {name.lower(): name for name in item if name.lower() not in names}
                values = state | {name.lower(): value for name, value in item.items()}
                rows.append(_Row(values, int(queue.count or 1), statement.line))
    return rows, names


def _items(statement: Statement, queue: QueueStatement) -> list[dict[str, str]]:
    if not queue.mode:
        return [{}]
    if (
        queue.slice
        or queue.qualifier
        or not (queue.mode == "in" or queue.source.startswith("("))
        or queue.mode == "matching"
    ):
        raise RoostError(f"line {statement.line} takes its items from outside the file", _BY_HAND)
    lines = [queue.source.removeprefix("(").removesuffix(")").strip(), *statement.body[:-1]]
    items = re.findall(r"[^\s,]+", " ".join(lines)) if queue.mode == "in" else filter(None, lines)
    variables = queue.variables or ("Item",)
    fields = (
        re.split(r"\s*[,\s]\s*", item, maxsplit=len(variables) - 1) if variables[1:] else [item]
        for item in items
    )
    return [dict(zip(variables, values, strict=False)) for values in fields]


def _one_queue(rows: Sequence[_Row], names: Mapping[str, str], comments: dict[int, list[str]]) -> list[str]:
    total, each = sum(row.jobs for row in rows), math.gcd(*(row.jobs for row in rows))
    if not names:
        return [f"queue {total}"]
    if total > MOST_JOBS_COMPARED:
        raise RoostError(f"more than {MOST_JOBS_COMPARED:,} jobs are too many to compare", _BY_HAND)
    columns = {key: [row.values.get(key, "") for row in rows] for key in names}
    # A list has no quoting: only its last column may hold spaces or commas, and none may be empty.
    plain = [
        key for key, values in columns.items() if all(re.fullmatch(r"[^\s,#)][^\s,]*", v) for v in values)
    ]
    last = [
        key
        for key, values in columns.items()
        if key not in plain and all(re.match(r"[^#),]", v) for v in values)
    ]
    lines, table = [], {}
    for key in names:
        if key not in plain + last[:1]:
            stem = re.sub(r"\W", "", names[key])
            table["case"] = [str(number) for number in range(1, len(rows) + 1)]
            lines += [f"case{n}_{stem} = {value}" for n, value in enumerate(columns[key], 1) if value]
            lines.append(f"{names[key]} = $(case$(case)_{stem})")
    for key in plain + last[:1]:
        variable = (
            names[key] if names[key].isidentifier() else re.sub(r"^\+|^.*\.", "", names[key]) + "_value"
        )
        lines += [f"{names[key]} = $({variable})"] * (variable != names[key])
        table[variable] = columns[key]
    body = [
        f"    {line}"
        for row, *cells in zip(rows, *table.values(), strict=True)
        for line in (*comments.pop(row.line, ()), *[", ".join(cells)] * (row.jobs // each))
    ]
    return [*lines, f"queue {f'{each} ' if each > 1 else ''}{', '.join(table)} from (", *body, ")"]
