"""What the pool file's groups come to in a project: machine types, images and subnets, looked up."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from roost.errors import ProviderError, ProviderRefused
from roost.model.supply import Offering
from roost.poolfile import Pool
from roost.providers.gce import failures, family_quotas, naming, node, quotas
from roost.providers.gce.api import Api, Json, together
from roost.providers.gce.machines import MachineType, VmSpec, hardware, of_group
from roost.providers.gce.prices.book import PriceBook
from roost.providers.gce.quotas import Meter
from roost.providers.gce.tables import region_of
from roost.state import StateDir
from roost.state.wiring import wiring

_SYSTEMS = {"debian": "Debian", "rocky-linux": "Rocky", "almalinux": "AlmaLinux", "ubuntu": "Ubuntu"}


@dataclass(frozen=True)
class Blueprint:
    """An offering, and how to make its VMs."""

    offering: Offering
    spec: VmSpec
    properties: Json
    """Of its instance template."""
    obstacle: ProviderRefused | None
    """Why none can be made for now. It is still on offer, so that a launch tells the cause."""


class Catalog:
    """The machine types, images, subnets and quotas that one provider's groups use, read from Google.

    Each is asked for once; make a new Catalog to see changes.
    """

    def __init__(
        self, api: Api, pool: Pool, provider: str, state: StateDir, price_book: PriceBook | None = None
    ) -> None:
        self.api = api
        self.pool = pool
        self.pool_id = state.pool_id
        self.provider = provider
        self.groups = naming.groups(pool, provider)
        self.price_book = price_book or PriceBook(api, state, provider)
        self._state = state
        self._images: dict[tuple[str, str], Json | ProviderRefused] = {}

    @cached_property
    def zones(self) -> dict[str, Json]:
        """Every zone that the project may use. A wrong project or bad credentials fail here."""
        try:
            return {zone["name"]: zone for zone in self.api.items("zones.list")}
        except failures.NotFound as error:
            raise failures.NotFound(
                f"Google has no project {self.api.project}, or hides it from you.",
                f"Set `providers.{self.provider}.project` to an id that `gcloud projects list` shows.",
            ) from error

    @cached_property
    def regions(self) -> list[str]:
        return sorted({spec.region for spec in self.specs})

    @cached_property
    def specs(self) -> list[VmSpec]:
        """Each group's machines in each of its zones, leaving out what Google does not sell."""
        return self.specs_among(self.machine_types)

    def specs_among(self, types: Mapping[str, Mapping[str, MachineType]]) -> list[VmSpec]:
        """A family becomes each of its types that no other entry of the group names more closely."""
        return [
            VmSpec(name, zone, where, machine.model_copy(update={"type": found.name}), found)
            for name, group in self.groups.items()
            for where in [naming.placement(self.pool, name)]
            for machine in of_group(self.pool, name)
            for zone in where.zones
            for found in types.get(zone, {}).values()
            if found.name == machine.type or (group.machine(found.name) is machine and found.in_family)
        ]

    @cached_property
    def machine_types(self) -> dict[str, dict[str, MachineType]]:
        """By zone and name: those that the groups ask for, and that are sold there."""
        wanted = {
            (zone, machine.type)
            for name in self.groups
            for machine in of_group(self.pool, name)
            for zone in naming.placement(self.pool, name).zones
            if zone in self.zones
        }
        pairs = sorted(wanted)
        types: dict[str, dict[str, MachineType]] = {}
        for (zone, _), found in zip(pairs, together(lambda pair: self._sold(*pair), pairs), strict=True):
            types.setdefault(zone, {}).update({each.name: each for each in found})
        return types

    def _sold(self, zone: str, name: str) -> list[MachineType]:
        if not name.endswith("*"):
            return list(filter(None, [MachineType.read(self.api, zone, name)]))
        listed = self.api.items("machineTypes.list", zone=zone, filter=f"name eq {name[:-1]}.*")
        types = (MachineType.of(each["name"], each) for each in listed)
        return sorted(types, key=lambda each: (each.cpus, each.memory_mib, each.name))

    def unsold(self) -> Iterator[ProviderRefused]:
        """The zones and machine types in the pool file that do not exist."""
        for name, group in self.groups.items():
            zones = naming.placement(self.pool, name).zones
            known = [zone for zone in zones if zone in self.zones]
            for zone in (zone for zone in zones if zone not in known):
                near = [each for each in self.zones if region_of(each) == region_of(zone)]
                choices = ", ".join(sorted(near)) or "those that `gcloud compute zones list` shows"
                yield UnknownZone(
                    f"Group {name} lists the zone {zone}, which does not exist.", f"Choose among {choices}."
                )
            for machine in group.machines if known else ():
                if not any(s.group == name and machine.stands_for(s.type.name) for s in self.specs):
                    yield UnknownMachine(
                        f"Group {name} lists {machine.type}, which is not sold in {', '.join(known)}.",
                        f"Choose a type that `gcloud compute machine-types list --zones {known[0]}` shows.",
                    )

    def require_sold(self) -> None:
        for error in self.unsold():
            raise error

    def image(self, spec: VmSpec) -> Json | ProviderRefused:
        key = spec.group, spec.type.architecture
        if key not in self._images:
            try:
                self._images[key] = node.boot_image(self.api, self.pool, key[0], self.pool_id, key[1])
            except ProviderRefused as error:
                self._images[key] = error
        return self._images[key]

    def subnet_name(self, spec: VmSpec) -> str:
        return naming.subnet(spec.where, self.pool_id)

    def network_project(self, spec: VmSpec) -> str:
        return naming.shared_vpc_project(spec.where) or self.api.project

    def subnet(self, spec: VmSpec) -> Json | ProviderError:
        return self.subnets[quotas.subnet_meter(spec.region, self.subnet_name(spec))]

    @cached_property
    def subnets(self) -> dict[Meter, Json | ProviderError]:
        """Each subnet in use, or why it could not be read."""

        def read(spec: VmSpec) -> Json | ProviderError:
            place = {"project": self.network_project(spec), "region": spec.region}
            try:
                return self.api.get("subnetworks.get", subnetwork=self.subnet_name(spec), **place)
            except ProviderRefused as error:
                return error

        users = {quotas.subnet_meter(spec.region, self.subnet_name(spec)): spec for spec in self.specs}
        return dict(zip(users, together(read, users.values()), strict=True))

    def readings(self) -> dict[Meter, quotas.QuotaReading]:
        """The quotas as they are now. Those whose use Google does not report read as empty."""
        found = {
            meter: quotas.QuotaReading(quotas.addresses(subnet), 0)
            for meter, subnet in self.subnets.items()
            if isinstance(subnet, dict) and "ipCidrRange" in subnet
        }
        for part in together(lambda region: quotas.read(self.api, region), [*self.regions, quotas.GLOBAL]):
            found |= part
        return found | {meter: quotas.QuotaReading(limit, 0) for meter, limit in self._family_limits.items()}

    @cached_property
    def _family_limits(self) -> dict[Meter, float]:
        return family_quotas.limits(
            self.api, {meter for spec in self.specs for meter in self.draws(spec, {})}
        )

    def draws(self, spec: VmSpec, readings: quotas.Readings) -> dict[Meter, float]:
        return quotas.draws(spec, self.subnet_name(spec), readings)

    @cached_property
    def blueprints(self) -> dict[str, Blueprint]:
        """By `Offering.key`. Their offerings have no `quota_use` or looked-up price, since those change."""
        made = (self._blueprint(spec) for spec in self.specs if self.groups[spec.group].elastic)
        return {blueprint.offering.key: blueprint for blueprint in made}

    def _blueprint(self, spec: VmSpec) -> Blueprint:
        image = self.image(spec)
        obstacle = image if isinstance(image, ProviderRefused) else None
        record = image if isinstance(image, dict) else {}
        offering = Offering(
            self.provider,
            spec.group,
            spec.machine.type,
            spec.zone,
            spec.resources,
            spec.price,
            platform=_platform(spec, record),
        )
        labels = {naming.LABEL: self.pool_id, naming.GROUP_LABEL: spec.group}
        # The image is pinned, so a newer one in its family makes the nodes outdated, like any other change.
        properties = hardware(spec, record.get("selfLink", ""), labels)
        properties |= node.properties(
            self.pool, spec.group, wiring(self.pool, self._state), spec.region, offering
        )
        digest = hashlib.sha256(json.dumps([offering.key, properties], sort_keys=True).encode())
        return Blueprint(replace(offering, config=digest.hexdigest()[:12]), spec, properties, obstacle)


class UnknownZone(ProviderRefused):
    """Google has no such zone. Correct the group's `gce.zones`."""


class UnknownMachine(ProviderRefused):
    """None of the group's zones sells that machine type. Correct its `machines`."""


def _platform(spec: VmSpec, image: Json) -> Mapping[str, str | int | bool]:
    platform: dict[str, str | int | bool] = {
        "Arch": "aarch64" if spec.type.architecture == "ARM64" else "X86_64",
        "OpSys": "LINUX",
    }
    # A baked image inherits its parent's licences, which name the distribution.
    hints = " ".join([*image.get("licenses", ()), image.get("name", "")])
    if found := re.search(rf"({'|'.join(_SYSTEMS)})-(\d\d?)", hints):
        name, version = _SYSTEMS[found[1]], int(found[2])
        platform |= {
            "OpSysName": name,
            "OpSysShortName": name,
            "OpSysMajorVer": version,
            "OpSysAndVer": f"{name}{version}",
        }
    return platform
