"""A look at each file that the jobs name."""

import contextlib
import functools
import itertools
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.submit.facts import DryRunJob, FileFacts, Presence

_HEAD_BYTES = 4096
_MOST_DIRECTORIES = 20
_MOST_FILES_SIZED = 5000


def survey(jobs: Iterable[DryRunJob]) -> dict[PurePosixPath, FileFacts]:
    paths: dict[PurePosixPath | None, None] = {}
    programs = set()
    sent: dict[PurePosixPath | None, None] = {}
    for job in jobs:
        programs.add(job.path(job.text("Cmd")))
        sent |= dict.fromkeys(job.path(name) for _, name in job.inputs())
        first_argument = (job.text("Args") or job.text("Arguments")).partition(" ")[0]
        names = [".", job.text("Cmd"), first_argument, *(name for _, name in job.inputs())]
        paths |= dict.fromkeys(job.path(name) for name in names)
        for _, name in job.outputs():
            if path := job.path(name):
                paths |= dict.fromkeys([path, path.parent])
    status = functools.cache(_status)
    files = {path: _look(Path(path), status) for path in paths if path}
    directories = (path for path in sent if path and files[path].presence is Presence.DIRECTORY)
    for path in itertools.islice(directories, _MOST_DIRECTORIES):
        files[path] = _with_contents(files[path], Path(path))
    missing = (path for path in sent if path and files[path].presence is Presence.MISSING)
    for path in itertools.islice(missing, _MOST_DIRECTORIES):
        files[path] = replace(files[path], near=str(UserSide().nearby(Path(path)) or ""))
    for path in programs:
        if path in files and files[path].presence is Presence.FILE and Path(path).is_file():
            with Path(path).open("rb") as program:
                files[path] = replace(files[path], head=program.read(_HEAD_BYTES))
            if wanted := interpreter(files[path].head):
                files.setdefault(PurePosixPath(wanted), _look(Path(wanted), status))
    return files


def files_in_inputs(job: DryRunJob, most: int) -> int:
    """How many files lie in the directories that a job is sent, counted up to `most`."""
    roots = filter(None, (job.path(name) for _, name in job.inputs()))
    names = (name for root in roots for _, folders, files in os.walk(root) for name in (*folders, *files))
    return sum(1 for _ in itertools.islice(names, most))


def _with_contents(file: FileFacts, directory: Path) -> FileFacts:
    walk = (
        Path(folder, name) for folder, folders, names in os.walk(directory) for name in (*folders, *names)
    )
    found = {path: _status(path) for path in itertools.islice(walk, _MOST_FILES_SIZED)}
    folders = {path for path, status in found.items() if status and stat.S_ISDIR(status.st_mode)}
    sizes = [status.st_size for path, status in found.items() if status and path not in folders]
    linked = min((str(path) for path in folders if path.is_symlink()), default="")
    return replace(file, size_bytes=sum(sizes), count=len(sizes), linked_directory=linked)


def first_rows(path: Path, most: int) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return [
                    row.strip() for row in os.fsdecode(file.read(_HEAD_BYTES)).split("\n") if row.strip()
                ][:most]
    return []


def interpreter(head: bytes) -> str:
    """The program that a script's `#!` line names."""
    words = head.partition(b"\n")[0][2:].replace(b"\0", b" ").split() if head.startswith(b"#!") else []
    return os.fsdecode(words[0]) if words else ""


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _look(path: Path, status: Callable[[Path], os.stat_result | None]) -> FileFacts:
    private = ""
    for step in (*reversed(path.parents), path):
        found = status(step)
        if found is None:
            return FileFacts(Presence.MISSING, target=os.path.realpath(path))
        need = os.R_OK if step == path else os.X_OK
        if not _may(step, found, need):
            return FileFacts(Presence.BARRED, barrier=str(step))
        if not found.st_mode & need:
            private = private or str(step)
    assert found
    return FileFacts(
        Presence.DIRECTORY if stat.S_ISDIR(found.st_mode) else Presence.FILE,
        found.st_size,
        _may(path, found, os.W_OK),
        _may(path, found, os.X_OK),
        private=private,
        target=os.path.realpath(path),
    )


def _may(path: Path, status: os.stat_result, need: int) -> bool:
    if os.geteuid() != 0:
        return os.access(path, need)
    # No job has root's privileges, so for root the mode alone decides.
    shift = 6 if status.st_uid == 0 else 3 if status.st_gid == os.getegid() else 0
    return bool(status.st_mode >> shift & need)
