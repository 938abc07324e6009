"""What the pool file knows of any provider, whatever its kind."""

import builtins
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar

from roost.poolfile.fields import Table
from roost.poolfile.group import Group

if TYPE_CHECKING:
    from roost.poolfile.pool import Pool


class ProviderTable(Table):
    """A `[providers.NAME]` table. Each kind subclasses `render.spec.Spec`, which extends this."""

    type: str
    """The kind of provider."""

    group_table: ClassVar["builtins.type[Table] | None"] = None
    """The kind's own settings in a group, which stand under the kind's name."""
    on_this_machine: ClassVar[bool] = False
    """Whether its nodes are processes on the machine that runs roost."""
    behind_nat: ClassVar[bool] = False
    """Whether hosts outside the provider's own network cannot connect to its machines."""
    looks_up_prices: ClassVar[bool] = False
    """Whether it finds out what a machine with no `price` costs."""

    def check_group(self, group: Group) -> None:
        """Raise `Invalid`, with a key below the group's, if this provider cannot make the group."""

    def fixed_nodes(self, group: Group) -> int:
        """How many machines `up` makes for a group that is not elastic."""
        return group.bounds.max

    def fixed_hosts(self, pool: "Pool", group_name: str, pool_id: str) -> list[str]:
        """The names of those machines, if they are hosts that `up` configures over ssh."""
        return []

    def lifetime(self, group: Group) -> timedelta | None:
        """How long after it is granted a machine is taken back."""
        return None

    def shares_files(self, pool: "Pool") -> bool:
        """Whether its nodes see the submit hosts' files, so that jobs need not transfer them."""
        return pool.local and self.on_this_machine

    @property
    def reaches_loopback(self) -> bool:
        """Whether its nodes can join a manager that listens only on this machine's loopback."""
        return self.on_this_machine

    def manager_port(self) -> int | None:
        """The port that the pool file chooses for a manager on this machine."""
        return None

    @property
    def footprint(self) -> str | None:
        """Where `up` leaves things that only `down` removes, such as a cloud project's id. It has no space.

        A pool file may not stop naming it while the pool is up.
        """
        return None
