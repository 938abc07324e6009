"""Machines that wait in their provider's queue: when others take their jobs, and when they are withdrawn."""

from collections import Counter
from collections.abc import Iterator, Sequence

from roost.model.plan import Proof, Removal
from roost.model.snapshot import Phase
from roost.model.supply import Offering
from roost.planner.budget import Budget
from roost.planner.fleet import Fleet, Member


def alternatives(offerings: Sequence[Offering], fleet: Fleet) -> list[Offering]:
    """While some group has waited too long: what the other groups sell."""
    stalled = {member.record.group for member in fleet.members if member.stalled}
    return [each for each in offerings if each.group not in stalled] if stalled else []


def withdrawals(fleet: Fleet, budget: Budget) -> Iterator[Removal]:
    """Those that are not needed, the last in the queue first. They then count as gone."""
    waiting = [m for m in fleet.members if m.alive and m.record.phase is Phase.QUEUED]
    if not waiting:
        return
    staying = Counter(m.record.group for m in fleet.members if m.alive and not m.overdue)
    awaiting_proof = {m.record.group for m in fleet.members if m.outdated and not m.retiring}
    for member in reversed(waiting):
        group = member.record.group
        fewest, most = budget.bounds(group)
        needed = member.wanted or staying[group] <= fewest or (member.on_trial and group in awaiting_proof)
        reason = _why_withdraw(member, needed=needed, too_many=staying[group] > most)
        if reason and member.instance and not budget.paused(group):
            staying[group] -= 1
            member.alive = False
            yield Removal(member.provider, member.instance, None, Proof.NONE, f"it is queued, and {reason}")


def _why_withdraw(member: Member, *, needed: bool, too_many: bool) -> str:
    if member.retiring:
        return member.retiring
    if too_many:
        return f"{member.record.group} has more nodes than it may"
    return "" if needed else "no job waits for it"
