"""What the controller did, as a few lines that a person can read."""

import re
from collections import defaultdict
from typing import NamedTuple

from roost.controller.act import Action
from roost.controller.tick import Tick
from roost.units import counted

_LONGEST_REASON = 500
_DONE = {"launch": "Started", "remove": "Removed", "reopen": "Reopened", "close": "Closed"}
_NOT_DONE = {
    "launch": "Could not start",
    "remove": "Kept",
    "reopen": "Could not reopen",
    "close": "Could not close",
    "maintain": "Upkeep failed on",
}


class Decision(NamedTuple):
    """One line of the list of what the controller has done."""

    time: float
    action: str
    """`launch`, `remove`, `reopen`, `close`, or `failure` for one that did not happen."""
    summary: str
    reason: str


class RemovedNode(NamedTuple):
    """When and why the controller removed one node."""

    node: str
    time: float
    reason: str


def of_tick(tick: Tick) -> list[Decision]:
    """Nodes that had the same done to them for the same reason share one decision."""
    alike: dict[tuple[str | None, ...], list[Action]] = defaultdict(list)
    for action in tick.actions:
        subject = action.subject if action.verb in ("launch", "maintain") else None
        alike[action.verb, subject, action.failure, action.failure or action.reason].append(action)
    return [_merged(round(tick.snapshot.now, 3), actions) for actions in alike.values()]


def removals_of(tick: Tick) -> list[RemovedNode]:
    done = (action for action in tick.actions if action.verb == "remove" and not action.failure)
    return [
        RemovedNode(action.subject, tick.snapshot.now, action.reason[:_LONGEST_REASON]) for action in done
    ]


def _merged(time: float, actions: list[Action]) -> Decision:
    first, nodes = actions[0], sum(len(action.nodes) for action in actions)
    if first.verb == "launch":
        group, machine, zone = first.subject.split("/", 2)
        what = f"{nodes:,} \N{MULTIPLICATION SIGN} {machine} in {group if zone == 'local' else zone}"
    else:
        what = first.subject if nodes <= 1 else counted(nodes, "node")
    reason = (first.failure or first.reason)[:_LONGEST_REASON]
    if len(actions) > 1:
        reason = re.sub(r"^it ", "each ", reason)
    if first.failure:
        return Decision(time, "failure", f"{_NOT_DONE[first.verb]} {what}", reason)
    return Decision(time, first.verb, f"{_DONE[first.verb]} {what}", reason)
