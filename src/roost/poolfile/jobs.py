"""The table that sets the rules for jobs."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from roost.poolfile.fields import Account, Count, Distinct, Flag, Folded, Invalid, Mib, Span, Table, matching

SET_ON_SUBMIT_HOSTS = (
    *("cpus", "memory", "disk", "wall_time"),
    *("max_running_per_user", "blocked_users", "concurrency_limits"),
)
_Positive = Annotated[Count, Field(ge=1)]
_Size = Annotated[Mib, Field(ge=1, le=2**40)]
_LimitName = Annotated[
    str,
    Folded,
    # A count is the setting NAME_LIMIT, and HTCondor has two such settings of its own.
    matching(
        r"(?!(detected_cpus|arc_gahp_command)$)[a-z][a-z0-9_]{0,39}(\.[a-z][a-z0-9_]{0,39})?",
        "use letters, digits and underscores, with at most one dot, and no name that HTCondor uses",
    ),
]


def _whole_seconds(span: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= span <= timedelta(days=3650):
        raise ValueError('must be between "1s" and "3650d"')
    return timedelta(seconds=round(span.total_seconds()))


class _Bounds(Table):
    """A default and a maximum."""

    default: Any
    max: Any

    @model_validator(mode="after")
    def _default_is_allowed(self) -> Self:
        if self.default is not None and self.max is not None and self.default > self.max:
            raise Invalid(("default",), "is above `max`; lower it, or raise `max`")
        return self


class JobCores(_Bounds):
    """How many cores one job gets."""

    default: _Positive | None = None
    """For a job with no `request_cpus`."""
    max: _Positive | None = None
    """A job that asks for more is refused."""


class JobSize(_Bounds):
    """How much memory or disk one job gets."""

    default: _Size | None = None
    """For a job that does not say."""
    max: _Size | None = None
    """A job that asks for more is refused, and one that uses more is held."""


class JobTime(_Bounds):
    """How long one job may run before it is held."""

    default: Annotated[Span, AfterValidator(_whole_seconds)] | None = None
    """For a job with no `allowed_execute_duration`."""
    max: Annotated[Span, AfterValidator(_whole_seconds)] | None = None
    """A job that asks for more is refused, and one that runs longer is held."""


class JobRules(Table):
    """What every job is held to."""

    cpus: JobCores = Field(default_factory=JobCores)
    """Cores."""
    memory: JobSize = Field(default_factory=JobSize)
    """Memory."""
    disk: JobSize = Field(default_factory=JobSize)
    """Scratch space."""
    wall_time: JobTime = Field(default_factory=JobTime)
    """Running time on a node. DAGMan, and other jobs that run on the submit host, have no limit."""
    enforce_memory: Flag = False
    """Hold a job that uses more memory than it requested. It needs no root."""
    max_running_per_user: _Positive | None = None
    """The most jobs that one user runs at a time, from each submit host. The rest wait."""
    blocked_users: tuple[Account, ...] = ()
    """They cannot submit, and their waiting jobs are held until they leave this list."""
    concurrency_limits: Annotated[dict[_LimitName, Count], Distinct] = {}
    """Counts of licences and the like, by name. A job takes one with `concurrency_limits = NAME`."""
    close_black_holes: Flag = False
    """Close a node that fails jobs which succeed elsewhere, until `roost drain NODE --cancel`."""
    drain_for_wide_jobs: Flag = False
    """While a job is too wide for any gap, let a node empty for it. No job is evicted."""
