"""Reads Google's billing catalog, in which only a SKU's description says what it is the price of.

A description counts only if all of it has a known form. That leaves out the look-alikes: commitments,
sole tenancy, premiums, reservations and whatever Google adds next.
"""

import re
from collections.abc import Iterable, Iterator

from roost.providers.gce.api import Api, Json
from roost.providers.gce.machines import VmSpec

Rates = dict[str, dict[str, float]]
"""By `rate_key`: US dollars for one unit for an hour, by the id of each SKU that matched."""

_COMPUTE_ENGINE = "services/6F81-5844-456A"
_HOURS_IN_MONTH = 730
# Google's gigabyte of memory or disk is 2^30 bytes, however a SKU spells it.
_PER_PIECE = {"h": 1}
_PER_GIB = {"GiBy.h": 1, "GBy.h": 1, "GiBy.mo": _HOURS_IN_MONTH, "GBy.mo": _HOURS_IN_MONTH}

_MACHINE = re.compile(r"(?P<line>.+?)(?: instance)? (?P<part>core|ram) running in .+")
_LINE = re.compile(
    r"(?P<series>[a-z]\d[a-z]*)(?: amd| arm| predefined| memory-optimized)?(?P<custom> custom)?"
)
_OLD_LINES = {"custom": "n1 custom", "compute optimized": "c2", "memory-optimized": "m1"}
_SOLD_WHOLE = {"micro instance with burstable cpu": "f1-micro", "small instance with 1 vcpu": "g1-small"}
_GPU = re.compile(
    r"(?:a4 )?(?:nvidia )?(?:tesla )?(?P<model>.+?)(?: gpu| \(1 gpu slice\))?"
    r"(?: attached to spot preemptible vms)? running in .+"
)
_GPU_ALIASES = {
    "h100 80gb mega": "h100 mega 80gb",
    "h100 80gb plus": "h100 mega 80gb",
    "rtx 6000 96gb": "rtx pro 6000",
}
_DISKS = {
    "storage pd capacity": "pd-standard",
    "balanced pd capacity": "pd-balanced",
    "ssd backed pd capacity": "pd-ssd",
    "hyperdisk balanced capacity": "hyperdisk-balanced",
}
_OWN_LINES = {"a3-megagpu": "a3plus", "a3-ultragpu": "a3ultra"}
_SHARED_CORES = {"micro": 0.25, "small": 0.5, "medium": 1.0}


class NoPrice(Exception):
    """The catalog does not say what something costs. The message is the cause."""


def page(api: Api, token: str) -> tuple[list[Json], str]:
    """Some of Compute Engine's SKUs, and the token of the next page. The API has no filter."""
    reply = api.call("cloudbilling", "list_skus", parent=_COMPUTE_ENGINE, page_token=token)
    return reply.get("skus", []), reply.get("nextPageToken", "")


def rate_key(region: str, spot: bool, item: str) -> str:
    return f"{'Spot ' if spot else ''}{item} in {region}"


def add(rates: Rates, skus: Iterable[Json]) -> None:
    for sku in skus:
        usage, words = sku.get("category", {}).get("usageType"), sku.get("description", "").lower()
        item = (
            _item(words.removeprefix("spot preemptible "), sku)
            if usage in ("OnDemand", "Preemptible")
            else None
        )
        if item and (rate := _hourly(sku, _PER_GIB if item.endswith((" memory", " disk")) else _PER_PIECE)):
            # Some Spot SKUs are marked OnDemand.
            spot = usage == "Preemptible" or "spot preemptible" in words
            for region in sku.get("serviceRegions", ()):
                rates.setdefault(rate_key(region, spot, item), {})[sku.get("skuId", words)] = rate


def _item(words: str, sku: Json) -> str | None:
    if disk := _DISKS.get(words.partition(" in ")[0]):
        return f"{disk} disk"
    if whole := _SOLD_WHOLE.get(words.partition(" running in ")[0]):
        return whole
    if found := _MACHINE.fullmatch(words):
        line = _LINE.fullmatch(_OLD_LINES.get(found["line"], found["line"]))
        part = "cores" if found["part"] == "core" else "memory"
        return f"{line['series']}{line['custom'] or ''} {part}" if line else None
    if sku["category"].get("resourceGroup") == "GPU" and (found := _GPU.fullmatch(words)):
        return f"{_GPU_ALIASES.get(found['model'], found['model'])} GPU"
    return None


def _hourly(sku: Json, hours_by_unit: dict[str, int]) -> float | None:
    """The dearest tier, since a pool soon uses up a free one."""
    expression = (sku.get("pricingInfo") or [{}])[-1].get("pricingExpression", {})
    tiers = (tier.get("unitPrice", {}) for tier in expression.get("tieredRates", ()))
    dearest = max((int(each.get("units", 0)) + each.get("nanos", 0) / 1e9 for each in tiers), default=0.0)
    hours = hours_by_unit.get(expression.get("usageUnit"))
    return dearest / hours if hours and dearest > 0 else None


def machine_price(rates: Rates, spec: VmSpec) -> float:
    """Of its cores, memory and GPUs. Raises NoPrice."""
    return sum(amount * _rate(rates, rate_key(spec.region, spec.spot, item)) for item, amount in _parts(spec))


def disk_price(rates: Rates, spec: VmSpec) -> float:
    """Of its boot disk, which has no Spot price. Raises NoPrice."""
    return spec.disk_gib * _rate(rates, rate_key(spec.region, False, f"{spec.disk_type} disk"))


def _parts(spec: VmSpec) -> Iterator[tuple[str, float]]:
    name, words = spec.type.name, spec.type.name.split("-")
    if spec.gpus:
        model = spec.gpu_model.removeprefix("nvidia-").removeprefix("tesla-").replace("-", " ")
        yield f"{model} GPU", spec.gpus
    if name in _SOLD_WHOLE.values():
        yield name, 1
    elif "ext" in words:
        raise NoPrice("roost does not work out the price of extended memory")
    elif spec.type.series != "a4":  # All of an A4's price is in its GPUs.
        line = _OWN_LINES.get("-".join(words[:2]), spec.type.series) + " custom" * ("custom" in words)
        yield f"{line} cores", next((_SHARED_CORES[w] for w in words if w in _SHARED_CORES), spec.type.cpus)
        yield f"{line} memory", spec.type.memory_mib / 1024


def _rate(rates: Rates, key: str) -> float:
    matches = rates.get(key, {})
    if not matches:
        raise NoPrice(f"Google's catalog has no price for {key}")
    if len(set(matches.values())) > 1:
        listed = ", ".join(f"{sku} at {rate:g}" for sku, rate in sorted(matches.items()))
        raise NoPrice(f"Google's catalog is ambiguous about {key}: SKUs {listed}")
    return next(iter(matches.values()))
