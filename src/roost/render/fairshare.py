"""Accounting groups with shares, and users' priority factors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from roost.poolfile import Group, Pool
from roost.poolfile.policy import AccountingGroup
from roost.render import job_charging
from roost.render.knob import Knob, append, literal, literals


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    groups = pool.scheduling.accounting_groups
    if groups and "manager" in group.roles:
        yield from _quotas(groups)
    if "submit" in group.roles:
        yield from job_charging.knobs(pool, group)
    if groups and "submit" in group.roles:
        yield from _membership(groups)


def priority_factors(pool: Pool) -> dict[str, float]:
    """By HTCondor's name for a submitter, of which a user has one more in each group that they may use."""
    groups = pool.scheduling.accounting_groups
    return {
        f"{prefix}{user}@{pool.domain}": factor
        for user, factor in pool.scheduling.priority_factors.items()
        for prefix in ("", *(f"{name}." for name, g in groups.items() if not g.users or user in g.users))
    }


def _quotas(groups: Mapping[str, AccountingGroup]) -> Iterator[Knob]:
    totals: defaultdict[str, float] = defaultdict(float)
    for name, group in groups.items():
        totals[name.rpartition(".")[0]] += group.share
    yield Knob("GROUP_NAMES", ", ".join(groups), "Accounting groups, each with a fraction of its parent.")
    for name, group in groups.items():
        # Rounded down: the negotiator complains in every cycle of fractions that sum to more than 1.
        fraction = math.floor(group.share / totals[name.rpartition(".")[0]] * 1e15) / 1e15
        yield Knob(f"GROUP_QUOTA_DYNAMIC_{name}", repr(fraction))
        yield Knob(f"GROUP_ACCEPT_SURPLUS_{name}", group.borrow)
    yield Knob("GROUP_ACCEPT_SURPLUS", True, "Jobs in no group get what the groups leave unused.")


def _membership(groups: Mapping[str, AccountingGroup]) -> Iterator[Knob]:
    # HTCondor runs a job of a misspelt group as one of no group, last of all, and says nothing.
    known = f"AcctGroup is undefined || member(AcctGroup, {literals([*groups, 'nice-user'])})"
    yield append("SUBMIT_REQUIREMENT_NAMES", ["RoostKnownGroup"], "Refuse a group that does not exist.")
    yield Knob("SUBMIT_REQUIREMENT_RoostKnownGroup", known)
    advice = literal(f"; this pool has {', '.join(groups)}")
    yield Knob(
        "SUBMIT_REQUIREMENT_RoostKnownGroup_REASON",
        f'strcat("there is no accounting_group ", AcctGroup, {advice})',
    )
    members = {name: f"identicalMember(Owner, {literals(g.users)})" for name, g in groups.items() if g.users}
    if members:
        yield from _assignment(members)
        yield from _members_only(groups, members)


def _assignment(members: Mapping[str, str]) -> Iterator[Knob]:
    home = "".join(f"{listed} ? {literal(name)} : " for name, listed in members.items()) + "undefined"
    rules = [
        f"REQUIREMENTS AccountingGroup is undefined && ({home}) isnt undefined",
        f"EVALSET AcctGroup {home}",
        "EVALSET AcctGroupUser Owner",
        'EVALSET AccountingGroup strcat(AcctGroup, ".", Owner)',
    ]
    yield append("JOB_TRANSFORM_NAMES", ["RoostGroup"], "A job joins the first group that lists its owner.")
    yield Knob("JOB_TRANSFORM_RoostGroup", "\n".join(rules))


def _members_only(groups: Iterable[str], members: Mapping[str, str]) -> Iterator[Knob]:
    # The negotiator reads only AccountingGroup, which old submit files set by hand, and takes the
    # deepest group that the name starts with.
    cases = "".join(
        f'substr(AccountingGroup ?: "", 0, {len(name) + 1}) == "{name}." ? {members.get(name, "true")} : '
        for name in sorted(groups, key=len, reverse=True)
    )
    yield append("SUBMIT_REQUIREMENT_NAMES", ["RoostMember"], "A group that lists its users is theirs.")
    yield Knob("SUBMIT_REQUIREMENT_RoostMember", f"{cases}true")
    yield Knob(
        "SUBMIT_REQUIREMENT_RoostMember_REASON",
        'strcat(Owner, " is not among the users of accounting_group ", AcctGroup ?: AccountingGroup)',
    )
