"""What a job's scripts read, run and write, as far as their text shows it."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from roost.doctor.sandbox.contents import Sandbox, normal
from roost.doctor.sandbox.user_side import UserSide

SHELLS = re.compile(r"(ba|da|z|k)?sh")
INTERPRETERS = re.compile(r"python[\d.]*|Rscript|julia|perl|ruby|node|octave|(ba|z)?sh")
_SUFFIXES = (".sh", ".bash", ".py", ".r", ".pl", ".jl", ".m", ".rb")
_MOST_SCRIPTS = 10
_MOST_LINES = 1000
_LONGEST_LINE = 1000
_BEFORE_A_COMMAND = {
    "if",
    "then",
    "elif",
    "else",
    "do",
    "while",
    "until",
    "!",
    "{",
    "time",
    "exec",
    "nohup",
    "env",
}
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?([A-Za-z_]\w*)")


class ShellCommand(NamedTuple):
    """One simple command of a shell script, with its redirections."""

    line: str
    words: tuple[str, ...]
    """The program and its arguments; empty for a line that only sets variables."""
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    in_background: bool

    @property
    def name(self) -> str:
        return PurePosixPath(self.words[0]).name if self.words else ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]


@dataclass(frozen=True)
class JobScript:
    """A script that a job runs: a file, or the command of `sh -c`."""

    name: str
    text: str
    path: Path | None = None

    @cached_property
    def interpreter(self) -> str:
        """The last word of its `#!` line that is no option, without a directory."""
        words = self.text[2:200].partition("\n")[0].split() if self.text.startswith("#!") else []
        return next((PurePosixPath(word).name for word in reversed(words) if not word.startswith("-")), "")

    @property
    def is_shell(self) -> bool:
        return bool(SHELLS.fullmatch(self.interpreter or self.name.rpartition(".")[2])) or not self.path

    @property
    def is_python(self) -> bool:
        return self.interpreter.startswith("python") or self.name.endswith(".py")

    @cached_property
    def lines(self) -> list[str]:
        """Without comments and a shell's here-documents, and with continued lines joined."""
        kept, closing = [], ""
        for whole in self.text.replace("\\\n", " ").split("\n")[:_MOST_LINES]:
            line = whole[:_LONGEST_LINE].rstrip()
            if closing:
                closing = "" if line.strip() == closing else closing
            elif line.strip()[:1] not in ("", "#"):
                kept.append(line)
                closing = opened[1] if self.is_shell and (opened := _HERE_DOCUMENT.search(line)) else ""
        return kept

    @cached_property
    def commands(self) -> list[ShellCommand]:
        return [command for line in self.lines for command in _commands(line)] if self.is_shell else []

    def mentions(self, pattern: str) -> str:
        """The first line that the pattern is found in."""
        return next((line.strip() for line in self.lines if re.search(pattern, line)), "")


def scripts_of(sandbox: Sandbox, side: UserSide) -> list[JobScript]:
    """What the job runs first, and then the scripts among its inputs that those name."""
    program, arguments = sandbox.program, sandbox.arguments
    found = [JobScript(program.name, side.script(program), program)]
    if SHELLS.fullmatch(program.name) and arguments[:1] in (("-c",), ("-lc",)):
        found = [JobScript("the command", " ".join(arguments[1:2]))]
    elif INTERPRETERS.fullmatch(program.name) or program.name == "env":
        found = []
    found = [script for script in found if script.text]
    named = re.findall(r"[\w./+-]+", " ".join([*arguments, *(script.text for script in found)]))
    for name in dict.fromkeys(name for name in named if name.lower().endswith(_SUFFIXES)):
        sent = filter(None, sandbox.sources_of(PurePosixPath(name)))
        path = next(sent, normal(sandbox.directory / name))
        if len(found) < _MOST_SCRIPTS and path != program and (text := side.script(path)):
            found.append(JobScript(path.name, text, path))
    return found


def _commands(line: str) -> Iterator[ShellCommand]:
    lexer = shlex.shlex(re.sub(r"(?<!\S)\d(?=[<>])", "", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    tokens: list[str] = []
    with contextlib.suppress(ValueError):  # A quote that closes on a later line.
        tokens = list(lexer)
    part: list[str] = []
    for token in (*tokens, ";"):
        if re.fullmatch(r"[;&|()]+", token):
            if part:
                yield _command(line.strip(), part, token == "&")
            part = []
        else:
            part.append(token)


def _command(line: str, tokens: list[str], in_background: bool) -> ShellCommand:
    words: list[str] = []
    reads, writes = [], []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if before == "<":
            reads.append(token)
        elif re.fullmatch(r"&?>>?", before):
            writes.append(token)
        elif not re.fullmatch(r"[<>&]+", token) and not re.fullmatch(r"[<>&]+", before):
            leading = token in _BEFORE_A_COMMAND or re.match(r"\w+=", token)
            words += [token] if words or not leading else []
    return ShellCommand(line, tuple(words), tuple(reads), tuple(writes), in_background)
