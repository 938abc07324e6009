"""Why something that the user has did not reach the job, and the line that brings it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from roost.doctor.sandbox.contents import Sandbox, StartDirectory
from roost.doctor.sandbox.scripts import JobScript, scripts_of
from roost.doctor.sandbox.user_side import UserSide
from roost.model.finding import Rule, Severity

NOT_SENT = Rule("file-not-sent", Severity.WARNING, "The job uses a file that it is not sent.")
RENAMED = Rule("input-elsewhere", Severity.WARNING, "An input arrives under another path than the job uses.")
NOT_INHERITED = Rule(
    "not-in-job-environment", Severity.WARNING, "The job relies on a variable or a set-up of your shell."
)
NOT_THERE = Rule("not-on-node", Severity.WARNING, "The node or the container lacks what the job looks for.")
NOWHERE = Rule("not-found-anywhere", Severity.WARNING, "The job looks for something that you lack too.")
LEFT_BEHIND = Rule("output-left-behind", Severity.WARNING, "The job writes files that do not come back.")


class Gap(NamedTuple):
    """A difference between what a job needs and what it is given, with its remedy."""

    rule: Rule
    cause: str
    """A sentence."""
    fix: str
    command: str = ""
    """The submit command to change."""


@dataclass(frozen=True)
class BothSides:
    """A job's sandbox together with its user's side."""

    sandbox: Sandbox
    side: UserSide
    node: str = "the node"

    @cached_property
    def scripts(self) -> Sequence[JobScript]:
        return scripts_of(self.sandbox, self.side)

    @property
    def in_scratch(self) -> bool:
        return self.sandbox.start is not StartDirectory.IN_PLACE

    @property
    def host(self) -> str:
        return f"the container {self.sandbox.image}" if self.sandbox.image else self.node

    def mentions(self, pattern: str) -> str:
        """The first line of the job's scripts that the pattern is found in."""
        return next(filter(None, (script.mentions(pattern) for script in self.scripts)), "")

    def job_has(self, name: str) -> bool:
        """Whether that relative name is there when the job starts."""
        if not self.in_scratch:
            return self.side.has(self.sandbox.directory / name)
        sources = self.sandbox.sources_of(PurePosixPath(name))
        return ".." not in Path(name).parts and any(not each or self.side.has(each) for each in sources)

    def as_written(self, path: Path) -> str:
        """As the submit file would name it."""
        directory = self.sandbox.directory
        return str(path.relative_to(directory) if path.is_relative_to(directory) else path)

    def lacks(self, variable: str) -> bool:
        """Whether this shell has a variable that neither the job nor its scripts set."""
        sets = rf"\b{re.escape(variable)}=|setenv\s+{re.escape(variable)}\b"
        unset = variable not in self.sandbox.environment and not self.mentions(sets)
        return variable in self.side.variables and unset

    def passing(self, variable: str) -> str:
        """How to give the job one of this shell's variables."""
        if self.sandbox.in_dag:
            return (
                f"A DAG's jobs are submitted by DAGMan, so add `ENV GET {variable}` to the DAG file, "
                f"and `getenv = {variable}` to the submit file."
            )
        return f"Add `getenv = {variable}`."
