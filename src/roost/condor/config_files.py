"""Has HTCondor parse a site's configuration files, with nothing run. Runs in the bindings' process."""

import contextlib
import os
import re
import resource
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.condor.library import htcondor
from roost.model.statements import Statement, StatementKind, nesting
from roost.render.inert_config import CLOSING, inert_lines

_REACHED = "ROOST_REACHED_"
_LONGEST_S = 20
_MOST_BYTES = 2 * 2**30
_PLACE = re.compile(r"Configuration Error Line (\d+) while reading.*")
_NOISE = re.compile(
    r'(Config source )?(Error|Warning) "/proc/self/fd/\d+", Line \d+:( at use.*)?|.*Parse_config.*'
)


class ParseFault(NamedTuple):
    """Where HTCondor stopped reading, and what it said."""

    statement: Statement
    said: str


def in_force(before: str, file: Sequence[Statement]) -> list[Statement] | ParseFault:
    """The statements that no `if` leaves out, when the file follows the inert text `before`."""
    lines: list[tuple[str, Statement]] = []
    numbers = {id(statement): number for number, statement in enumerate(file)}
    written = list(inert_lines(file))[::-1]
    for statement in file:
        if statement.kind is not StatementKind.CONDITIONAL:
            lines.append((f"{_REACHED}{numbers[id(statement)]} = 1", statement))
        while written and written[-1][1] is statement:
            lines.append(written.pop())
    read, said = _read(before + "".join(f"{line}\n" for line, _ in lines) + CLOSING)
    if read:
        return [file[number] for number in sorted(map(int, re.findall(rf"{_REACHED}(\d+)", said)))]
    place = _PLACE.search(said)
    index = int(place[1]) - 1 - before.count("\n") if place else len(lines)
    culprit = lines[index][1] if 0 <= index < len(lines) else _left_open(file)
    return ParseFault(culprit, " ".join(_NOISE.sub("", _PLACE.sub("", said)).split()))


def _left_open(file: Sequence[Statement]) -> Statement:
    """For a fault that shows only at the end: a value with no end marker, or an `if` with no `endif`."""
    opened: list[Statement] = []
    for statement, depth in nesting(file):
        opened = [*opened, statement][: max(0, depth)]
    return file[-1] if file[-1].operator == "@=" or not opened else opened[-1]


@contextlib.contextmanager
def in_memory(text: str) -> Iterator[int]:
    """The descriptor of a file that holds `text` and is on no disk."""
    with os.fdopen(os.memfd_create("condor_config"), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        yield file.fileno()


def _read(config: str) -> tuple[bool, str]:
    """In a process of its own, which HTCondor ends if it cannot. Gives its complaint, or the names it got."""
    with in_memory(config) as source, in_memory("") as output:
        if not (child := os.fork()):
            try:
                os.dup2(output, 2)
                signal.alarm(_LONGEST_S)
                resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES,) * 2)
                os.environ["CONDOR_CONFIG"] = f"/proc/self/fd/{source}"
                htcondor.reload_config()
                os.write(output, " ".join(name for name in htcondor.param if _REACHED in name).encode())
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            return False, "its macros expand without end"
        return status == 0, os.pread(output, os.fstat(output).st_size, 0).decode(errors="replace")
