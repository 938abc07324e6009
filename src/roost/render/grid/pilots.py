"""What a route with `pilots = true` adds: a pilot runs once, ends at its wall time, and may take a node."""

from collections.abc import Iterator

from roost.poolfile.grid import Route

# Only the gateway's copy of a job can end it: the router submits it again if the pool's copy goes.
# The router tells that copy nothing of its route, but it does copy back all attributes named Chirp*.
_WALL_TIME = "ChirpRoostPilotWallTime"
HOLD_AFTER_S = 120

NEVER_STARTED = "(NumJobStarts ?: 0) == 0"
"""Required of the pool's copy, which could start again before the gateway has seen it stop."""

REMOVALS = {
    f"JobStatus == 2 && time() - JobCurrentStartDate > {_WALL_TIME} || "
    f"JobStatus == 5 && {_WALL_TIME} > 0 && member(HoldReasonCode, {{46, 47}})": (
        "The pilot ran past its wall time."
    ),
    f"JobStatus == 1 && {_WALL_TIME} > 0 && NumJobStarts > 0": "The pilot was evicted, and is not run twice.",
}
"""When the gateway removes a job, and the reason that it gives."""


def transform(route: Route) -> Iterator[str]:
    """Follows the lines that set the job's requests."""
    yield f"EVALSET {_WALL_TIME} AllowedJobDuration"
    # The pool's hold is for when the gateway is down. A factory must not see it first.
    yield f"EVALSET AllowedJobDuration AllowedJobDuration + {HOLD_AFTER_S}"
    yield "EVALMACRO whole_node (WantWholeNode == true) is true"
    yield "if $(whole_node)"
    yield "SET RoostWholeNode true"
    yield from _all_of("Cpus", "xcount ?: 1", route.cpus.max)
    yield from _all_of("Memory", "maxMemory ?: 1", route.memory.max)
    yield "EVALMACRO with_gpus RequestGPUs > 0"
    yield "if $(with_gpus)"
    yield from _all_of("GPUs", "RequestGPUs", route.gpus.max)
    yield "endif"
    yield "endif"


def _all_of(resource: str, least: str, most: int | None) -> Iterator[str]:
    """With no node to look at, as in the job's record, the request is what the job got."""
    floor = f"RoostLeast{resource}"
    yield f"EVALSET {floor} int({least})"
    amount = f"max({{{floor}, int(TARGET.Total{resource} ?: ({resource}Provisioned ?: 0))}})"
    yield f"SET Request{resource} {amount if most is None else f'min({{{amount}, {most}}})'}"
