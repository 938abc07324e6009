"""Images, and the disks that they are made from. Google's public families are there from the start."""

from typing import Any

from tests.standin import errors
from tests.standin.collection import Collection
from tests.standin.compute import LINK, aggregated, last, relative
from tests.standin.core import Call, Family, StandIn
from tests.standin.errors import HttpError, OperationFailed
from tests.standin.families.instances import Instances, Vm
from tests.standin.families.operations import Operations

_PUBLIC = {
    "debian-cloud": ("debian-12", "debian-13", "debian-13-arm64"),
    "rocky-linux-cloud": ("rocky-linux-9", "rocky-linux-10"),
    "ubuntu-os-cloud": ("ubuntu-2404-lts-amd64",),
    "ubuntu-os-accelerator-images": ("ubuntu-accelerator-2404-amd64-with-nvidia-580",),
}


def boot_disk(properties: dict[str, Any]) -> dict[str, Any]:
    return properties["disks"][0].get("initializeParams", {})


class Images(Collection):
    kind = "images"
    insert_seconds = 60.0

    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.sources: dict[str, Vm] = {}
        """By an image's name, the VM whose disk it is a copy of."""
        for project, families in _PUBLIC.items():
            for family in families:
                self.seed(
                    f"projects/{project}/global/images/{family}-v20261201",
                    family=family,
                    status="READY",
                    architecture="ARM64" if family.endswith("arm64") else "X86_64",
                    diskSizeGb="10" if project == "debian-cloud" else "20",
                    licenses=[f"{LINK}projects/{project}/global/licenses/{family.removesuffix('-arm64')}"],
                )
        cloud.route("compute.images.getFromFamily", self._newest)
        cloud[Instances].checks.append(self._has_image)

    def admit(self, call: Call) -> dict[str, Any]:
        *_, zone, _, name = call.body["sourceDisk"].split("/")
        vm = self.cloud[Instances].vms.get(self.cloud[Instances].path(zone, name))
        if vm is None:
            raise errors.not_found(call.body["sourceDisk"])
        if vm.status != "TERMINATED":
            raise HttpError(400, "resourceInUseByAnotherResource", f"The disk is in use by '{vm.path}'")
        disk = boot_disk(vm.properties)
        base = self.find(disk["sourceImage"])
        self.sources[call.body["name"]] = vm
        inherited = {key: base[key] for key in ("architecture", "licenses")}
        return inherited | call.body | {"status": "READY", "diskSizeGb": disk["diskSizeGb"]}

    def _newest(self, call: Call) -> dict[str, Any]:
        prefix = f"projects/{call.params['project']}/"
        for path, image in reversed(self.items.items()):
            if path.startswith(prefix) and image.get("family") == call.params["family"]:
                return image
        raise errors.not_found(relative(call.path))

    def _has_image(self, zone: str, properties: dict[str, Any]) -> None:
        link = boot_disk(properties).get("sourceImage")
        if link and relative(link) not in self.items:
            raise OperationFailed("RESOURCE_NOT_FOUND", f"The resource '{link}' was not found", 404)


class Disks(Family):
    """Each VM's boot disk, those that outlived their VMs, and any that a test leaves lying about."""

    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.loose: dict[str, dict[str, str]] = {}
        """The labels of disks that no VM has, by path."""
        self._labels: dict[Vm, dict[str, str]] = {}
        """Of each VM's disk."""
        cloud[Instances].checks.append(self._is_free)
        cloud[Instances].on_create.append(self._attach)
        cloud[Instances].on_delete.append(self._detach)
        cloud.route("compute.disks.aggregatedList", self._list_all)
        cloud[Operations].route("compute.disks.delete", self._delete)

    def leftovers(self) -> list[str]:
        return list(self.loose)

    def _is_free(self, zone: str, properties: dict[str, Any]) -> None:
        source = properties["disks"][0].get("source")
        if source and (relative(source) not in self.loose or f"/zones/{zone}/" not in source):
            raise OperationFailed("RESOURCE_NOT_FOUND", f"The resource '{source}' was not found", 404)

    def _attach(self, vm: Vm) -> None:
        source = vm.properties["disks"][0].get("source")
        self._labels[vm] = (
            self.loose.pop(relative(source)) if source else boot_disk(vm.properties).get("labels", {})
        )

    def _detach(self, vm: Vm) -> None:
        labels = self._labels.pop(vm)
        if not vm.properties["disks"][0].get("autoDelete"):
            self.loose[vm.path.replace("/instances/", "/disks/")] = labels

    def _list_all(self, call: Call) -> dict[str, Any]:
        disks = [_disk(path, labels) for path, labels in self.loose.items()]
        for vm, labels in self._labels.items():
            disks.append(
                _disk(vm.path.replace("/instances/", "/disks/"), labels) | {"users": [LINK + vm.path]}
            )
        return aggregated(call, "disks", disks)

    def _delete(self, call: Call) -> dict[str, Any]:
        path = relative(call.path)
        if path not in self.loose:
            raise errors.not_found(path)
        return self.cloud[Operations].start(call, path, 2, lambda: self.loose.pop(path, None))


def _disk(path: str, labels: dict[str, str]) -> dict[str, Any]:
    return {
        "name": last(path),
        "selfLink": LINK + path,
        "zone": LINK + path.rsplit("/", 2)[0],
        "labels": labels,
    }
