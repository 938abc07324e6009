"""What HTCondor says: the nodes, the queues, and which waiting jobs match which machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from roost.model.false_starts import FalseStarts
from roost.model.job_limits import JobLimits
from roost.model.job_outcome import JobOutcome
from roost.model.job_sample import JobSample
from roost.model.patience import Patience, Queued, Sweep, SweepRun
from roost.model.resources import Resources


@dataclass(frozen=True, slots=True)
class Unavailable:
    """A failed query. It is never the same as an empty answer."""

    reason: str


class NodeState(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    DRAINING = "draining"
    OWNER = "owner"
    CLOSED = "closed"


UNCHECKED = "its checks have not run yet"
"""Why a node that has checks is closed for its first moments."""


class Claim(NamedTuple):
    """A part of a node that one user holds."""

    user: str
    resources: Resources
    since: float
    ranked: bool = False
    """Whether the node prefers it to others, as it does an owner's."""


@dataclass(frozen=True, slots=True)
class Node:
    """One startd, as it last described itself."""

    name: str
    """The node id where there is one, else the host name."""
    total: Resources
    free: Resources
    state: NodeState
    kind: str
    """Nodes of one kind match the same jobs. It is a key of `Shape.fits`."""
    id: str | None = None
    """The id that we stamped into the ad. Two ads can claim the same one."""
    group: str | None = None
    claims: tuple[Claim, ...] = ()
    heard: float = 0.0
    jobs_started: int = 0
    """Since the node started. Short jobs can come and go between two ads, and show only here."""
    drain_reason: str = ""
    drain_id: str = ""
    slot: str = ""
    """The ad's name, by which HTCondor's tools find the node."""
    broken: str = ""
    """The startd's own reason, if none of its slots can run a job. It still advertises their cores."""
    idle_claims: Resources = Resources()  # noqa: RUF009 (a tuple)
    """What its claims hold without running a job. Read only while jobs wait."""
    started: float = 0.0
    """When its startd did, by the node's own clock."""
    closed: str = ""
    """The fault for which it takes no jobs, such as a failed check."""
    drain_began: float = 0.0
    drain_ended: float = 0.0
    """Of the last drain that did, by the node's own clock."""

    @property
    def host(self) -> str:
        """As jobs' records name it."""
        return self.slot.rpartition("@")[2].lower()


class DaemonFault(NamedTuple):
    """A daemon that crashes, offers nothing or cannot be reached."""

    node: str
    """As `Node.name`."""
    daemon: str
    problem: str
    cause: str
    """The daemon's own error, where its log has one."""
    group: str | None = None

    def __str__(self) -> str:
        return f"its {self.daemon} {self.problem}: {self.cause}"


@dataclass(frozen=True, slots=True)
class Shape:
    """Waiting jobs of one user in one queue that ask for the same thing."""

    user: str
    count: int
    """Includes jobs that a factory has yet to materialize."""
    request: Resources
    """As the user asked, for messages."""
    fits: Mapping[str, Resources]
    """For each `Offering.key` and `Node.kind` whose empty machine would run such a job: what the job
    takes there, after HTCondor's rounding."""
    mismatch: str = ""
    """Why no offering would, where none does."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """What each job takes of each concurrency limit."""
    not_before: float = 0.0
    """When a deferred job first wants a machine."""
    patience: Patience | None = None
    """Of jobs that may wait to save money."""
    needs: str = ""
    """A digest of its requirements and of all that they and the nodes' policies read from it."""
    false_starts: FalseStarts | None = None
    account: str = ""
    """The name under which the negotiator charges it, where that is not `user`."""
    queued: Queued = ()
    """Known of patient jobs, and of all jobs in a short queue."""
    sample: JobSample = field(default_factory=JobSample)


@dataclass(frozen=True, slots=True)
class Queue:
    """One schedd."""

    name: str
    shapes: tuple[Shape, ...] = ()
    idle: int = 0
    running: int = 0
    held: int = 0
    max_running: int = 10_000
    runs: Mapping[Sweep, Sequence[SweepRun]] = field(default_factory=dict)
    """Of the sweeps that have patient jobs waiting: those that run, and those that ended lately."""
    limits: JobLimits = field(default_factory=JobLimits)
    running_by_user: Mapping[str, int] = field(default_factory=dict)
    """Read only where `limits` caps it."""


@dataclass(frozen=True, slots=True)
class ConcurrencyLimit:
    """How many of a licence or the like there are, and how many are in use."""

    limit: float
    used: float


class Standing(NamedTuple):
    """What the negotiator holds against one account."""

    priority: float
    """An account with twice this gets half the cores."""
    cpus: float


@dataclass(frozen=True, slots=True)
class PoolView:
    """The nodes and queues of a pool at one moment, as HTCondor reports them."""

    nodes: tuple[Node, ...] = ()
    queues: tuple[Queue, ...] = ()
    silent_queues: Mapping[str, Unavailable] = field(default_factory=dict)
    """Schedds that should have answered and did not, by name."""
    collector_started: float = 0.0
    """A collector that has just started has not heard from everyone yet."""
    negotiators: tuple[str, ...] = ()
    """The hosts whose negotiator is advertised."""
    limits: Mapping[str, ConcurrencyLimit] = field(default_factory=dict)
    """The concurrency limits that waiting jobs name."""
    standings: Mapping[str, Standing] = field(default_factory=dict)
    """By account. Read only while the jobs of several wait."""
    outcomes: Sequence[JobOutcome] | None = None
    """Read only by the controller of a pool that closes black holes."""
