"""How far each group can grow before a quota stops it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from roost.providers.gce import failures, naming, quotas, shards
from roost.providers.gce.api import together
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.machines import VmSpec
from roost.providers.gce.quotas import Meter


@dataclass(frozen=True)
class Gauge:
    """One quota that the pool draws on."""

    meter: Meter
    limit: float | None
    """None where Google does not say."""
    used: float | None
    ours: float
    """The part of `used` that is this pool's elastic nodes."""
    planned: float
    """What the managers and other fixed VMs that do not exist yet will take."""

    @property
    def room(self) -> float:
        """What there is for elastic nodes, those that run now included. Negative if fixed VMs do not fit."""
        if self.limit is None or self.used is None:
            return math.inf
        return max(self.limit - self.used + self.ours, 0) - self.planned


@dataclass(frozen=True)
class RegionRoom:
    """How many nodes of one kind a region, or the whole project, has room for."""

    region: str
    nodes: int | None
    """None if no quota there is known."""
    binds: Meter | None


@dataclass(frozen=True)
class Reach:
    """How far a group gets on one of its machine types, with the quota to itself."""

    group: str
    machine: str
    wanted: int
    """`size.max`, or fewer where the pool's `limits` stop it first."""
    fits: tuple[RegionRoom, ...]
    draws: Mapping[Meter, float]

    @property
    def nodes(self) -> int:
        counts = {fit.region: self.wanted if fit.nodes is None else fit.nodes for fit in self.fits}
        overall = counts.pop(quotas.GLOBAL)
        return min(self.wanted, overall, sum(counts.values()))

    @property
    def binding(self) -> list[Meter]:
        """The quotas that keep it short of `wanted`."""
        if self.nodes == self.wanted:
            return []
        project_wide = [fit for fit in self.fits if fit.region == quotas.GLOBAL and fit.nodes == self.nodes]
        regional = [fit for fit in self.fits if fit.region != quotas.GLOBAL]
        return [fit.binds for fit in project_wide or regional if fit.binds]


@dataclass(frozen=True)
class Headroom:
    """The quotas that a provider's groups draw on, and how many nodes each group has room for."""

    gauges: Mapping[Meter, Gauge]
    reaches: tuple[Reach, ...]


def measure(catalog: Catalog) -> Headroom:
    readings = catalog.readings()
    draws = {(s.group, s.machine.type, s.zone): catalog.draws(s, readings) for s in catalog.specs}
    ours, planned = Counter[Meter](), Counter[Meter]()
    for key, count in _elastic_vms(catalog).items():
        ours.update({meter: int(amount) * count for meter, amount in draws.get(key, {}).items()})
    for key in _missing_fixed_vms(catalog):
        planned.update(draws.get(key, {}))
    gauges = {}
    for meter in sorted({meter for each in draws.values() for meter in each}):
        limit, used = readings.get(meter, (None, None))
        if not meter.use_is_reported and limit is not None:
            used = ours[meter]
        gauges[meter] = Gauge(meter, limit, used, ours[meter], planned[meter])
    kinds: dict[tuple[str, str], list[VmSpec]] = {}
    for spec in catalog.specs:
        if catalog.groups[spec.group].elastic:
            kinds.setdefault((spec.group, spec.machine.type), []).append(spec)
    return Headroom(gauges, tuple(_reach(catalog, specs, readings, gauges) for specs in kinds.values()))


def _reach(
    catalog: Catalog, specs: list[VmSpec], readings: quotas.Readings, gauges: Mapping[Meter, Gauge]
) -> Reach:
    draws = {meter: amount for spec in specs for meter, amount in catalog.draws(spec, readings).items()}
    fits = []
    for region in [*dict.fromkeys(spec.region for spec in specs), quotas.GLOBAL]:
        known = [
            (int(max(gauges[meter].room, 0) // amount), meter)
            for meter, amount in draws.items()
            if meter.region == region and gauges[meter].limit is not None
        ]
        fits.append(RegionRoom(region, *min(known)) if known else RegionRoom(region, None, None))
    first, limits = specs[0], catalog.pool.limits
    wanted = catalog.groups[first.group].bounds.max
    if limits.max_cpus is not None:
        wanted = min(wanted, limits.max_cpus // first.resources.cpus)
    if limits.max_cost_per_hour is not None:
        prices = [each.per_hour for each in catalog.price_book.prices(specs) if each.per_hour is not None]
        if price := min(prices, default=0):
            wanted = min(wanted, int(limits.max_cost_per_hour / price))
    return Reach(first.group, first.machine.type, wanted, tuple(fits), draws)


def _elastic_vms(catalog: Catalog) -> Counter[tuple[str, str, str]]:
    found = shards.find(catalog.api, catalog.pool_id, {spec.zone for spec in catalog.specs})
    counts = Counter[tuple[str, str, str]]()
    for shard, members in zip(found, together(lambda s: shards.members(catalog.api, s), found), strict=True):
        counts[shard.group, shard.machine, shard.zone] += sum(member.alive for member in members)
    return counts


def _missing_fixed_vms(catalog: Catalog) -> list[tuple[str, str, str]]:
    missing = []
    for vm in naming.fixed_vms(catalog.pool, catalog.pool_id):
        spec = next((s for s in catalog.specs if (s.group, s.zone) == (vm.group, vm.zone)), None)
        try:
            if spec and not catalog.api.find("instances.get", zone=vm.zone, instance=vm.name):
                missing.append((vm.group, spec.machine.type, vm.zone))
        except failures.Denied:
            continue  # The controller may not read VMs; and where it runs, they exist.
    return missing
