"""What is known about one submit file once HTCondor has read it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import PurePosixPath

from roost.condor.dry_run import Message
from roost.condor.inquiry import PlainAd
from roost.doctor.scan import macros_in
from roost.doctor.submit.queue import QueueStatement
from roost.model.finding import Finding, Rule
from roost.model.job_limits import JobLimits
from roost.model.statements import Statement, StatementKind

# The names under which each command can be set, the usual one first.
_SPELLINGS = (
    ("executable", "cmd"),
    ("arguments", "args", "arguments2"),
    ("environment", "env", "environment2"),
    ("getenv", "get_env"),
    ("input", "stdin"),
    ("output", "stdout"),
    ("error", "stderr"),
    ("log", "userlog"),
    ("initialdir", "initial_dir", "job_iwd", "iwd"),
)
_USUAL = {spelling: spellings[0] for spellings in _SPELLINGS for spelling in spellings}
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
ON_SUBMIT_HOST = ("7", "12")
GRID, JAVA, PARALLEL, VM = "9", "10", "11", "13"


def command_of(statement: Statement) -> str:
    """One spelling for each command: `RequestMemory` and `request_memory` are both `requestmemory`."""
    return _USUAL.get(statement.key, statement.key.replace("_", ""))


@dataclass(frozen=True, slots=True)
class DryRunJob:
    """A job as a dry run of condor_submit made it, with the statements behind it."""

    ad: Mapping[str, str]
    commands: Mapping[str, Statement]
    """The assignments in force for this job, by `command_of`."""
    queue: Statement

    def text(self, attribute: str) -> str:
        value = self.ad.get(attribute.lower(), "")
        return value[1:-1].replace('\\"', '"') if value.startswith('"') else ""

    def number(self, attribute: str) -> float | None:
        try:
            return float(self.ad.get(attribute.lower(), ""))
        except ValueError:
            return None

    def said(self, command: str) -> Statement | None:
        name = command.replace("_", "")
        # `+RequestMemory` sets the attribute itself, and wins over the command.
        return self.commands.get(f"my.{name}" * name.startswith("request")) or self.commands.get(name)

    def finding(self, command: str, rule: Rule, message: str, fix: str, *evidence: str) -> Finding:
        return (self.said(command) or self.queue).finding(rule, message, fix, evidence)

    @property
    def record(self) -> PlainAd:
        """As the queue would give it."""
        truths = {"true": True, "false": False}
        return PlainAd(
            {
                name: self.text(name) if value.startswith('"') else truths.get(value, self.number(name))
                for name, value in self.ad.items()
            }
        )

    @property
    def universe(self) -> str:
        return self.ad.get("jobuniverse", "")

    @property
    def runs_on_a_node(self) -> bool:
        return self.universe not in (*ON_SUBMIT_HOST, GRID)

    def path(self, name: str) -> PurePosixPath | None:
        """Where a file that the job names is on this machine, if it is a file and that is settled."""
        if not name or name == "/dev/null" or "$$(" in name or "#pArAlLeLnOdE#" in name or _URL.match(name):
            return None
        return PurePosixPath(self.text("Iwd"), name)

    def inputs(self) -> Iterator[tuple[str, str]]:
        """Each file that the job is sent, with the command that names it."""
        if self.ad.get("transferin") != "false" or self.text("ShouldTransferFiles") == "NO":
            yield "input", self.text("In")
        image = PurePosixPath(self.text("ContainerImage")).name
        for name in map(str.strip, self.text("TransferInput").split(",")):
            yield (
                "container_image" if image and PurePosixPath(name).name == image else "transfer_input_files",
                name,
            )
        for name in self.text("JarFiles").split(","):
            yield "jar_files", name.strip()

    def outputs(self) -> Iterator[tuple[str, str]]:
        for command, attribute in (("output", "Out"), ("error", "Err"), ("log", "UserLog")):
            yield command, self.text(attribute)


class Presence(Enum):
    """What is at a path."""

    MISSING = auto()
    BARRED = auto()
    """It, or a directory above it, is closed to this user."""
    FILE = auto()
    DIRECTORY = auto()


@dataclass(frozen=True, slots=True)
class FileFacts:
    """What is known of a path that a job names."""

    presence: Presence
    size_bytes: int = 0
    """For a directory that is sent: of all that is in it."""
    writable: bool = False
    runnable: bool = False
    head: bytes = b""
    """The start of an executable."""
    barrier: str = ""
    """What is closed to this user."""
    private: str = ""
    """What is closed to other users, if anything is."""
    target: str = ""
    """The path, with links followed."""
    count: int = 1
    """For a directory that is sent: its files."""
    linked_directory: str = ""
    """For a directory that is sent: a link to a directory inside it."""
    near: str = ""
    """For a missing input: what may have been meant."""


@dataclass(frozen=True, slots=True)
class SubmitHost:
    """The settings of the submit host that bear on a file."""

    version: tuple[int, ...]
    most_jobs: int = 20_000
    extra_commands: frozenset[str] = frozenset()
    runs_as_nobody: bool = False
    attributes: frozenset[str] = frozenset()
    """What the pool's machines advertise, in lower case."""
    largest_memory_mib: float = 0
    limits: JobLimits = field(default_factory=JobLimits)
    user: str = ""


@dataclass(frozen=True)
class SubmitFacts:
    """All that the checks of one submit file judge by."""

    file: str
    site: SubmitHost
    statements: tuple[Statement, ...] = ()
    """Those in force, in order, with included files in place."""
    defined: frozenset[str] = frozenset()
    """Each macro that anything in the file, or its DAG, may define."""
    queues: Mapping[Statement, QueueStatement] = field(default_factory=dict)
    """Each queue statement, with its macros expanded."""
    total: int = 0
    jobs: tuple[DryRunJob, ...] = ()
    """The first jobs of each queue statement."""
    messages: tuple[tuple[Message, Statement | None], ...] = ()
    """What condor_submit said, and of which statement."""
    files: Mapping[PurePosixPath, FileFacts] = field(default_factory=dict)
    environment: frozenset[str] = frozenset()
    """The names of the user's environment variables."""
    in_dag: bool = False
    first_rows: Mapping[Statement, Sequence[str]] = field(default_factory=dict)
    """For each `queue ... from`, the start of its list."""
    conditional: frozenset[Statement] = frozenset()
    """The statements that stand inside an `if`."""

    @cached_property
    def distinct_jobs(self) -> list[DryRunJob]:
        """One job of each kind: those of a sweep that differ only in a number count as one."""
        kinds: dict[tuple[object, ...], DryRunJob] = {}
        for job in self.jobs:
            exact = (value for name, value in job.ad.items() if name.startswith(("request", "requirements")))
            rough = re.sub(r"\d+", "0", "\n".join(job.ad.values()))
            kinds.setdefault((job.queue.line, *exact, rough), job)
        return list(kinds.values())

    @cached_property
    def assignments(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.kind is StatementKind.ASSIGNMENT]

    @cached_property
    def used(self) -> frozenset[str]:
        """Each macro that a statement names."""
        return frozenset(name.lower() for statement in self.statements for name in macros_in(statement.value))

    def setting(self, *commands: str) -> list[Statement]:
        wanted = {command.replace("_", "") for command in commands}
        return [statement for statement in self.assignments if command_of(statement) in wanted]

    def file_at(self, path: PurePosixPath | None) -> FileFacts | None:
        return self.files.get(path) if path else None
