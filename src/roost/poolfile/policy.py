"""The tables that say who runs where."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from roost.poolfile.fields import Account, Amount, Flag, Folded, Invalid, Span, Table, matching

# A dot nests a group, and also parts the group from the user in HTCondor's names for submitters.
GroupName = Annotated[
    str,
    Folded,
    matching(
        r"[a-z][a-z0-9_]{0,39}(\.[a-z][a-z0-9_]{0,39}){0,4}",
        "use letters, digits and underscores, with a dot before a subgroup",
    ),
]


class AccountingGroup(Table):
    """People who hold a share of the pool together."""

    share: Annotated[Amount, Field(ge=0.001, le=10**9)]
    """Its weight among the groups beside it: shares of 3 and 1 give 75% and 25% of a full pool."""
    users: tuple[Account, ...] = ()
    """Only they may use the group, and their jobs join it unasked. With none, it is open to all."""
    borrow: Flag = True
    """Whether it may go past its share while others leave theirs unused."""


class Scheduling(Table):
    """How the negotiator shares out the pool."""

    placement: Annotated[Literal["pack", "spread"], Folded] = "pack"
    """`pack` fills one node before the next, so that others can empty; `spread` does the opposite."""
    accounting_groups: dict[GroupName, AccountingGroup] = {}
    """Shares of the pool, by name. A subgroup's name is quoted: `"physics.cms"`."""
    priority_factors: dict[Account, Annotated[Amount, Field(ge=1, le=10**9)]] = {}
    """By user. The default is 1000; a user with 500 gets twice as many cores."""

    def members(self, group: str) -> tuple[str, ...]:
        """The users that the accounting group, or one below it, lists."""
        within = (each for name, each in self.accounting_groups.items() if f"{name}.".startswith(f"{group}."))
        return tuple(dict.fromkeys(user for each in within for user in each.users))

    @model_validator(mode="before")
    @classmethod
    def _names_are_unambiguous(cls, given: object) -> object:
        for key, groups in given.items() if isinstance(given, dict) else ():
            if key.lower() != "accounting_groups" or not isinstance(groups, dict):
                continue
            first: dict[str, str] = {}
            for name, group in groups.items():
                # Without quotes, TOML reads a subgroup's name as a key of its parent.
                for inner, table in group.items() if isinstance(group, dict) else ():
                    if isinstance(table, dict):
                        raise Invalid((key, name, inner), f'quote a subgroup\'s whole name: "{name}.{inner}"')
                if first.setdefault(name.strip().lower(), name) != name:
                    raise Invalid((key, name), "given twice, in different letter case; keep one")
        return given

    @model_validator(mode="after")
    def _subgroups_have_a_parent(self) -> Self:
        for name in self.accounting_groups:
            parent = name.rpartition(".")[0]
            if parent and parent not in self.accounting_groups:
                raise Invalid(("accounting_groups", name), f"there is no group `{parent}` above it; add one")
        return self


class Desktop(Table):
    """When a desktop is borrowed and given back."""

    start_after: Span = timedelta(minutes=15)
    """Jobs start once the owner has been away this long."""
    resume_after: Span = timedelta(minutes=5)
    """Suspended jobs go on once the owner has been away again this long."""
    evict_after: Span = timedelta(minutes=10)
    """A job that has been suspended this long leaves, to start again elsewhere."""
    max_load: Amount = 0.5
    """No job starts while the load average, without that of jobs, is higher."""

    @model_validator(mode="after")
    def _can_be_observed(self) -> Self:
        for key in ("start_after", "resume_after"):
            if getattr(self, key) < timedelta(seconds=10):
                raise Invalid((key,), 'must be at least "10s": Linux notes typing only every 8 seconds')
        return self
