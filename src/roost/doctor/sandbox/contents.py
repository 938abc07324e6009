"""Where a job starts, and the files and variables that it has there, by HTCondor's documented rules."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path, PurePosixPath

from roost.condor.inquiry import PlainAd

SYSTEM_PATH = ("/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/bin", "/sbin")
"""Where a shell looks when it is given no PATH."""
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_SCRATCH = re.compile(r".*/dir_\d+/(scratch/)?")
_SCHEDULER, _GRID, _LOCAL = 7, 9, 12


class StartDirectory(Enum):
    """Where a job starts."""

    SCRATCH = auto()
    """An empty directory on the node, to which the inputs are copied."""
    IN_PLACE = auto()
    """The job's own directory: it runs on the submit host, or on a node that shares its files."""
    EITHER = auto()
    """It depends on the node, and the job has had none yet."""


@dataclass(frozen=True, slots=True)
class SentInput:
    """A file, directory or URL that a job is sent, with the submit command that names it."""

    command: str
    written: str
    source: Path | None
    """None for a URL."""
    arrives: PurePosixPath
    """Its name in the scratch directory; `.` for a directory whose contents are sent."""


@dataclass(frozen=True, slots=True)
class Sandbox:
    """What one job is given to run with."""

    start: StartDirectory
    directory: Path
    """On the user's side: where relative names in the submit file start."""
    program: Path
    arguments: tuple[str, ...]
    inputs: tuple[SentInput, ...]
    outputs: tuple[str, ...] | None
    """None if the job lists none, so that each new file at the top level comes back."""
    variables: Mapping[str, str]
    """Those that the job itself asks for."""
    inherited: Mapping[str, str]
    """Those that its node hands on."""
    image: str
    keeps_paths: bool
    on_submit_host: bool
    in_dag: bool

    @property
    def environment(self) -> Mapping[str, str]:
        return {**self.inherited, **self.variables}

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.environment["PATH"].split(":")) if "PATH" in self.environment else SYSTEM_PATH

    def sources_of(self, name: PurePosixPath) -> Iterator[Path | None]:
        """What on the user's side could have arrived under that name. None stands for a URL."""
        for each in self.inputs:
            if name.is_relative_to(each.arrives):
                yield each.source and each.source / name.relative_to(each.arrives)
            elif each.arrives.is_relative_to(name):
                yield each.source

    def carrier_of(self, source: Path) -> tuple[SentInput, PurePosixPath] | None:
        """The input that sends a file of the user's, and the name under which it arrives."""
        for each in self.inputs:
            if each.source and source.is_relative_to(each.source):
                return each, each.arrives / source.relative_to(each.source)
        return None


def sandbox_of(job: PlainAd, from_nodes: Mapping[str, str] | None = None) -> Sandbox:
    def submitted(name: str) -> str:
        # Spooling rewrites these, and keeps what the user wrote.
        return job.text(f"SUBMIT_{name}") or job.text(name)

    directory, keeps_paths = Path(submitted("Iwd")), job.values.get("preserverelativepaths") is True
    image = job.text("ContainerImage") or job.text("DockerImage")
    named = [("transfer_input_files", name) for name in _listed(submitted("TransferInput"))]
    named = [("container_image" if _same_name(name, image) else command, name) for command, name in named]
    named += [("jar_files", name) for name in _listed(job.text("JarFiles"))]
    if job.values.get("transferexecutable") is not False:
        named.append(("executable", submitted("Cmd")))
    if job.values.get("transferin") is not False:
        named.append(("input", submitted("In")))
    named.append(("x509userproxy", submitted("x509userproxy")))
    return Sandbox(
        start=_start(job, image),
        directory=directory,
        program=directory / submitted("Cmd"),
        arguments=tuple(split_quoted(job.text("Arguments")) or job.text("Args").split()),
        inputs=tuple(_input(command, name, directory, keeps_paths) for command, name in named if name),
        outputs=tuple(_listed(job.text("TransferOutput"))) if "transferoutput" in job.values else None,
        variables=_variables(job),
        inherited=_inherited(job, image, from_nodes or {}),
        image=image,
        keeps_paths=keeps_paths,
        on_submit_host=job.number("JobUniverse") in (_SCHEDULER, _LOCAL),
        in_dag="dagmanjobid" in job.values,
    )


def split_quoted(text: str) -> list[str]:
    """The words of an Arguments or Environment attribute, in which single quotes group."""
    words = re.findall(r"(?:'[^']*'|\S)+", text)
    return [re.sub(r"'((?:[^']|'')*)'", lambda part: part[1].replace("''", "'"), word) for word in words]


def inside_scratch(name: str) -> str:
    """A path on the node, without the scratch directory in front."""
    return _SCRATCH.sub("", name)


def without_scratch(line: str) -> str:
    """The same for each path in a line."""
    return re.sub(r"/[^\s'\"]*/dir_\d+/(scratch/)?", "", line)


def normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _listed(text: str) -> list[str]:
    return [name for name in map(str.strip, text.split(",")) if name]


def _same_name(one: str, other: str) -> bool:
    return PurePosixPath(one).name == PurePosixPath(other).name


def _start(job: PlainAd, image: str) -> StartDirectory:
    transfer = job.text("ShouldTransferFiles").upper()
    if job.number("JobUniverse") in (_SCHEDULER, _LOCAL) or transfer == "NO":
        return StartDirectory.IN_PLACE
    spooled = "submit_iwd" in job.values
    if transfer == "YES" or image or spooled or job.number("JobCurrentStartTransferInputDate"):
        return StartDirectory.SCRATCH
    ran = job.number("NumJobStarts") and job.number("JobUniverse") != _GRID
    return StartDirectory.IN_PLACE if ran else StartDirectory.EITHER


def _input(command: str, name: str, directory: Path, keeps_paths: bool) -> SentInput:
    if _URL.match(name):
        return SentInput(command, name, None, PurePosixPath(name.partition("?")[0].rpartition("/")[2]))
    path = PurePosixPath(name)
    if (
        keeps_paths
        and command == "transfer_input_files"
        and not path.is_absolute()
        and ".." not in path.parts
    ):
        arrives = path
    else:
        arrives = PurePosixPath("." if name.endswith("/") else path.name)
    return SentInput(command, name, normal(directory / name), arrives)


def _inherited(job: PlainAd, image: str, from_nodes: Mapping[str, str]) -> dict[str, str]:
    """A starter hands them on, and these universes have none. An image keeps its own PATH."""
    if job.number("JobUniverse") in (_SCHEDULER, _GRID):
        return {}
    return {name: value for name, value in from_nodes.items() if not (image and name == "PATH")}


def _variables(job: PlainAd) -> dict[str, str]:
    settings = split_quoted(job.text("Environment")) or job.text("Env").split(";")
    return {name: value for name, _, value in (each.partition("=") for each in settings) if name}
