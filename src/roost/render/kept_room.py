"""The settings with which a node keeps the room that a drain has made for the job that it was made for."""

from collections.abc import Iterator

from roost.model.protocols import ROOM_DRAIN
from roost.model.room_drain import WORD_OF
from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append, literal, refuse_while
from roost.render.owners import OWNERS_JOB
from roost.render.roles import negotiator_interval_s

OWN_START = "RoostOwnStart"
KEEPS_ROOM = "RoostKeepsRoom"


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if "execute" not in group.roles or not pool.controller_keys:
        return
    yield Knob(OWN_START, "$(START)", "A drain hides START, and with it which jobs would suit the node.")
    yield append("STARTD_ATTRS", [OWN_START])
    if not (pool.jobs.drain_for_wide_jobs or group.owners):
        return
    ours = f"substr(DrainReason, 0, {len(ROOM_DRAIN)}) =?= {literal(ROOM_DRAIN)}"
    reason = "A drain's reason goes when it ends, so the node latches the size that the reason names."
    for name, word in WORD_OF.items():
        named = f"({ours} ? int(split(DrainReason)[{word}]) : 0)"
        yield Knob(f"RoostRoom{name}", f"Draining =?= true ? {named} : (RoostRoom{name}Value ?: 0)", reason)
        reason = ""
    yield append("STARTD_LATCH_EXPRS", [f"RoostRoom{name}" for name in WORD_OF])
    has_room = " && ".join(f"(MY.{name} ?: 0) >= MY.RoostRoom{name}Value" for name in WORD_OF)
    smaller = " || ".join(f"(TARGET.Request{name} ?: 0) < MY.RoostRoom{name}Value" for name in WORD_OF)
    guest = f"!MY.{OWNERS_JOB} || " if group.owners else ""
    kept_s = max(15, 6 * negotiator_interval_s(pool))
    yield Knob(
        KEEPS_ROOM,
        f"MY.DynamicSlot =!= true && MY.RoostRoomCpusValue > 0 && time() - MY.LastDrainStopTime < {kept_s}"
        f" && ({guest}({has_room} && ({smaller})))",
        "For a few of the negotiator's cycles, other jobs do not get that room.",
    )
    yield append("STARTD_ATTRS", [KEEPS_ROOM])
    yield refuse_while(KEEPS_ROOM)
