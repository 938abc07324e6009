"""Who has paid for a group's nodes."""

from collections.abc import Mapping
from typing import NamedTuple

from roost.poolfile import Group, Pool


class Owners(NamedTuple):
    """Only Unix accounts count in the end, since a job can write anything else about itself."""

    users: tuple[str, ...]
    members: Mapping[str, tuple[str, ...]]
    """By accounting group: the users whose jobs go first, when charged to it or to a group below it."""

    def include(self, user: str, account: str) -> bool:
        """For a job's `User`, and the name under which the negotiator charges it."""
        name = user.rpartition("@")[0] or user
        return name in self.users or any(
            name in users and account.lower().startswith(f"{group}.") for group, users in self.members.items()
        )


def owners_of(pool: Pool, group: Group) -> Owners:
    known = pool.scheduling.accounting_groups
    return Owners(
        tuple(name for name in group.owners if name.lower() not in known),
        {name: pool.scheduling.members(name) for name in map(str.lower, group.owners) if name in known},
    )
