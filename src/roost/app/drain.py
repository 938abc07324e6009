"""`drain`: emptying a node for maintenance."""

import difflib

from roost.app.context import Context
from roost.errors import RoostError
from roost.model.pool_view import Node

_REASON = "maintenance (roost drain)"
# A drain evicts at once unless the node grants retirement time, as those that roost configures do.
_SPARES_JOBS = 'RoostPool isnt undefined || (State != "Claimed" && (NumDynamicSlots ?: 0) == 0)'


def start(context: Context, node: Node) -> None:
    context.client.output("condor_drain", "-graceful", "-reason", _REASON, "-check", _SPARES_JOBS, node.slot)


def cancel(context: Context, node: Node) -> None:
    context.client.output("condor_drain", "-cancel", node.slot)


def find(context: Context, name: str) -> Node:
    """The node that a user means."""
    with context.batch() as batch:
        nodes = batch.observe([]).nodes
    wanted = name.strip().lower().rpartition("@")[2]
    hosts = {node.slot.rpartition("@")[2].lower(): node for node in nodes}
    exact = [node for host, node in hosts.items() if wanted in (host, node.name.lower())]
    found = exact or [node for host, node in hosts.items() if host.partition(".")[0] == wanted]
    if len(found) == 1:
        return found[0]
    close = difflib.get_close_matches(wanted, [node.name for node in found or nodes], n=3)
    fix = f"Did you mean {' or '.join(close)}?" if close else "`roost status nodes` lists them."
    raise RoostError(f"{'several nodes are' if found else 'no node of the pool is'} called {name}", fix)
