"""Charging every job to its owner, whatever name it gives."""

from collections.abc import Iterator

from roost.model.site_settings import site_settings
from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append, literals

TRANSFORM = "RoostCharge"
_NICE = '"nice-user"'
# From a name such as physics.alice, which old submit files write by hand. A user's name may hold a dot.
_GROUP_IN_NAME = (
    '!isString(AccountingGroup) || member(AccountingGroup, {"", Owner}) || AccountingGroup is AcctGroupUser'
    ' ? undefined : substr(AccountingGroup, -1 - size(Owner)) is strcat(".", Owner)'
    ' ? substr(AccountingGroup, 0, -1 - size(Owner)) : replace("[.][^.]*(?!.)", AccountingGroup, "")'
)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    """The negotiator keeps a priority for each value of AccountingGroup, which a job may set to anything."""
    named = ["AccountingGroup", "AcctGroupUser", *["AcctGroup"] * bool(pool.scheduling.accounting_groups)]
    # By the attribute's text: an expression that is undefined now could be a name later.
    given = " || ".join(f'unparse({name}) != ""' for name in named)
    rules = [
        f"REQUIREMENTS {given}",
        f"EVALSET AcctGroup isString(AcctGroup) ? AcctGroup : {_GROUP_IN_NAME}",
        "EVALSET AcctGroupUser Owner",
        f"EVALSET AccountingGroup AcctGroup is undefined ? undefined : {_account(pool, group)}",
    ]
    yield append("JOB_TRANSFORM_NAMES", [TRANSFORM], "A job may choose its group, but not its user.")
    yield Knob(f"JOB_TRANSFORM_{TRANSFORM}", "\n".join(rules))
    yield append("IMMUTABLE_JOB_ATTRS", ["AcctGroup", "AcctGroupUser", "AccountingGroup"])


def _account(pool: Pool, group: Group) -> str:
    # A factor is kept under one spelling of the group's name.
    folded, as_given = 'strcat(toLower(AcctGroup), ".", Owner)', 'strcat(AcctGroup, ".", Owner)'
    if pool.scheduling.accounting_groups:
        return folded
    managers = (*pool.with_role("manager").values(), group)
    if pool.scheduling.priority_factors and not any(
        "GROUP_NAMES" in site_settings(pool, m) for m in managers
    ):
        # With no groups in the pool, one is only a label, and would be a fresh account with no factor.
        as_given = (
            f"identicalMember(Owner, {literals(pool.scheduling.priority_factors)}) ? undefined : {as_given}"
        )
    return f"AcctGroup == {_NICE} ? {folded} : {as_given}"
