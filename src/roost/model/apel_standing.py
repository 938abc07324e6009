"""How reporting to APEL stands on one gateway."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

ATTRIBUTES = {
    "waiting_jobs": "RoostApelJobs",
    "waiting_messages": "RoostApelMessages",
    "last_success": "RoostApelLastSuccess",
    "failure": "RoostApelFailure",
    "refused_months": "RoostApelRefusedMonths",
    "second_reporter": "RoostApelSecondReporter",
}
"""Each field's name in the ad of the gateway host's schedd."""


class ApelStanding(NamedTuple):
    """A gateway's backlog, and how its last run of accounting went."""

    gateway: str
    waiting_jobs: int = 0
    """Finished, and not in the ledger yet."""
    waiting_messages: int = 0
    """Those that the last run left in the sender's queue."""
    last_success: int = 0
    """The Unix time at which the sender last emptied that queue; 0 if it never has."""
    failure: str = ""
    """Why the last run failed."""
    refused_months: str = ""
    """Recent months, as YYYY-MM, whose totals are withheld since the ledger has lost some of their jobs."""
    second_reporter: bool = False
    """Whether the timer of htcondor-ce-apel runs too."""

    @classmethod
    def of(cls, gateway: str, values: Mapping[str, Any]) -> Self:
        """`values` are an ad's, by their names in lower case. One of the wrong type is left out."""
        found = {field: values.get(name.lower()) for field, name in ATTRIBUTES.items()}
        sound = {f: value for f, value in found.items() if type(value) is type(cls._field_defaults[f])}
        return cls(gateway, **sound)  # type: ignore[arg-type]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "last_success": self.last_success or None,
            "failure": self.failure or None,
            "refused_months": self.refused_months.split(),
        }
