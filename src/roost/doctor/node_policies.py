"""Findings about nodes that turn jobs away by one of the pool file's policies."""

from collections.abc import Iterable, Iterator

from roost.model.closed_nodes import closed_nodes
from roost.model.finding import Finding, Rule, Severity
from roost.model.pool_view import Node
from roost.units import some_of

NODE_CLOSED = Rule(
    "node-closed", Severity.ERROR, "A node takes no jobs: it fails a check, or is a black hole."
)

_MOST_NAMED = 5


def closures(nodes: Iterable[Node]) -> Iterator[Finding]:
    """Nodes that are closed alike share one finding."""
    alike: dict[str, list[str]] = {}
    firsts = []
    for each in closed_nodes(nodes):
        if each.cause not in alike:
            firsts.append(each)
        alike.setdefault(each.cause, []).append(each.node)
    for first in firsts:
        others = alike[first.cause][1:]
        evidence = (f"The same holds for {some_of(others, _MOST_NAMED)}.",) if others else ()
        yield NODE_CLOSED(str(first), first.fix, evidence=evidence)
