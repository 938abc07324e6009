"""The per-family quotas of newer hardware, which only the Cloud Quotas API reports."""

import re
from collections.abc import Collection
from datetime import timedelta

from roost.errors import ProviderError
from roost.providers.gce.api import Api, Json
from roost.providers.gce.quotas import PER_FAMILY, Meter

_DIMENSIONS = dict(zip(PER_FAMILY, ("vm_family", "gpu_family"), strict=True))


def limits(api: Api, meters: Collection[Meter]) -> dict[Meter, float]:
    """Of those that can be read. The API is optional: without it, a failed launch shows the limit."""
    found = {}
    for metric, dimension in _DIMENSIONS.items():
        wanted = [meter for meter in meters if meter.metric.startswith(f"{metric}:")]
        grants = _grants(api, metric) if wanted else []
        for meter in wanted:
            if (limit := _limit(grants, dimension, meter)) is not None:
                found[meter] = limit
    return found


def _grants(api: Api, metric: str) -> list[Json]:
    service = f"projects/{api.project}/locations/global/services/compute.googleapis.com"
    name = f"{service}/quotaInfos/{metric.replace('_', '-')}-per-project-region"
    try:
        with api.within(timedelta()):
            return list(api.call("cloudquotas", "get_quota_info", name=name).get("dimensionsInfos", ()))
    except ProviderError:
        return []


def _limit(grants: list[Json], dimension: str, meter: Meter) -> float | None:
    family = meter.metric.partition(":")[2]
    if dimension == "gpu_family":
        family = "NVIDIA_" + re.sub(r"_\d+GB$", "", family)
    # The default for a family that Google never names is 0, which would bar one that it spells another way.
    if not any(grant.get("dimensions", {}).get(dimension) == family for grant in grants):
        return None
    asked = {"region": meter.region, dimension: family}
    for grant in grants:  # They come with the most specific first.
        applies = meter.region in grant.get("applicableLocations", [meter.region])
        if applies and grant.get("dimensions", {}).items() <= asked.items():
            limit = float(grant.get("details", {}).get("value", 0))
            return limit if limit >= 0 else None
    return None
