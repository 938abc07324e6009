"""The project, its enabled APIs, and what Google sells where: zones, machine types, accelerators."""

import itertools
import re
from typing import Any

from tests.standin import errors
from tests.standin.compute import LINK, filtered, last, page, region_of, relative
from tests.standin.core import Call, Family, StandIn

_MEMORY_MIB_PER_CPU = {"highcpu": 1024, "standard": 4096, "highmem": 8192}
_SERIES = "e2|n1|n2|n2d|n4|c2|c2d|c3|c3d|c4|c4a|t2a|t2d|g2|h4d"
_CPUS = "1|2|4|8|16|32|48|64|96"
_ACCELERATORS = {"nvidia-tesla-t4": 4, "nvidia-tesla-v100": 8, "nvidia-l4": 8}


class Catalog(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.number = "123456789012"
        self.zones = {
            f"{region}-{letter}"
            for region, letters in {"us-east1": "bcd", "us-central1": "abcf", "us-west1": "abc"}.items()
            for letter in letters
        }
        self.not_sold: set[tuple[str, str]] = set()
        """Pairs of a zone and a machine or accelerator type."""
        self.other_projects: set[str] = set()
        """That the caller may read, such as the host of a Shared VPC."""
        self.disabled_apis: set[str] = set()
        """Such as `compute` or `secretmanager`."""
        cloud.guards.append(self._guard)
        cloud.route("compute.zones.list", lambda _: {"items": [self._zone(z) for z in sorted(self.zones)]})
        cloud.route("compute.machineTypes.get", lambda c: self.machine_type(c.params["zone"], last(c.path)))
        cloud.route("compute.machineTypes.list", self._machine_types)
        cloud.route("compute.acceleratorTypes.get", self._accelerator_type)

    @property
    def regions(self) -> set[str]:
        return {region_of(zone) for zone in self.zones}

    def machine_type(self, zone: str, name: str) -> dict[str, Any]:
        found = re.fullmatch(f"({_SERIES})-(highcpu|standard|highmem)-({_CPUS})(-lssd|-metal)?", name)
        if not found or (zone, name) in self.not_sold:
            raise errors.not_found(f"projects/{self.cloud.project}/zones/{zone}/machineTypes/{name}")
        cpus = int(found[3])
        machine = {
            "name": name,
            "guestCpus": cpus,
            "memoryMb": cpus * _MEMORY_MIB_PER_CPU[found[2]],
            "architecture": "ARM64" if found[1] in ("t2a", "c4a") else "X86_64",
        }
        if found[4] == "-lssd":
            machine["bundledLocalSsds"] = {"partitionCount": 1}
        if found[1] == "g2":
            count = {48: 4, 96: 8}.get(cpus, 1)
            machine["accelerators"] = [{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": count}]
        return machine

    def _machine_types(self, call: Call) -> dict[str, Any]:
        zone, sizes = (
            call.params["zone"],
            itertools.product(_SERIES.split("|"), _MEMORY_MIB_PER_CPU, _CPUS.split("|")),
        )
        names = [f"{series}-{kind}-{cpus}" for series, kind, cpus in sizes]
        types = [self.machine_type(zone, name) for name in names if (zone, name) not in self.not_sold]
        types.append({"name": "e2-micro", "guestCpus": 2, "memoryMb": 1024, "isSharedCpu": True})
        return page(call, filtered(call, types))

    def _accelerator_type(self, call: Call) -> dict[str, Any]:
        name = last(call.path)
        if name not in _ACCELERATORS or (call.params["zone"], name) in self.not_sold:
            raise errors.not_found(relative(call.path))
        return {"name": name, "maximumCardsPerInstance": _ACCELERATORS[name]}

    def _zone(self, zone: str) -> dict[str, Any]:
        region = f"{LINK}projects/{self.cloud.project}/regions/{region_of(zone)}"
        return {"name": zone, "status": "UP", "region": region}

    def _guard(self, call: Call) -> None:
        service = call.method.partition(".")[0]
        if service in self.disabled_apis:
            raise errors.api_disabled(service, self.cloud.project)
        if service != "compute":
            return
        # Public images are read from other projects.
        readable = {self.cloud.project, *self.other_projects}
        if call.params["project"] not in readable and not call.method.startswith("compute.images."):
            raise errors.not_found(f"projects/{call.params['project']}")
        for key, known in (("zone", self.zones), ("region", self.regions)):
            if key in call.params and call.params[key] not in known:
                raise errors.invalid(f"Invalid value for field '{key}': '{call.params[key]}'. Unknown {key}.")
