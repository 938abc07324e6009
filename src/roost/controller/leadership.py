"""Which manager's controller acts.

Every manager runs a controller. HAD elects the negotiator, and the controller beside it acts. The others
stand by with a copy of the overrides and of what is spent: all that a successor cannot learn from
provider and pool.
"""

import json
import logging
from collections.abc import Collection, Sequence
from contextlib import closing, suppress

from pydantic import ValidationError

from roost.condor import peers
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.controller import spending_file
from roost.controller.store import Store
from roost.errors import BatchUnavailable, StateUnavailable
from roost.model.pool_view import PoolView
from roost.model.snapshot import Override
from roost.poolfile import Pool
from roost.render.availability import with_port
from roost.render.security import admin_identity

_FORMAT = 1
_CALL_S = 5
log = logging.getLogger(__name__)


def reason_to_hold(
    voters: Sequence[str], view: PoolView, host: str, peers_heard: Collection[str]
) -> str | None:
    """Why the controller on `host` must not act, if it must not. `voters`: managers, then submit hosts."""
    negotiators = sorted({name.lower() for name in view.negotiators})
    if not negotiators:
        return "no negotiator is active: the managers are electing one"
    if len(negotiators) > 1:
        return f"negotiators are active on {' and '.join(negotiators)}: waiting until only one is"
    if negotiators[0] != host:
        return f"standing by: {negotiators[0]} has the negotiator, and its controller acts"
    # A manager that is cut off elects itself, and would take every machine for lost.
    reached = {host, *peers_heard, *(queue.name.rpartition("@")[2].lower() for queue in view.queues)}
    votes = len(reached.intersection(voters))
    wins_ties = len(voters) == 2 or voters[-1] in reached
    if 2 * votes + wins_ties <= len(voters):
        missing = ", ".join(voter for voter in voters if voter not in reached)
        return f"this manager may be cut off from the pool: it does not reach {missing}"
    return None


class Leadership:
    """Decides whether this manager's controller may act, in a pool with several managers."""

    def __init__(self, pool: Pool, client: Client, store: Store, pool_id: str) -> None:
        self._identity = admin_identity(pool.domain)
        self._managers = pool.hosts_with_role("manager", pool_id)
        self._voters = list(dict.fromkeys(self._managers + pool.hosts_with_role("submit", pool_id)))
        self._store = store
        self._bindings = Bindings(client)
        self._silent: set[str] = set()

    def __call__(self, view: PoolView) -> str | None:
        self._bindings.retire_if_worn()
        try:
            host = self._bindings.call(peers.own_host)
            heard = self.exchange()
            self._bindings.call(peers.withdraw_dead_negotiators, with_port(host), timeout=_CALL_S)
        except BatchUnavailable as error:
            return f"this manager's own collector does not answer: {error}"
        except StateUnavailable as error:
            return f"overrides cannot be shared with the other managers: {error}"
        return reason_to_hold(self._voters, view, host, heard)

    def exchange(self) -> set[str]:
        """Pass on what we know, and take over what is newer. Gives the managers that were heard of late."""
        host = self._bindings.call(peers.own_host)
        overrides = {group: override._asdict() for group, override in self._store.overrides().items()}
        spending = self._store.memory().spending
        message = json.dumps({"format": _FORMAT, "overrides": overrides, "spending": spending})
        for manager in self._managers:
            try:
                arguments = with_port(manager), host, message, manager in self._silent
                self._bindings.call(peers.tell, *arguments, timeout=_CALL_S)
                self._silent.discard(manager)
            except BatchUnavailable:
                self._silent.add(manager)
        messages = self._bindings.call(peers.listen, with_port(host), self._identity, timeout=_CALL_S)
        for peer, (text, _) in messages.items():
            self._adopt(peer, json.loads(text))
        return {peer for peer, (_, recent) in messages.items() if recent}

    def close(self) -> None:
        self._bindings.close()

    def _adopt(self, peer: str, message: dict[str, object]) -> None:
        theirs = message.get("overrides")
        if message.get("format") != _FORMAT or not isinstance(theirs, dict):
            log.warning("%s runs another version of roost; its overrides are not copied", peer)
            return
        ours = self._store.overrides()
        for group, fields in theirs.items():
            override = Override(**fields)
            if group not in ours or ours[group].at < override.at:
                self._store.set_override(group, override)
        with suppress(ValidationError):  # It has none yet.
            self._store.adopt_spending(spending_file.READING.validate_python(message.get("spending")))


def gate(pool: Pool, client: Client, store: Store, pool_id: str) -> Leadership | None:
    """None where there is one controller: with one manager, and in a local pool."""
    several = len(pool.hosts_with_role("manager", pool_id)) > 1
    return Leadership(pool, client, store, pool_id) if several else None


def announce(pool: Pool, client: Client, store: Store, pool_id: str) -> None:
    """Pass a new override on now, in case this manager does not live to its next tick."""
    if leadership := gate(pool, client, store, pool_id):
        with closing(leadership), suppress(BatchUnavailable):
            leadership.exchange()
