"""The IAM permissions that scaling takes, and which of them the caller has."""

from collections.abc import Sequence

from roost.providers.gce.api import Api

CONTROLLER = (
    "compute.instanceGroupManagers.create",
    "compute.instanceGroupManagers.delete",
    "compute.instanceGroupManagers.get",
    "compute.instanceGroupManagers.list",
    "compute.instanceGroupManagers.update",
    "compute.instanceGroups.create",
    "compute.instanceGroups.delete",
    "compute.instanceTemplates.create",
    "compute.instanceTemplates.delete",
    "compute.instanceTemplates.get",
    "compute.instanceTemplates.list",
    "compute.instanceTemplates.useReadOnly",
    "compute.globalOperations.get",
    "compute.globalOperations.list",
    "compute.zoneOperations.get",
    "compute.zoneOperations.list",
    "compute.acceleratorTypes.get",
    "compute.images.get",
    "compute.images.getFromFamily",
    "compute.machineTypes.get",
    "compute.networks.get",
    "compute.projects.get",
    "compute.regions.get",
    "compute.routers.list",
    "compute.subnetworks.get",
    "compute.zones.list",
    # Google's own agent makes a group's VMs, but only for a caller who could have made them.
    "compute.disks.create",
    "compute.disks.setLabels",
    "compute.images.useReadOnly",
    "compute.instances.create",
    "compute.instances.setLabels",
    "compute.instances.setMetadata",
    "compute.instances.setServiceAccount",
    "compute.instances.setTags",
    "compute.networks.use",
    "compute.subnetworks.use",
    "compute.subnetworks.useExternalIp",
)
"""On the project."""

OPTIONAL = ("compute.machineTypes.list", "compute.advice.capacityHistory", "cloudquotas.quotas.get")
"""For `n2-*`, Spot history and per-family quotas. The controller's role has them; scaling can do without."""

DIAGNOSIS = ("compute.diskTypes.get", "compute.instances.getGuestAttributes", "compute.reservations.get")
"""Optional too. They tell why a node cannot be made, or did not boot."""

ACT_AS = "iam.serviceAccounts.actAs"
"""On the nodes' service account, even for a caller that is that account."""


def lacking(api: Api, service: str, resource: str, wanted: Sequence[str]) -> list[str]:
    """`resource` is a path, with the `:` or `/` that its API puts before a method."""
    reply = api.rest("POST", service, f"{resource}testIamPermissions", {"permissions": list(wanted)})
    return [permission for permission in wanted if permission not in reply.get("permissions", ())]


def lacking_in_project(api: Api, wanted: Sequence[str]) -> list[str]:
    return lacking(api, "cloudresourcemanager", f"v1/projects/{api.project}:", wanted)


def caller(api: Api) -> str:
    """As a member for `gcloud`, in a shell."""
    account = getattr(api.credentials(), "service_account_email", "") or ""
    return f"serviceAccount:{account}" if "@" in account else "user:$(gcloud config get account)"


def grant_command(api: Api, role: str) -> str:
    return f"gcloud projects add-iam-policy-binding {api.project} --member {caller(api)} --role {role}"
