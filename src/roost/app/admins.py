"""Several admins, each with a machine of their own: `attach`, taking turns, and not undoing each other."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from roost import poolfile
from roost.app import keys, places
from roost.app.context import Context
from roost.errors import RoostError, UsageError
from roost.hosts import recovery, shared
from roost.hosts.lease import AdminLease
from roost.hosts.records import Roster
from roost.places.listener import SILENT, Listener
from roost.poolfile import comparison
from roost.state import applied
from roost.state.revision import Revision, this_admin
from roost.state.tokens import Issuer

Publish = Callable[[], None]
"""Leaves this machine's records with the managers."""

OVERWRITE_ADVICE = "Bring those changes into your file. To undo them on purpose, run `roost up --overwrite`."


def is_shared(context: Context) -> bool:
    """Whether the pool's managers are hosts that any admin's machine can reach."""
    return not (context.pool.local or context.pool.htcondor.collectors)


@contextlib.contextmanager
def turn(context: Context) -> Iterator[Publish]:
    """One command changes a pool at a time, from whichever machine. It publishes as it ends."""
    pool, state = context.pool, context.state
    with places.alone(state, wait=pool.local or pool.all_on_this_machine):
        if not is_shared(context):
            yield lambda: None
            return
        with AdminLease(state, lambda: keys.holders(context)) as lease:
            if shared.news(state, lease.hosts):
                raise RoostError(
                    "another machine has changed the pool since this command looked; nothing was changed",
                    "Run the command again.",
                )

            def publish() -> None:
                member = Roster.read(state).is_member
                if not lease.lost_to:
                    shared.publish(state, [h for h in keys.holders(context) if h in lease.hosts or member(h)])

            try:
                yield publish
            finally:
                publish()


def catch_up(context: Context) -> None:
    """Take over the records that another admin has left. Unlike `keys.recover`, this needs no key."""
    if (
        is_shared(context)
        and context.state.exists
        and (news := shared.news(context.state, keys.holders(context)))
    ):
        news.adopt(context.state, places.ssh_targets(context))


def note_applied(context: Context) -> None:
    state, text = context.state, _text(context)
    if is_shared(context) and (revision := Revision.read(state)).pool_text != text:
        news = {"pool_text": text, "applied_by": this_admin(), "applied_at": datetime.now(UTC)}
        revision.model_copy(update=news).write(state)
    applied.record(state, context.file, text)


def undone(context: Context) -> list[str]:
    """What was applied from another machine, and the pool file here lacks."""
    theirs = Revision.read(context.state).pool_text
    return comparison.undone(applied.text(context.state), theirs, _text(context)) if theirs else []


def unapplied(context: Context) -> list[str]:
    """How the pool file differs from the one that was last applied, from any machine."""
    last = Revision.read(context.state).pool_text or applied.text(context.state)
    return comparison.undone(None, last, _text(context)) if last else []


def describe(context: Context, losses: list[str]) -> str:
    origin = Revision.read(context.state).origin
    return "\n    ".join([f"{context.file.name} would undo changes that were applied by {origin}:", *losses])


def refuse_older_file(context: Context) -> None:
    if losses := undone(context):
        raise RoostError(describe(context, losses), OVERWRITE_ADVICE)


def attach(context: Context, listener: Listener = SILENT, *, dry_run: bool = False) -> str:
    """Fills the state directory from the managers, and changes no host. Returns the pool's id."""
    pool, state = context.pool, context.state
    if not is_shared(context):
        where = "runs on one machine" if pool.local else "has managers that are not roost's"
        raise UsageError(f"pool {pool.name} {where}, so there is nothing to attach to")
    if made := [name for name, group in pool.groups.items() if group.provider and not group.elastic]:
        raise UsageError(
            f"only the pool's own ssh key opens the machines of group {made[0]}, and no host has a copy",
            "Have an admin run `roost backup FILE`, and run `roost restore FILE` here.",
        )
    pool_id = recovery.identify(pool, keys.holders(context))
    if state.exists and state.pool_id != pool_id:
        raise RoostError(
            f"{state.root} is for a pool with the id {state.pool_id}, and the managers' is {pool_id}",
            "If no pool was brought up from it, move it away, and run `roost attach` again.",
        )
    if dry_run:
        return pool_id
    state.create(pool_id)
    with places.alone(state):
        keys.recover(context, listener, compare=True)
        if not Issuer(state, pool.domain).has_key:
            raise RoostError("no manager or submit host gave the signing key", "Run `roost attach` again.")
        keys.issuing_kit(context, listener).write_client_config()
        if not unapplied(context):
            applied.record(state, context.file, _text(context))
    return pool_id


def _text(context: Context) -> str:
    return poolfile.read_standalone(context.file, context.pool)
