"""What a project allows of a new VM: its organisation's policies, disk types and reservations."""

import re
from typing import Any

from tests.standin import errors
from tests.standin.compute import last, relative
from tests.standin.core import Call, Family, StandIn
from tests.standin.errors import OperationFailed
from tests.standin.families.images import boot_disk
from tests.standin.families.instances import Instances

_DISK_TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced", "hyperdisk-ml", "local-ssd")


class Constraints(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.requires_secure_boot = False
        self.forbids_external_ips = False
        self.reservations: dict[tuple[str, str], str] = {}
        """By zone and name, the machine type that each holds."""
        cloud.route("cloudresourcemanager.projects.getEffectiveOrgPolicy", self._policy)
        cloud.route("compute.diskTypes.get", self._disk_type)
        cloud.route("compute.reservations.get", self._reservation)
        cloud[Instances].checks.append(self._check)

    def _policy(self, call: Call) -> dict[str, Any]:
        return (
            call.body
            | {
                "constraints/compute.requireShieldedVm": {
                    "booleanPolicy": {"enforced": self.requires_secure_boot}
                },
                "constraints/compute.vmExternalIpAccess": {
                    "listPolicy": {"allValues": "DENY" if self.forbids_external_ips else "ALLOW"}
                },
            }[call.body["constraint"]]
        )

    def _disk_type(self, call: Call) -> dict[str, Any]:
        if call.params["diskType"] not in _DISK_TYPES:
            raise errors.not_found(relative(call.path))
        return {"name": call.params["diskType"]}

    def _reservation(self, call: Call) -> dict[str, Any]:
        if not (held := self.reservations.get((call.params["zone"], call.params["reservation"]))):
            raise errors.not_found(relative(call.path))
        return {
            "specificReservationRequired": True,
            "specificReservation": {"instanceProperties": {"machineType": held}},
        }

    def _check(self, zone: str, properties: dict[str, Any]) -> None:
        machine = last(properties["machineType"])
        if self.requires_secure_boot and not properties.get("shieldedInstanceConfig", {}).get(
            "enableSecureBoot"
        ):
            raise OperationFailed("CONDITION_NOT_MET", "Constraint compute.requireShieldedVm violated.", 412)
        if self.forbids_external_ips and properties["networkInterfaces"][0].get("accessConfigs"):
            raise OperationFailed("CONDITION_NOT_MET", "Constraint compute.vmExternalIpAccess violated.", 412)
        for name in map(last, properties.get("reservationAffinity", {}).get("values", ())):
            if self.reservations.get((zone, name)) != machine:
                raise OperationFailed("INVALID_USAGE", f"Specified reservations [{name}] do not exist.")
        disk = last(boot_disk(properties).get("diskType", ""))
        unfit = disk.startswith("pd-") and re.search(r"^[a-z]4[a-z]?-|-metal", machine)
        if unfit or disk not in ("", *_DISK_TYPES[:4]):
            raise OperationFailed("INVALID_USAGE", f"{disk} disk type cannot be used by {machine}.")
