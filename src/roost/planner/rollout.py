"""A group's new configuration is proved by one node before more are bought or any old one is retired.

Each offering has a digest of its own. Those that are new are unproved together, and one node of any of
them proves them all. So a stock-out only moves the trial elsewhere, and the others are sold as usual.
"""

from collections.abc import Sequence

from roost.model.pool_view import NodeState
from roost.model.snapshot import EVERY_GROUP, Cause, Snapshot
from roost.model.supply import Offering
from roost.planner.fleet import Fleet, Member
from roost.planner.guards import Block, Guards
from roost.planner.timers import Timers
from roost.poolfile import Pool


def _version(offering: Offering) -> str:
    return f"{offering.key} {offering.config}"


def _works(member: Member) -> bool:
    node = member.node
    if not member.alive or node is None:
        return False
    return node.total.cpus > 0 and node.state is not NodeState.OWNER and not (node.broken or node.closed)


def _witnessed(members: Sequence[Member]) -> frozenset[str]:
    """The current versions that a node shows to work."""
    return frozenset(
        _version(m.offering) for m in members if m.offering and m.instance and not m.outdated and _works(m)
    )


class Rollout:
    """Finds what is unproved, and marks the members that are on trial and those that are to retire."""

    def __init__(self, snapshot: Snapshot, pool: Pool, fleet: Fleet, guards: Guards, timers: Timers) -> None:
        self._guards = guards
        self.proved = dict(snapshot.memory.proved)
        self.unproved: dict[str, list[Offering]] = {}
        """By group, the cheapest first."""
        self._members: dict[str, list[Member]] = {}
        for member in fleet.members:
            self._members.setdefault(member.record.group, []).append(member)
        offerings = snapshot.offerings
        for group in dict.fromkeys(each.group for each in offerings):
            self._judge(group, [each for each in offerings if each.group == group])
        if self.proved.keys() >= pool.elastic_groups.keys():
            self.proved.pop(EVERY_GROUP, None)
        for member in fleet.members:
            if member.outdated or member.record.group in self.unproved:
                self._mark(member, timers, pool.scaling.join_timeout.total_seconds())

    def _judge(self, group: str, offerings: Sequence[Offering]) -> None:
        current, members = frozenset(map(_version, offerings)), self._members.get(group, [])
        if group not in self.proved:
            if any(member.outdated for member in members):
                self.proved[group] = _witnessed(members)
            else:  # A first configuration replaces nothing, and is taken on trust.
                self.proved[group] = self.proved.get(EVERY_GROUP, current)
        if not (new := current - self.proved[group]):
            return
        if new & _witnessed(members):
            self.proved[group] = current
        else:
            unproved = (each for each in offerings if _version(each) in new)
            self.unproved[group] = sorted(unproved, key=lambda o: (o.cost_of_work, o.resources.gpus))

    def _mark(self, member: Member, timers: Timers, join_s: float) -> None:
        offering, group = member.offering, member.record.group
        in_doubt = self.doubts(offering) if offering else group in self.unproved
        if member.outdated:
            if not (in_doubt and _works(member)):
                member.retiring = "its configuration is outdated"
        elif offering and in_doubt and member.alive and not member.overdue:
            member.on_trial = True
            if member.node and timers.passed(member.record.launched + member.join_s(join_s)):
                member.retiring = "it offers no cores"
                why = f" ({member.node.broken[:200]})" if member.node.broken else ""
                detail = f"a new node of {offering.key} joined and offers no cores{why}; run `roost doctor`"
                self._guards.strike_offering(offering, Block(Cause.NOT_JOINING, detail))

    def doubts(self, offering: Offering) -> bool:
        return offering.group in self.unproved and _version(offering) not in self.proved[offering.group]

    def trial_node(self, group: str) -> Member | None:
        """Launches in doubt from before the change may make several. One that is listed comes first."""
        on_trial = (member for member in self._members.get(group, ()) if member.on_trial)
        return min(on_trial, key=lambda member: member.instance is None, default=None)

    def spared(self, group: str) -> list[Member]:
        """The outdated nodes that work on until the proof."""
        return [member for member in self._members.get(group, ()) if member.outdated and not member.retiring]

    def shrinking(self, group: str) -> bool:
        """Whether a machine of the group is about to give up its place."""
        return any(
            not m.alive or m.overdue or (m.retiring and m.node and not m.node.claims and not m.untouchable)
            for m in self._members.get(group, ())
        )

    def block(self, group: str) -> Block:
        """What a group with unproved offerings waits for, and how its last trial failed."""
        detail = f"the new configuration of {group} is unproved"
        if member := self.trial_node(group):
            detail += f": more nodes are bought once {member.id} offers its cores"
        else:
            detail += ": one node must offer its cores before more are bought"
        rests = filter(None, map(self._guards.last_failure, self.unproved[group]))
        last = max(rests, key=lambda rest: (rest.cause is Cause.NOT_JOINING, rest.since), default=None)
        if last is None:
            return Block(Cause.UNPROVED, detail)
        cause = Cause.NOT_JOINING if last.cause is Cause.NOT_JOINING else Cause.UNPROVED
        return Block(cause, f"{detail}. So far, {last.detail}")
