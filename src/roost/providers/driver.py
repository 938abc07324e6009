"""The half of a kind of provider that does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from roost.model.finding import Finding
from roost.model.protocols import Provider
from roost.places.listener import Listener
from roost.places.place import Place
from roost.poolfile import Pool
from roost.state import StateDir


@dataclass(frozen=True)
class QuotaReport:
    """One provider's part of `roost quota`, as the rows of its JSON."""

    quotas: list[dict[str, Any]]
    groups: list[dict[str, Any]]
    unknown_means: str
    """What a limit that is not known stands for."""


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

    def image_builder(self, group: str, say: Callable[[str], None]) -> ImageBuilder | None:
        """None where machines boot from no image of the pool's own."""
        return None
