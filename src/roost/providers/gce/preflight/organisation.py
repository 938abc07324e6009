"""Organisation policies that would refuse the pool's VMs."""

from collections.abc import Iterator

from roost.errors import ProviderRefused
from roost.model.finding import Finding, Rule, Severity
from roost.providers.gce import naming
from roost.providers.gce.api import Api, Json
from roost.providers.gce.catalog import Catalog

FORBIDDEN = Rule("gce-org-policy", Severity.ERROR, "An organisation policy forbids a group's machines.")


def policies(catalog: Catalog) -> Iterator[Finding]:
    groups = {name: naming.placement(catalog.pool, name) for name in catalog.groups}
    unshielded = [name for name, where in groups.items() if not where.secure_boot]
    if unshielded and _effective(catalog.api, "requireShieldedVm").get("booleanPolicy", {}).get("enforced"):
        yield FORBIDDEN(
            "The organisation policy compute.requireShieldedVm allows only VMs that use Secure Boot.",
            f"Set `gce.secure_boot = true` for {', '.join(unshielded)}.",
        )
    public = [name for name, where in groups.items() if where.external_ip]
    if (
        public
        and _effective(catalog.api, "vmExternalIpAccess").get("listPolicy", {}).get("allValues") == "DENY"
    ):
        yield FORBIDDEN(
            "The organisation policy compute.vmExternalIpAccess allows no VM a public address.",
            f"Remove `gce.external_ip` from {', '.join(public)}; `roost up` then adds Cloud NAT.",
        )


def _effective(api: Api, constraint: str) -> Json:
    path, body = (
        f"v1/projects/{api.project}:getEffectiveOrgPolicy",
        {"constraint": f"constraints/compute.{constraint}"},
    )
    try:
        return api.rest("POST", "cloudresourcemanager", path, body)
    except ProviderRefused:
        return {}  # Few admins may read policies. Google names the constraint when it refuses a VM.
