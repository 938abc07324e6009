"""The files in which looked-up prices are kept. Losing one costs only another look-up."""

from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from roost.errors import StateUnavailable
from roost.providers.gce.machines import MachineType
from roost.providers.gce.prices.skus import Rates
from roost.providers.gce.prices.spot import Endings
from roost.state.directory import write_file


class CacheFile(BaseModel):
    """One JSON file in a provider's price directory. One that cannot be read counts as empty."""

    file_name: ClassVar[str]

    @classmethod
    def load(cls, directory: Path) -> Self:
        try:
            return cls.model_validate_json((directory / cls.file_name).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def save(self, directory: Path) -> None:
        with suppress(StateUnavailable):  # The process that looked it up still has it.
            write_file(directory / self.file_name, self.model_dump_json())


class ListPrices(CacheFile):
    """What a whole reading of Google's catalog said."""

    file_name = "catalog.json"
    fetched: float | None = None
    rates: Rates = {}


class PreemptionHistory(CacheFile):
    """By machine type and zone: the preempted share, if Google gave one, and when it was asked for."""

    file_name = "preemption.json"
    shares: dict[str, tuple[float | None, float]] = {}


class OwnEndings(CacheFile):
    """By machine type and zone: how the pool's own Spot VMs have ended."""

    file_name = "endings.json"
    endings: dict[str, Endings] = {}


class KnownTypes(CacheFile):
    """The pool's machine types, by zone and name, for showing prices while Google does not answer."""

    file_name = "machine-types.json"
    zones: dict[str, dict[str, MachineType]] = {}
