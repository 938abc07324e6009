"""The pool's id and signing key: making them once, and getting them back when they are lost."""

import dataclasses

from roost.app import places
from roost.app.context import Context
from roost.hosts import recovery
from roost.hosts.kit import BundleMaker
from roost.hosts.records import Roster
from roost.places.listener import Listener
from roost.places.place import Target
from roost.state.tokens import Issuer


def holders(context: Context) -> list[Target]:
    """The hosts that have the signing key, the managers first."""
    return recovery.key_holders(context.pool, context.state, places.ssh_targets(context))


def recover(
    context: Context,
    listener: Listener,
    *,
    dry_run: bool = False,
    compare: bool = False,
    replace: bool = False,
) -> bool:
    """Whether the state directory had lost something that the managers have.

    What another admin has done is no loss, and a dry run takes that in too.
    """
    hosts, had_key = places.ssh_targets(context), Issuer(context.state, context.pool.domain).has_key
    found = recovery.look(context.pool, context.state, hosts, compare=compare, replace=replace)
    if found.records and had_key:
        found.restore(context.pool, context.state, hosts)
        listener.say("Caught up with what was done from another machine.")
        return False
    if not dry_run:
        found.restore(context.pool, context.state, hosts)
    if found.summary:
        listener.say(
            f"{'Would first recover' if dry_run else 'Recovered'} {found.summary} from the managers."
        )
    return bool(found.summary)


def refresh(context: Context, listener: Listener) -> None:
    """`recover`, and where `up` has set up hosts, also learn of other admins' keys and tokens."""
    recover(context, listener)
    if Roster.read(context.state).hosts:
        recover(context, listener, compare=True)


def settle(context: Context) -> None:
    """Make the id and the key, unless they are there. `recover` comes first."""
    context.state.create()
    if not context.pool.htcondor.collectors:
        Issuer(context.state, context.pool.domain).create_key()


def issuing_kit(context: Context, listener: Listener, *, controller: bool = True) -> BundleMaker:
    """The groups' bundles, with the right to make the tokens that go with them."""
    refresh(context, listener)
    settle(context)
    kit = BundleMaker.of(context.pool, context.file, context.state)
    return dataclasses.replace(kit, controller=controller, issuing=True)
