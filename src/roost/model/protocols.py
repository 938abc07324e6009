"""The two interfaces that the controller works through: the batch system, and a provider."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from roost.model.pool_view import Node, PoolView
from roost.model.supply import Instance, Offering, Quota

SCALE_IN = "roost scale-in"
ROOM_DRAIN = "roost making room"
BLACK_HOLE = "roost black hole"
ON_SUSPICION = f"{BLACK_HOLE}, on suspicion"
CONTROLLER_DRAINS = (SCALE_IN, ROOM_DRAIN, BLACK_HOLE)
"""How the reasons of the controller's own drains begin. A drain with any other reason is a person's."""


class Drain(StrEnum):
    """A node's answer to a request that it drain if it is empty."""

    ACCEPTED = "accepted"
    """The node itself found that it was empty, and takes no more jobs."""
    BUSY = "busy"
    UNREACHABLE = "unreachable"


class Batch(Protocol):
    """The batch system. Every call ends within a deadline; queries raise `BatchUnavailable`."""

    def observe(self, offerings: Sequence[Offering]) -> PoolView:
        """Nodes and queues, with each shape matched against `offerings` and the live nodes."""

    def drain_if_empty(self, nodes: Sequence[Node]) -> Mapping[str, Drain]:
        """Close each node to new jobs, if it finds itself empty. By node name; safe to repeat."""

    def drain(self, nodes: Sequence[Node], reason: str = SCALE_IN) -> Mapping[str, str]:
        """Close each node to new jobs, and let those on it end. By node name: why that failed."""

    def evict(self, nodes: Sequence[Node]) -> None:
        """Stop HTCondor at once, so that the nodes' jobs wait again. One that cannot be reached is left."""

    def cancel_drain(self, nodes: Sequence[Node]) -> Mapping[str, str]:
        """End the drain that each node's ad shows, and no later one. By node name: why that failed."""

    def stop(self, nodes: Sequence[Node]) -> None:
        """Stop HTCondor on drained nodes. A node that cannot be reached is left as it is."""

    def occupied(self, node_ids: Collection[str]) -> Collection[str]:
        """Those of the nodes on which any schedd has a job: a witness that no worker's ad can sway."""


class Provider(Protocol):
    """A source of machines for elastic groups. Calls end within a deadline and raise `ProviderError`.

    It lists and touches only this pool's machines. Only `launch`, `delete` and `maintain` write.
    """

    def offerings(self) -> Sequence[Offering]:
        """What the pool file's elastic groups may buy here."""

    def instances(self) -> Sequence[Instance]:
        """Every elastic machine of this pool, also of groups that the pool file no longer has."""

    def quotas(self) -> Sequence[Quota]:
        """The ceilings that are known. One that is not listed is unknown, not zero."""

    def launch(self, offering: Offering, node_ids: Sequence[str]) -> None:
        """Start a machine for each id, without waiting for it. An id that exists is left alone."""

    def delete(self, instances: Sequence[Instance]) -> None:
        """Remove exactly these machines. One that is already gone is no error.

        One that is passed as `QUEUED` is left alone if it has been granted since: it may have a job.
        """

    def maintain(self) -> None:
        """Upkeep on each tick, such as renewing workers' tokens."""
