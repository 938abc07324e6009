"""The tables of the pool file that only Slurm has."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from roost.poolfile import Group
from roost.poolfile.fields import Count, FilePath, Invalid, Span, Table, Text, matching

_SET_BY_ROOST = (
    *("array", "chdir", "dependency", "error", "export", "help", "hold", "input", "job-name", "nodes"),
    *("ntasks", "ntasks-per-node", "output", "parsable", "quiet", "requeue", "test-only", "usage"),
    *("version", "wait", "wrap"),
)
_SET_BY_A_KEY = {
    "time": "`time`",
    "time-min": "`time`",
    "cpus-per-task": "the machine's `cpus`",
    "clusters": "SLURM_CLUSTERS in the provider's `environment`",
}


def option_name(option: str) -> str:
    return option.removeprefix("--").partition("=")[0]


def _left_to_the_user(option: str) -> str:
    name = option_name(option)
    if name in _SET_BY_A_KEY:
        raise ValueError(f"--{name} cannot be given here; use {_SET_BY_A_KEY[name]}")
    if name in _SET_BY_ROOST:
        raise ValueError(f"--{name} would keep roost from running one node in each allocation; remove it")
    return option


_Trimmed = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)
_Word = Annotated[str, _Trimmed, matching(r"\w[\w.,@+-]{0,200}", "write the name as Slurm shows it")]
_Option = Annotated[
    Text,
    _Trimmed,
    matching(r"--[a-z][a-z-]*(=.*)?", "write each option in its long form, such as --constraint=avx2"),
    AfterValidator(_left_to_the_user),
]
# These end up in HTCondor's lists and in library search paths, where a space, comma or colon divides.
ClusterPath = Annotated[
    str, _Trimmed, matching(r"~?/[\w@+=./-]{1,200}", "write a path from / or ~/, with no space or $ in it")
]


class SlurmLogin(Table):
    """How to reach a login node. `~/.ssh/config` applies too."""

    host: Annotated[str, _Trimmed, matching(r"\w[\w.:-]{0,252}", "write a host name, or an alias of ssh's")]
    """The login node."""
    user: Annotated[str, _Trimmed, matching(r"\w[\w.@-]{0,63}", "write the name of an account")] | None = None
    """The account on the cluster. It needs no rights but to submit jobs."""
    config: FilePath | None = None
    """A file that ssh reads in place of `~/.ssh/config`, for a port, a key or a jump host."""


class SlurmRequest(Table):
    """What each of a group's allocations asks Slurm for."""

    partition: _Word | None = None
    """By default the cluster's own default. Several may be given, with commas."""
    account: _Word | None = None
    """The account to charge."""
    qos: _Word | None = None
    """The quality of service."""
    time: Span = timedelta(hours=4)
    """The time limit of each allocation, rounded up to whole minutes."""
    options: tuple[_Option, ...] = ()
    """More options for `sbatch`. One for memory or GPUs replaces roost's own."""
    max_pending: Annotated[Count, Field(ge=1)] = 200
    """The most allocations of this group that wait in Slurm's queue at once."""
    overflow_after: Span | None = None
    """Once an allocation has waited this long, other groups may take the jobs. By default, never."""
    join_timeout: Span | None = None
    """From Slurm's grant until the node must have joined. By default `scaling.join_timeout`."""
    scratch: ClusterPath | None = None
    """Where a node keeps its jobs' files. By default the allocation's `$TMPDIR`, or else `/tmp`."""

    @property
    def minutes(self) -> int:
        return -(-self.time // timedelta(minutes=1))

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not timedelta(minutes=1) <= self.time <= timedelta(days=365):
            raise Invalid(("time",), 'must be between "1m" and "365d"')
        for name in map(option_name, self.options):
            if name in ("partition", "account", "qos") and getattr(self, name):
                raise Invalid(("options",), f"--{name} is given by the key `{name}` too; keep one")
        return self


def request_of(group: Group) -> SlurmRequest:
    table = group.provider_tables.get("slurm")
    return table if isinstance(table, SlurmRequest) else SlurmRequest()
