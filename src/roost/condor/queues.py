"""Putting one question to every schedd. Runs in the bindings' process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from roost.condor.ads import Ad
from roost.condor.library import htcondor
from roost.errors import BatchUnavailable
from roost.model.pool_view import Unavailable

T = TypeVar("T")

LOCATION = ["Name", "Machine", "MyAddress", "MyType", "CondorVersion", "AddressV1"]
"""What an ad must hold for the bindings to reach its daemon."""

ENDED_BEFORE = "EnteredCurrentStatus < {} && LeaveJobInQueue =?= false"
"""Where to stop reading a history. A job kept in the queue after its end is written there out of order."""


@dataclass(frozen=True, slots=True)
class Replies(Generic[T]):
    """What the schedds said. There is no way to the answers that does not also deal with the silent."""

    _heard: list[tuple[Ad, T]]
    _silent: dict[str, Unavailable]

    def complete(self) -> list[tuple[Ad, T]]:
        """Each schedd's ad with its answer. Raises `BatchUnavailable` unless all have answered."""
        for name, silence in self._silent.items():
            raise BatchUnavailable(f"{name}: {silence.reason}", "`roost doctor` looks for the cause.")
        return self._heard

    def partial(self) -> tuple[list[tuple[Ad, T]], dict[str, Unavailable]]:
        """The answers that came, and by name the schedds that gave none."""
        return self._heard, self._silent


def ask(
    collector: Any, question: Callable[[Any, Ad], T], which: str = "true", also: Iterable[str] = ()
) -> Replies[T]:
    """`question` is given each schedd and its ad. `which` selects those ads, and `also` adds attributes."""
    listed: Iterable[Any] = collector.query(
        htcondor.AdType.Schedd, which, [*LOCATION, "MaxJobsRunning", *also]
    )
    heard, silent = [], {}
    for ad in map(Ad, listed):
        try:
            heard.append((ad, question(htcondor.Schedd(ad.raw), ad)))
        except (htcondor.HTCondorException, IndexError) as error:  # A reply that is cut off has no summary.
            silent[ad.text("name")] = Unavailable(" ".join(str(error).split()))
    return Replies(heard, silent)
