"""What the controller is to do, and what it cannot do. Each part carries its reason."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from roost.model.job_sample import JobSample
from roost.model.pool_view import Node, Shape
from roost.model.protocols import SCALE_IN
from roost.model.snapshot import Cause, Memory
from roost.model.spending import Balance
from roost.model.supply import Instance, Offering

__all__ = ["Cause", "Closure", "Launch", "Plan", "Proof", "Removal", "Reopening", "Shortfall"]


@dataclass(frozen=True, slots=True)
class Launch:
    """New machines of one offering to ask a provider for."""

    offering: Offering
    count: int
    reason: str
    ids: tuple[str, ...] = ()
    """Set when this repeats a call whose outcome is unknown."""


class Proof(StrEnum):
    """What must show that a machine is empty before it is deleted."""

    NONE = "none"
    """The provider says that it does not run."""
    SCHEDDS = "schedds"
    """No schedd has a job on it. For a machine that has no ad, or is drained already."""
    DRAIN = "drain"
    """The node accepts a checked drain, and no schedd has a job on it."""
    WAIVED = "waived"
    """Nothing: a hard cap on spending is reached, and its jobs go back to the queue."""


@dataclass(frozen=True, slots=True)
class Removal:
    """One machine to delete, and what must first show that it is empty."""

    provider: str
    instance: Instance
    node: Node | None
    proof: Proof
    reason: str


@dataclass(frozen=True, slots=True)
class Closure:
    """A node that is to finish its jobs and take no more."""

    node: Node
    reason: str
    label: str = SCALE_IN
    """The reason that the node itself shows for its drain."""


@dataclass(frozen=True, slots=True)
class Reopening:
    """One of the controller's own drains, cancelled."""

    node: Node
    reason: str


@dataclass(frozen=True, slots=True)
class Shortfall:
    """Jobs of one shape for which there is no room, and none on its way."""

    queue: str
    shape: Shape
    jobs: int
    cause: Cause
    detail: str

    @property
    def sample(self) -> JobSample:
        return self.shape.sample if self.jobs >= self.shape.count else self.shape.sample.last(self.jobs)


@dataclass(frozen=True, slots=True)
class Plan:
    """All that one tick decides."""

    launches: tuple[Launch, ...] = ()
    removals: tuple[Removal, ...] = ()
    reopenings: tuple[Reopening, ...] = ()
    shortfalls: tuple[Shortfall, ...] = ()
    holds: tuple[str, ...] = ()
    """What is being left undone, and why."""
    memory: Memory = field(default_factory=Memory)
    """The snapshot's memory, brought up to date. The new launches are not in it yet."""
    packing_order: tuple[Offering, ...] = ()
    """Each new node. Filling them in this order again, while they boot, gives the same packing."""
    due: float = math.inf
    """When a timer next runs out. Until then, the same world gives the same plan."""
    closures: tuple[Closure, ...] = ()
    balances: tuple[Balance, ...] = ()
    """Of the budgets that the pool file sets."""
    asked_by: tuple[str, ...] = ()
    """For each of `packing_order`: its `Record.asked_by`."""

    @property
    def acts(self) -> bool:
        return bool(self.launches or self.removals or self.reopenings or self.closures)

    def shortfall_totals(self) -> list[tuple[int, Cause, str]]:
        """Jobs, cause and detail, summed over shapes, with the most jobs first."""
        totals: dict[tuple[Cause, str], int] = {}
        for each in self.shortfalls:
            totals[each.cause, each.detail] = totals.get((each.cause, each.detail), 0) + each.jobs
        return sorted(((jobs, *why) for why, jobs in totals.items()), key=lambda row: -row[0])

    def shortfall_json(self) -> list[dict[str, Any]]:
        """The totals in their public form, each with a sample of its jobs."""
        samples: dict[tuple[Cause, str], list[JobSample]] = {}
        for each in self.shortfalls:
            samples.setdefault((each.cause, each.detail), []).append(each.sample)
        return [
            {
                "jobs": jobs,
                "cause": cause.value,
                "detail": detail,
                **JobSample.of(samples[cause, detail]).as_json(),
            }
            for jobs, cause, detail in self.shortfall_totals()
        ]

    def as_json(self) -> dict[str, Any]:
        """The public form."""
        return {
            "launch": [
                {
                    "group": each.offering.group,
                    "machine": each.offering.machine,
                    "zone": each.offering.zone,
                    "count": each.count,
                    "reason": each.reason,
                }
                for each in self.launches
            ],
            "remove": [{"node": each.instance.id, "reason": each.reason} for each in self.removals],
            "reopen": [{"node": each.node.name, "reason": each.reason} for each in self.reopenings],
            "close": [{"node": each.node.name, "reason": each.reason} for each in self.closures],
            "shortfall": self.shortfall_json(),
            "hold": list(self.holds),
        }
