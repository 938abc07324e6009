"""What providers sell and what they say exists."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from roost.model.lifetime import Lifetime
from roost.model.resources import Resources


def offering_key(group: str, machine: str, zone: str) -> str:
    return f"{group}/{machine}/{zone}"


class QueueTerms(NamedTuple):
    """How a group uses a provider that grants machines only after a wait."""

    most: int
    """How many of the group's machines may be queued at once."""
    overflow_s: float | None = None
    """Once one has waited this long, other groups may take the jobs."""


@dataclass(frozen=True, slots=True)
class Offering:
    """A group, a machine type and a zone, with a price."""

    provider: str
    group: str
    machine: str
    zone: str
    resources: Resources
    cost_per_hour: float | None
    """None where the price is unknown. Such a machine passes no cost limit, and is otherwise bought last."""
    config: str = ""
    """A digest of all that a new node would be given; a node with another one is outdated."""
    quota_use: Mapping[str, float] = field(default_factory=dict, hash=False)
    """What one machine takes of each quota, by `Quota.key`."""
    platform: Mapping[str, str | int | bool] = field(default_factory=dict, hash=False)
    """What the provider knows that a node will advertise, such as Arch and OpSysAndVer."""
    why_unpriced: str = field(default="", compare=False)
    waste: float = field(default=0.0, compare=False)
    """The hours expected to be lost with machines that are taken away, for each hour of finished work."""
    queue: QueueTerms | None = None
    """None where a machine is made at once, or not at all."""
    join_s: float | None = None
    """How long a machine may take to join once it is granted. By default `scaling.join_timeout`."""
    lifetime: Lifetime | None = None

    @property
    def known_cost(self) -> float:
        """What one machine adds to a sum of the known prices."""
        return self.cost_per_hour or 0.0

    @property
    def cost_of_work(self) -> float:
        """Of an hour of finished work. Offerings are ranked by this; limits and bills count the price."""
        return math.inf if self.cost_per_hour is None else self.cost_per_hour * (1 + self.waste)

    @property
    def key(self) -> str:
        return offering_key(self.group, self.machine, self.zone)


class InstanceState(StrEnum):
    QUEUED = "queued"
    """Asked for, and not yet granted; `reason` says why. It costs nothing so far."""
    STARTING = "starting"
    RUNNING = "running"
    STOPPED = "stopped"
    """Preempted, crashed or shut down. Nothing runs on it, and it is ours to delete."""
    FAILED = "failed"
    """Never made; `failure` says why. It must still be withdrawn with `delete`."""
    DELETING = "deleting"


ALIVE = frozenset({InstanceState.QUEUED, InstanceState.STARTING, InstanceState.RUNNING})
"""Jobs may run on these: a queued machine may have been granted since it was listed."""


class FailureKind(StrEnum):
    STOCK_OUT = "stock-out"
    QUOTA = "quota"
    BOOT = "boot"
    """The machine was made, and stopped itself because it could not become a node."""
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a provider could not make a machine, or why one that has stopped did not boot."""

    kind: FailureKind
    detail: str
    quota: str | None = None
    """The `Quota.key` that ran out, where known."""


@dataclass(frozen=True, slots=True)
class Instance:
    """One machine of an elastic group. Its id is the node id, and the first label of its host name."""

    id: str
    group: str
    machine: str
    zone: str
    state: InstanceState
    config: str = ""
    created: float | None = None
    """When it was granted, or until then when it was asked for."""
    failure: Failure | None = None
    halted: bool = False
    """For one that is being deleted: it has stopped already, or was never made."""
    reason: str = ""
    """Why it is queued or has stopped, in the provider's words."""

    @property
    def offering(self) -> str:
        return offering_key(self.group, self.machine, self.zone)

    @property
    def boot_failure(self) -> str:
        """Its last lines, if it said why it did not boot."""
        return self.failure.detail if self.failure and self.failure.kind is FailureKind.BOOT else ""


@dataclass(frozen=True, slots=True)
class Quota:
    """A provider's ceiling. `used` includes every instance that the provider lists, made or not yet."""

    region: str
    metric: str
    limit: float
    used: float

    @property
    def key(self) -> str:
        return f"{self.region}/{self.metric}"
