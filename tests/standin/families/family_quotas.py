"""The Cloud Quotas API. No discovery document is at hand; Google's own client reads the replies."""

from typing import Any

from tests.standin import errors
from tests.standin.core import Call, Family, StandIn
from tests.standin.families.catalog import Catalog
from tests.standin.families.quotas import Quotas

_PATH = r"/v1/projects/[^/]+/locations/global/services/compute\.googleapis\.com/quotaInfos/(?P<quota>[^/]+)"
_FAMILIES = ("C3D", "C4", "C4A", "N4")


class FamilyQuotas(Family):
    """Reports `Quotas.limits[region]["CPUS_PER_VM_FAMILY"]`, if it is set, for each newer series."""

    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.gpus: dict[str, int] = {}
        """By family, such as NVIDIA_H100, in every region. It is reported and not enforced."""
        cloud.raw_route(_PATH, self._info)

    def _info(self, call: Call) -> dict[str, Any]:
        if "cloudquotas" in self.cloud[Catalog].disabled_apis:
            raise errors.api_disabled("cloudquotas", self.cloud.project)
        regions = sorted(self.cloud[Catalog].regions)
        if call.params["quota"] == "GPUS-PER-GPU-FAMILY-per-project-region":
            grants = [({"gpu_family": family}, regions, limit) for family, limit in self.gpus.items()]
        elif call.params["quota"] == "CPUS-PER-VM-FAMILY-per-project-region":
            grants = [
                ({"region": region, "vm_family": family}, [region], int(limit))
                for region in regions
                if (limit := self.cloud[Quotas].limits[region].get("CPUS_PER_VM_FAMILY")) is not None
                for family in _FAMILIES
            ]
            grants += [({"vm_family": family}, regions, -1) for family in _FAMILIES]
        else:
            raise errors.not_found(call.path)
        infos = [
            {"dimensions": dimensions, "applicableLocations": where, "details": {"value": str(limit)}}
            for dimensions, where, limit in grants
        ]
        default = {"applicableLocations": regions, "details": {}}
        return {"quotaId": call.params["quota"], "dimensionsInfos": [*infos, default]}
