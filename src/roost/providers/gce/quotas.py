"""Which quotas a VM draws on, and how much of each there is."""

import ipaddress
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from roost.providers.gce import failures
from roost.providers.gce.api import Api, Json
from roost.providers.gce.machines import VmSpec

GLOBAL = "global"
SUBNET = "SUBNET"
"""Not a quota of Google's, but a ceiling all the same: the addresses in a subnet."""
PER_FAMILY = ("CPUS_PER_VM_FAMILY", "GPUS_PER_GPU_FAMILY")
"""Google enforces these for newer hardware, and reports only their limits, in the Cloud Quotas API."""

_CPU_METRICS = {
    **dict.fromkeys(("n1", "e2", "f1", "g1"), "CPUS"),
    **{s: f"{s.upper()}_CPUS" for s in ("n2", "n2d", "c2", "c2d", "c3", "t2a", "t2d", "m1", "m2", "m3")},
}
_NO_CPU_QUOTA = ("a2", "a3", "a4", "g2", "g4")
_REPORTED_GPUS = (
    "K80",
    "P4",
    "P100",
    "V100",
    "T4",
    "L4",
    "A100",
    "A100_80GB",
    "P4_VWS",
    "P100_VWS",
    "T4_VWS",
)
_DISK_METRICS = {
    "pd-standard": "DISKS_TOTAL_GB",
    "pd-balanced": "SSD_TOTAL_GB",
    "pd-ssd": "SSD_TOTAL_GB",
    "hyperdisk-balanced": "HDB_TOTAL_GB",
}
RESERVED_ADDRESSES = 4


class Meter(NamedTuple):
    """One quota of one project. A metric that has a subject, such as a subnet, reads `METRIC:subject`."""

    region: str
    metric: str

    @property
    def use_is_reported(self) -> bool:
        """Where it is not, only the pool's own nodes are known to use it."""
        return not self.metric.startswith((SUBNET, *PER_FAMILY))


class QuotaReading(NamedTuple):
    """One quota's limit and use, as Google reports them."""

    limit: float
    used: float


Readings = Mapping[Meter, QuotaReading]


def read(api: Api, region: str) -> dict[Meter, QuotaReading]:
    """The quotas that Google reports for a region, or GLOBAL. It may answer with none: they are unknown."""
    try:
        found = api.get("projects.get") if region == GLOBAL else api.get("regions.get", region=region)
    except failures.Denied:
        return {}
    return {
        Meter(region, quota["metric"]): QuotaReading(quota["limit"], quota.get("usage", 0.0))
        for quota in found.get("quotas", ())
        # Google writes -1 for a quota with no limit.
        if quota.get("limit", -1) >= 0
    }


def subnet_meter(region: str, name: str) -> Meter:
    return Meter(region, f"{SUBNET}:{name}")


def addresses(subnet: Json) -> int:
    return ipaddress.ip_network(subnet["ipCidrRange"]).num_addresses - RESERVED_ADDRESSES


def draws(spec: VmSpec, subnet: str, readings: Readings) -> dict[Meter, float]:
    """What one VM takes."""

    def meter(standard: str, spot: str) -> Meter:
        # A Spot quota of 0 is one that was never granted, and Spot VMs then use the standard one.
        granted = readings.get(Meter(spec.region, spot))
        return Meter(spec.region, spot if spec.spot and granted and granted.limit else standard)

    series = spec.type.series
    taken: dict[Meter, float] = {}
    if series not in _NO_CPU_QUOTA:
        standard = _CPU_METRICS.get(series, f"{PER_FAMILY[0]}:{series.upper()}")
        taken[meter(standard, "PREEMPTIBLE_CPUS")] = spec.type.cpus
    taken[Meter(GLOBAL, "CPUS_ALL_REGIONS")] = spec.type.cpus
    if spec.gpus:
        model = spec.gpu_model.removeprefix("nvidia-").removeprefix("tesla-").upper().replace("-", "_")
        standard = f"NVIDIA_{model}_GPUS" if model in _REPORTED_GPUS else f"{PER_FAMILY[1]}:{model}"
        spot = f"PREEMPTIBLE_NVIDIA_{'H100' if model == 'H100_80GB' else model}_GPUS"
        taken[meter(standard, spot)] = taken[Meter(GLOBAL, "GPUS_ALL_REGIONS")] = spec.gpus
    taken[Meter(spec.region, "INSTANCES")] = taken[subnet_meter(spec.region, subnet)] = 1
    if disks := _DISK_METRICS.get(spec.disk_type):
        taken[Meter(spec.region, disks)] = spec.disk_gib
    if spec.where.external_ip:
        taken[Meter(spec.region, "IN_USE_ADDRESSES")] = 1
    return taken


def named(metric: str, among: Iterable[Meter]) -> Meter | None:
    """The one of a VM's quotas that an error means by `metric`."""
    return next((meter for meter in among if meter.metric.partition(":")[0] == metric), None)
