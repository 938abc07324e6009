"""The places that a pool is in, in the order in which `up` and `down` go through them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from roost.app.context import Context
from roost.app.this_machine import ThisMachine
from roost.hosts.place import SshHosts, targets
from roost.hosts.records import Roster
from roost.places.listener import SILENT, Listener
from roost.places.place import Place, Proposal, Target
from roost.state import StateDir


def of(context: Context, listener: Listener) -> list[Place]:
    """Providers come first, since they make hosts; this machine last, since its controller needs the rest."""
    pool, state = context.pool, context.state
    made = _providers(context, listener)
    on_hosts = any(not (group.elastic or pool.is_local(name)) for name, group in pool.groups.items())
    hosts = [SshHosts(pool, context.file, state, made, listener)] * bool(on_hosts or Roster.read(state).hosts)
    return [*made, *hosts, ThisMachine(context, listener)]


def ssh_targets(context: Context) -> list[Target]:
    return targets(context.pool, _providers(context, SILENT))


def _providers(context: Context, listener: Listener) -> list[Place]:
    return [place for driver in context.drivers.values() if (place := driver.place(listener))]


@dataclass(frozen=True)
class PoolChange:
    """What one `up` or `down` would do: each place, with its proposal."""

    places: Sequence[Place]
    proposals: Sequence[Proposal]

    @classmethod
    def gather(cls, places: Sequence[Place], propose: Callable[[Place], Proposal]) -> Self:
        proposals = []
        for place in places:
            proposals.append(propose(place))
            place.changing = proposals[-1].changes
        return cls(places, proposals)

    @property
    def changes(self) -> bool:
        return any(proposal.changes for proposal in self.proposals)

    @property
    def needs_consent(self) -> bool:
        return any(proposal.changes and proposal.needs_consent for proposal in self.proposals)


def alone(state: StateDir, *, wait: bool = False) -> contextlib.AbstractContextManager[None]:
    """One command changes a pool at a time. Waiting suits only a pool that changes in seconds."""
    return state.alone("converge", "this pool", wait=wait)
