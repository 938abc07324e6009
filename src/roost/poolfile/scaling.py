"""The tables that bound and tune the scaler."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from roost.poolfile.fields import Amount, Count, Invalid, Span, Table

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
    """Ceilings on what elastic groups use together. Lowering one never stops a job."""

    max_cpus: Count | None = None
    """Cores, booting nodes included."""
    max_cost_per_hour: Amount | None = None
    """In the currency of the machines' prices."""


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
