"""VMs, as records. Hooks let another module put something real behind them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tests.standin import errors
from tests.standin.compute import (
    LINK,
    aggregated,
    check_name,
    check_properties,
    filtered,
    last,
    page,
    region_of,
    relative,
)
from tests.standin.core import Call, Family, StandIn
from tests.standin.errors import HttpError, OperationFailed
from tests.standin.families.catalog import Catalog
from tests.standin.families.networks import Subnets
from tests.standin.families.operations import Operations
from tests.standin.families.quotas import Charges, Quotas

BOOT_SECONDS = 30.0
STOP_SECONDS = 30.0
DELETE_SECONDS = 45.0
_BOOT_DEVICE = "persistent-disk-0"


@dataclass(eq=False)
class Vm:
    name: str
    zone: str
    path: str
    id: str
    created: str
    properties: dict[str, Any]
    """An Instance body, or a template's InstanceProperties. Shared by a group's VMs: do not change it."""
    machine: dict[str, Any]
    subnet: dict[str, Any]
    lease: str
    address: str
    """What the API reports. A hook may replace it."""
    running_charges: Charges
    standing_charges: Charges
    status: str = "PROVISIONING"
    preempted: bool = False
    own_metadata: dict[str, str] = field(default_factory=dict)
    guest_attributes: dict[str, str] = field(default_factory=dict)

    @property
    def metadata(self) -> dict[str, str]:
        items = self.properties.get("metadata", {}).get("items", [])
        return {item["key"]: item.get("value", "") for item in items} | self.own_metadata


Hook = Callable[[Vm], None]


class Instances(Family):
    """Hooks run while the stand-in is locked: hand anything slow, or that calls back, to a thread."""

    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.vms: dict[str, Vm] = {}
        """By path."""
        self.stocked_out: set[str | tuple[str, str]] = set()
        """Zones, or pairs of a zone and a machine type."""
        self.checks: list[Callable[[str, dict[str, Any]], None]] = []
        """Given a zone and a new VM's properties; they refuse it by raising OperationFailed."""
        self.on_create: list[Hook] = []
        self.on_start: list[Hook] = []
        self.on_stop: list[Hook] = []
        """When a running VM is told to go: stopped, preempted (see `Vm.preempted`) or deleted."""
        self.on_delete: list[Hook] = []
        cloud.route("compute.instances.get", lambda call: self.show(self.find(call)))
        cloud.route("compute.instances.list", self._list)
        cloud.route("compute.instances.aggregatedList", self._list_all)
        cloud[Operations].route("compute.instances.insert", self._insert)
        cloud[Operations].route("compute.instances.stop", self._stop)
        cloud[Operations].route("compute.instances.delete", self._delete)
        cloud[Operations].route("compute.instances.setDeletionProtection", self._protect)
        cloud[Operations].route("compute.instances.setDiskAutoDelete", self._set_auto_delete)
        cloud.route("compute.instances.getGuestAttributes", self._guest_attribute)

    def leftovers(self) -> list[str]:
        return list(self.vms)

    def path(self, zone: str, name: str) -> str:
        return f"projects/{self.cloud.project}/zones/{zone}/instances/{name}"

    def find(self, call: Call) -> Vm:
        path = self.path(call.params["zone"], call.params.get("instance") or call.params["resource"])
        if path not in self.vms:
            raise errors.not_found(path)
        return self.vms[path]

    def create(self, zone: str, name: str, properties: dict[str, Any]) -> Vm:
        """Raises OperationFailed where Google could not make the VM."""
        cloud, region, path = self.cloud, region_of(zone), self.path(zone, name)
        if path in self.vms:
            raise OperationFailed("RESOURCE_ALREADY_EXISTS", f"The resource '{path}' already exists", 409)
        try:
            machine = cloud[Catalog].machine_type(zone, last(properties["machineType"]))
            subnet = cloud[Subnets].of(region, properties["networkInterfaces"][0])
        except HttpError as error:
            raise OperationFailed("RESOURCE_NOT_FOUND", str(error), 404) from error
        for check in self.checks:
            check(zone, properties)
        if self.stocked_out & {zone, (zone, machine["name"])}:
            message = f"The zone '{zone}' does not have enough resources available to fulfill the request."
            raise OperationFailed("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", message, 503)
        running = cloud[Quotas].running_charges(region, machine, properties)
        standing = cloud[Quotas].standing_charges(region, properties)
        cloud[Quotas].take(running | standing)
        try:
            lease = cloud[Subnets].lease(subnet)
        except OperationFailed:
            cloud[Quotas].give_back(running | standing)
            raise
        identity = (name, zone, path, cloud.new_id(), cloud.timestamp())
        vm = self.vms[path] = Vm(*identity, properties, machine, subnet, lease, lease, running, standing)
        _fire(self.on_create, vm)
        cloud.after(BOOT_SECONDS, lambda: self._boot(vm))
        return vm

    def power_off(self, vm: Vm) -> None:
        """As the guest's own `poweroff` does."""
        with self.cloud.lock:
            self._halt(vm)
            vm.status = "TERMINATED"

    def preempt(self, vm: Vm) -> None:
        with self.cloud.lock:
            vm.preempted = True
            self._halt(vm)
            self.cloud.after(STOP_SECONDS, lambda: setattr(vm, "status", "TERMINATED"))

    def destroy(self, vm: Vm, then: Callable[[], object] = lambda: None) -> None:
        self._halt(vm)

        def vanish() -> None:
            if self.vms.get(vm.path) is vm:
                del self.vms[vm.path]
                self.cloud[Quotas].give_back(vm.standing_charges)
                self.cloud[Subnets].give_back(vm.subnet, vm.lease)
                _fire(self.on_delete, vm)
            then()

        self.cloud.after(DELETE_SECONDS, vanish)

    def show(self, vm: Vm) -> dict[str, Any]:
        zone = LINK + vm.path.rsplit("/", 2)[0]
        interface = {
            "network": vm.subnet["network"],
            "subnetwork": vm.subnet["selfLink"],
            "networkIP": vm.address,
        }
        return vm.properties | {
            "name": vm.name,
            "id": vm.id,
            "zone": zone,
            "status": vm.status,
            "creationTimestamp": vm.created,
            "selfLink": LINK + vm.path,
            "machineType": f"{zone}/machineTypes/{vm.machine['name']}",
            "networkInterfaces": [vm.properties["networkInterfaces"][0] | interface],
            "disks": [{"deviceName": _BOOT_DEVICE} | disk for disk in vm.properties.get("disks", ())],
        }

    def _boot(self, vm: Vm) -> None:
        if vm.status == "PROVISIONING":
            vm.status = "RUNNING"
            _fire(self.on_start, vm)

    def _halt(self, vm: Vm) -> None:
        if vm.status in ("STOPPING", "TERMINATED"):
            return
        was_running, vm.status = vm.status == "RUNNING", "STOPPING"
        self.cloud[Quotas].give_back(vm.running_charges)
        if was_running:
            _fire(self.on_stop, vm)

    def _list(self, call: Call) -> dict[str, Any]:
        return page(
            call, filtered(call, (self.show(v) for v in self.vms.values() if v.zone == call.params["zone"]))
        )

    def _list_all(self, call: Call) -> dict[str, Any]:
        return aggregated(call, "instances", map(self.show, self.vms.values()))

    def _insert(self, call: Call) -> dict[str, Any]:
        zone, name = call.params["zone"], call.body.get("name", "")
        check_name(name)
        check_properties(call.body)
        path = f"{relative(call.path)}/{name}"
        if path in self.vms:
            raise errors.already_exists(path)
        return self.cloud[Operations].start(call, path, 7, lambda: self.create(zone, name, call.body))

    def _stop(self, call: Call) -> dict[str, Any]:
        vm = self.find(call)
        if "bundledLocalSsds" in vm.machine and "discardLocalSsd" not in call.params:
            raise errors.invalid(
                "VM has a Local SSD attached but an undefined value for `discard-local-ssd`."
            )
        self._halt(vm)
        return self.cloud[Operations].start(call, vm.path, STOP_SECONDS, lambda: self.power_off(vm))

    def _delete(self, call: Call) -> dict[str, Any]:
        vm = self.find(call)
        if vm.properties.get("deletionProtection"):
            raise errors.invalid(
                f"Resource '{vm.path}' cannot be deleted if it's protected against deletion."
            )
        self.destroy(vm)
        return self.cloud[Operations].start(call, vm.path, DELETE_SECONDS, lambda: None)

    def _protect(self, call: Call) -> dict[str, Any]:
        on = call.params.get("deletionProtection", "true").lower() == "true"
        return self._amend(call, deletionProtection=on)

    def _set_auto_delete(self, call: Call) -> dict[str, Any]:
        if call.params["deviceName"] != _BOOT_DEVICE:
            raise errors.invalid(f"No attached disk found with device name '{call.params['deviceName']}'")
        [disk] = self.find(call).properties["disks"]
        return self._amend(call, disks=[disk | {"autoDelete": call.params["autoDelete"].lower() == "true"}])

    def _amend(self, call: Call, **fields: Any) -> dict[str, Any]:
        vm = self.find(call)
        return self.cloud[Operations].start(
            call, vm.path, 1, lambda: setattr(vm, "properties", vm.properties | fields)
        )

    def _guest_attribute(self, call: Call) -> dict[str, Any]:
        vm, key = self.find(call), call.params["variableKey"]
        if vm.metadata.get("enable-guest-attributes") != "TRUE":
            raise errors.invalid("Guest attributes endpoint access is disabled.")
        if key not in vm.guest_attributes:
            raise errors.not_found(key)
        return {"variableKey": key, "variableValue": vm.guest_attributes[key]}


def _fire(hooks: list[Hook], vm: Vm) -> None:
    for hook in hooks:
        hook(vm)
