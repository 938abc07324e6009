"""`token`: issuing the tokens with which machines join, and revoking them."""

import dataclasses
from datetime import timedelta
from typing import NamedTuple

from roost.app import admins, keys, places
from roost.app.context import Context
from roost.errors import UsageError
from roost.hosts import credentials, shared
from roost.hosts.credentials import Issued, Register
from roost.hosts.fleet import HostSet
from roost.hosts.kit import BundleMaker
from roost.hosts.place import told
from roost.hosts.records import Roster
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures, NodePlan, Proposal, Target
from roost.places.report import NodeReport
from roost.poolfile import Pool
from roost.render import script
from roost.render.bundle import TOKEN, holds_key


class JoinToken(NamedTuple):
    token: str
    issued: Issued
    script: str
    """Makes the machine that runs it a member. It holds the token."""


@dataclasses.dataclass(frozen=True)
class Revocation:
    """A token to withdraw, and what that changes on the hosts."""

    token: Issued
    fleet: HostSet
    plans: dict[Target, NodeReport]

    @property
    def proposal(self) -> Proposal:
        return Proposal(nodes=[NodePlan(host.name, host.group, plan) for host, plan in self.plans.items()])


def require_own_key(pool: Pool) -> None:
    if pool.local or pool.htcondor.collectors:
        reason = "listens on loopback only" if pool.local else "is not roost's, which has no key for it"
        raise UsageError(f"pool {pool.name} {reason}, so there is no token to give")


def require_joinable(pool: Pool, name: str) -> None:
    group = pool.groups[name]
    if holds_key(group):
        fix = "List the host in the group and run `roost up`, or use `roost render`."
        raise UsageError(f"hosts of group {name} need the pool's signing key, which no token carries", fix)
    if group.provider:
        raise UsageError(f"group {name} gets its machines from a provider", "Add a group with hosts = [].")


def issue(context: Context, group: str, lifetime: timedelta, listener: Listener = SILENT) -> JoinToken:
    kit = keys.issuing_kit(context, listener)
    token, issued = credentials.join_token(kit.issuer, group, kit.wiring, lifetime)
    members = filter(Roster.read(context.state).is_member, keys.holders(context))
    shared.publish_register(context.state, list(members))
    return JoinToken(token, issued, joining_script(kit, group, token))


def register(context: Context, listener: Listener = SILENT) -> Register:
    """With the tokens that other admins have issued, if a manager answers."""
    if Roster.read(context.state).hosts:
        keys.recover(context, listener, compare=True)
    return Register.read(context.state)


def joining_script(kit: BundleMaker, group: str, token: str) -> str:
    return script.script_with_secrets(kit.bundle(group), {TOKEN.name: f"{token}\n".encode()})


def plan_revocation(
    context: Context, token_id: str, listener: Listener = SILENT, *, dry_run: bool = False
) -> Revocation | None:
    """None from a dry run that would first have to recover the list of tokens from the managers."""
    if keys.recover(context, listener, dry_run=dry_run, compare=True) and dry_run:
        return None
    admins.refuse_older_file(context)
    token, kit = (
        Register.read(context.state).find(token_id),
        BundleMaker.of(context.pool, context.file, context.state),
    )
    controller = any(host.controller for host in Roster.read(context.state).hosts.values())
    kit = dataclasses.replace(kit, revoked=kit.revoked | {token.id}, controller=controller)
    fleet = HostSet(kit, places.ssh_targets(context))
    # Those that check tokens; and those that `up` gave this one, which get a new one.
    affected = [
        target
        for target in fleet.targets
        if target.name in fleet.roster.hosts
        and (
            holds_key(context.pool.groups[target.group])
            or ((token.issued_for, token.group) == ("up", target.group) and token.host in (None, target.name))
        )
    ]
    return Revocation(token, fleet, fleet.plan(affected))


def revoke(context: Context, revocation: Revocation, listener: Listener = SILENT) -> Failures:
    if not revocation.plans:
        credentials.revoke(context.state, revocation.token.id)
        return {}
    with admins.turn(context):
        credentials.revoke(context.state, revocation.token.id)
        fleet = HostSet(dataclasses.replace(revocation.fleet.kit, issuing=True), revocation.fleet.targets)
        return told(fleet.apply(revocation.plans), listener)
