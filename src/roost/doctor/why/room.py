"""Jobs that wait while a node makes room: for them, or for another job."""

from roost.condor.fit import Fit
from roost.doctor.mismatch import describe
from roost.doctor.why.facts import Case
from roost.model.finding import Finding, Rule, Severity
from roost.model.room_drain import request_in
from roost.units import counted

ROOM_COMING = Rule(
    "room-being-made", Severity.NOTE, "A node takes no other jobs until it has room for the job."
)
ROOM_KEPT = Rule("room-kept", Severity.NOTE, "A node keeps its room for a wide job, or for its owners.")


def room_in_the_making(case: Case, fit: Fit) -> Finding | None:
    if fit.kept:
        message = f"{case.subject} waits because {fit.kept[0]} keeps its room for a wide job, or an owner's."
        return ROOM_KEPT(message, "Wait: what that job leaves is open to all within a minute.")
    drained = [(room, size) for room in fit.rooms if (size := request_in(room.drain_reason))]
    for room, size in drained:
        if fit.request and fit.request.holds(size):
            message = f"{case.subject} waits for {room.name}, which is making room for a job of its size."
            evidence = (f"It takes no others meanwhile, and has {counted(len(room.users), 'job')} left.",)
            fix = "Wait for those to end. On a node that you own, guests leave when their grace is over."
            return ROOM_COMING(message, fix, evidence=evidence)
    for room, size in drained[:1]:
        message = (
            f"{case.subject} cannot use {room.name}, which is making room for a job of {describe(size)}."
        )
        return ROOM_KEPT(message, "Wait: the node reopens when that job has started, or is gone.")
    return None
