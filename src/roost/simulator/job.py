"""A job of a log."""

from typing import NamedTuple

from roost.model.resources import Resources


class LoggedJob(NamedTuple):
    """When a job was submitted, what it asked for and how long it ran."""

    submitted: float
    run_s: float
    """Only the simulated pool knows this. The scaler never sees it."""
    request: Resources
    user: str = ""
    matches: frozenset[str] | None = None
    """The offerings that its requirements accept, by key. None: every one that is large enough."""
    patience_s: float | None = None
    """Its own `RoostPatience`."""
    program: str = ""
    dag_node: str = ""
    after: frozenset[frozenset[str]] = frozenset()
    """The parents of its DAG node, as a set for each PARENT line. It is submitted when all are done."""
