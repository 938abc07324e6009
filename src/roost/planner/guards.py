"""Back-offs and breakers: what has failed lately, and how much may be bought in spite of it.

Whatever fails rests, for twice as long after each failure in a row. A group whose nodes do not join,
and jobs that do not start on their nodes, are then on probation: they get one node at a time.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from roost.errors import OutOfCapacity, OutOfQuota, ProviderError
from roost.model.snapshot import Cause, Memory, Override, Phase, Rest
from roost.model.supply import FailureKind, InstanceState, Offering
from roost.planner.fleet import UNBORN, Fleet, Member
from roost.planner.timers import Timers

_FIRST_REST_S = {Cause.UNCLAIMED: 300, Cause.STOCK_OUT: 180}
"""Other failures rest for a minute at first."""
LONGEST_REST_S = 1800
_LONGEST_UNCLAIMED_REST_S = 6 * 3600
"""Each try of such jobs costs a node, while a launch that fails costs nothing."""
FORGIVEN_S = 3600
"""A failure is forgotten this long after its rest has ended."""
_BREAKER_NODES = 3
"""This many nodes in a row that fail to join, or to last until their first job, are no accident."""


class Block(NamedTuple):
    """What stops a purchase, as a cause and in words."""

    cause: Cause
    detail: str


def _offering_key(offering: Offering) -> str:
    # With the digest in it, mending the pool file ends the rest.
    return f"offering {offering.key} {offering.config}"


def _quota_key(offering: Offering) -> str:
    """For a quota error that does not say which quota."""
    return "quota " + " ".join(sorted(offering.quota_use)) if offering.quota_use else _offering_key(offering)


def _struck(before: Rest | None, group: str, block: Block, now: float) -> Rest:
    if before and before.until > now:
        return before  # More news of the same failure.
    strikes = before.strikes + 1 if before else 1
    first_s = _FIRST_REST_S.get(block.cause, 60)
    longest_s = _LONGEST_UNCLAIMED_REST_S if block.cause is Cause.UNCLAIMED else LONGEST_REST_S
    return Rest(group, *block, now, now + min(longest_s, first_s * 2 ** min(strikes - 1, 16)), strikes)


def _boot_failure(member: Member) -> str:
    return member.instance.boot_failure if member.instance else ""


def _how_unjoined(member: Member) -> str:
    if said := _boot_failure(member):
        return f"failed to boot; {member.id} said: {said}"
    if member.born_closed:
        return f"take no jobs; of {member.id}, {member.born_closed}"
    what = "did not join the pool in time" if member.overdue else "stopped before they joined the pool"
    return f"{what}; run `roost doctor`"


def after_refusal(memory: Memory, offering: Offering, error: ProviderError, now: float) -> Memory:
    """The memory once a provider has turned a launch down."""
    key, cause = _offering_key(offering), Cause.PROVIDER
    if isinstance(error, OutOfQuota):
        key, cause = _quota_key(offering), Cause.QUOTA
    elif isinstance(error, OutOfCapacity):
        cause = Cause.STOCK_OUT
    block = Block(cause, f"{offering.key} could not be started: {error}")
    rest = _struck(memory.rests.get(key), offering.group, block, now)
    return replace(memory, rests={**memory.rests, key: rest})


class Guards:
    """The back-offs that are in force, brought up to date from what became of recent launches."""

    def __init__(
        self, rests: Mapping[str, Rest], overrides: Mapping[str, Override], fleet: Fleet, timers: Timers
    ) -> None:
        self._fleet = fleet
        self._timers = timers
        self.rests = {
            key: rest
            for key, rest in rests.items()
            if not timers.passed(rest.until + FORGIVEN_S)
            and rest.since >= overrides.get(rest.group, Override()).at
        }

    def strike(self, key: str, group: str, block: Block) -> None:
        self.rests[key] = _struck(self.rests.get(key), group, block, self._timers.now)
        self._timers.again()

    def strike_offering(self, offering: Offering, block: Block) -> None:
        self.strike(_offering_key(offering), offering.group, block)

    def last_failure(self, offering: Offering) -> Rest | None:
        """Of its present configuration, even if the rest has ended."""
        return self.rests.get(_offering_key(offering))

    def resting(self, key: str) -> Block | None:
        rest = self.rests.get(key)
        return Block(rest.cause, rest.detail) if rest and not self._timers.passed(rest.until) else None

    def offering_block(self, offering: Offering) -> Block | None:
        if not self.rests:
            return None
        keys = [
            _offering_key(offering),
            _quota_key(offering),
            *(f"quota {key}" for key in offering.quota_use),
        ]
        return next(filter(None, map(self.resting, keys)), None)

    def learn(self, join_s: float) -> None:
        """Take note of the launches that have failed, and of those that have worked."""
        now = self._timers.now
        unjoined: list[tuple[Member, float]] = []
        short_lived: list[Member] = []
        for member in self._fleet.abandoned:
            if member.offering:
                block = Block(Cause.PROVIDER, f"{member.offering.key} was asked for, and no machine appeared")
                self.strike_offering(member.offering, block)
        for member in self._fleet.members:
            record, instance = member.record, member.instance
            if member.alive and member.born_closed and not member.outdated:
                unjoined.append((member, record.since))
            if (member.alive and not member.overdue) or not instance or not member.offering:
                continue
            stopped = instance.state is InstanceState.STOPPED and not member.outdated
            if record.phase is not Phase.BOOTING:
                young = not record.worked and now < record.launched + member.join_s(join_s)
                if stopped and young and record.phase is not Phase.LEAVING:
                    short_lived.append(member)
            elif instance.state is InstanceState.FAILED:
                self._never_made(member, member.offering)
            elif stopped or (member.overdue and not member.outdated):
                unjoined.append((member, now if stopped else record.since + member.join_s(join_s)))
        if unjoined or self.rests:
            self._judge_joins(unjoined)
        if short_lived or any(key.startswith("lives ") for key in self.rests):
            self._judge_lives(short_lived)

    def _never_made(self, member: Member, offering: Offering) -> None:
        failure = member.instance.failure if member.instance else None
        key, cause = _offering_key(offering), Cause.PROVIDER
        if failure and failure.kind is FailureKind.STOCK_OUT:
            cause = Cause.STOCK_OUT
        elif failure and failure.kind is FailureKind.QUOTA:
            key, cause = f"quota {failure.quota}", Cause.QUOTA
            if failure.quota not in offering.quota_use:
                key = _quota_key(offering)
        detail = f"{offering.key} could not be started: {failure.detail if failure else 'no reason given'}"
        self.strike(key, offering.group, Block(cause, detail))

    def _judge_joins(self, unjoined: Sequence[tuple[Member, float]]) -> None:
        """Each comes with the time of its failure, since one that cannot be removed yet is seen again."""
        newest: dict[str, float] = {}
        """When the youngest current node that has joined was launched, by group and by offering."""
        for member in self._fleet.members:
            if member.node and not member.outdated and not member.born_closed:
                for key in (member.record.group, member.record.offering):
                    newest[key] = max(newest.get(key, -math.inf), member.record.launched)
        for key, rest in list(self.rests.items()):
            if key.startswith("group ") and newest.get(rest.group, -math.inf) >= rest.since:
                del self.rests[key]
        judged = {key: rest.since for key, rest in self.rests.items()} if unjoined else {}
        # A rest keeps its first cause, so the nodes that gave one come first.
        for member, failed in sorted(unjoined, key=lambda each: not _boot_failure(each[0])):
            group, offering = member.record.group, member.offering
            # A node that fails among others that join says nothing about its kind.
            if offering is None or newest.get(offering.key, -math.inf) >= member.record.launched:
                continue
            block = Block(Cause.NOT_JOINING, f"new nodes of {offering.key} {_how_unjoined(member)}")
            if judged.get(_offering_key(offering), -math.inf) < failed:
                self.strike_offering(offering, block)
            alone = newest.get(group, -math.inf) < member.record.launched
            if alone and judged.get(f"group {group}", -math.inf) < failed:
                self.tally(f"group {group}", group, block)

    def _judge_lives(self, short_lived: Sequence[Member]) -> None:
        """Nodes that join and then stop before any job has run on them would be replaced for ever."""
        for member in short_lived:
            assert member.offering
            group, key = member.record.group, member.record.offering
            block = Block(
                Cause.NOT_JOINING, f"new nodes of {key} stopped before their first job; run `roost doctor`"
            )
            if self.tally(f"lives {key}", group, block) >= _BREAKER_NODES:
                self.strike_offering(member.offering, block)
        for member in self._fleet.members:
            rest = self.rests.get(key := f"lives {member.record.offering}")
            if rest and member.record.worked and member.record.launched >= rest.since:
                del self.rests[key]

    def tally(self, key: str, group: str, block: Block) -> int:
        """Counts a failure that by itself rests nothing."""
        before, now = self.rests.get(key), self._timers.now
        self.rests[key] = Rest(group, *block, now, now, before.strikes + 1 if before else 1)
        return self.rests[key].strikes

    def probes(self, group: str) -> tuple[int, Block] | None:
        """How many nodes a group whose breaker is open may launch now: one at a time, ever more rarely."""
        rest = self.rests.get(f"group {group}")
        if rest is None or rest.strikes < _BREAKER_NODES:
            return None
        booting = any(
            member.record.phase in UNBORN and member.alive and not member.overdue and not member.outdated
            for member in self._since(rest, self._fleet.members)
        )
        block = Block(rest.cause, f"{rest.detail}. One node at a time is tried until one joins")
        return (0 if booting else 1), block

    def slow_start(self, rest: Rest) -> int:
        """How many nodes jobs on probation may get now: one more than have been put to use since."""
        members = [member for member in self._since(rest, self._fleet.members) if member.alive]
        working = sum(member.record.phase is Phase.BUSY for member in members)
        # One that only `size.min` keeps has had its trial.
        records = (member.record for member in members if not member.record.worked)
        untried = sum(record.phase is not Phase.IDLE or bool(record.asked_by) for record in records)
        return max(0, 1 + working - untried)

    @staticmethod
    def _since(rest: Rest, members: Iterable[Member]) -> Iterable[Member]:
        return (m for m in members if m.record.group == rest.group and m.record.launched >= rest.since)
