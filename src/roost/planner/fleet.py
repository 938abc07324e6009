"""Joins what the providers list, what the collector lists and what we remember, node by node."""

from dataclasses import dataclass

from roost.model.pool_view import UNCHECKED, Node, NodeState, PoolView
from roost.model.protocols import CONTROLLER_DRAINS
from roost.model.snapshot import Phase, Record, Snapshot, Supply
from roost.model.supply import ALIVE, Instance, InstanceState, Offering
from roost.planner.timers import Timers
from roost.poolfile import Pool

RESEND_S = 120
"""How long a launch whose outcome is unknown is repeated."""
LISTING_LAG_S = 60
"""How long a machine that was asked for may be missing from its provider's list."""

_UNLISTED = frozenset({Phase.INTENDED, Phase.REQUESTED})
UNGRANTED = _UNLISTED | {Phase.QUEUED}
UNBORN = UNGRANTED | {Phase.BOOTING}
EMPTY = frozenset({Phase.IDLE, Phase.WANTED})


@dataclass(slots=True)
class Member:
    """One elastic node, from the intent to launch it until its machine is gone."""

    id: str
    record: Record
    provider: str
    instance: Instance | None
    offering: Offering | None
    node: Node | None = None
    alive: bool = True
    """Its machine runs or is about to, and we have not begun to remove it."""
    outdated: bool = False
    retiring: str = ""
    """Why it is to go as soon as it is empty."""
    closing: bool = False
    """It is retiring, and is to take no more jobs meanwhile."""
    on_trial: bool = False
    """Its configuration is unproved, and it has yet to offer its cores."""
    untouchable: str = ""
    """Why it must be neither counted on nor removed."""
    overdue: bool = False
    """It has been without an ad for longer than the join timeout."""
    wanted: bool = False
    """This plan expects waiting jobs to start on it."""
    oversized: bool = False
    """It is new, and the only jobs that wait for it are a few small ones."""
    aged: bool = False
    """Its machine has an end of life, and no longer takes the longest jobs that a new one would."""
    stalled: bool = False
    """It has been queued for so long that other groups may take its jobs."""

    def join_s(self, usual_s: float) -> float:
        return self.offering.join_s if self.offering and self.offering.join_s else usual_s

    @property
    def unpriced(self) -> bool:
        """Whether it costs money, and no price for it has ever been known."""
        return bool(self.offering and self.offering.cost_per_hour is None and not self.record.cost_per_hour)

    @property
    def born_closed(self) -> str:
        """The fault for which it has taken no job at all."""
        return self.node.closed if self.node and not self.record.worked else ""

    def enter(self, phase: Phase, now: float) -> None:
        if self.record.phase is not phase:
            self.record = self.record._replace(phase=phase, since=now)


@dataclass(slots=True)
class Fleet:
    """All nodes as one plan sees them. `members` are the elastic ones."""

    members: list[Member]
    fixed: list[Node]
    """Nodes that no provider of ours makes or removes."""
    abandoned: list[Member]
    """Launches that never showed at the provider."""

    def boots_s(self, pool: Pool) -> list[float]:
        """How long the nodes that have joined took to. One whose clock is far out is left out."""
        boots = (m.node.started - m.record.launched for m in self.members if m.node)
        return [each for each in boots if 0 <= each <= pool.scaling.join_timeout.total_seconds()]


def survey(snapshot: Snapshot, pool: Pool, timers: Timers, *, trusted: bool) -> Fleet:
    """`trusted` says that a node which the collector does not list is really absent."""
    members, abandoned = _members(snapshot, pool, timers)
    fixed = []
    if isinstance(snapshot.view, PoolView):
        elastic = pool.elastic_groups
        for node in snapshot.view.nodes:
            member = members.get(node.id or "")
            if member is None:
                # With an id and no machine, it is the last ad of a node that is gone.
                if node.id is None or node.group not in elastic:
                    fixed.append(node)
            elif member.node is not None:
                member.untouchable = f"two ads claim to be {member.id}"
            elif node.closed != UNCHECKED or member.record.phase not in UNBORN:  # Or else it still boots.
                member.node = node
                if node.closed:
                    member.retiring = node.closed
                if node.state is NodeState.DRAINING and not node.drain_reason.startswith(CONTROLLER_DRAINS):
                    member.untouchable = f"{member.id} is drained by hand"
        join_s = pool.scaling.join_timeout.total_seconds()
        for member in members.values():
            if member.alive and member.record.phase not in _UNLISTED:
                _follow(member, timers, member.join_s(join_s), trusted)
    return Fleet(list(members.values()), fixed, abandoned)


def _members(snapshot: Snapshot, pool: Pool, timers: Timers) -> tuple[dict[str, Member], list[Member]]:
    offerings = {offering.key: offering for offering in snapshot.offerings}
    listed = {
        instance.id: (name, instance)
        for name, supply in snapshot.supplies.items()
        if isinstance(supply, Supply)
        for instance in supply.instances
    }
    members: dict[str, Member] = {}
    abandoned = []
    for node_id, record in snapshot.memory.records.items():
        offering = offerings.get(record.offering)
        if found := listed.pop(node_id, None):
            members[node_id] = _listed(record, *found, offering, timers.now)
            continue
        group = pool.groups.get(record.group)
        member = Member(node_id, record, (group and group.provider) or "", None, offering)
        # The machine of a group that has left the pool file may be at any provider.
        sources = [member.provider] if member.provider in snapshot.supplies else snapshot.supplies
        if not all(isinstance(snapshot.supplies[name], Supply) for name in sources):
            member.alive = record.phase is not Phase.LEAVING
            members[node_id] = member
        elif record.phase in _UNLISTED:
            patience = LISTING_LAG_S + (RESEND_S if record.phase is Phase.INTENDED else 0)
            if timers.passed(record.since + patience):
                abandoned.append(member)
            else:
                members[node_id] = member
    for node_id, (provider, instance) in listed.items():
        offering = offerings.get(instance.offering)
        # Its timers start now, so that losing the database hastens no removal.
        born = instance.created or timers.now
        record = Record(instance.group, instance.offering, 0, 0.0, born, Phase.BOOTING, timers.now)
        members[node_id] = _listed(record, provider, instance, offering, timers.now)
    return members, abandoned


def _listed(
    record: Record, provider: str, instance: Instance, offering: Offering | None, now: float
) -> Member:
    if instance.state is InstanceState.QUEUED:
        if record.phase in _UNLISTED or record.phase is Phase.BOOTING:
            record = record._replace(phase=Phase.QUEUED, since=now)
    elif record.phase is Phase.QUEUED:
        record = record._replace(phase=Phase.BOOTING, since=now, launched=instance.created or now)
    elif record.phase in _UNLISTED:
        record = record._replace(phase=Phase.BOOTING, since=now)
    outdated = offering is None or instance.config != offering.config
    # An outdated machine is still what it was bought as, whatever is sold under that name now.
    if offering and not (outdated and record.cpus):
        cpus = offering.resources.cpus
        price = record.cost_per_hour if offering.cost_per_hour is None else offering.cost_per_hour
        if record.cpus != cpus or record.cost_per_hour != price:
            record = record._replace(cpus=cpus, cost_per_hour=price)
    elif offering and not record.cost_per_hour:
        record = record._replace(cost_per_hour=offering.known_cost)
    alive = instance.state in ALIVE and record.phase is not Phase.LEAVING
    return Member(instance.id, record, provider, instance, offering, None, alive, outdated)


def _follow(member: Member, timers: Timers, join_s: float, trusted: bool) -> None:
    node, offering = member.node, member.offering
    if member.record.phase is Phase.QUEUED:
        if node is None:
            wait_s = offering.queue.overflow_s if offering and offering.queue else None
            member.stalled = wait_s is not None and timers.passed(member.record.launched + wait_s)
            return
        member.record = member.record._replace(launched=timers.now)  # Its ad came before the listing.
    if offering and offering.lifetime:
        # Halved, as the grant was some time before we heard of it.
        member.aged = timers.passed(member.record.launched + offering.lifetime.margin_s / 2)
    if node is None:
        if member.record.phase is not Phase.BOOTING:
            member.enter(Phase.SILENT, timers.now)
        member.overdue = trusted and timers.passed(member.record.since + join_s)
        return
    if member.outdated and member.record.cpus < node.total.cpus:
        member.record = member.record._replace(cpus=node.total.cpus)
    busy = bool(node.claims) or node.state is NodeState.BUSY
    started = max(node.jobs_started, busy)
    if started > member.record.jobs_started:
        member.record = member.record._replace(jobs_started=started)
        member.enter(Phase.BUSY, timers.now)  # If only for a moment: its idle time starts again.
    if busy:
        member.enter(Phase.BUSY, timers.now)
    elif member.record.phase not in EMPTY:
        member.enter(Phase.IDLE, timers.now)
