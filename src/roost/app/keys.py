"""The pool's id and signing key: making them once, and getting them back when they are lost."""

import dataclasses

from roost.app import places
from roost.app.context import Context
from roost.hosts import recovery
from roost.hosts.kit import BundleMaker
from roost.places.listener import Listener
from roost.state.tokens import Issuer


def recover(
    context: Context,
    listener: Listener,
    *,
    dry_run: bool = False,
    compare: bool = False,
    replace: bool = False,
) -> bool:
    """Whether the state directory lacked something that the managers have."""
    hosts = places.ssh_targets(context)
    found = recovery.look(context.pool, context.state, hosts, compare=compare, replace=replace)
    if not dry_run:
        found.restore(context.pool, context.state)
    if found.summary:
        listener.say(
            f"{'Would first recover' if dry_run else 'Recovered'} {found.summary} from the managers."
        )
    return bool(found.summary)


def settle(context: Context) -> None:
    """Make the id and the key, unless they are there. `recover` comes first."""
    context.state.create()
    if not context.pool.htcondor.collectors:
        Issuer(context.state, context.pool.domain).create_key()


def issuing_kit(context: Context, listener: Listener, *, controller: bool = True) -> BundleMaker:
    """The groups' bundles, with the right to make the tokens that go with them."""
    recover(context, listener)
    settle(context)
    kit = BundleMaker.of(context.pool, context.file, context.state)
    return dataclasses.replace(kit, controller=controller, issuing=True)
