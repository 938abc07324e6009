"""What the caller may do: everything, unless a test takes a permission away."""

from typing import Any

from tests.standin import errors
from tests.standin.compute import relative
from tests.standin.core import Call, Family, StandIn
from tests.standin.families.groups import Groups, Templates
from tests.standin.families.iam import Iam

_ACT_AS = "iam.serviceAccounts.actAs"
_GROUPS = "compute.instanceGroupManagers"
_PERMISSION_OF = {
    f"{_GROUPS}.aggregatedList": f"{_GROUPS}.list",
    f"{_GROUPS}.listManagedInstances": f"{_GROUPS}.list",
    f"{_GROUPS}.listErrors": f"{_GROUPS}.list",
    f"{_GROUPS}.createInstances": f"{_GROUPS}.update",
    f"{_GROUPS}.deleteInstances": f"{_GROUPS}.update",
}


def permission_of(method: str) -> str:
    return _PERMISSION_OF.get(method, method.replace(".insert", ".create").replace("iam.projects.", "iam."))


class Permissions(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.withheld: set[str] = set()
        cloud.guards.append(self._guard)
        cloud.route("cloudresourcemanager.projects.testIamPermissions", self._test)
        cloud.route("compute.subnetworks.testIamPermissions", self._test)
        cloud.route("iam.projects.serviceAccounts.testIamPermissions", self._test)

    def _guard(self, call: Call) -> None:
        if (permission := permission_of(call.method)) in self.withheld:
            raise errors.denied(permission, call.path)
        iam = self.cloud[Iam]
        for email in (account["email"] for account in self._vm_of(call).get("serviceAccounts", ())):
            caller, path = iam.caller(call), f"{iam.project}/serviceAccounts/{email}"
            if _ACT_AS in self.withheld or (caller and _ACT_AS not in iam.permissions(caller, path)):
                raise errors.HttpError(
                    403, "forbidden", f"The user does not have access to service account '{email}'."
                )

    def _vm_of(self, call: Call) -> dict[str, Any]:
        """The properties of the VMs that a call would bring about."""
        if call.method == "compute.instances.insert":
            return call.body
        if call.method == "compute.instanceTemplates.insert":
            return call.body.get("properties", {})
        template = None
        if call.method == f"{_GROUPS}.insert":
            template = call.body.get("instanceTemplate")
        elif call.method == f"{_GROUPS}.createInstances":
            group = self.cloud[Groups].items.get(relative(call.path).rpartition("/")[0])
            template = group and group.body["instanceTemplate"]
        return self.cloud[Templates].find(template)["properties"] if template else {}

    def _test(self, call: Call) -> dict[str, Any]:
        account = call.params.get("serviceAccountsId")
        if account and account not in self.cloud[Iam].accounts:
            raise errors.HttpError(404, "notFound", "Unknown service account")
        held = [permission for permission in call.body["permissions"] if permission not in self.withheld]
        return {"permissions": held} if held else {}
