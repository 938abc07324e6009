"""The text that we hand to condor_submit in place of the user's file.

HTCondor never sees the user's own include or queue lines, since both can run a command. It is asked
what each would expand to, with a `warning` statement; we read included files ourselves, and write
each queue statement anew.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from roost.condor.dry_run import Message
from roost.doctor.submit.queue import QueueStatement
from roost.model.statements import Statement, StatementKind, nesting

PROBE = "roost-probe"
# Even a dry run asks the credential daemon about these.
_NEEDS_CREDD = re.compile(r"^use_?oauth_?services$|_oauth_(permissions|resource|options)")
_DIRECTIVE = re.compile(r":?@?include|queue|iter", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Script:
    """A text for condor_submit, and where in the user's files each line is from."""

    text: str
    origins: tuple[Statement | None, ...]
    """The statement behind each line."""

    def origin(self, message: Message) -> Statement | None:
        known = message.line is not None and 0 < message.line <= len(self.origins)
        return self.origins[(message.line or 0) - 1] if known else None


def probing(statements: Sequence[Statement]) -> Script:
    """Reports each statement that is reached, and queues nothing."""
    lines: list[tuple[str, Statement | None]] = []
    for index, (statement, depth) in enumerate(nesting(statements)):
        if statement.kind in (StatementKind.QUEUE, StatementKind.INCLUDE):
            lines.append((f"warning : {PROBE} {index} {_unbroken(statement.value)}", statement))
            continue
        if depth and statement.kind is not StatementKind.CONDITIONAL:
            lines.append((f"warning : {PROBE} {index}", statement))
        lines += [(line, statement) for line in harmless_lines(statement)]
    return _script([*lines, (f"error : {PROBE}", None)])


def reached(statements: Sequence[Statement], messages: Iterable[Message]) -> dict[int, str]:
    """From the answer to `probing`: the index of each statement in force, with its expanded value."""
    probes = (re.match(rf"{PROBE} (\d+) ?(.*)", message.text) for message in messages)
    answered = {int(probe[1]): probe[2].strip() for probe in probes if probe}
    return {
        index: answered.get(index, "")
        for index, (statement, depth) in enumerate(nesting(statements))
        if statement.kind is not StatementKind.CONDITIONAL and (index in answered or not depth)
    }


def queuing(
    statements: Sequence[Statement], queues: Mapping[Statement, QueueStatement], *, whole: bool
) -> Script:
    """With only the given queue statements. `whole` makes every job, as a factory would in time."""
    lines: list[tuple[str, Statement | None]] = []
    for statement in statements:
        if statement.kind in (StatementKind.QUEUE, StatementKind.INCLUDE):
            # This keeps the macros that only such a line uses from being called unused.
            lines.append((f"warning : {PROBE} {_unbroken(statement.value)}", statement))
        elif not _NEEDS_CREDD.search(statement.key):
            lines += [(line, statement) for line in harmless_lines(statement)]
        if queue := queues.get(statement):
            if whole:
                lines += [(f"{key} =", None) for key in factory_keys(statements)]
            arguments = "" if queue.external else _unbroken(str(queue)).replace("$", "$(DOLLAR)")
            lines.append((f"queue {'' if arguments.endswith('|') else arguments}", statement))
            lines += [(_harmless(row), statement) for row in statement.body if not queue.external]
    return _script(lines)


def factory_keys(statements: Iterable[Statement]) -> list[str]:
    """The keys that are set and make HTCondor create the jobs a few at a time."""
    keys = {"max_idle", "max_materialize", "materialize_max_idle"}
    return sorted({statement.key for statement in statements if statement.key in keys and statement.value})


def harmless_lines(statement: Statement) -> list[str]:
    """The statement, so written that no line of it can be taken for an include or a queue statement."""
    if statement.kind is StatementKind.ASSIGNMENT and not statement.body:
        return [_unbroken(statement.text)]
    return [_harmless(line) for line in (statement.text, *statement.body)]


def _harmless(line: str) -> str:
    # An undefined macro expands to nothing in a value, and stops the line from being a directive.
    return ("$(RoostNothing)" if _DIRECTIVE.match(line) else "") + _unbroken(line)


def _unbroken(line: str) -> str:
    return line.rstrip("\\ \t\r\f\v")


def _script(lines: Sequence[tuple[str, Statement | None]]) -> Script:
    return Script("".join(f"{line}\n" for line, _ in lines), tuple(origin for _, origin in lines))
