"""A place that part of a pool is in: this machine, listed hosts, or a provider's project or cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roost.errors import RoostError
from roost.places.canary import WHOLE_POOL, Scope
from roost.places.report import NoConnection, NodeReport

Failures = dict[str, RoostError]
"""By the name of the node. Each stopped the work on that node alone."""


class Target(NamedTuple):
    """A host that roost configures over ssh."""

    name: str
    """The node's name in the pool."""
    group: str
    address: str
    """What ssh is told to connect to."""
    ssh_options: tuple[str, ...] = ()
    user: str | None = None


@dataclass(frozen=True)
class UpRequest:
    """The options of one `up`."""

    controller: bool = True
    allow_undersized: bool = False
    replace: bool = False
    """Whether to take over hosts whose HTCondor roost did not set up."""
    scope: Scope = WHOLE_POOL
    for_run: bool = False
    """Whether the pool is wanted only until a run has ended."""


class NodePlan(NamedTuple):
    """What would change on one host."""

    name: str
    group: str
    report: NodeReport
    leaving: bool = False
    """Whether it is no longer in the pool file."""


@dataclass(frozen=True)
class Proposal:
    """What `up` or `down` would do in one place."""

    steps: Sequence[str] = ()
    """Each starts with a verb."""
    nodes: Sequence[NodePlan] = ()
    doubts: Sequence[str] = ()
    """What could not be looked at, and so may need a change too."""
    needs_consent: bool = True
    here: bool = False
    """Whether the steps are taken on this machine. Other places' steps say where they are."""

    @property
    def changes(self) -> bool:
        return bool(self.steps or self.doubts) or any(
            node.report.changes and not node.report.error for node in self.nodes
        )

    @property
    def failures(self) -> Failures:
        """The hosts in the pool file that could not be looked at."""
        return {node.name: node.report.error for node in self.nodes if node.report.error and not node.leaving}


class Place:
    """One is made for each command. `app.up` and `app.down` call each method on every place in turn.

    Only `prepare`, `apply`, `halt` and `remove` write. A place overrides what it needs.
    """

    changing = False
    """Whether its proposal has changes. `down` clears this once they are made."""

    def plan(self, request: UpRequest) -> Proposal:
        """What `apply` would do. Raises if the place is not ready for it."""
        return Proposal()

    def prepare(self, request: UpRequest) -> None:
        """The last refusals and downloads, before the pool has a state directory or a key."""

    def apply(self, request: UpRequest) -> Failures:
        """Bring the place to what the pool file says."""
        return {}

    def directions(self) -> Sequence[str]:
        """What to tell the admin once the pool is up, such as how to log in."""
        return ()

    def plan_removal(self, *, force: bool) -> Proposal:
        """What `remove` would do. Without `force`, raises if that would end a job."""
        return Proposal()

    def halt(self, *, force: bool) -> None:
        """Stop the controllers here, which would replace machines as they go."""

    def remove(self, *, force: bool) -> Failures:
        """Take the pool away from here."""
        return {}

    def hosts(self) -> Sequence[Target]:
        """The machines that it makes, and leaves to be configured as listed hosts are."""
        return ()

    def explain(self, error: NoConnection) -> NoConnection:
        """A failure to reach one of them, with what this place knows of its cause and its fix."""
        return error

    def running_hosts(self) -> Sequence[Target]:
        """Those of them that are on, and so may have jobs."""
        return ()
