"""The disk of a manager or submit VM, which holds the queue and users' files, and may outlive the VM."""

from collections.abc import Iterator
from functools import partial

from roost.providers.gce import naming
from roost.providers.gce.api import Json, Operation
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.project import Project


def outlives(vm: Json) -> bool:
    """Whether a VM's boot disk stays when the VM is deleted."""
    return not vm["disks"][0].get("autoDelete")


def is_kept(disk: Json) -> bool:
    """Whether a disk has outlived a fixed VM. roost never deletes one."""
    return disk.get("labels", {}).get(naming.KIND_LABEL) == "fixed" and not disk.get("users")


def kept(project: Project) -> dict[str, Json]:
    """By name, which is also the name of its VM."""
    found = project.api.items("disks.aggregatedList", filter=project.label_filter)
    return {disk["name"]: disk for disk in found if project.owns(disk) and is_kept(disk)}


def changes(project: Project, vm: naming.FixedVm, record: Json | None) -> Iterator[Change]:
    """A step of its own even for a new VM: taking back a failed `up` has to delete both VM and disk."""
    keep = project.where(vm.group).keep_disk
    before = (outlives(record), record.get("deletionProtection", False)) if record else (False, False)
    if keep is not None and before != (keep, keep):
        text = f"keep the disk of {vm.name} beyond the VM, and protect the VM from deletion"
        yield Change(
            text if keep else f"let {vm.name} be deleted, and its disk with it",
            ("compute.instances.setDiskAutoDelete", "compute.instances.setDeletionProtection"),
            partial(_set, project, vm, keep, keep),
            partial(_set, project, vm, *before),
        )


def protection(project: Project, vm: naming.FixedVm) -> Change:
    """For a VM that is made on a kept disk, which stays kept whatever becomes of this `up`."""
    protect = partial(_protect, project, vm.name, vm.zone)
    needs = ("compute.instances.setDeletionProtection",)
    return Change(f"protect {vm.name} from deletion", needs, partial(protect, True), partial(protect, False))


def delete_vm_only(project: Project, vm: Json) -> Operation | None:
    if vm.get("deletionProtection"):
        _protect(project, vm["name"], vm["zone"].rpartition("/")[2], False)
    return project.start_deleting("instances", vm)


def farewell(project: Project, disk: Json) -> str:
    """What `down` says of a kept disk."""
    place = f"{disk['name']} --project {project.id} --zone {disk['zone'].rpartition('/')[2]}"
    deletion = f"gcloud compute disks delete {place}"
    return f"kept disk {disk['name']}, which `roost up` boots again. To delete it: {deletion}"


def _set(project: Project, vm: naming.FixedVm, keep: bool, protected: bool) -> None:
    api, address = project.api, {"zone": vm.zone, "instance": vm.name}
    device = api.get("instances.get", **address)["disks"][0]["deviceName"]
    api.wait(
        api.write("instances.setDiskAutoDelete", None, auto_delete=not keep, device_name=device, **address)
    )
    _protect(project, vm.name, vm.zone, protected)


def _protect(project: Project, name: str, zone: str, on: bool) -> None:
    api = project.api
    api.wait(api.write("instances.setDeletionProtection", zone=zone, resource=name, deletion_protection=on))
