"""The billing catalog, with its look-alikes, and Spot VMs' preemption history. The prices are made up."""

from datetime import UTC, datetime, timedelta
from typing import Any

from tests.standin import errors
from tests.standin.compute import last
from tests.standin.core import Call, Family, StandIn

# Each place's regions, and its prices as a multiple of the first's.
_PLACES = {"Americas": (["us-central1", "us-east1"], 1.0), "Oregon": (["us-west1"], 1.25)}
_LINES = {
    "E2 Instance": 0.02,
    "N1 Predefined Instance": 0.032,
    "N2 Instance": 0.03,
    "N2 Custom Instance": 0.04,
    "N2D AMD Instance": 0.028,
    "N4 Instance": 0.031,
    "Compute optimized": 0.034,
    "G2 Instance": 0.025,
}
"""For a core. A GiB costs a tenth of that, and Spot a quarter."""
_GPUS = {"Nvidia Tesla T4 GPU": 0.4, "Nvidia L4 GPU": 0.6}
_DISKS = {"Balanced PD Capacity": 0.146, "Hyperdisk Balanced Capacity": 0.073, "Storage PD Capacity": 0.0365}
_LOOK_ALIKES = [
    ("Commitment v1: N2 Cpu in {} for 1 Year", "Commit1Yr", "h"),
    ("N2 Instance Core running in {}", "Commit3Yr", "h"),
    ("N2 Sole Tenancy Instance Core running in {}", "OnDemand", "h"),
    ("Sole Tenancy Premium for N2 Sole Tenancy Instance Ram running in {}", "OnDemand", "GiBy.h"),
    ("N2 Custom Extended Instance Ram running in {}", "OnDemand", "GiBy.h"),
    ("Reserved N2 Instance Core running in {}", "OnDemand", "h"),
    ("Nvidia L4 GPU attached to DWS Defined Duration VMs running in {}", "OnDemand", "h"),
    ("Regional Balanced PD Capacity in {}", "OnDemand", "GiBy.mo"),
    ("Hyperdisk Balanced Capacity Confidential Mode in {}", "OnDemand", "GiBy.mo"),
]


class Billing(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.skus: list[dict[str, Any]] = []
        self.page_size = 40
        for place, (regions, factor) in _PLACES.items():
            for description, usage, unit in _LOOK_ALIKES:
                self.add(description.format(place), regions, 0.001, unit, usage)
            for line, core in _LINES.items():
                for part, price, unit in (("Core", core, "h"), ("Ram", core / 10, "GiBy.h")):
                    name = f"{line} {part} running in {place}"
                    self.add(name, regions, price * factor, unit)
                    self.add(f"Spot Preemptible {name}", regions, price * factor / 4, unit, "Preemptible")
            for gpu, price in _GPUS.items():
                self.add(f"{gpu} running in {place}", regions, price * factor)
                name = f"{gpu} attached to Spot Preemptible VMs running in {place}"
                self.add(name, regions, price * factor / 4, usage="Preemptible")
            for disk, price in _DISKS.items():
                name = disk if place == "Americas" else f"{disk} in {place}"
                self.add(name, regions, price * factor, "GiBy.mo", free=30 * disk.startswith("Storage"))
        cloud.route("cloudbilling.services.skus.list", self._list)

    def add(
        self,
        description: str,
        regions: list[str],
        price: float,
        unit: str = "h",
        usage: str = "OnDemand",
        free: int = 0,
    ) -> None:
        """`free` units cost nothing, as a tier of their own."""
        group = "GPU" if "GPU" in description else "RAM" if "Ram" in description else "CPU"
        family, group = ("Storage", "SSD") if "Capacity" in description else ("Compute", group)
        units, nanos = divmod(round(price * 1e9), 10**9)
        tiers = [
            {
                "startUsageAmount": start,
                "unitPrice": {"currencyCode": "USD", "units": str(whole), "nanos": rest},
            }
            for start, whole, rest in [(0, 0, 0)] * bool(free) + [(free, units, nanos)]
        ]
        self.skus.append(
            {
                "skuId": f"0000-0000-{len(self.skus):04X}",
                "description": description,
                "category": {"resourceFamily": family, "resourceGroup": group, "usageType": usage},
                "serviceRegions": regions,
                "pricingInfo": [{"pricingExpression": {"usageUnit": unit, "tieredRates": tiers}}],
            }
        )

    def withdraw(self, description: str) -> None:
        self.skus = [sku for sku in self.skus if not sku["description"].startswith(description)]

    def _list(self, call: Call) -> dict[str, Any]:
        if call.params["servicesId"] != "6F81-5844-456A":
            raise errors.not_found(call.path)
        start = int(call.params.get("pageToken") or 0)
        end = start + self.page_size
        return {"skus": self.skus[start:end], "nextPageToken": str(end) if end < len(self.skus) else ""}


class SpotAdvice(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.preempted: dict[str, float] = {}
        """By zone: the share of the Spot VMs that stopped. A tenth unless set."""
        cloud.route("compute.advice.capacityHistory", self._history)

    def _history(self, call: Call) -> dict[str, Any]:
        asked, zone = call.body["instanceProperties"], last(call.body["locationPolicy"]["location"])
        if asked["scheduling"]["provisioningModel"] != "SPOT" or "custom" in asked["machineType"]:
            raise errors.invalid("Only predefined Spot machine types have a history.")
        if not zone.startswith(call.params["region"]):
            raise errors.invalid(f"The location {zone} is in another region.")
        today = datetime.fromtimestamp(self.cloud.now(), UTC).date()
        days = [f"{today - timedelta(days=n)}T00:00:00Z" for n in range(1, 31)]
        rate = self.preempted.get(zone, 0.1)
        return {
            "preemptionHistory": [{"interval": {"startTime": day}, "preemptionRate": rate} for day in days]
        }
