"""What became of one job, and of the nodes of a DAG."""

from dataclasses import dataclass
from enum import StrEnum


class JobState(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"
    HELD = "held"
    WAITING = "waiting"
    RUNNING = "running"

    @property
    def has_ended(self) -> bool:
        return self in (JobState.SUCCEEDED, JobState.FAILED, JobState.REMOVED)


@dataclass(frozen=True, slots=True)
class JobResult:
    """One job, as `jobs[]` in the JSON has it. What was not measured is None."""

    id: str
    state: JobState = JobState.WAITING
    """`succeeded`, `failed`, `removed`, `held`, `waiting` or `running`."""
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    """Why it was held or removed."""
    wall_s: float = 0.0
    """On nodes, with any runs that were evicted."""
    cpu_s: float | None = None
    peak_memory_mib: int | None = None
    request_memory_mib: int | None = None
    request_cpus: int | None = None
    request_gpus: int = 0
    node: str | None = None
    """Where it last ran."""
    dag_node: str | None = None
    cost: float | None = None
    """Its share of that node's price."""

    @property
    def cluster(self) -> int:
        return int(self.id.partition(".")[0])

    @property
    def process(self) -> int:
        return int(self.id.partition(".")[2])

    @property
    def overused_memory(self) -> bool:
        return 0 < (self.request_memory_mib or 0) < (self.peak_memory_mib or 0)

    @property
    def fault(self) -> str:
        """What went wrong, in words that follow the job's id; "" if nothing has."""
        if self.state is JobState.FAILED:
            return (
                f"was killed by signal {self.signal}"
                if self.signal
                else f"exited with status {self.exit_code}"
            )
        verb = {JobState.HELD: "is held", JobState.REMOVED: "was removed"}.get(self.state)
        return f"{verb}: {(self.reason or 'no reason given').rstrip('.')}" if verb else ""


@dataclass(frozen=True, slots=True)
class DagCounts:
    """A DAG's nodes, by how far they have got. A sub-DAG is one node."""

    total: int
    done: int = 0
    failed: int = 0
    futile: int = 0
    """Those that will not run, because a node before them failed."""

    @property
    def to_do(self) -> int:
        return self.total - self.done - self.failed - self.futile
