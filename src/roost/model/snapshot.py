"""All that one decision rests on: what HTCondor says, what the providers say, and what we remember."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from roost.model.pool_view import PoolView, Unavailable
from roost.model.spending import Spending
from roost.model.supply import Instance, Offering, Quota


class Cause(StrEnum):
    """Why jobs are not served."""

    NO_MATCH = "no-match"
    """No node and no machine type can run them."""
    BUSY = "busy"
    """Only nodes that cannot be added to match them, and those are full or closed."""
    DEFERRED = "deferred"
    """Their node is launched 3 minutes before they are due; 20 s on a local pool."""
    PATIENCE = "patience"
    """They wait on purpose, to save money."""
    JUST_SUBMITTED = "just-submitted"
    """They wait a moment for a turn on a busy node."""
    MAX_JOBS_RUNNING = "max-jobs-running"
    """Their submit host runs as many jobs as it may."""
    MAX_RUNNING_PER_USER = "max-running-per-user"
    """Their user is at `jobs.max_running_per_user`."""
    JOB_POLICY = "job-policy"
    """A limit in `[jobs]` holds them back."""
    CONCURRENCY_LIMIT = "concurrency-limit"
    """A licence count or the like is used up."""
    GROUP_SIZE = "group-size"
    """Their group is at `size.max`."""
    OVERRIDE = "override"
    """`roost scale` has fixed or paused their group."""
    MAX_CPUS = "max-cpus"
    """The pool is at `limits.max_cpus`, booting nodes included."""
    MAX_COST = "max-cost-per-hour"
    """The pool is at `limits.max_cost_per_hour`, booting nodes included."""
    BUDGET = "budget"
    """A daily or monthly budget allows no more."""
    QUOTA = "quota"
    """The provider's quota is used up."""
    STOCK_OUT = "stock-out"
    """The provider has no such machine now."""
    QUEUE_FULL = "queue-full"
    """Their group has as many machines queued at its provider as it may."""
    PROVIDER = "provider"
    """The provider refuses, or does not answer."""
    NOT_JOINING = "not-joining"
    """New nodes have failed to join."""
    UNCLAIMED = "unclaimed"
    """Nodes that were bought for them did no work."""
    FAILING = "failing"
    """They fail as soon as they start."""
    UNPROVED = "unproved"
    """One node is proving a new configuration."""
    HOLD = "hold"
    """The controller is holding back, since something is not known."""


class Phase(StrEnum):
    """Where an elastic node is in its life."""

    INTENDED = "intended"
    """Recorded, but the provider may never have heard of it."""
    REQUESTED = "requested"
    """The provider accepted it, and does not list it yet."""
    QUEUED = "queued"
    """The provider lists it, and has yet to grant it."""
    BOOTING = "booting"
    IDLE = "idle"
    WANTED = "wanted"
    """Empty, and waiting jobs should be about to start on it."""
    BUSY = "busy"
    SILENT = "silent"
    """It had joined, its machine runs, and its ad is gone."""
    LEAVING = "leaving"


class Record(NamedTuple):
    """What we remember of one elastic node."""

    group: str
    offering: str
    cpus: int
    cost_per_hour: float
    """Kept here, so that the node still counts when its machine type leaves the pool file."""
    launched: float
    """For one that was queued, this starts again when it is granted."""
    phase: Phase
    since: float
    """When it entered this phase."""
    jobs_started: int = 0
    """As its ad last said. A rise shows work that began and ended between two looks."""
    asked_by: str = ""
    """The shape that it was bought for, until it has worked or been counted against that shape."""

    @property
    def worked(self) -> bool:
        return self.jobs_started > 0


class Rest(NamedTuple):
    """Something that failed, and is left alone for a while."""

    group: str
    cause: Cause
    detail: str
    since: float
    until: float
    strikes: int


EVERY_GROUP = "*"
"""In `Memory.proved`, stands for the groups of a pool that ran before proofs were kept."""


@dataclass(frozen=True, slots=True)
class Memory:
    """What one tick leaves for the next. Without it the scaler is slower to act, and harms no job."""

    records: Mapping[str, Record] = field(default_factory=dict)
    """By node id, in the order of launch."""
    rests: Mapping[str, Rest] = field(default_factory=dict)
    proved: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By group: the offerings, each with its digest, that may be bought in numbers."""
    spending: Spending | None = None
    """None before the first tick, or if it is lost."""
    spending_lost: bool = False
    """There was a reading, and no copy of it can be read."""


class Override(NamedTuple):
    """What `roost scale` last said of a group. With neither `nodes` nor `paused`, that was `auto`."""

    nodes: int | None = None
    paused: bool = False
    at: float = 0.0

    def __str__(self) -> str:
        return "pause" if self.paused else "auto" if self.nodes is None else str(self.nodes)


@dataclass(frozen=True, slots=True)
class Supply:
    """One provider's offerings, machines and quotas, as it reported them on this tick."""

    offerings: Sequence[Offering] = ()
    instances: Sequence[Instance] = ()
    quotas: Sequence[Quota] = ()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The planner's whole input for one tick."""

    now: float
    view: PoolView | Unavailable
    supplies: Mapping[str, Supply | Unavailable] = field(default_factory=dict)
    """By the provider's name."""
    memory: Memory = field(default_factory=Memory)
    overrides: Mapping[str, Override] = field(default_factory=dict)
    standstill: str | None = None
    """A reason to touch nothing, such as a second negotiator."""
    no_launch: str | None = None
    """A reason to start nothing, such as a full disk."""

    @property
    def offerings(self) -> list[Offering]:
        return [each for supply in self._answers for each in supply.offerings]

    @property
    def instances(self) -> list[Instance]:
        return [each for supply in self._answers for each in supply.instances]

    @property
    def quotas(self) -> list[Quota]:
        return [each for supply in self._answers for each in supply.quotas]

    @property
    def _answers(self) -> list[Supply]:
        return [supply for supply in self.supplies.values() if isinstance(supply, Supply)]
