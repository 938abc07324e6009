"""Nodes that turn jobs away for a fault, in the words that `status`, `doctor`, `why` and the page share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from roost.model.pool_view import UNCHECKED, Node
from roost.model.protocols import BLACK_HOLE, ON_SUSPICION


class ClosedNode(NamedTuple):
    """A node that turns jobs away, why, and how to end that."""

    node: str
    problem: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.node} {self.problem}: {self.cause.rstrip('.')}."


def closed_nodes(nodes: Iterable[Node]) -> Iterator[ClosedNode]:
    """In order of name."""
    for node in sorted((node for node in nodes if node.closed), key=lambda node: node.name):
        if node.drain_reason.startswith(BLACK_HOLE):
            reopen = f"`roost drain {node.name} --cancel`"
            fix = f"Mend it, and reopen it with {reopen}."
            if node.drain_reason.startswith(ON_SUSPICION):
                fix = f"Unless the next jobs confirm that, it reopens by itself; {reopen} reopens it now."
            yield ClosedNode(node.name, "is closed as a black hole", node.closed, fix)
        elif node.closed != UNCHECKED:
            fix = "Mend that, or the check; the node reopens by itself when the check passes."
            yield ClosedNode(node.name, "takes no jobs", node.closed, fix)
