"""What `up` looks at before its first write, beyond what scaling itself needs."""

import shlex
import shutil
from collections.abc import Iterable, Iterator

from roost.model.finding import Finding, Rule, Severity
from roost.poolfile import Pool
from roost.providers.gce import naming, node
from roost.providers.gce.api import Json
from roost.providers.gce.deploy import machines
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.permissions import grant_command, lacking_in_project

CANNOT_DEPLOY = Rule(
    "gce-cannot-deploy", Severity.ERROR, "`up` could not make something that the pool needs."
)
NO_GCLOUD = Rule("gce-no-gcloud", Severity.ERROR, "`gcloud`, which opens the IAP tunnel, is not installed.")
SPLIT_NETWORK = Rule(
    "gce-split-network", Severity.ERROR, "Some machines could not reach a manager in the cloud."
)
SPOT_HEAD = Rule("gce-spot-head", Severity.WARNING, "A manager or submit host is on a Spot machine.")
VM_DIFFERS = Rule("gce-vm-differs", Severity.WARNING, "A manager or submit VM is not as the pool file says.")
SHARED_VPC = Rule("gce-shared-vpc", Severity.NOTE, "The firewall of a Shared VPC is its own admins' to open.")

_ROLE_FOR = {
    "compute.firewalls": "roles/compute.securityAdmin",
    "compute.networks": "roles/compute.networkAdmin",
    "compute.routers": "roles/compute.networkAdmin",
    "compute.subnetworks": "roles/compute.networkAdmin",
    "compute": "roles/compute.instanceAdmin.v1",
    "iam.roles": "roles/iam.roleAdmin",
    "iam.serviceAccounts.actAs": "roles/iam.serviceAccountUser",
    "iam": "roles/iam.serviceAccountAdmin",
    "iap": "roles/iap.tunnelResourceAccessor",
    "resourcemanager": "roles/resourcemanager.projectIamAdmin",
    "secretmanager": "roles/secretmanager.admin",
}


def layout(pool: Pool, pool_id: str) -> Iterator[Finding]:
    """What can be told without asking Google."""
    groups = naming.groups(pool)
    if naming.fixed_vms(pool, pool_id) and not shutil.which("gcloud"):
        yield NO_GCLOUD(
            "roost reaches the pool's VMs with `gcloud compute start-iap-tunnel`, and there is no gcloud.",
            "Install the Google Cloud CLI, and run `gcloud auth login`.",
        )
    for name, group in groups.items():
        where = naming.placement(pool, name)
        if where.purchase == "spot" and not group.elastic:
            yield SPOT_HEAD(
                f"Group {name} is on Spot machines; when one is preempted, it stays off until `roost up`.",
                f"Remove `purchase` from groups.{name}.gce.",
            )
        if lender := naming.shared_vpc_project(where):
            yield SHARED_VPC(
                f"Group {name} is in a network of project {lender}, which roost leaves as it is.",
                "It must allow TCP port 9618 among the pool's machines, and port 22 from 35.235.240.0/20.",
            )
    yield from _shared_secrets(pool)
    if manager := next((name for name in pool.with_role("manager") if name in groups), None):
        yield from _reach(pool, manager)


def _shared_secrets(pool: Pool) -> Iterator[Finding]:
    """Each group would keep replacing the other's token. An existing pool has one token for all."""
    users: dict[tuple[str, str], list[str]] = {}
    for name, group in naming.groups(pool).items():
        if group.elastic and (secret := naming.placement(pool, name).secret):
            users.setdefault((naming.provider(pool, name).project, secret), []).append(name)
    for (_, secret), names in users.items():
        if len(names) > 1 and not pool.htcondor.collectors:
            yield CANNOT_DEPLOY(
                f"Groups {' and '.join(names)} name the secret {secret}, but each has a token of its own.",
                "Give each its own `gce.secret`, or remove the key.",
            )


def _reach(pool: Pool, manager: str) -> Iterator[Finding]:
    """A manager in the cloud has a name and an address only inside its network."""

    def network(name: str) -> tuple[str, str | None]:
        return naming.provider(pool, name).project, naming.placement(pool, name).network

    for name, group in pool.groups.items():
        if naming.is_placed(group) and network(name) != network(manager):
            yield SPLIT_NETWORK(
                f"Group {name} is in another project or network than its manager, group {manager}.",
                "Give both the same provider and `gce.network`.",
            )
        elif not naming.is_placed(group) and not naming.placement(pool, manager).network:
            yield SPLIT_NETWORK(
                f"Group {name} is on site, and cannot reach a manager in a network of the pool's own.",
                "Put the manager on site, or set `gce.network` to a network that has a VPN to the site.",
            )


def permissions(project: Project, changes: Iterable[Change]) -> Iterator[Finding]:
    """Asks for just what these changes take, so a pool that is already up needs no admin."""
    return _missing(project, sorted({permission for change in changes for permission in change.permissions}))


def permissions_to_look(project: Project) -> Iterator[Finding]:
    """For a caller who is refused while the changes are still being worked out."""
    needed = ["compute.firewalls.get", "compute.instances.list", "compute.subnetworks.list"]
    if any(not project.where(name).service_account for name in project.groups):
        needed += ["iam.roles.list", "iam.serviceAccounts.list", "resourcemanager.projects.getIamPolicy"]
    if any(group.elastic for group in project.groups.values()):
        needed += ["secretmanager.secrets.get", "secretmanager.versions.access"]
    return _missing(project, needed)


def _missing(project: Project, needed: list[str]) -> Iterator[Finding]:
    if not needed:
        return
    missing = lacking_in_project(project.api, needed)
    # A grant on the one secret that the pool file names does not show at the level of the project.
    if any(project.where(name).secret for name in project.groups):
        missing = [permission for permission in missing if not permission.startswith("secretmanager.")]
    by_role: dict[str, list[str]] = {}
    for permission in missing:
        role = next(role for start, role in _ROLE_FOR.items() if permission.startswith(start))
        by_role.setdefault(role, []).append(permission)
    for role, lacking in by_role.items():
        yield CANNOT_DEPLOY(
            f"You lack {', '.join(lacking)} in project {project.id}.",
            grant_command(project.api, role),
        )


def drift(project: Project) -> Iterator[Finding]:
    """Differences that `up` will not mend by itself, because doing so could stop a VM or shut users out."""
    wanted = machines.fixed(project)
    for vm, record in wanted.items():
        group = project.groups[vm.group]
        if record and group.machines and not record["machineType"].endswith(f"/{group.machines[0].type}"):
            place = f"{vm.name} --project {project.id} --zone {vm.zone}"
            yield VM_DIFFERS(
                f"{vm.name} is a {record['machineType'].rpartition('/')[2]}, not a {group.machines[0].type}.",
                f"At a quiet time: gcloud compute instances stop {place}; gcloud compute instances "
                f"set-machine-type {place} --machine-type {group.machines[0].type}; roost up",
            )
        if record:
            yield from _settings_drift(project, vm, record)
    names = {vm.name for vm in wanted}
    for record in machines.lone(project):
        if record["name"] not in names and record["labels"][naming.KIND_LABEL] == "fixed":
            place = f"{record['name']} --project {project.id} --zone {record['zone'].rpartition('/')[2]}"
            yield VM_DIFFERS(
                f"{record['name']} is no longer in the pool file, and still costs money.",
                f"Once its jobs have ended and its files are safe: gcloud compute instances delete {place}",
            )


def _settings_drift(project: Project, vm: naming.FixedVm, record: Json) -> Iterator[Finding]:
    where, place = project.where(vm.group), f"{vm.name} --project {project.id} --zone {vm.zone}"
    if tags := [tag for tag in where.tags if tag not in record.get("tags", {}).get("items", ())]:
        yield VM_DIFFERS(
            f"{vm.name} lacks the network tags {', '.join(tags)}.",
            f"gcloud compute instances add-tags {place} --tags {','.join(tags)}",
        )
    present = {item["key"]: item.get("value", "") for item in record.get("metadata", {}).get("items", ())}
    for key, value in node.metadata(where).items():
        if present.get(key) != value:
            message = f"{vm.name} does not have the pool file's value for the metadata key {key}."
            if key not in where.metadata:
                message = f"{vm.name} gives root to every ssh key in the project's metadata."
            # gcloud would split the value at its commas; `^SEP^` names another separator.
            setting = shlex.quote("^;roost;^" * ("," in value) + f"{key}={value}")
            yield VM_DIFFERS(message, f"gcloud compute instances add-metadata {place} --metadata {setting}")
    if where.secure_boot and not record.get("shieldedInstanceConfig", {}).get("enableSecureBoot"):
        yield VM_DIFFERS(
            f"{vm.name} does not use Secure Boot.",
            f"At a quiet time: gcloud compute instances stop {place}; "
            f"gcloud compute instances update {place} --shielded-secure-boot; roost up",
        )
