"""What an execute node offers to jobs."""

from collections.abc import Iterator, Mapping

from roost.model.resources import UNLIMITED_DISK_MIB
from roost.model.supply import Offering
from roost.poolfile import Group
from roost.poolfile.group import Gpu
from roost.render import owners
from roost.render.knob import Knob, append, literal, string

GPU_JOB = "RoostGpuJob"


def knobs(group: Group) -> Iterator[Knob]:
    yield Knob("NUM_SLOTS_TYPE_1", 1, "One slot for the whole node, divided as jobs ask.")
    yield Knob("SLOT_TYPE_1", "100%")
    yield Knob("SLOT_TYPE_1_PARTITIONABLE", True)
    yield Knob("RUNBENCHMARKS", False, "HTCondor's own benchmarks delay a node's first job.")
    yield Knob(
        "MAXJOBRETIREMENTTIME",
        f"ifThenElse(Draining =?= true, 365 * 24 * 3600, {owners.grace(group)})",
        "With no retirement time, a drain would evict running jobs at once.",
    )
    yield from attributes(group.attributes)


def gpu_rule(group: Group) -> Iterator[Knob]:
    if group.gpu_jobs_only:
        probe = 'TARGET.RoostProbe =?= true && TARGET.Owner =?= "nobody"'
        yield Knob(
            GPU_JOB, f"(TARGET.RequestGPUs ?: 0) > 0 || ({probe})", "Other jobs would strand the GPUs."
        )
        yield append("STARTD_ATTRS", [GPU_JOB])
        yield Knob("START", f"($(START)) && MY.{GPU_JOB}")


def attributes(values: Mapping[str, bool | int | float | str]) -> Iterator[Knob]:
    # Without the prefix, an attribute that shares a knob's name (LOG, say) would set that knob.
    reason = "Attributes from the pool file."
    for name, value in values.items():
        yield Knob(f"SLOT_TYPE_1_{name}", literal(value), reason)
        reason = ""
    if values:
        yield append("STARTD_ATTRS", values)


def offered(offering: Offering) -> Iterator[Knob]:
    """Makes a provider's node advertise exactly what the scaler planned with."""
    cpus, memory_mib, disk_mib, _ = offering.resources
    yield Knob("NUM_CPUS", cpus, "What this machine type offers to jobs.")
    yield Knob("MEMORY", memory_mib)
    if disk_mib < UNLIMITED_DISK_MIB:
        yield Knob("DISK", disk_mib * 1024)
    yield Knob("RoostMachine", literal(offering.machine), "The offering that this node was made from.")
    yield Knob("RoostZone", literal(offering.zone))
    yield Knob("RoostDeclared", '"$(STARTD_ATTRS)"', "Tells configured attributes from detected ones.")
    yield append("STARTD_ATTRS", ["RoostMachine", "RoostZone", "RoostDeclared"])


def gpu_properties(gpu: Gpu | None) -> dict[str, str]:
    """What is declared of a GPU, as ClassAd constants under the names that HTCondor gives them."""
    if gpu is None:
        return {}
    known = {"Capability": gpu.capability, "GlobalMemoryMb": gpu.memory, "DeviceName": gpu.name}
    return {name: string(v) if isinstance(v, str) else str(v) for name, v in known.items() if v}


def identity(node_id: str, domain: str) -> Iterator[Knob]:
    """Ties a provider's node to its machine. A boot script may pass a shell variable as `node_id`."""
    yield Knob("NETWORK_HOSTNAME", f"{node_id}.{domain}", "Jobs' records name the node by its id.")
    yield Knob("RoostNodeId", f'"{node_id}"')
    yield append("STARTD_ATTRS", ["RoostNodeId"])
    yield append("MASTER_ATTRS", ["RoostNodeId"])
