"""The half of a kind of provider that does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from roost.errors import ProviderError
from roost.model.finding import Finding
from roost.model.price import Price, PriceSource
from roost.model.protocols import Provider
from roost.places.listener import Listener
from roost.places.place import Place
from roost.poolfile import Pool
from roost.render.spec import specs
from roost.state import StateDir


@dataclass(frozen=True)
class QuotaReport:
    """One provider's part of `roost quota`, as the rows of its JSON."""

    quotas: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    unknown_means: str
    """What a limit that is not known stands for."""


@dataclass(frozen=True)
class PriceReport:
    """One provider's part of `roost prices`."""

    offerings: list[Price]
    fixed: list[Price] = field(default_factory=list)
    """Of the machines that `up` makes."""
    troubles: list[ProviderError] = field(default_factory=list)
    """What the report had to do without."""


class ImageBuilder(Protocol):
    """Bakes a group's machine image. Only `run` writes."""

    def check(self) -> list[Finding]:
        """What would make the build fail."""

    def changes(self) -> list[str]:
        """The steps that `run` takes, each starting with a verb."""

    def run(self) -> list[str]:
        """Returns the images' names."""


class Driver(ABC):
    """Serves all of one pool's providers of one kind. Making it sends nothing; only `provider` is needed."""

    def __init__(self, pool: Pool, state: StateDir) -> None:
        self.pool = pool
        self.state = state

    @abstractmethod
    def provider(self, name: str) -> Provider:
        """What the controller lists, launches and deletes that provider's elastic machines with."""

    def findings(self, name: str) -> Iterable[Finding]:
        """What would stop that provider's machines, for `roost doctor`. It only reads."""
        return ()

    def place(self, listener: Listener) -> Place | None:
        """What `up` sets up and `down` removes for these providers. None if there is nothing."""
        return None

    def quota_report(self, name: str) -> QuotaReport | None:
        """None where no quota applies."""
        return None

    def price_report(self, name: str, refresh: bool) -> PriceReport:
        """`refresh` asks for a new look-up. By default there is none: the pool file has every price."""
        spec = specs(self.pool)[name]
        return PriceReport(
            [
                Price(group_name, machine.type, zone, spec.price(machine, zone), PriceSource.POOL_FILE)
                for group_name, group in self.pool.elastic_groups.items()
                if group.provider == name
                for machine in group.machines
                for zone in spec.zones(group)
            ]
        )

    def image_builder(self, group: str, say: Callable[[str], None]) -> ImageBuilder | None:
        """None where machines boot from no image of the pool's own."""
        return None
