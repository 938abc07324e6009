"""A group of nodes, and the machines that it is made of."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from roost.poolfile import hostrange
from roost.poolfile.fields import (
    Amount,
    Attributes,
    Count,
    Distinct,
    Flag,
    Folded,
    HostName,
    Invalid,
    Knobs,
    Mib,
    Name,
    Span,
    Table,
    Text,
    matching,
)
from roost.poolfile.grid import Benchmarks
from roost.poolfile.named_files import TextFile, TextFiles
from roost.poolfile.policy import Desktop
from roost.poolfile.scaling import DEFAULT_IDLE_TIMEOUT, Size
from roost.poolfile.site import HostOverride, Ssh

Role = Literal["manager", "submit", "execute", "gateway"]

# HTCondor or roost fills these in; a second value would make the scaler and the node disagree.
_RESERVED = re.compile(
    r"roost.*|my|target|name|machine|mytype|myaddress|cpus|memory|disk|gpus|state|activity|start|rank"
    r"|requirements|partitionable|true|false|undefined|error|is|isnt|parent",
    re.IGNORECASE,
)
_Directory = Annotated[
    str,
    AfterValidator(lambda path: path.strip().rstrip("/")),
    matching(r"(/(?!\.\.?(/|$))[\w.+-]+){1,30}", "write a whole path such as /scratch/condor, with no space"),
]
_LARGEST_CHECK_BYTES = 64 * 1024
"""It is handed to the node's shell as one argument."""
_FOR_EXECUTE_NODES = ("cvmfs", "apptainer", "health_check", "owners", "gpu_jobs_only", "scratch")
_DETAIL_OF = {
    "guest_grace": ("owners",),
    **dict.fromkeys(("health_check_every", "health_check_timeout"), ("health_check", "cvmfs", "apptainer")),
}


def _with_implied_roles(roles: tuple[Role, ...]) -> tuple[Role, ...]:
    """A gateway routes into a schedd on its own host."""
    return (*roles, "submit") if "gateway" in roles and "submit" not in roles else roles


class Gpu(Table):
    """What a machine's GPUs are, so that jobs that ask for a kind of GPU can start the right node."""

    name: Text | None = None
    """As `condor_gpu_discovery` reports DeviceName."""
    capability: Amount | None = None
    """The CUDA compute capability, for `gpus_minimum_capability`."""
    memory: Mib | None = None
    """The memory of one GPU, for `gpus_minimum_memory`."""


class Machine(Table):
    """A kind of machine, and what it offers to jobs."""

    type: Annotated[
        str,
        Folded,
        matching(r"[a-z0-9][a-z0-9._-]{0,62}(-\*)?", "use letters, digits and hyphens; a family ends in -*"),
    ]
    """The provider's name for it; for a local provider, any name. `n2-*` stands for a cloud's family."""
    cpus: Annotated[Count, Field(ge=1, le=100_000)] | None = None
    """Cores. Needed for a local provider; otherwise looked up."""
    memory: Annotated[Mib, Field(ge=1)] | None = None
    """Memory. Needed for a local provider; otherwise looked up."""
    disk: Annotated[Mib, Field(ge=1)] | None = None
    """Scratch space. By default what is free on the machine's disk."""
    gpus: Annotated[Count, Field(le=64)] | None = None
    """The number of GPUs."""
    gpu: Gpu | None = None
    """What those GPUs are."""
    price: Amount | dict[Text, Amount] | None = None
    """Per hour: a number, or a table by region. A cloud's is otherwise looked up, in US dollars."""

    @property
    def is_family(self) -> bool:
        return self.type.endswith("*")

    def stands_for(self, machine_type: str) -> bool:
        return machine_type.startswith(self.type[:-1]) if self.is_family else machine_type == self.type

    def price_in(self, region: str) -> float | None:
        """A region that the table leaves out counts as its dearest, so that a cap on cost errs low."""
        if isinstance(self.price, dict):
            return self.price.get(region, max(self.price.values(), default=None))
        return self.price

    @model_validator(mode="after")
    def _family_has_no_one_size(self) -> Self:
        for key in ("cpus", "memory", "price") if self.is_family else ():
            if getattr(self, key) is not None:
                raise Invalid((key,), f"differs among the types of {self.type}; remove it, or name one type")
        return self


class Group(Table):
    """Nodes that have the same roles and come from the same place."""

    roles: Annotated[
        tuple[Annotated[Role, Folded], ...],
        BeforeValidator(lambda roles: [roles] if isinstance(roles, str) else roles),
        Field(min_length=1),
        AfterValidator(_with_implied_roles),
    ]
    """What each node does: `manager`, `submit`, `execute`, `gateway`."""
    hosts: Annotated[tuple[str, ...], AfterValidator(hostrange.expand)] = ()
    """Machines that you already have. `lab[01-40]` and `n[1,3,7-9]` are ranges; `[]` if they only `join`."""
    provider: Name | None = None
    """The provider that makes this group's machines, in place of `hosts`."""
    machines: tuple[Machine, ...] = ()
    """The kinds of machine that the provider may make."""
    size: Size | None = None
    """The number of nodes. Needed for an elastic group; other groups of a provider have one node."""
    idle_timeout: Span = DEFAULT_IDLE_TIMEOUT
    """How long an elastic node may stand empty."""
    attributes: Attributes = {}
    """What the nodes advertise, for jobs to ask for. Text stays text; use `knobs` for an expression."""
    config: TextFiles = ()
    """Files of HTCondor configuration for this group, applied word for word after the pool's settings."""
    knobs: Knobs = {}
    """Raw HTCondor settings for this group, applied after the pool's and after `config`."""
    policy: Annotated[Literal["dedicated", "desktop"], Folded] = "dedicated"
    """`desktop` runs jobs only while the machine's owner is away."""
    desktop: Desktop | None = None
    """The times of the desktop policy."""
    owners: tuple[
        Annotated[str, matching(r"\w[\w.-]{0,200}", "write an accounting group or a user")], ...
    ] = ()
    """Accounting groups or users whose jobs go first here. Everyone else is a guest."""
    guest_grace: Span = timedelta(hours=1)
    """How long a guest's job may run before an owner's job can evict it."""
    gpu_jobs_only: Flag = False
    """Take only jobs that ask for a GPU."""
    scratch: _Directory | None = None
    """A directory on each node's own disk, below which jobs run. What is in it already is left alone."""
    health_check: TextFile | None = None
    """A script that each node runs. While it fails or hangs, the node takes no jobs and says why."""
    health_check_every: Span = timedelta(minutes=1)
    """The time between two runs of `health_check`, and of the check of `cvmfs` and `apptainer`."""
    health_check_timeout: Span = timedelta(seconds=30)
    """How long each of those may take."""
    cvmfs: tuple[HostName, ...] = ()
    """The CVMFS repositories that the nodes have. Grid jobs keep off a node that cannot read one."""
    apptainer: Flag = False
    """The nodes have Apptainer. Grid jobs keep off a node where it does not run."""
    benchmarks: Benchmarks | None = None
    """The speed of these nodes, for grid accounting."""
    ssh: Ssh | None = None
    """How to reach `hosts`."""
    overrides: Annotated[dict[HostName, HostOverride], Distinct] = {}
    """Settings for single hosts."""

    @property
    def elastic(self) -> bool:
        return self.provider is not None and set(self.roles) == {"execute"}

    @property
    def bounds(self) -> Size:
        """The fewest and most nodes, whichever way the group gets them."""
        fixed = len(self.hosts) or 1
        return self.size or Size(min=fixed, max=fixed)

    def refuse_gpu_rule_without_gpus(self) -> None:
        """For a provider whose machines have only the GPUs that the pool file declares."""
        if self.gpu_jobs_only and not all(machine.gpus for machine in self.machines):
            raise Invalid(("gpu_jobs_only",), "would leave a machine with no job; give each its `gpus`")

    def machine(self, machine_type: str) -> Machine | None:
        """The entry that names this type, or else the narrowest family that holds it."""
        entries = (machine for machine in self.machines if machine.stands_for(machine_type))
        return max(entries, key=lambda machine: (not machine.is_family, len(machine.type)), default=None)

    @property
    def provider_tables(self) -> dict[str, Table]:
        """The settings that it has for a kind of provider, by the kind's name. `pool_model` adds the keys."""
        added = type(self).model_fields.keys() - Group.model_fields.keys()
        return {kind: table for kind in sorted(added) if (table := getattr(self, kind))}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        listed = "hosts" in self.model_fields_set
        if listed == (self.provider is not None):
            raise Invalid((), "needs either `hosts` or `provider`, and not both")
        source, misplaced = (
            ("provider", ("machines", "size", *self.provider_tables))
            if listed
            else ("hosts", ("ssh", "overrides"))
        )
        for key in misplaced:
            if getattr(self, key):
                raise Invalid((key,), f"applies only to a group with `{source}`; remove it")
        if self.elastic and self.size is None:
            raise Invalid(("size",), "an elastic group needs a ceiling; add size = { max = 10 }")
        if "idle_timeout" in self.model_fields_set and not self.elastic:
            raise Invalid(
                ("idle_timeout",), "applies only to an execute-only group with a provider; remove it"
            )
        if self.provider and "execute" in self.roles and not self.machines:
            raise Invalid(("machines",), 'is missing; add machines = [{ type = "..." }]')
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        types = [machine.type for machine in self.machines]
        if len(set(types)) < len(types):
            raise Invalid(("machines",), "lists a type twice; keep one, or use a second group")
        if not self.elastic and any(machine.is_family for machine in self.machines):
            raise Invalid(("machines",), "only an elastic group chooses among a family; name one type")
        if self.desktop and self.policy != "desktop":
            raise Invalid(("desktop",), 'has no effect without policy = "desktop"; add that, or remove it')
        if stranger := next(iter(self.overrides.keys() - set(self.hosts)), None):
            raise Invalid(("overrides", stranger), "is not among this group's hosts; add it there")
        for name in (*self.attributes, *(n for host in self.overrides.values() for n in host.attributes)):
            if _RESERVED.fullmatch(name):
                raise Invalid(("attributes", name), "is set by HTCondor or roost; choose another name")
        return self

    @model_validator(mode="after")
    def _node_policies_can_bind(self) -> Self:
        for key in _FOR_EXECUTE_NODES:
            if getattr(self, key) and "execute" not in self.roles:
                raise Invalid((key,), "applies only to a group with the role `execute`; remove it")
        for key, mains in _DETAIL_OF.items():
            if key in self.model_fields_set and not any(getattr(self, main) for main in mains):
                raise Invalid((key,), f"has no effect without `{mains[0]}`; add that, or remove it")
        for key in ("health_check_every", "health_check_timeout"):
            if not timedelta(seconds=1) <= getattr(self, key) <= timedelta(days=1):
                raise Invalid((key,), 'must be between "1s" and "1d"')
        if self.guest_grace > timedelta(days=365):
            raise Invalid(("guest_grace",), 'must be at most "365d"')
        if self.health_check and not self.health_check.text.strip():
            raise Invalid(("health_check",), f"{self.health_check.path} is empty, so every node would pass")
        if self.health_check and len(self.health_check.text.encode()) > _LARGEST_CHECK_BYTES:
            problem = (
                f"is larger than {_LARGEST_CHECK_BYTES // 1024} KiB; have it call a program on the nodes"
            )
            raise Invalid(("health_check",), problem)
        return self
