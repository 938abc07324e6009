"""How much work a Spot offering can be expected to lose."""

import statistics
from typing import NamedTuple

from roost.providers.gce.api import Api

_HISTORY_WEIGHT = 10
"""Google's history counts for as much as this many of the pool's own VMs."""
_HALF_LIFE_S = 7 * 86_400
_HISTORY_DAYS = 7


class Endings(NamedTuple):
    """How the pool's own VMs of one offering have ended. Older ones count for less."""

    ended: float = 0.0
    lost: float = 0.0
    """Those of them that stopped before the controller removed them."""
    at: float = 0.0

    def aged(self, now: float) -> "Endings":
        weight = 0.5 ** (max(0.0, now - self.at) / _HALF_LIFE_S)
        return Endings(self.ended * weight, self.lost * weight, now)

    def plus(self, lost: bool, now: float) -> "Endings":
        before = self.aged(now)
        return Endings(before.ended + 1, before.lost + lost, now)


def preempted_share(api: Api, machine: str, zone: str, region: str) -> float | None:
    """Of the Spot VMs that stopped there lately, by Google's count. It is a share, not a rate per hour."""
    question = {
        "instanceProperties": {"machineType": machine, "scheduling": {"provisioningModel": "SPOT"}},
        "locationPolicy": {"location": f"zones/{zone}"},
        "types": ["PREEMPTION"],
    }
    days = api.get("advice.capacityHistory", question, region=region).get("preemptionHistory", [])
    days.sort(key=lambda day: day.get("interval", {}).get("startTime", ""))
    shares = [min(1.0, max(0.0, day.get("preemptionRate", 0.0))) for day in days[-_HISTORY_DAYS:]]
    return statistics.fmean(shares) if shares else None


def waste(share: float, own: Endings) -> float:
    """Hours lost for each hour of finished work, if a VM that is preempted loses half of what it did."""
    blended = (share * _HISTORY_WEIGHT + own.lost) / (_HISTORY_WEIGHT + own.ended)
    return blended / (2 - blended)
