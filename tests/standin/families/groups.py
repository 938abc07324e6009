"""Instance templates and zonal managed instance groups."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from tests.standin import errors
from tests.standin.collection import Collection
from tests.standin.compute import (
    LINK,
    aggregated,
    check_name,
    check_properties,
    filtered,
    page,
    region_of,
    relative,
)
from tests.standin.core import Call, Family, StandIn
from tests.standin.errors import HttpError, OperationFailed
from tests.standin.families.instances import BOOT_SECONDS, STOP_SECONDS, Instances, Vm
from tests.standin.families.operations import Operations
from tests.standin.families.quotas import Charges, Quotas

INSERT_SECONDS = 7.0
WRITE_SECONDS = 1.0
DELETE_SECONDS = 80.0
ATTEMPT_SECONDS = 2.0
RETRY_SECONDS = 30.0
BATCH_MAX = 1000
# One site saw a group of 625 VMs take six minutes to come up.
SECONDS_PER_VM = (360 - BOOT_SECONDS) / 625


@dataclass(eq=False)
class Member:
    name: str
    template: dict[str, Any]
    metadata: dict[str, str]
    action: str = "CREATING"
    vm: Vm | None = None
    error: dict[str, Any] | None = None


@dataclass(eq=False)
class Group:
    path: str
    zone: str
    body: dict[str, Any]
    members: dict[str, Member] = field(default_factory=dict)
    errors: list[dict[str, Any]] = field(default_factory=list)
    queued: deque[Member] = field(default_factory=deque)

    @property
    def paginated(self) -> bool:
        return self.body.get("listManagedInstancesResults") == "PAGINATED"

    @property
    def target_size(self) -> int:
        return sum(member.action != "DELETING" for member in self.members.values())


class Templates(Collection):
    kind = "instanceTemplates"

    def admit(self, call: Call) -> dict[str, Any]:
        properties = call.body["properties"]
        check_properties(properties)
        disk_types = [disk.get("initializeParams", {}).get("diskType", "") for disk in properties["disks"]]
        if any("/" in name for name in (properties["machineType"], *disk_types)):
            raise errors.invalid("A template names its machine type and disk type; it does not link to them.")
        return call.body

    def release(self, path: str) -> None:
        for group in self.cloud[Groups].items.values():
            if relative(group.body["instanceTemplate"]) == path:
                message = f"The resource '{path}' is already being used by '{group.path}'"
                raise OperationFailed("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", message)


class Groups(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.items: dict[str, Group] = {}
        self.overlapping_writes: list[Call] = []
        self.unreachable: set[str] = set()
        """Zones that the list of all groups leaves out, and says so."""
        # Nobody has confirmed what Google does in these cases, so roost has to survive either answer.
        self.refuses_overlap = True
        self.always_repairs = False
        """Recreate a stopped VM even under DO_NOTHING."""
        self.reports_last_attempt = True
        """Otherwise a failure shows in `listErrors` only."""
        self._owners: dict[str, tuple[Group, Member]] = {}
        prefix = "compute.instanceGroupManagers."
        cloud.route(prefix + "get", lambda call: self._show(self._find(call)))
        cloud.route(prefix + "list", self._list)
        cloud.route(prefix + "aggregatedList", self._list_all)
        cloud.route(prefix + "listManagedInstances", self._list_members)
        cloud.route(prefix + "listErrors", lambda call: page(call, self._find(call).errors))
        # There is no `resize`: it picks its victims blindly, so calling it fails the test.
        cloud[Operations].route(prefix + "insert", self._insert)
        cloud[Operations].route(prefix + "delete", self._delete)
        cloud[Operations].route(prefix + "createInstances", self._create_members)
        cloud[Operations].route(prefix + "deleteInstances", self._delete_members)
        cloud[Instances].on_start.append(self._started)
        cloud[Instances].on_stop.append(self._stopped)

    def leftovers(self) -> list[str]:
        return list(self.items)

    def _find(self, call: Call) -> Group:
        path = "/".join(relative(call.path).split("/")[:6])
        if path not in self.items:
            raise errors.not_found(path)
        return self.items[path]

    def _writable(self, call: Call) -> Group:
        group = self._find(call)
        if self.cloud[Operations].busy(group.path):
            self.overlapping_writes.append(call)
            if self.refuses_overlap:
                raise HttpError(400, "resourceNotReady", f"The resource '{group.path}' is not ready")
        return group

    def _show(self, group: Group) -> dict[str, Any]:
        actions = [member.action for member in group.members.values()]
        return group.body | {
            "targetSize": group.target_size,
            "currentActions": {name.lower(): actions.count(name) for name in set(actions)},
            "status": {"isStable": set(actions) <= {"NONE"}},
        }

    def _list(self, call: Call) -> dict[str, Any]:
        here = (self._show(group) for group in self.items.values() if group.zone == call.params["zone"])
        return page(call, filtered(call, here))

    def _list_all(self, call: Call) -> dict[str, Any]:
        reached = (self._show(group) for group in self.items.values() if group.zone not in self.unreachable)
        missed = {"unreachables": [f"zones/{zone}" for zone in self.unreachable]} if self.unreachable else {}
        return aggregated(call, "instanceGroupManagers", reached) | missed

    def _list_members(self, call: Call) -> dict[str, Any]:
        group = self._find(call)

        def show(member: Member) -> dict[str, Any]:
            shown: dict[str, Any] = {
                "name": member.name,
                "instance": LINK + self.cloud[Instances].path(group.zone, member.name),
                "currentAction": member.action,
                "version": {"instanceTemplate": member.template["selfLink"]},
            }
            if member.vm:
                shown |= {"id": member.vm.id, "instanceStatus": member.vm.status}
            if member.error and self.reports_last_attempt:
                shown["lastAttempt"] = {"errors": {"errors": [member.error]}}
            return shown

        members = list(group.members.values())
        if group.paginated:
            return page(call, members, "managedInstances", show)
        return {"managedInstances": [show(member) for member in members]}

    def _insert(self, call: Call) -> dict[str, Any]:
        check_name(call.body.get("name", ""))
        path = f"{relative(call.path)}/{call.body['name']}"
        if path in self.items or self.cloud[Operations].busy(path):
            raise errors.already_exists(path)
        if len(call.body["baseInstanceName"]) > 58:
            raise errors.invalid("Invalid value for field 'resource.baseInstanceName'.")
        template = self.cloud[Templates].find(call.body["instanceTemplate"])
        known = {
            "id": self.cloud.new_id(),
            "creationTimestamp": self.cloud.timestamp(),
            "selfLink": LINK + path,
            "zone": LINK + path.rsplit("/", 2)[0],
            "instanceTemplate": template["selfLink"],
        }
        group = Group(path, call.params["zone"], call.body | known)

        def finish() -> None:
            scheduling = template["properties"].get("scheduling", {})
            spot = scheduling.get("provisioningModel") == "SPOT"
            if spot and scheduling.get("instanceTerminationAction") == "DELETE":
                raise OperationFailed(
                    "UNSUPPORTED_OPERATION", "A group's Spot VMs cannot terminate by DELETE."
                )
            self.cloud[Quotas].take(_charges(group))
            self.items[path] = group
            base = group.body["baseInstanceName"]
            self._add(group, [{"name": f"{base}-{n:04x}"} for n in range(group.body["targetSize"])])

        return self.cloud[Operations].start(call, path, INSERT_SECONDS, finish)

    def _delete(self, call: Call) -> dict[str, Any]:
        group = self._writable(call)
        for member in list(group.members.values()):
            self._remove(group, member)

        def finish() -> None:
            if self.items.pop(group.path, None):
                self.cloud[Quotas].give_back(_charges(group))

        return self.cloud[Operations].start(call, group.path, DELETE_SECONDS, finish)

    def _create_members(self, call: Call) -> dict[str, Any]:
        group, wanted = self._writable(call), call.body["instances"]
        for each in wanted:
            check_name(each["name"])
            if each["name"] in group.members:
                raise errors.already_exists(self.cloud[Instances].path(group.zone, each["name"]))
        if len(wanted) > BATCH_MAX or group.target_size + len(wanted) > (2000 if group.paginated else 1000):
            raise errors.invalid(f"Too many instances for '{group.path}'.")
        return self.cloud[Operations].start(call, group.path, WRITE_SECONDS, lambda: self._add(group, wanted))

    def _delete_members(self, call: Call) -> dict[str, Any]:
        group, links = self._writable(call), call.body["instances"]
        if len(links) > BATCH_MAX:
            raise errors.invalid("A request can name at most 1000 instances.")

        def finish() -> None:
            leaving = []
            for link in links:
                found = re.fullmatch(f"(?:.*/)?zones/{group.zone}/instances/([^/]+)", link)
                member = group.members.get(found[1]) if found else None
                if member and member.action != "DELETING":
                    leaving.append(member)
                elif not (found and call.body.get("skipInstancesOnValidationError")):
                    raise OperationFailed("INVALID_USAGE", f"'{link}' is not a member of '{group.path}'.")
            for member in leaving:
                self._remove(group, member)

        return self.cloud[Operations].start(call, group.path, WRITE_SECONDS, finish)

    def _add(self, group: Group, wanted: list[dict[str, Any]]) -> None:
        template = self.cloud[Templates].find(group.body["instanceTemplate"])
        if wanted and not group.queued:
            self.cloud.after(ATTEMPT_SECONDS, lambda: self._work(group))
        for each in wanted:
            member = Member(each["name"], template, each.get("preservedState", {}).get("metadata", {}))
            group.members[member.name] = member
            self._owners[self.cloud[Instances].path(group.zone, member.name)] = group, member
            group.queued.append(member)

    def _work(self, group: Group) -> None:
        """Making a VM takes its turn; failing to takes no time."""
        while group.queued:
            member = group.queued.popleft()
            self._attempt(group, member)
            if member.vm and group.queued:
                self.cloud.after(SECONDS_PER_VM, lambda: self._work(group))
                return

    def _attempt(self, group: Group, member: Member) -> None:
        if member.action == "DELETING":
            return
        try:
            member.vm = self.cloud[Instances].create(group.zone, member.name, member.template["properties"])
            member.vm.own_metadata.update(member.metadata)
            member.error = None
        except OperationFailed as failure:
            member.vm, member.error = None, failure.error
            link = LINK + self.cloud[Instances].path(group.zone, member.name)
            group.errors.append(
                {
                    "error": {key: failure.error[key] for key in ("code", "message")},
                    "timestamp": self.cloud.timestamp(),
                    "instanceActionDetails": {"action": member.action, "instance": link},
                }
            )
            # With no delays at all, trying for ever would never let time move on.
            if self.cloud.pace:
                self.cloud.after(RETRY_SECONDS, lambda: self._attempt(group, member))

    def _remove(self, group: Group, member: Member) -> None:
        def forget() -> None:
            group.members.pop(member.name, None)
            self._owners.pop(self.cloud[Instances].path(group.zone, member.name), None)

        member.action = "DELETING"
        if member.vm:
            self.cloud[Instances].destroy(member.vm, forget)
        else:
            self.cloud.after(ATTEMPT_SECONDS, forget)

    def _started(self, vm: Vm) -> None:
        if vm.path in self._owners:
            group, member = self._owners[vm.path]
            member.action = "NONE"
            # With no delays at all, the time would be up at once.
            if self.cloud.pace and (limit := vm.properties.get("scheduling", {}).get("maxRunDuration")):
                self.cloud.after(int(limit["seconds"]), lambda: self._remove(group, member))

    def _stopped(self, vm: Vm) -> None:
        if vm.path not in self._owners:
            return
        group, member = self._owners[vm.path]
        policy = group.body.get("instanceLifecyclePolicy", {}).get("defaultActionOnFailure", "REPAIR")

        def repair() -> None:
            if member.action != "DELETING":
                member.action = "RECREATING"
                self.cloud[Instances].destroy(vm, lambda: self._attempt(group, member))

        if policy == "REPAIR" or self.always_repairs:
            self.cloud.after(STOP_SECONDS, repair)


def _charges(group: Group) -> Charges:
    return {(region_of(group.zone), metric): 1 for metric in ("INSTANCE_GROUPS", "INSTANCE_GROUP_MANAGERS")}
