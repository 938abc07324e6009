"""Machine types as Google describes them, and the VM that roost makes of one."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from roost.model.resources import Resources
from roost.poolfile import Machine, Pool
from roost.providers.gce.api import Api, Json
from roost.providers.gce.tables import GcePlacement, region_of
from roost.render import sizing

# The kernel and the daemons need their share, or a full node would be out of memory.
_SYSTEM_MEMORY_MIB, _SYSTEM_MEMORY_SHARE = 400, 0.03
_SYSTEM_DISK_MIB, _SYSTEM_DISK_SHARE = 8 * 1024, 0.05
# Series of the fourth generation and later cannot boot from Persistent Disk.
_HYPERDISK_ONLY = re.compile(r"[a-z][4-9][a-z]?")
# Google cannot move these to another host: H4D, bare metal, and Z3 with more than 18 TiB of local SSD.
_IMMOVABLE = re.compile(r"h4d-.*|.*-metal(-.*)?|z3-highmem-(88(-highlssd)?|176.*)")
_E2_CPUS = (2, 4, 8, 16, 32)
_E2_USABLE_MIB_PER_CPU = 3900


def of_group(pool: Pool, group_name: str) -> tuple[Machine, ...]:
    """The group's machines; or else the smallest E2 that holds its roles with the pool at its largest."""
    group = pool.groups[group_name]
    if group.machines:
        return group.machines
    roles = {"submit": "submit" in group.roles, "manager": "manager" in group.roles}
    need_mib = sizing.of_pool(pool).memory_mib(**roles)
    cpus = next((n for n in _E2_CPUS if n * _E2_USABLE_MIB_PER_CPU >= need_mib), _E2_CPUS[-1])
    return (Machine(type=f"e2-standard-{cpus}"),)


@dataclass(frozen=True)
class MachineType:
    """A machine type's cores, memory and built-in GPUs, as Google gives them."""

    name: str
    cpus: int
    memory_mib: int
    architecture: str
    gpu_model: str = ""
    gpus: int = 0
    """Built in, as in the G2 series."""
    in_family: bool = True
    """Whether `SERIES-*` stands for it: it is predefined, not deprecated, and has whole cores."""

    @property
    def series(self) -> str:
        return "n1" if self.name.startswith("custom-") else self.name.partition("-")[0]

    @property
    def needs_hyperdisk(self) -> bool:
        return bool(_HYPERDISK_ONLY.fullmatch(self.series)) or "metal" in self.name.split("-")

    @classmethod
    def read(cls, api: Api, zone: str, name: str) -> Self | None:
        """None where the zone does not sell it."""
        found = api.find("machineTypes.get", zone=zone, machine_type=name)
        return None if found is None else cls.of(name, found)

    @classmethod
    def of(cls, name: str, found: Json) -> Self:
        card: Json = next(iter(found.get("accelerators", ())), {})
        return cls(
            name,
            found["guestCpus"],
            found["memoryMb"],
            "ARM64" if found.get("architecture") == "ARM64" else "X86_64",
            card.get("guestAcceleratorType", ""),
            card.get("guestAcceleratorCount", 0),
            in_family=not ("custom" in name or found.get("isSharedCpu") or found.get("deprecated")),
        )


@dataclass(frozen=True)
class VmSpec:
    """One kind of VM: a machine of a group, in a zone."""

    group: str
    zone: str
    where: GcePlacement
    machine: Machine
    type: MachineType

    @property
    def region(self) -> str:
        return region_of(self.zone)

    @property
    def spot(self) -> bool:
        return self.where.purchase == "spot"

    @property
    def disk_gib(self) -> int:
        return math.ceil(self.where.disk / 1024)

    @property
    def disk_type(self) -> str:
        return self.where.disk_type or ("hyperdisk-balanced" if self.type.needs_hyperdisk else "pd-balanced")

    @property
    def gpus(self) -> int:
        """How many the VM has, whether or not all are offered to jobs."""
        return self.type.gpus or (self.where.accelerator and self.machine.gpus) or 0

    @property
    def gpu_model(self) -> str:
        return self.type.gpu_model or self.where.accelerator or ""

    @property
    def price(self) -> float | None:
        """As the pool file gives it, if it does."""
        return self.machine.price_in(self.region)

    @property
    def resources(self) -> Resources:
        """What jobs get."""
        memory_mib = int(self.type.memory_mib * (1 - _SYSTEM_MEMORY_SHARE)) - _SYSTEM_MEMORY_MIB
        disk_mib = int(self.where.disk * (1 - _SYSTEM_DISK_SHARE)) - _SYSTEM_DISK_MIB
        return Resources(
            self.machine.cpus or self.type.cpus,
            self.machine.memory or memory_mib,
            self.machine.disk or disk_mib,
            self.gpus if self.machine.gpus is None else min(self.machine.gpus, self.gpus),
        )


def hardware(spec: VmSpec, image: str, labels: Mapping[str, str], lone: bool = False) -> Json:
    """The machine half of a VM. A template names its types, while a `lone` VM links to them in its zone."""

    def kind(collection: str, name: str) -> str:
        return f"zones/{spec.zone}/{collection}/{name}" if lone else name

    labels = {**spec.where.labels, **labels}
    disk = {
        "sourceImage": image,
        "diskSizeGb": str(spec.disk_gib),
        "diskType": kind("diskTypes", spec.disk_type),
        "labels": labels,
    }
    vm: Json = {
        "machineType": kind("machineTypes", spec.type.name),
        "labels": labels,
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
        "scheduling": _scheduling(spec),
    }
    if spec.where.secure_boot:
        shields = ("enableSecureBoot", "enableVtpm", "enableIntegrityMonitoring")
        vm["shieldedInstanceConfig"] = dict.fromkeys(shields, True)
    if spec.where.reservation:
        owner, _, name = spec.where.reservation.rpartition("/")
        vm["reservationAffinity"] = {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [f"projects/{owner}/reservations/{name}" if owner else name],
        }
    if spec.gpus and not spec.type.gpus:
        card = kind("acceleratorTypes", spec.gpu_model)
        vm["guestAccelerators"] = [{"acceleratorType": card, "acceleratorCount": spec.gpus}]
    return vm


def _scheduling(spec: VmSpec) -> Json:
    if spec.spot:
        # A managed group refuses Spot VMs with the termination action DELETE, so the controller deletes what
        # has stopped. A time limit takes that action, so a Spot node keeps its own.
        return {
            "provisioningModel": "SPOT",
            "automaticRestart": False,
            "onHostMaintenance": "TERMINATE",
            "instanceTerminationAction": "STOP",
        }
    scheduling: Json = {}
    if spec.gpus or _IMMOVABLE.fullmatch(spec.type.name):
        scheduling["onHostMaintenance"] = "TERMINATE"
    if limit := spec.where.max_run_duration:
        scheduling["maxRunDuration"] = {"seconds": str(int(limit.total_seconds()))}
        scheduling["instanceTerminationAction"] = "DELETE"
    return scheduling
