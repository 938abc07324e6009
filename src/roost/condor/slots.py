"""From slot ads to nodes. Runs in the bindings' process."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from roost.condor.ads import Ad, as_number
from roost.condor.library import htcondor
from roost.model.pool_view import Claim, Node, NodeState
from roost.model.protocols import BLACK_HOLE
from roost.model.resources import Resources
from roost.render.kept_room import OWN_START

_LONGEST_REASON = 400
_RESOURCES = ("cpus", "memory", "disk", "gpus")
# A partitionable slot lists its children, so their own ads, which are most of the pool's, are not fetched.
CONSTRAINT = "DynamicSlot =!= true"
ATTRIBUTES = (
    *("name", "machine", "state", "partitionableslot", "numdynamicslots", "lastheardfrom", "start"),
    *("draining", "drainreason", "drainingrequestid", "jobstarts", "remoteuser", "enteredcurrentstate"),
    *(
        "roostnodeid",
        "roostpool",
        "roostgroup",
        "roostmachine",
        "roostclosed",
        "roostdrain",
        "slotbrokenreason",
        "daemonstarttime",
        OWN_START.lower(),
        "lastdrainstarttime",
        "lastdrainstoptime",
        "childcurrentrank",
        "childremoteuser",
        "childenteredcurrentstate",
    ),
    *(prefix + name for prefix in ("", "totalslot", "child") for name in _RESOURCES),
)


def query(collector: Any, also: Collection[str]) -> list[list[Ad]]:
    """The slots of each startd."""
    startds = defaultdict(list)
    for raw in collector.query(htcondor.AdType.Startd, CONSTRAINT, list({*ATTRIBUTES, *also})):
        slot = as_if_open(raw)
        # Not by node id: two startds that claim one id must stay two, for the planner to notice.
        startds[slot.text("name").partition("@")[2], slot.text("roostnodeid")].append(slot)
    return list(startds.values())


def as_if_open(raw: Any) -> Ad:
    """With the START that the slot has when it is not draining, where it advertises that."""
    slot = Ad(raw)
    if slot.values.get("draining") is True and OWN_START.lower() in slot.values:
        raw["Start"] = raw.lookup(OWN_START)
        return Ad(raw)
    return slot


def idle_claims(collector: Any) -> dict[str, Resources]:
    """By node id. From the claims' own ads, since their parent is not told when a job starts or ends."""
    idle = 'Activity == "Idle" && DynamicSlot =?= true && State == "Claimed" && isString(RoostNodeId)'
    held: dict[str, Resources] = {}
    for slot in map(Ad, collector.query(htcondor.AdType.Startd, idle, ["roostnodeid", *_RESOURCES])):
        held[slot.text("roostnodeid")] = held.get(slot.text("roostnodeid"), Resources()).plus(_size(slot))
    return held


def node(slots: list[Ad], kind: str, pool_id: str) -> Node:
    first = slots[0]
    claims = tuple(itertools.chain.from_iterable(map(_claims, slots)))
    total = functools.reduce(Resources.plus, map(capacity, slots))
    closed = first.evaluated_text("roostclosed")[:_LONGEST_REASON]
    by_hand = first.evaluated_text("roostdrain")[:_LONGEST_REASON]
    open_slots = [slot for slot in slots if slot.text("state") in ("Unclaimed", "Backfill")]
    draining = any(slot.values.get("draining") is True or slot.text("state") == "Drained" for slot in slots)
    if black_hole := first.text("drainreason").startswith(BLACK_HOLE):
        closed = first.text("drainreason").partition(": ")[2][:_LONGEST_REASON] or BLACK_HOLE
    if by_hand or (draining and not black_hole):
        state, open_slots = NodeState.DRAINING, []
    elif closed:
        state, open_slots = NodeState.CLOSED, []
    elif any(slot.text("state") == "Owner" for slot in slots):
        state = NodeState.OWNER
    else:
        state = NodeState.BUSY if claims else NodeState.IDLE
    ours = first.text("roostpool") == pool_id
    node_id = first.text("roostnodeid") if ours else ""
    return Node(
        name=node_id or first.text("machine"),
        total=total,
        free=functools.reduce(Resources.plus, map(_size, open_slots)) if open_slots else Resources(),
        state=state,
        kind=kind,
        id=node_id or None,
        group=(ours and first.text("roostgroup")) or None,
        claims=claims,
        heard=max(slot.number("lastheardfrom") for slot in slots),
        jobs_started=int(first.number("jobstarts")),
        drain_reason=by_hand or first.text("drainreason"),
        drain_id="" if by_hand else first.text("drainingrequestid"),
        slot=first.text("name"),
        closed=closed,
        drain_began=first.number("lastdrainstarttime"),
        drain_ended=first.number("lastdrainstoptime"),
        started=first.number("daemonstarttime"),
        broken=first.text("slotbrokenreason") if all(s.text("slotbrokenreason") for s in slots) else "",
    )


def capacity(slot: Ad) -> Resources:
    """What the slot offers when it is empty."""
    return _size(slot, "totalslot" if slot.values.get("partitionableslot") is True else "")


def _size(slot: Ad, prefix: str = "") -> Resources:
    return _resources(*(slot.number(prefix + name) for name in _RESOURCES))


@functools.lru_cache(maxsize=4096)
def _resources(cpus: float, memory_mib: float, disk_kib: float, gpus: float) -> Resources:
    return Resources(*(int(as_number(amount)) for amount in (cpus, memory_mib, disk_kib, gpus)))._replace(
        disk_mib=int(as_number(disk_kib)) // 1024
    )


def _claims(slot: Ad) -> Iterator[Claim]:
    if slot.text("state") in ("Claimed", "Matched", "Preempting"):
        yield Claim(slot.text("remoteuser"), _size(slot), slot.number("enteredcurrentstate"))
    count = min(int(slot.number("numdynamicslots")), 100_000)

    def column(name: str, kinds: tuple[type, ...], blank: Any) -> list[Any]:
        listed = slot.values.get(f"child{name}")
        given = [v if type(v) in kinds else blank for v in listed] if isinstance(listed, list) else []
        return (given + [blank] * count)[:count]

    if count > 0:
        sizes = map(_resources, *(column(name, (int, float), 0) for name in _RESOURCES))
        ranked = (rank > 0 for rank in column("currentrank", (int, float), 0))
        yield from map(
            Claim, column("remoteuser", (str,), ""), sizes, column("enteredcurrentstate", (int,), 0), ranked
        )
