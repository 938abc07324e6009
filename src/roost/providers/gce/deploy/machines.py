"""The VMs that stand by themselves: managers, submit hosts, and the one that an image is baked on.

`up` makes or starts a fixed VM and never replaces one, since its disk holds the queue and users' files.
"""

from collections.abc import Iterator

from roost.errors import ProviderRefused
from roost.poolfile import Machine
from roost.providers.gce import boot, naming, node, permissions
from roost.providers.gce.api import Json
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.deploy import access, disks
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.failures import NotFound
from roost.providers.gce.machines import MachineType, VmSpec, hardware, of_group

CREATING = (
    "compute.disks.create",
    "compute.instances.setLabels",
    "compute.instances.setMetadata",
    "compute.instances.setTags",
    "compute.subnetworks.use",
)


def fixed(project: Project) -> dict[naming.FixedVm, Json | None]:
    """Each VM that the pool file calls for, with its record if it exists."""
    found = {}
    for vm in naming.fixed_vms(project.pool, project.pool_id):
        if vm.group in project.groups:
            found[vm] = record = project.api.find("instances.get", zone=vm.zone, instance=vm.name)
            if record and not project.owns(record):
                raise ProviderRefused(
                    f"The VM {vm.name} in {vm.zone} is not this pool's.",
                    f"Give group {vm.group} another name.",
                )
    return found


def lone(project: Project) -> list[Json]:
    """This pool's VMs that are in no managed group."""
    found = project.api.items("instances.aggregatedList", filter=project.label_filter)
    return [vm for vm in found if project.owns(vm) and naming.KIND_LABEL in vm["labels"]]


def changes(project: Project) -> Iterator[Change]:
    wanted = fixed(project)
    kept = disks.kept(project) if None in wanted.values() else {}
    present = [*lone(project), *kept.values()] if wanted else []
    zones = {each["name"]: each["zone"].rpartition("/")[2] for each in present}
    for vm, record in wanted.items():
        if record is None and zones.get(vm.name, vm.zone) != vm.zone:
            raise ProviderRefused(
                f"{vm.name} is in {zones[vm.name]}, and the pool file now puts it in {vm.zone}.",
                f"Put back the order of `groups.{vm.group}.gce.zones`, or save its files and delete it.",
            )
        if record is None:
            yield _creation(project, vm, kept.get(vm.name))
        elif record["status"] in ("STOPPED", "TERMINATED"):
            yield _start(project, vm)
        if record or vm.name not in kept:
            yield from disks.changes(project, vm, record)
        elif project.where(vm.group).keep_disk:
            yield disks.protection(project, vm)


def spec(project: Project, group_name: str, zone: str, chosen: Machine) -> VmSpec:
    described = MachineType.read(project.api, zone, chosen.type)
    if described is None:
        raise NotFound(
            f"{zone} has no machine type {chosen.type}.",
            f"Correct groups.{group_name}.machines; see `gcloud compute machine-types list --zones {zone}`.",
        )
    return VmSpec(group_name, zone, project.where(group_name), chosen, described)


def on_offer(project: Project, group_name: str) -> list[VmSpec]:
    """Each of the group's machines in each zone that sells it. A wrong project, zone or type is an error."""
    catalog = Catalog(project.api, project.pool, project.groups[group_name].provider or "", project.state)
    catalog.require_sold()
    return [each for each in catalog.specs if each.group == group_name]


def body(project: Project, kind: str, what: VmSpec, image: Json, script: str) -> Json:
    labels = {naming.LABEL: project.pool_id, naming.GROUP_LABEL: what.group, naming.KIND_LABEL: kind}
    return {
        **hardware(what, image["selfLink"], labels, lone=True),
        **node.membership(project.pool, what.group, project.pool_id, what.region, script),
    }


def _creation(project: Project, vm: naming.FixedVm, kept_disk: Json | None) -> Change:
    what = spec(project, vm.group, vm.zone, of_group(project.pool, vm.group)[0])
    image = node.boot_image(project.api, project.pool, vm.group, project.pool_id, what.type.architecture)
    source = f"its kept disk {vm.name}" if kept_disk else image["name"]
    text = f"create a VM for group {vm.group}: {what.type.name} in {vm.zone}, from {source}"

    def whole() -> Json:
        access.forget_host_key(project.state, vm)
        script = boot.admission_script(access.public_key(project.state))
        made = body(project, "fixed", what, image, script)
        if kept_disk:
            made["disks"] = [{"boot": True, "autoDelete": False, "source": kept_disk["selfLink"]}]
        return made

    needs = ["compute.instances.setServiceAccount", "iap.tunnelInstances.accessViaIAP", *CREATING]
    if kept_disk:
        needs.append("compute.disks.use")
    if not what.where.service_account:
        needs.append(permissions.ACT_AS)
    return project.creation("instances", vm.name, whole, text, *needs, zone=vm.zone)


def _start(project: Project, vm: naming.FixedVm) -> Change:
    api = project.api
    return Change(
        f"start {vm.name}, which has stopped",
        ("compute.instances.start",),
        lambda: api.wait(api.write("instances.start", zone=vm.zone, instance=vm.name)),
    )
