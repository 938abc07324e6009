"""The tables that bound and tune the scaler."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from roost.poolfile.fields import Amount, Count, Folded, Invalid, Span, Table

DEFAULT_IDLE_TIMEOUT = timedelta(seconds=30)


class Size(Table):
    """How many nodes a group may have."""

    min: Count = 0
    """Kept even when no job waits."""
    max: Count
    """Never passed, booting nodes included."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise Invalid(("min",), f"{self.min} is more than max = {self.max}; lower it, or raise max")
        return self


class Limits(Table):
    """Ceilings on what elastic groups use together. Only `over_budget = "evict"` ever stops a job."""

    max_cpus: Count | None = None
    """Cores, booting nodes included."""
    max_cost_per_hour: Amount | None = None
    """In the currency of the machines' prices."""
    max_cost_per_day: Amount | None = None
    """What elastic machines may cost in one UTC day. Egress, NAT and standing hosts are not counted."""
    max_cost_per_month: Amount | None = None
    """The same for one UTC month."""
    over_budget: Annotated[Literal["finish", "evict"], Folded] = "finish"
    """Once either is spent, `finish` lets running jobs end; `evict` stops them, which makes it a hard cap."""

    @property
    def budgets(self) -> dict[str, float]:
        """The daily and monthly limits that are set, by key."""
        given = {"max_cost_per_day": self.max_cost_per_day, "max_cost_per_month": self.max_cost_per_month}
        return {key: amount for key, amount in given.items() if amount is not None}

    @property
    def on_cost(self) -> bool:
        """Whether any limit needs the machines' prices."""
        return self.max_cost_per_hour is not None or bool(self.budgets)


class Scaling(Table):
    """How long jobs may wait, and the scaler's guards."""

    patience: Span = timedelta(0)
    """How long a job may wait to save money. A job's own `+RoostPatience`, in seconds, overrides it."""
    join_timeout: Span = timedelta(minutes=10)
    """A machine that has not joined the pool by then is deleted."""
    claim_timeout: Span = timedelta(minutes=5)
    """If the jobs that a node is kept for have not started on it by then, buying for them backs off."""
    max_removals: Annotated[Count, Field(ge=1)] = 200
    """The most running nodes that one tick removes."""
    unattended_timeout: Span = timedelta(hours=1)
    """An elastic node that stays idle this long past its `idle_timeout` stops itself, controller or not."""
