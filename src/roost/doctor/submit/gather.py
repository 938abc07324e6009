"""All the I/O of `check` for one file: HTCondor's reading of it, and the files that it names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from roost.condor.dry_run import DryRun, DryRunResult, Endless, Message
from roost.doctor import source
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.scan import ENDLESS, brief, scan, unbounded
from roost.doctor.submit import disk, script
from roost.doctor.submit.blame import blame
from roost.doctor.submit.facts import DryRunJob, SubmitFacts, SubmitHost, command_of
from roost.doctor.submit.queue import QueueStatement
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement, StatementKind, nesting

SAMPLE_JOBS = 1000
_MOST_INCLUDES = 50
_MOST_REFUSALS = 10
_MOST_WARNINGS = 50
# Fewer jobs are looked at when each has a long line, such as a list of thousands of files.
_MOST_BYTES = 300_000
_MOST_FILES = 100_000
_FEW_JOBS = 10
_ROWS = 10
_SENT = ("transferinputfiles", "containerimage")

NOT_RUN = Rule(
    "command-not-run", Severity.NOTE, "The file takes lines or items from a command, not run here."
)
BAD_INCLUDE = Rule("bad-include", Severity.ERROR, "An included file cannot be read, or includes itself.")


@dataclass
class SubmitReading:
    """One file on its way through condor_submit. Refused statements are set aside, to reach the next."""

    runner: DryRun
    file: str
    statements: list[Statement]
    findings: list[Finding] = field(default_factory=list)
    messages: list[tuple[Message, Statement | None]] = field(default_factory=list)
    refused: set[Statement] = field(default_factory=set)
    queues: dict[Statement, QueueStatement] = field(default_factory=dict)
    inactive: list[Statement] = field(default_factory=list)
    conditional: frozenset[Statement] = frozenset()
    prepared: bool = False
    """Whether a step of its DAG runs first, and may write the files that it reads."""

    @property
    def usable(self) -> list[Statement]:
        return [
            _any_executable(statement) if statement in self.refused else statement
            for statement in self.statements
            if statement not in self.refused or command_of(statement) == "executable"
        ]

    def settle(self) -> bool:
        """Put included files in place and keep the statements in force. False if that cannot be done."""
        done: set[int] = set()
        while len(done) < _MOST_INCLUDES:
            if (found := self._probe()) is None:
                return False
            waiting = [i for i in found if self.statements[i].kind is StatementKind.INCLUDE and i not in done]
            if not waiting:
                active = {self.statements[index]: value for index, value in found.items()}
                self.conditional = frozenset(s for s, depth in nesting(self.statements) if depth)
                self.inactive = [s for s in self.statements if s not in active]
                self.statements = [s for s in self.statements if s in active]
                self.queues = {
                    s: QueueStatement.parse(value)
                    for s, value in active.items()
                    if s.kind is StatementKind.QUEUE
                }
                if self.prepared:
                    self.queues = {s: self._if_written(queue) for s, queue in self.queues.items()}
                return True
            done.add(index := waiting[0])
            self.statements[index + 1 : index + 1] = self._included(self.statements[index], found[index])
        message = f"More than {_MOST_INCLUDES} files are included; one of them probably includes itself."
        self.findings.append(self.statements[index].finding(BAD_INCLUDE, message, "Remove the loop."))
        return False

    def _if_written(self, queue: QueueStatement) -> QueueStatement:
        """Items that an earlier step has yet to write are as unknown as those from standard input."""
        if queue.mode == "from":
            unwritten = queue.source[:1] != "(" and not source.is_file(self.runner.directory / queue.source)
        else:
            unwritten = queue.mode == "matching" and not UserSide().first(
                self.runner.directory, queue.source.split()
            )
        return (
            QueueStatement(queue.count, queue.variables, "from", source="-")
            if unwritten and not queue.external
            else queue
        )

    def _probe(self) -> dict[int, str] | None:
        if refusal := unbounded(self.statements):
            self.findings.append(refusal)
            return None
        while len(self.refused) < _MOST_REFUSALS:
            blank = [replace(s, text="#", body=()) if s in self.refused else s for s in self.statements]
            probe = script.probing(blank)
            messages = self.runner.jobs(probe.text).messages
            if any(message.fatal and message.text == script.PROBE for message in messages):
                return script.reached(self.statements, messages)
            complaint = _complaint(messages)
            culprit = probe.origin(complaint)
            self.messages.append((complaint, culprit))
            if culprit is None or culprit.kind is StatementKind.CONDITIONAL:
                break
            self.refused.add(culprit)
        return None

    def _included(self, statement: Statement, name: str) -> list[Statement]:
        options = statement.name.lower().split()
        if "command" in options or "|" in name:
            message = f"`{brief(name)}` was not run, so the lines that it prints are not checked."
            self.findings.append(statement.finding(NOT_RUN, message, "Save its output and check that too."))
            return []
        path = self.runner.directory / name
        if {"ifexist", "ifexists"} & set(options) and not os.path.lexists(path):
            return []
        text = source.read(path) if path.is_file() else None
        if not isinstance(text, source.Source):
            message = f"Cannot include {name}: {text.message if text else 'there is no such file.'}"
            fix = f"Mend the name. It is looked for from {self.runner.directory}."
            self.findings.append(statement.finding(BAD_INCLUDE, message, fix))
            return []
        text = replace(text, name=os.path.normpath(Path(self.file).parent / name))
        self.findings += text.findings()
        statements = scan(text)
        if queue := next((s for s in statements if s.kind is StatementKind.QUEUE), None):
            message, fix = "An included file may not hold a queue statement.", f"Move it to {self.file}."
            self.findings.append(queue.finding(BAD_INCLUDE, message, fix))
        return [s for s in statements if s.kind is not StatementKind.QUEUE]

    def attempt(self, queues: Mapping[Statement, QueueStatement]) -> DryRunResult | None:
        while len(self.refused) < _MOST_REFUSALS:
            text = script.queuing(self.usable, queues, whole=True)
            outcome = self.runner.jobs(text.text)
            if outcome.accepted:
                return outcome
            complaint = _complaint(outcome.messages)
            suspects = [statement for statement in self.statements if statement not in self.refused]
            culprit = text.origin(complaint) or blame(complaint, suspects)
            self.messages.append((complaint, culprit))
            if culprit is None or culprit.kind is StatementKind.QUEUE or culprit in self.refused:
                break
            self.refused.add(culprit)
        return None

    def sizes(self, statement: Statement) -> tuple[int, int] | None:
        """A queue statement's jobs per item, and its items."""
        queue = self.queues[statement]
        if queue.external:
            origin = (
                "standard input" if queue.source == "-" else f"`{brief(queue.source)}`, which was not run"
            )
            message = f"The items come from {origin}, so what depends on them is not checked."
            self.findings.append(
                statement.finding(NOT_RUN, message, "Save them in a file, and queue from that.")
            )
            return 1, 1
        sizes = []
        for part in (
            QueueStatement(queue.count),
            replace(queue, count="1") if queue.mode else QueueStatement("1"),
        ):
            if re.fullmatch(r"\d{0,9}", str(part), re.ASCII):
                sizes.append(int(str(part) or 1))
                continue
            # With no other line, a fault elsewhere cannot spoil the count.
            alone = statement if part.mode else replace(statement, body=())
            bare = [_any_executable(statement), alone]
            outcome = self.runner.count(script.queuing(bare, {alone: part}, whole=False).text)
            if not outcome.accepted:
                self.messages.append((_complaint(outcome.messages), statement))
                return None
            sizes.append(outcome.count)
        return sizes[0], sizes[1]


def _any_executable(statement: Statement) -> Statement:
    return replace(statement, kind=StatementKind.ASSIGNMENT, text="executable = /bin/sh", body=())


def _complaint(messages: Sequence[Message]) -> Message:
    fatal = [message for message in messages if message.fatal]
    text = next((message.text for message in fatal if message.text), "")
    return Message(True, text, fatal[0].line)


def begin(text: source.Source, runner: DryRun, variables: Mapping[str, str]) -> SubmitReading:
    given = {"SUBMIT_FILE": Path(text.name).name.replace("$", "$(DOLLAR)"), **variables}
    preamble = [
        Statement(
            text.name, 0, 0, f"{name} = {brief(value, 4000)}", StatementKind.ASSIGNMENT, name, value, "="
        )
        for name, value in given.items()
    ]
    statements = [*preamble, *scan(text)]
    if not any(statement.kind is StatementKind.QUEUE for statement in statements):
        statements.append(Statement(text.name, 0, 0, "queue", StatementKind.QUEUE))
    return SubmitReading(runner, text.name, statements)


def gather(
    text: source.Source,
    runner: DryRun,
    site: SubmitHost,
    dag_variables: Mapping[str, str] | None = None,
    *,
    prepared: bool = False,
) -> tuple[SubmitFacts, list[Finding]]:
    """The facts, and what went wrong in getting them. Statements on line 0 are ours, not the user's."""
    reading = begin(text, runner, dag_variables or {})
    reading.prepared = prepared
    jobs: list[DryRunJob] = []
    total = 0
    try:
        if not reading.settle():
            return SubmitFacts(text.name, site, messages=tuple(reading.messages)), reading.findings
        total, jobs = _sample(reading)
    except Endless as error:
        fix = "Look for macros that use each other or double in size, or a huge directory among the inputs."
        reading.findings.append(ENDLESS(f"{error.message}.", fix, file=text.name))
    defined = {s.key for s in (*reading.statements, *reading.inactive) if s.kind is StatementKind.ASSIGNMENT}
    defined |= {name.lower() for queue in reading.queues.values() for name in queue.variables}
    tested = {word.lower() for s in reading.inactive for word in re.findall(r"defined\s+(\S+)", s.value)}
    facts = SubmitFacts(
        text.name,
        site,
        tuple(reading.statements),
        frozenset(defined | tested),
        reading.queues,
        total,
        tuple(jobs),
        tuple(reading.messages),
        disk.survey(jobs),
        frozenset(os.environ),
        dag_variables is not None,
        {s: rows for s, queue in reading.queues.items() if (rows := _first_rows(s, queue, runner.directory))},
        reading.conditional,
    )
    return facts, reading.findings


def _first_rows(statement: Statement, queue: QueueStatement, directory: Path) -> Sequence[str]:
    if queue.mode != "from" or queue.qualifier or queue.external:
        return ()
    return statement.body[:-1][:_ROWS] or disk.first_rows(directory / queue.source, _ROWS)


def _sample(reading: SubmitReading) -> tuple[int, list[DryRunJob]]:
    sizes = {statement: reading.sizes(statement) or (0, 0) for statement in reading.queues}
    total = sum(each * items for each, items in sizes.values())
    most = min(SAMPLE_JOBS, _MOST_BYTES // max(len(statement.text) for statement in reading.statements))
    if total > _FEW_JOBS and any(command_of(statement) in _SENT for statement in reading.statements):
        # condor_submit walks each input directory anew for every job.
        if not (few := _make(reading, sizes, 2)[0]):
            return total, []
        most = min(most, _MOST_FILES // max(1, disk.files_in_inputs(few[0], _MOST_FILES)))
    jobs, messages = _make(reading, sizes, most)
    said = [message for message in messages if not message.text.startswith(script.PROBE)]
    others = [message for message in said if "units suffix" not in message.text][:_MOST_WARNINGS]
    reading.messages += [(message, None) for message in said if "units suffix" in message.text]
    reading.messages += [(message, blame(message, reading.statements)) for message in others]
    return total, jobs


def _make(
    reading: SubmitReading, sizes: Mapping[Statement, tuple[int, int]], most: int
) -> tuple[list[DryRunJob], Sequence[Message]]:
    """The first jobs of each queue statement, and condor_submit's warnings."""
    share = max(2, most // max(1, len(sizes)))
    small, made = {}, {}
    for statement, (each, items) in sizes.items():
        queue = reading.queues[statement]
        fewer_each = min(each, max(2, share // max(items, 1)))
        fewer_items = min(items, max(2, share // max(fewer_each, 1)))
        if each * items:
            fewer = queue.first(fewer_items) if fewer_items < items else queue
            small[statement] = replace(fewer, count=str(fewer_each))
            made[statement] = fewer_each * (items if fewer is queue else fewer_items)
    outcome = reading.attempt(small) if small else None
    if outcome is None:
        return [], ()
    ads, jobs, commands = iter(outcome.jobs), [], {}
    for statement in reading.statements:
        if statement.kind is StatementKind.ASSIGNMENT:
            commands[command_of(statement)] = statement
        elif statement in made:
            # A queue variable may itself be a command, as in `queue arguments from ...`.
            names = reading.queues[statement].variables
            in_force = commands | {command_of(replace(statement, name=name)): statement for name in names}
            jobs += [
                DryRunJob(ad, in_force, statement) for _, ad in zip(range(made[statement]), ads, strict=False)
            ]
    return jobs, outcome.messages
