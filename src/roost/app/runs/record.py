"""What is kept of each run, in a directory of its own below the state directory's `runs/`."""

import contextlib
import fcntl
import functools
import json
import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from pydantic import TypeAdapter

from roost.app.runs.request import RunRequest
from roost.app.runs.result import Headway, RunResult
from roost.engine import account
from roost.errors import StateUnavailable
from roost.model.job_result import JobResult
from roost.state import StateDir, write_file

T = TypeVar("T")

RUNS_KEPT = 200


@dataclass
class Submission:
    """All that another process needs to follow a run, or to resume it."""

    request: RunRequest
    began: float
    format: Literal[1] = 1
    user: str = field(default_factory=account.name)
    cluster: int = 0
    """0 until the queue has taken the jobs."""
    queue: str = ""
    """The schedd's name, if it is on another machine. The jobs' files are then spooled."""
    own_controller: bool = False
    """As `LocalPoolLease.own_controller`."""
    skipped: list[int] = field(default_factory=list)
    """The process numbers of jobs that had succeeded in the run which this one resumes."""
    identities: dict[int, str] = field(default_factory=dict)
    """By process number, a digest of what each job does."""
    offerings: dict[str, str] = field(default_factory=dict)
    """By node id, the offering of each elastic node that a job ran on."""


@dataclass
class StoredRun:
    """One run's files. Only the process that holds its lock, and so follows it, writes them."""

    home: Path
    submission: Submission

    @classmethod
    def new(cls, state: StateDir, request: RunRequest) -> Self:
        for old in all_runs(state)[: -RUNS_KEPT + 1]:
            if old.has_ended:
                old.discard()
        home = state.root / "runs" / f"{time.time_ns()}-{secrets.token_hex(4)}"
        home.mkdir(mode=0o700, parents=True)
        return cls(home, Submission(request, time.time()))

    @property
    def request(self) -> RunRequest:
        return self.submission.request

    @property
    def cluster(self) -> int:
        return self.submission.cluster

    @property
    def log(self) -> Path:
        """The cluster's events. The user's own `log` is left alone."""
        return self.home / "events.log"

    def dag_log(self, cluster: object) -> Path:
        """The events of the nodes of the DAGMan that has this cluster id."""
        return self.home / f"dag-{cluster}.log"

    @property
    def dag_clusters(self) -> list[int]:
        """Those of the DAG and its sub-DAGs, once they have started."""
        return [int(path.stem.removeprefix("dag-")) for path in self.home.glob("dag-*.log")]

    @property
    def logs(self) -> list[Path]:
        return [self.log, *map(self.dag_log, self.dag_clusters)]

    def stream(self, name: str) -> Path:
        """A command's `stdout` or `stderr`; or the `messages` of a process that follows in the background."""
        return self.home / name

    @property
    def has_ended(self) -> bool:
        return (self.home / "result.json").exists()

    @property
    def was_reported(self) -> bool:
        return (self.home / "reported").exists()

    def mark_reported(self) -> None:
        (self.home / "reported").touch()

    def save(self) -> None:
        _write(self.home / "run.json", self.submission)

    def result(self) -> RunResult | None:
        return _read(self.home / "result.json", RunResult)

    def save_result(self, result: RunResult) -> None:
        _write(self.home / "result.json", result)

    def headway(self) -> Headway | None:
        return _read(self.home / "headway.json", Headway)

    def save_headway(self, headway: Headway) -> None:
        with contextlib.suppress(StateUnavailable):
            _write(self.home / "headway.json", headway)

    def fetched(self) -> list[JobResult]:
        """The spooled jobs whose output has come back."""
        batches = (_read(path, list[JobResult]) for path in self.home.glob("fetched-*.json"))
        return [job for batch in batches for job in batch or ()]

    def save_fetched(self, jobs: list[JobResult]) -> None:
        _write(self.home / f"fetched-{jobs[0].id}.json", jobs, list[JobResult])

    def lock(self) -> IO[str] | None:
        """The right to follow the run, until the file is closed; None if another process has it."""
        file = (self.home / "follower.lock").open("w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def discard_if_unsubmitted(self) -> None:
        if not self.cluster:
            self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)


def load(home: Path) -> StoredRun | None:
    submission = _read(home / "run.json", Submission)
    return StoredRun(home, submission) if submission else None


def all_runs(state: StateDir) -> list[StoredRun]:
    """The oldest first."""
    return [run for home in sorted(state.root.glob("runs/*/")) if (run := load(home))]


def _write(path: Path, value: object, kind: Any = None) -> None:
    # Through json, because a file's name need not be UTF-8, and pydantic's own writer refuses that.
    plain = _adapter(kind or type(value)).dump_python(value)
    write_file(path, json.dumps(plain, default=str))


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        found: T = _adapter(kind).validate_python(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except ValueError:
        raise StateUnavailable(
            f"{path} is damaged, or from a newer roost", f"Upgrade, or delete {path.parent}."
        ) from None
    return found


_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
