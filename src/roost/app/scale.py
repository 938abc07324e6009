"""`scale`: fixing an elastic group's size, pausing it, or handing it back to the scaler."""

import re
import time
from typing import NamedTuple

from roost.app.context import Context
from roost.controller import leadership, supervisor
from roost.controller.store import Store
from roost.errors import RoostError, UsageError
from roost.model.snapshot import Override
from roost.poolfile import Group, Pool
from roost.poolfile.fields import nearest
from roost.units import counted


class OverrideChange(NamedTuple):
    group: str
    before: Override
    after: Override
    meaning: str
    """What the group will then do, in a sentence or two."""


def plan(context: Context, group: str, size: str) -> OverrideChange:
    """`size` is a number, `auto` or `pause`."""
    name = group.strip().lower()
    table = _elastic(context.pool, name)
    override = _parse(size, name, table)
    before = Store(context.state.database, readonly=True).overrides().get(name, Override())
    return OverrideChange(name, before, override, _meaning(override, table))


def apply(context: Context, change: OverrideChange) -> None:
    if not context.state.exists:
        raise RoostError(f"pool {context.pool.name} has never been up", "Start it with `roost up`.")
    store = Store(context.state.database)
    # Later than the last one even if the clock has stepped back.
    store.set_override(change.group, change.after._replace(at=max(time.time(), change.before.at + 0.001)))
    if context.pool.with_role("manager") and not context.pool.local:
        leadership.announce(context.pool, context.client, store, context.state.pool_id)
    supervisor.wake(context.state.root)


def _elastic(pool: Pool, name: str) -> Group:
    if name in pool.elastic_groups:
        return pool.groups[name]
    if name in pool.groups:
        raise UsageError(
            f"group {name} is not elastic", "Only execute-only groups with a provider are scaled."
        )
    advice = (
        nearest(name, list(pool.elastic_groups)) if pool.elastic_groups else "the pool has no elastic group"
    )
    raise UsageError(f"there is no group {name[:100]!r}; {advice}")


def _parse(text: str, name: str, group: Group) -> Override:
    word = text.strip().lower()
    if word in ("auto", "pause"):
        return Override(paused=word == "pause")
    if not re.fullmatch(r"[0-9]{1,12}", word):
        raise UsageError(f"{text[:100]!r} is not a size", "Write a whole number of nodes, auto or pause.")
    if int(word) > group.bounds.max:
        raise UsageError(
            f"{name} may have at most {counted(group.bounds.max, 'node')}",
            f"Raise groups.{name}.size.max in the pool file.",
        )
    return Override(nodes=int(word))


def _meaning(override: Override, group: Group) -> str:
    if override.paused:
        return "No node is launched or removed."
    if override.nodes is None:
        return f"It has {group.bounds.min:,} to {counted(group.bounds.max, 'node')}, as the jobs need."
    meaning = f"It has {counted(override.nodes, 'node')}, busy or not; any more go once they are empty."
    prices = [
        price
        for machine in group.machines
        for price in (machine.price.values() if isinstance(machine.price, dict) else [machine.price or 0])
    ]
    least = override.nodes * min(prices, default=0)
    return f"{meaning} That costs at least {least:,.2f} an hour." if least else meaning
