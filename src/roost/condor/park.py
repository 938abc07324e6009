"""The machines that a job is compared with, each as it is when empty. Runs in the bindings' process."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from roost.condor import adverts, matching, slots
from roost.condor.ads import Ad
from roost.condor.library import htcondor
from roost.model.resources import Resources
from roost.render.kept_room import KEEPS_ROOM
from roost.render.knob import string


@dataclass(frozen=True, slots=True)
class Room:
    """What one machine has free now, and who holds the rest."""

    name: str
    for_sale: bool
    free: Resources
    closed: bool
    users: tuple[str, ...]
    fault: str = ""
    """As `Node.closed`."""
    drain_reason: str = ""


class Candidate(NamedTuple):
    """A running node, or a machine that could be started, to compare jobs with."""

    ad: Ad
    """As it is when empty."""
    capacity: Resources
    room: Room


class Park(NamedTuple):
    """The live nodes, and the machines that could be started."""

    machines: list[Candidate]
    names: Mapping[str, str]
    """The attributes that typical machines have, by their names in lower case."""
    reserves: Mapping[str, Ad] = {}
    """By node: what its passing refusals read. In a machine's own ad they would pass for lasting ones."""

    @property
    def largest(self) -> Resources:
        """The most of each resource that any machine has."""
        return Resources(*map(max, zip(*(machine.capacity for machine in self.machines), strict=True)))


def park_for(
    collector: Any | None, jobs: Iterable[Ad], prospects: Sequence[adverts.Prospect], only: str = "true"
) -> Park:
    reads = frozenset().union(*map(matching.read_by, jobs))
    machines: list[Candidate] = []
    examples: list[Any] = []
    if collector is not None:
        projection = {*slots.ATTRIBUTES, *reads, *(f"totalslot{name}" for name in reads)}
        ads = collector.query(htcondor.AdType.Startd, f"{slots.CONSTRAINT} && {only}", list(projection))
        machines = [_live(slots.as_if_open(ad), reads) for ad in ads]
        kinds = {
            (m.ad.text("roostgroup"), m.capacity.cpus, m.capacity.gpus): m.ad.text("name") for m in machines
        }
        listed = ", ".join(map(string, list(kinds.values())[:20]))
        examples = collector.query(htcondor.AdType.Startd, f"member(Name, {{{listed}}})") if listed else []
    for prospect in prospects:
        ad, offering = adverts.advert(prospect)[0], prospect.offering
        room = Room(f"{offering.group}/{offering.machine}", True, offering.resources, False, ())
        machines.append(Candidate(ad, offering.resources, room))
        examples.append(ad.raw)
    if "availablegpus" in reads and collector is not None:
        _return_gpus(collector, machines)
    names = {name.lower(): name for ad in examples for name in ad}
    return Park(machines, names, {} if collector is None else _reserves(collector, only))


def _reserves(collector: Any, only: str) -> dict[str, Ad]:
    may_refuse = "(RoostNodeId isnt undefined || RoostRoomCpusValue > 0)"
    constraint = f"PartitionableSlot && {may_refuse} && Cpus > 0 && {only}"
    projection = [*slots.ATTRIBUTES, "roostreserved", "numdynamicslotstime", KEEPS_ROOM]
    ads = map(Ad, collector.query(htcondor.AdType.Startd, constraint, projection))
    return {ad.text("roostnodeid") or ad.text("machine"): ad for ad in ads}


def _live(slot: Ad, reads: frozenset[str]) -> Candidate:
    node = slots.node([slot], "", "")
    closed = node.state in ("draining", "owner", "closed")
    name = slot.text("roostnodeid") or slot.text("machine")
    room = Room(
        name,
        False,
        node.free,
        closed,
        tuple(claim.user for claim in node.claims),
        node.closed,
        node.drain_reason,
    )
    if slot.values.pop("roostdrain", None):  # Its START is to tell whether the job would suit it when open.
        del slot.raw["RoostDrain"]
    for attribute in reads:
        if (total := slot.values.get(f"totalslot{attribute}")) is not None:
            slot.raw[attribute] = slot.values[attribute] = total
    return Candidate(slot, slots.capacity(slot), room)


def _return_gpus(collector: Any, machines: Sequence[Candidate]) -> None:
    """A busy node lists only its free GPUs, but still describes them all."""
    busy = {machine.ad.text("name"): machine.ad for machine in machines}
    for whole in collector.query(htcondor.AdType.Startd, "PartitionableSlot && GPUs < TotalSlotGPUs"):
        devices = [whole.lookup(n) for n in whole if re.match(r"gpus_(gpu_|cuda\d|mig_|ocl\d)", n.lower())]
        if devices and (ad := busy.get(whole["Name"])):
            ad.raw["AvailableGPUs"] = devices
            ad.values["availablegpus"] = repr(devices)
