"""The drain that makes room for a waiting job. Its reason tells the node, and the next tick, for what."""

import re

from roost.model.protocols import ROOM_DRAIN
from roost.model.resources import Resources

WORD_OF = {"Cpus": 4, "Memory": 6, "GPUs": 9}
"""Where each amount stands in the reason, for a node's `split`."""
_REASON = re.compile(rf"{ROOM_DRAIN} for (\d{{1,9}}) cores?, (\d{{1,15}}) MiB and (\d{{1,9}}) GPUs?")


def reason_for(request: Resources) -> str:
    cpus, memory_mib, _, gpus = request
    return (
        f"{ROOM_DRAIN} for {cpus} core{'s' * (cpus != 1)}, {memory_mib} MiB and {gpus} GPU{'s' * (gpus != 1)}"
    )


def request_in(reason: str) -> Resources | None:
    """None for any other drain."""
    found = _REASON.fullmatch(reason)
    return Resources(int(found[1]), int(found[2]), 0, int(found[3])) if found else None
