"""The pool file's top level, and the rules that span its tables."""

import functools
import operator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, create_model, model_validator

from roost.poolfile import hostrange
from roost.poolfile.fields import (
    Address,
    Distinct,
    FilePath,
    Invalid,
    Knobs,
    Name,
    Span,
    Table,
    Text,
    matching,
    nearest,
)
from roost.poolfile.grid import Grid
from roost.poolfile.group import Group, Role
from roost.poolfile.jobs import SET_ON_SUBMIT_HOSTS, JobRules
from roost.poolfile.named_files import TextFiles
from roost.poolfile.policy import Scheduling
from roost.poolfile.provider import ProviderTable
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
    config: TextFiles = ()
    """Files of HTCondor configuration for every node, applied word for word after roost's own."""
    knobs: Knobs = {}
    """Raw HTCondor settings for every node, applied after roost's own and after `config`."""
    collectors: tuple[Address, ...] = ()
    """The managers of a pool that already runs, in place of a manager group."""
    token_file: FilePath | None = None
    """With `collectors`: a file with the IDTOKEN that the controller uses. By default, your own tokens."""
    worker_token_file: FilePath | None = None
    """With `collectors`: a file with the advertise-only IDTOKEN that new nodes join with."""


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
    jobs: JobRules = Field(default_factory=JobRules)
    limits: Limits = Field(default_factory=Limits)
    scaling: Scaling = Field(default_factory=Scaling)
    providers: dict[str, ProviderTable] = {}
    groups: dict[str, Group] = {}
    grid: Grid | None = None

    @property
    def domain(self) -> str:
        """The domain of users' names and of tokens."""
        return self.users.domain or f"{self.name}.roost.internal"

    @property
    def local(self) -> bool:
        """Whether the manager is a process on this machine, which puts the whole pool on loopback."""
        return any(self.is_local(group) for group in self.with_role("manager"))

    @property
    def all_on_this_machine(self) -> bool:
        """Whether all that roost runs for the pool, if not its managers, is on this machine."""
        return bool(self.local or self.htcondor.collectors) and all(map(self.is_local, self.groups))

    def is_local(self, group: str) -> bool:
        """Whether the group's nodes are processes on this machine."""
        provider = self.provider_of(group)
        return provider is not None and provider.on_this_machine

    def provider_of(self, group: str) -> ProviderTable | None:
        return self.providers.get(self.groups[group].provider or "")

    def fixed_nodes(self, group_name: str) -> int:
        """How many nodes `up` sets up and the scaler leaves alone. Hosts that only `join` are not known."""
        group, provider = self.groups[group_name], self.provider_of(group_name)
        return provider.fixed_nodes(group) if provider and not group.elastic else len(group.hosts)

    def hosts_of(self, group: str, pool_id: str) -> list[str]:
        """The group's hosts that have a name beforehand: those that it lists, or that `up` makes for it."""
        provider = self.provider_of(group)
        return provider.fixed_hosts(self, group, pool_id) if provider else list(self.groups[group].hosts)

    def hosts_with_role(self, role: Role, pool_id: str) -> list[str]:
        """Listed hosts come first. Managers keep this order between releases, as a change restarts nodes."""
        groups = sorted(self.with_role(role), key=lambda name: self.groups[name].provider is not None)
        return [host for group in groups for host in self.hosts_of(group, pool_id)]

    def with_role(self, role: Role) -> dict[str, Group]:
        return {name: group for name, group in self.groups.items() if role in group.roles}

    @property
    def elastic_groups(self) -> dict[str, Group]:
        return {name: group for name, group in self.groups.items() if group.elastic}

    @property
    def controller_keys(self) -> list[str]:
        """The policies that are set, and bind fully only while a controller runs."""
        keys = [
            f"jobs.{key}" for key in ("close_black_holes", "drain_for_wide_jobs") if getattr(self.jobs, key)
        ]
        return keys + [f"groups.{name}.owners" for name, group in self.groups.items() if group.owners]

    @model_validator(mode="after")
    def _owners_can_be_told_from_guests(self) -> Self:
        for name, group in self.groups.items():
            if group.owners and self.htcondor.collectors:
                raise Invalid(("groups", name, "owners"), "needs a manager that roost sets up; remove it")
            for index, owner in enumerate(map(str.lower, group.owners)):
                if owner in self.scheduling.accounting_groups and not self.scheduling.members(owner):
                    problem = f"anyone may use the accounting group {owner}; list its `users`"
                    raise Invalid(("groups", name, "owners", index), problem)
        return self

    @model_validator(mode="after")
    def _scratch_is_not_shared(self) -> Self:
        for name, group in self.groups.items():
            for shared in self.filesystems.shared if group.hosts else ():
                if group.scratch and Path(group.scratch).is_relative_to(shared):
                    problem = (
                        f"is in {shared}, which all hosts share, and each would empty it; use their own disks"
                    )
                    raise Invalid(("groups", name, "scratch"), problem)
        return self

    @model_validator(mode="after")
    def _groups_have_a_source(self) -> Self:
        owners: dict[str, str] = {}
        fixed = 0
        for name, group in self.groups.items():
            if (fixed := fixed + self.fixed_nodes(name)) > hostrange.MAX_HOSTS_IN_FILE:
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
            _check_provided(name, group, self.providers[group.provider])
        return self

    @model_validator(mode="after")
    def _cost_limit_can_bind(self) -> Self:
        for name, group in self.elastic_groups.items() if self.limits.on_cost else ():
            provider = self.providers[group.provider or ""]
            for index, machine in enumerate(group.machines):
                if machine.price is None and not (provider.on_this_machine or provider.looks_up_prices):
                    limit = next(iter(self.limits.budgets), "max_cost_per_hour")
                    problem = f"is missing, so {limit} could not count this machine; add it"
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
            keys = [key for key in SET_ON_SUBMIT_HOSTS if key in self.jobs.model_fields_set]
            if keys and not self.with_role("submit"):
                raise Invalid(("jobs", keys[0]), "is set on submit hosts, and this file has none; remove it")
            return self
        if not self.groups and self.grid:
            return self  # Accounting from saved history needs no pool.
        for role in ("manager", "submit"):
            if not self.with_role(role):
                raise Invalid(("groups",), f"no group has the role `{role}`; add it to a group's roles")
        local = self.local
        for name in self.groups:
            provider = self.provider_of(name)
            if (not (provider and provider.reaches_loopback)) if local else self.is_local(name):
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


def _check_provided(name: str, group: Group, provider: ProviderTable) -> None:
    for kind in group.provider_tables.keys() - {provider.type}:
        raise Invalid(("groups", name, kind), f"applies only to a `{kind}` provider; remove it")
    try:
        provider.check_group(group)
    except Invalid as fault:
        raise Invalid(("groups", name, *fault.key), str(fault)) from None


@functools.cache
def pool_model(*kinds: tuple[str, type[ProviderTable]]) -> type[Pool]:
    """`Pool` for these kinds of provider, each with its name: it reads their tables, and theirs in groups."""
    tables = functools.reduce(operator.or_, (Annotated[table, Tag(f"<{kind}>")] for kind, table in kinds))
    advice = "needs type = " + " or ".join(f'"{kind}"' for kind, _ in kinds)
    chooser = Discriminator(_provider_type, custom_error_type="provider", custom_error_message=advice)
    in_groups: dict[str, Any] = {
        kind: (table.group_table | None, Field(None, description=f"Settings for a `{kind}` provider."))
        for kind, table in kinds
        if table.group_table
    }
    group = create_model("Group", __base__=Group, __doc__=Group.__doc__, **in_groups)
    fields: dict[str, Any] = {
        "providers": (_named(Annotated[tables, chooser]), {}),
        "groups": (Annotated[_named(group), BeforeValidator(_within_host_limit)], {}),
    }
    return create_model("Pool", __base__=Pool, __doc__=Pool.__doc__, **fields)


def _named(table: Any) -> Any:
    return Annotated[dict[Name, table], Distinct]


def _provider_type(table: Any) -> str:
    if isinstance(table, Table):
        table = table.model_dump()
    keys = table.items() if isinstance(table, dict) else ()
    return next((f"<{str(value).strip().lower()}>" for key, value in keys if key.lower() == "type"), "")
