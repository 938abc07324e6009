"""The pool file's top level, and the rules that span its tables."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from roost.poolfile import hostrange
from roost.poolfile.fields import (
    Address,
    Distinct,
    FilePath,
    Folded,
    Invalid,
    Knobs,
    Name,
    Span,
    Table,
    Text,
    matching,
    nearest,
)
from roost.poolfile.gce import GceProvider
from roost.poolfile.grid import Grid
from roost.poolfile.group import Group, Role
from roost.poolfile.policy import Scheduling
from roost.poolfile.scaling import Limits, Scaling
from roost.poolfile.site import Filesystems, Users
from roost.poolfile.web import Web

SCHEMA_VERSION = 1
Series = Annotated[
    str,
    BeforeValidator(lambda value: str(value).strip(), json_schema_input_type=str | int),
    matching(r"\d{2}(\.(\d{1,2}|x))?", 'write a release series such as "25" or "24.0"'),
]


class HTCondor(Table):
    """Which HTCondor, and how it is set."""

    series: Series | None = None
    """The release series, such as `"25"`. By default the newest on offer."""
    repository: Text | None = None
    """Where hosts get their packages."""
    knobs: Knobs = {}
    """Raw HTCondor settings for every node, applied after roost's own."""
    collectors: tuple[Address, ...] = ()
    """The managers of a pool that already runs, in place of a manager group."""
    token_file: FilePath | None = None
    """With `collectors`: a file with the IDTOKEN that the controller uses. By default, your own tokens."""
    worker_token_file: FilePath | None = None
    """With `collectors`: a file with the advertise-only IDTOKEN that new nodes join with."""


class LocalProvider(Table):
    """Nodes as processes on this machine."""

    type: Annotated[Literal["local"], Folded]
    """The kind of provider."""
    port: Annotated[int, Field(ge=1024, le=65535, strict=True)] | None = None
    """The manager's port on loopback. By default a free one."""


def _provider_type(table: Any) -> str:
    if isinstance(table, Table):
        table = table.model_dump()
    keys = table.items() if isinstance(table, dict) else ()
    return next((f"<{str(value).strip().lower()}>" for key, value in keys if key.lower() == "type"), "")


AnyProvider = Annotated[
    Annotated[LocalProvider, Tag("<local>")] | Annotated[GceProvider, Tag("<gce>")],
    Discriminator(
        _provider_type, custom_error_type="provider", custom_error_message='needs type = "local" or "gce"'
    ),
]


def _within_host_limit(groups: Any) -> Any:
    """On the tables as written, since spelling out the ranges is what takes the time."""
    total = 0
    for name, group in groups.items() if isinstance(groups, dict) else ():
        for key, hosts in group.items() if isinstance(group, dict) else ():
            with suppress(ValueError, TypeError):  # The group's own check names such a fault.
                total += hostrange.count(hosts) if key.lower() == "hosts" else 0
            if total > hostrange.MAX_HOSTS_IN_FILE:
                raise Invalid((name, key), f"too many hosts; {hostrange.LIMITS}; check the ranges")
    return groups


class Pool(Table):
    """One HTCondor pool."""

    schema_version: Literal[1] = Field(alias="schema")
    """The version of this format."""
    name: Name
    """The pool's name."""
    tick: Span = timedelta(seconds=10)
    """The longest time between two looks by the controller."""
    state_dir: FilePath = Field(Path(".roost"), validate_default=True)
    """Where roost keeps secrets, records and local nodes."""
    htcondor: HTCondor = Field(default_factory=HTCondor)
    users: Users = Field(default_factory=Users)
    filesystems: Filesystems = Field(default_factory=Filesystems)
    web: Web = Field(default_factory=Web)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    limits: Limits = Field(default_factory=Limits)
    scaling: Scaling = Field(default_factory=Scaling)
    providers: Annotated[dict[Name, AnyProvider], Distinct] = {}
    groups: Annotated[dict[Name, Group], Distinct, BeforeValidator(_within_host_limit)] = {}
    grid: Grid | None = None

    @property
    def domain(self) -> str:
        """The domain of users' names and of tokens."""
        return self.users.domain or f"{self.name}.roost.internal"

    @property
    def local(self) -> bool:
        """Whether the manager is a process on this machine, which puts the whole pool on loopback."""
        return any(self.is_local(group) for group in self.with_role("manager"))

    def is_local(self, group: str) -> bool:
        return isinstance(self.providers.get(self.groups[group].provider or ""), LocalProvider)

    def with_role(self, role: Role) -> dict[str, Group]:
        return {name: group for name, group in self.groups.items() if role in group.roles}

    @property
    def elastic_groups(self) -> dict[str, Group]:
        return {name: group for name, group in self.groups.items() if group.elastic}

    @model_validator(mode="after")
    def _groups_have_a_source(self) -> Self:
        owners: dict[str, str] = {}
        fixed = 0
        for name, group in self.groups.items():
            if (fixed := fixed + group.fixed_nodes) > hostrange.MAX_HOSTS_IN_FILE:
                raise Invalid(("groups", name), f"too many hosts; {hostrange.LIMITS}; check each `size`")
            for host in group.hosts:
                if owners.setdefault(host, name) != name:
                    problem = f"{host} is in group {owners[host]} too; give it one group with several roles"
                    raise Invalid(("groups", name, "hosts"), problem)
            if group.provider is None:
                continue
            if group.provider not in self.providers:
                advice = nearest(group.provider, list(self.providers)) if self.providers else "add one"
                raise Invalid(
                    ("groups", name, "provider"), f"no [providers.{group.provider}] table; {advice}"
                )
            if self.is_local(name):
                _check_local(name, group)
            elif group.gce is None:
                raise Invalid(("groups", name, "gce"), 'is missing; add gce = { zones = ["us-central1-a"] }')
        return self

    @model_validator(mode="after")
    def _cost_limit_can_bind(self) -> Self:
        for name, group in self.elastic_groups.items() if self.limits.max_cost_per_hour is not None else ():
            for index, machine in enumerate(group.machines):
                if "price" not in machine.model_fields_set and not self.is_local(name):
                    problem = "is missing, so max_cost_per_hour could not count this machine; add it"
                    raise Invalid(("groups", name, "machines", index, "price"), problem)
        return self

    @model_validator(mode="after")
    def _is_one_pool(self) -> Self:
        if not timedelta(seconds=0.1) <= self.tick <= timedelta(minutes=10):
            raise Invalid(("tick",), 'must be between "0.1s" and "10m"')
        managed = bool(self.with_role("manager"))
        if self.htcondor.collectors:
            if managed:
                raise Invalid(("htcondor", "collectors"), "replaces a manager group; keep one of the two")
            return self
        if not self.groups and self.grid:
            return self  # Accounting from saved history needs no pool.
        for role in ("manager", "submit"):
            if not self.with_role(role):
                raise Invalid(("groups",), f"no group has the role `{role}`; add it to a group's roles")
        local = self.local
        for name in self.groups:
            if self.is_local(name) != local:
                problem = "a local pool listens on loopback only; make every group local, or none"
                raise Invalid(("groups", name), problem)
        if self.with_role("gateway") and self.grid is None:
            raise Invalid(("grid",), "is missing; a gateway needs a [grid] table")
        return self

    @model_validator(mode="after")
    def _suits_the_grid(self) -> Self:
        if self.grid and self.groups:
            speeds = {
                name: [group.benchmarks, *(host.benchmarks for host in group.overrides.values())]
                for name, group in self.with_role("execute").items()
            }
            self.grid.check_groups({name: list(filter(None, each)) for name, each in speeds.items()})
        return self


def _check_local(name: str, group: Group) -> None:
    if group.gce:
        raise Invalid(("groups", name, "gce"), "applies only to a `gce` provider; remove it")
    for index, machine in enumerate(group.machines):
        key = ("groups", name, "machines", index)
        if machine.cpus is None or machine.memory is None:
            raise Invalid(key, 'a local machine needs its size; add, say, cpus = 2, memory = "4GiB"')
        if isinstance(machine.price, dict):
            raise Invalid((*key, "price"), "a local machine has no region; write one number")
