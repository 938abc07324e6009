"""Waiting for the nodes that a local group always keeps, and why a group has none that work."""

import contextlib
import time
from collections import Counter

from roost.app.context import Context
from roost.condor import health
from roost.condor.batch import CondorBatch
from roost.controller.tick import Tick
from roost.errors import BatchUnavailable
from roost.model.pool_view import UNCHECKED, PoolView
from roost.places.listener import Listener
from roost.units import counted

_JOIN_WITHIN_S = 120
_POLL_S = 0.5


def await_nodes(context: Context, listener: Listener) -> None:
    """Returns when each such group offers `size.min` nodes, or the listener has been told why it will not.

    A provider elsewhere may take hours, and is not waited for.
    """
    groups = context.pool.elastic_groups
    wanted = Counter(
        {name: group.bounds.min for name, group in groups.items() if context.pool.is_local(name)}
    )
    if not +wanted:
        return
    deadline = time.monotonic() + _JOIN_WITHIN_S
    with context.batch() as batch:
        while short := wanted - _offering_slots(tick := context.preview(batch)):
            view = tick.snapshot.view
            faults = node_faults(batch, view) if isinstance(view, PoolView) else {}
            for group, count in short.items():
                late = f"none joined within {_JOIN_WITHIN_S} s" * (time.monotonic() > deadline)
                if cause := faults.get(group) or _why_none_comes(tick, group) or late:
                    listener.say(f"warning: group {group} lacks {counted(count, 'node')}: {cause}")
                    del wanted[group]
            time.sleep(_POLL_S)


def _why_none_comes(tick: Tick, group: str) -> str:
    if group in _growing(tick) or not isinstance(tick.snapshot.view, PoolView):
        return ""
    failures = (rest.detail for rest in tick.plan.memory.rests.values() if rest.group == group)
    return next(failures, "the controller starts no more; `roost plan` says why")


def node_faults(batch: CondorBatch, view: PoolView) -> dict[str, str]:
    """By group, why one of its nodes can run no job."""
    found = {
        node.group or "": f"{node.name} can run no job: {fault}"
        for node in view.nodes
        if (fault := node.broken or node.closed) and fault != UNCHECKED
    }
    with contextlib.suppress(BatchUnavailable):
        startds = (each for each in health.faults(batch.client, batch.bindings) if each.daemon == "startd")
        found |= {each.group or "": f"{each.node}: {each}" for each in startds}
    return found


def _offering_slots(tick: Tick) -> Counter[str]:
    nodes = tick.snapshot.view.nodes if isinstance(tick.snapshot.view, PoolView) else ()
    return Counter(node.group for node in nodes if node.group and not (node.broken or node.closed))


def _growing(tick: Tick) -> set[str]:
    """The groups that have a node on its way, or are about to be given one."""
    nodes = tick.snapshot.view.nodes if isinstance(tick.snapshot.view, PoolView) else ()
    joined = {node.id for node in nodes if node.closed != UNCHECKED}
    booting = {record.group for node, record in tick.plan.memory.records.items() if node not in joined}
    return booting | {launch.offering.group for launch in tick.plan.launches}
