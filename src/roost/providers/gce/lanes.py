"""At most one write in flight for each shard and template, across lost replies and restarts."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from roost.errors import ProviderError, ProviderRefused, ProviderUnavailable
from roost.providers.gce import failures
from roost.providers.gce.api import Api, Json, Operation

# Google takes about 1 s to change a group's members and 7 s to make a group.
_PATIENCE_SECONDS = 45.0


class _Flight(NamedTuple):
    operation: Operation
    overdue_at: float
    """From then on it gets a look and no wait, so that one stuck write does not slow every tick."""


class Lanes:
    """The writes that are under way, each in a lane named after the resource that it changes.

    A lane is named after the resource that is written to.
    """

    def __init__(self, api: Api, pool_prefix: str, budget: timedelta) -> None:
        self._api = api
        self._prefix = pool_prefix
        self._budget = budget
        self._flights: dict[str, _Flight] = {}
        self._surveyed: set[str] = set()

    def survey(self, zone: str = "") -> None:
        """Learn of writes, in a zone or else to templates, from before a restart or with a lost reply."""
        if zone in self._surveyed:
            return
        kind, scope = ("zone", {"zone": zone}) if zone else ("global", {})
        unfinished: list[Json]
        try:
            with self._api.within(self._budget):
                unfinished = self._api.items(f"{kind}Operations.list", None, filter="status != DONE", **scope)
        except ProviderRefused:
            unfinished = []  # No reason to stop scaling: a write that Google finds too early is retried.
        for operation in map(self._api.operation, unfinished):
            if operation.target.startswith(self._prefix) and operation.target not in self._flights:
                self._track(operation.target, operation)
        self._surveyed.add(zone)

    def send(self, lane: str, method: str, body: Json | None, **params: Any) -> None:
        assert lane not in self._flights, f"{lane} has a write in flight"
        try:
            with self._api.within(self._budget):
                self._track(lane, self._api.write(method, body, **params))
        except ProviderUnavailable:
            self._surveyed.discard(params.get("zone", ""))
            raise

    def settle(self, lanes: Iterable[str]) -> list[ProviderError]:
        """Give the lanes' writes time to end, and return the failures of those that did."""
        errors = []
        for lane in [lane for lane in lanes if lane in self._flights]:
            operation, overdue_at = self._flights[lane]
            patience = timedelta(seconds=overdue_at - self._api.clock.time())
            try:
                operation = self._api.outcome(operation, patience, self._budget)
            except failures.NotFound:
                del self._flights[lane]  # Google forgets an operation some time after it has ended.
                continue
            if operation.done:
                del self._flights[lane]
                errors += [operation.error] if operation.error else []
        return errors

    def finish(self, lanes: Collection[str]) -> None:
        """Return only if the lanes' writes have succeeded."""
        if errors := self.settle(lanes):
            raise errors[0]
        self.require_free(lanes)

    def require_free(self, lanes: Iterable[str]) -> None:
        for lane in filter(self.busy, lanes):
            raise ProviderUnavailable(f"Google is still working on {lane}")

    def busy(self, lane: str) -> bool:
        """As of the last `settle`."""
        return lane in self._flights

    def deleting(self, lane: str) -> bool:
        return lane in self._flights and self._flights[lane].operation.kind == "delete"

    def in_zone(self, zone: str) -> list[str]:
        return [lane for lane, flight in self._flights.items() if flight.operation.scope.get("zone") == zone]

    def _track(self, lane: str, operation: Operation) -> None:
        # Deleting a shard takes over a minute, and there is always another shard to use.
        unhurried = operation.kind == "delete" and "zone" in operation.scope
        self._flights[lane] = _Flight(
            operation, self._api.clock.time() + (0 if unhurried else _PATIENCE_SECONDS)
        )
