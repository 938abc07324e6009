"""The tables that describe a site's own hosts, accounts and file systems."""

from typing import Annotated, Literal

from roost.poolfile.fields import Account, Attributes, Flag, Folded, HostName, Knobs, Table, Text, matching
from roost.poolfile.grid import Benchmarks


class Users(Table):
    """Whose jobs these are."""

    domain: HostName | None = None
    """The domain in users' names. By default `NAME.roost.internal`, from the pool's name."""
    run_as: Annotated[Literal["owner", "nobody"], Folded] = "nobody"
    """`owner` runs each job as its submitter, whose account must exist on every node."""
    install_roost: Flag = False
    """Put `roost` on the submit hosts, for users' own `why`, `check`, `status` and reports."""


class Filesystems(Table):
    """File systems that hosts have in common."""

    shared: tuple[Annotated[Text, matching(r"(?s)/.*", "write a whole path, such as /home")], ...] = ()
    """Directories that every listed host mounts at the same path."""


class Ssh(Table):
    """How to reach a group's hosts. `~/.ssh/config` applies too."""

    user: Account | None = None
    """The account to log in as; root, or one with sudo."""
    jump: Annotated[str, matching(r"\w[\w.@:,\[\]-]{0,500}", "write [USER@]HOST[:PORT]")] | None = None
    """A host to go through."""


class HostOverride(Table):
    """What sets one host apart from its group."""

    attributes: Attributes = {}
    """Added to the group's attributes."""
    knobs: Knobs = {}
    """Applied after the group's knobs."""
    benchmarks: Benchmarks | None = None
    """Replaces the group's benchmarks."""
