"""What a machine costs, and where that figure came from."""

from dataclasses import dataclass
from enum import StrEnum


class PriceSource(StrEnum):
    """Where a price came from."""

    POOL_FILE = "pool file"
    CATALOG = "catalog"
    """The provider's own list of prices."""
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Price:
    """The price of one of a group's machine types in one zone."""

    group: str
    machine: str
    zone: str
    per_hour: float | None
    source: PriceSource
    note: str = ""
    """Why it is unknown, or what it leaves out."""
    age_s: float | None = None
    """Since it was looked up."""
    waste: float = 0.0
    """As `Offering.waste`."""
