"""What a user asks to have run."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from roost.errors import RoostError, UsageError
from roost.render.knob import has_macro

ASSIGNMENT = re.compile(r"\+?[A-Za-z_][\w.]*\s*=")
_SUFFIXES = (".sub", ".submit", ".dag")
_PROGRAM = re.compile(rb"\x7fELF|#!(?!.*condor_submit)")
_SUBMIT_LINE = re.compile(rb"(?im)^\s*(queue\b|executable\s*=|include\s*:)")
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class RunRequest:
    """A submit file, a DAG or a command, with what the command line adds to it."""

    file: str = ""
    """As the user named it."""
    command: tuple[str, ...] = ()
    assignments: tuple[str, ...] = ()
    """NAME=VALUE, set before the file is read."""
    appended: tuple[str, ...] = ()
    """Lines that go just before its queue statement."""
    directory: Path = field(default_factory=Path.cwd)

    @property
    def path(self) -> Path:
        return Path(os.path.normpath(self.directory / self.file))

    @property
    def is_dag(self) -> bool:
        return self.file.lower().endswith(".dag")

    @property
    def name(self) -> str:
        return Path(self.file or self.command[0]).name

    def is_same_work(self, other: "RunRequest") -> bool:
        """A DAG keeps its progress beside itself, wherever it is run from."""
        same_place = self.is_dag or self.directory == other.directory
        return same_place and (self.path, self.command) == (other.path, other.command)

    def to_resume(self) -> str:
        """The command that goes on from a run of this."""
        options = [*self.assignments, *(word for line in self.appended for word in ("-a", line))]
        words = [self.file, *options] if self.file else [*options, "--", *self.command]
        return shlex.join(["roost", "run", "--resume", *words])

    def refuse_unusable(self) -> None:
        if not (self.file or self.command):
            raise UsageError("there is nothing to run", "Name a submit file or a DAG, or a command after --.")
        if self.file and not (self.directory / self.file).is_file():
            raise RoostError(f"{self.file}: no such submit file", "Check the path. A command goes after --.")
        if self.command and not shutil.which(self.command[0]):
            raise RoostError(
                f"{self.command[0]}: no such command", "Check its name, and that it may be executed."
            )
        if bad := next((each for each in self.assignments if not ASSIGNMENT.match(each)), None):
            raise UsageError(f"unexpected argument {bad!r}", "Write NAME=VALUE. A command goes after --.")
        if self.is_dag and self.assignments:
            raise UsageError(
                "a DAG takes no NAME=VALUE", 'Put `VARS ALL_NODES NAME="VALUE"` in the DAG file.'
            )
        if self.is_dag and has_macro(os.path.relpath(self.path, self.directory)):
            raise UsageError(f"DAGMan would expand the $(...) in {self.file}", "Run it from its own folder.")


def from_words(before: Sequence[str], after: Sequence[str], appended: Sequence[str]) -> RunRequest:
    """The arguments of `roost run`, on either side of any `--`."""
    files = [word for word in before if not ASSIGNMENT.match(word) or Path(word).is_file()]
    if after and not files and not _is_submit_file(after[0]):
        return RunRequest("", tuple(after), tuple(before), tuple(appended))
    file, words = next(iter([*files, *after]), ""), [*before, *after]
    if file:
        words.remove(file)
    return RunRequest(file, (), tuple(words), tuple(appended))


def _is_submit_file(word: str) -> bool:
    if not Path(word).is_file():
        return word.lower().endswith(_SUFFIXES)
    with Path(word).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    looks_like_one = word.lower().endswith(_SUFFIXES) or _SUBMIT_LINE.search(head) or not shutil.which(word)
    return bool(looks_like_one) and not _PROGRAM.match(head)
