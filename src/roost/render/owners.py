"""The settings with which owners' jobs go first on the nodes that they paid for."""

from collections.abc import Iterator

from roost.model.owners import Owners, owners_of
from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append, literal, literals, refuse_while
from roost.render.security import admin_identity, daemon_identity

OWNERS_JOB = "RoostOwnersJob"
BESIDE_OWNERS = "RoostBesideOwners"
_RANK = 0.1
"""Enough for owners to fill their own nodes first, and too little to evict while another node has room."""


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if "manager" in group.roles and any(each.owners for each in pool.groups.values()):
        yield Knob("ALLOW_PSLOT_PREEMPTION", True, "An owner's job may take the place of several guests.")
        yield Knob(
            "NEGOTIATOR_PRE_JOB_RANK",
            "($(NEGOTIATOR_PRE_JOB_RANK)) - 4e5 * (RemoteOwner is undefined && RemoteUser isnt undefined)",
            "That too comes after every node that has room.",
        )
    if not group.owners:
        return
    yield Knob(OWNERS_JOB, _test(owners_of(pool, group)), "The schedd sets Owner, and no job can change it.")
    yield append("STARTD_ATTRS", [OWNERS_JOB])
    yield Knob(
        "STARTD.ALLOW_WRITE",
        f"{daemon_identity(pool.domain)}, {admin_identity(pool.domain)}",
        "Or a guest's job could rewrite the node's ad, with condor_update_machine_ad.",
    )
    yield Knob("RANK", f"MY.{OWNERS_JOB} ? {_RANK} : 0")
    yield Knob(
        "CLAIM_WORKLIFE",
        "ifThenElse(CurrentRank > 0, $(CLAIM_WORKLIFE), 0)",
        "A guest's claim is for one job, or its grace would begin again with each.",
    )
    yield from _spare_new_guests(group)
    if group.elastic and group.bounds.min < group.bounds.max:
        yield Knob(
            BESIDE_OWNERS,
            f"MY.{OWNERS_JOB} || MY.DynamicSlot =?= true"
            " || (MY.NumDynamicSlots > 0 && (max(MY.ChildCurrentRank) ?: 1) > 0)",
            "Guests get the room beside owners' jobs. They neither buy a node, nor keep one running.",
        )
        yield append("STARTD_ATTRS", [BESIDE_OWNERS])
        yield Knob("START", f"($(START)) && MY.{BESIDE_OWNERS}")


def _spare_new_guests(group: Group) -> Iterator[Knob]:
    new_s = min(30, round(group.guest_grace.total_seconds()))
    yield Knob(
        "RoostNewGuest",
        f"CurrentRank == 0 && RetirementTimeRemaining == 0 && time() - EnteredCurrentState < {new_s}",
        "An ad that is sent before a guest's job has started shows no grace for it, until the next one.",
    )
    yield append("STARTD_PARTITIONABLE_SLOT_ATTRS", ["RoostNewGuest"])
    yield Knob(
        "RoostSparesGuests",
        "MY.LastHeardFrom > 0 && MY.Cpus + sum(MY.ChildCpus) > MY.TotalSlotCpus"
        " && identicalMember(true, MY.ChildRoostNewGuest)",
        "So such an ad refuses when the negotiator has added guests' cores to its own, to evict them.",
    )
    yield append("STARTD_ATTRS", ["RoostNewGuest", "RoostSparesGuests"])
    yield refuse_while("RoostSparesGuests")


def grace(group: Group) -> str:
    """How long a job is safe from eviction, on a node that is not draining."""
    return f"(MY.{OWNERS_JOB} ? 0 : {round(group.guest_grace.total_seconds())})" if group.owners else "0"


def _test(owners: Owners) -> str:
    tests = [f"identicalMember(TARGET.Owner, {literals(owners.users)})"] if owners.users else []
    tests += [
        f"(identicalMember(TARGET.Owner, {literals(users)})"
        f' && substr(TARGET.AccountingGroup ?: "", 0, {len(name) + 1}) == {literal(f"{name}.")})'
        for name, users in owners.members.items()
    ]
    return f"({' || '.join(tests)}) =?= true"
