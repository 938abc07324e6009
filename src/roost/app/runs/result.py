"""What a run reports while it goes and when it has ended. The JSON and the Python API share these values."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from roost.model.finding import Finding
from roost.model.job_result import DagCounts, JobResult, JobState
from roost.places.listener import Listener

_KILLED_BY = 128


@dataclass(frozen=True)
class Headway:
    """How far a run has got."""

    waiting: int
    running: int
    done: int
    held: int
    nodes: int | None
    """The elastic nodes on this machine; None if the pool, or some of its nodes, are elsewhere."""
    dag: DagCounts | None = None
    seconds: float = 0.0
    left_s: float | None = None


class RunListener(Listener):
    """Also hears how a run is getting on, and can ask to have it go on in the background."""

    def __init__(self) -> None:
        self.leaving = threading.Event()

    def headway(self, headway: Headway) -> None:
        """The counts have been read anew."""

    def output(self, stream: str, data: bytes) -> None:
        """More of a command's `stdout` or `stderr`."""


@dataclass(frozen=True)
class RunResult:
    """How a run ended. For one that was only planned or is detached, how it stands."""

    clusters: list[int] = field(default_factory=list)
    jobs: list[JobResult] = field(default_factory=list)
    """Of a DAG, each node's last attempt."""
    cost: float | None = None
    """The jobs' share of their nodes' prices; None if a price is unknown."""
    exit_status: int = 0
    """That of `roost run`."""
    wall_s: float = 0.0
    skipped: int = 0
    """Jobs that were not run again, because they had succeeded."""
    dag: DagCounts | None = None
    why: str | None = None
    """Why the run could not go on."""
    findings: list[Finding] = field(default_factory=list)
    """The failures, by cause, each with its fix."""
    suggested_requests: dict[str, str] = field(default_factory=dict)
    """Submit commands that would fit what the jobs used."""
    next_step: str | None = None

    @property
    def ok(self) -> bool:
        """Whether every job succeeded."""
        return self.exit_status == 0

    @property
    def counts(self) -> Counter[JobState]:
        return Counter(job.state for job in self.jobs)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


def status_of_command(jobs: Sequence[JobResult]) -> int:
    """As a shell would give it."""
    failed = next((job for job in jobs if job.state is JobState.FAILED), None)
    return 1 if failed is None else failed.exit_code or _KILLED_BY + (failed.signal or 0)


def total_cost(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else round(sum(filter(None, costs), 0.0), 9)


def combined(results: Sequence[RunResult]) -> RunResult:
    """Several runs as one."""
    if len(results) == 1:
        return results[0]
    return RunResult(
        clusters=[cluster for each in results for cluster in each.clusters],
        jobs=[job for each in results for job in each.jobs],
        cost=total_cost([each.cost for each in results]),
        exit_status=next((each.exit_status for each in results if not each.ok), 0),
        wall_s=max(each.wall_s for each in results),
        skipped=sum(each.skipped for each in results),
        why=next((each.why for each in results if each.why), None),
        findings=[finding for each in results for finding in each.findings],
    )
