"""The managed instance groups that hold elastic nodes, and what their members are doing.

A shard is a zonal group with one template that never changes. It is passive: it has no autoscaler, repairs
nothing, and gains and loses members only by name. A new configuration gets new shards.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from roost.errors import OutOfCapacity, OutOfQuota, ProviderRefused, ProviderUnavailable
from roost.model.supply import FailureKind, InstanceState, Offering, offering_key
from roost.providers.gce import failures, naming, quotas
from roost.providers.gce.api import Api, Json

SIZE_MAX = 500
"""Google allows 2,000. At 500 a shard is listed in one page, and a burst fills several side by side."""

_FORMAT = 1
_ERROR_PAGES_MAX = 10
_DOWN = frozenset({"STOPPING", "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING"})
_HALTED = frozenset({"STOPPED", "TERMINATED", "SUSPENDED"})
_MAKING = frozenset({"CREATING", "CREATING_WITHOUT_RETRIES"})


@dataclass(frozen=True)
class Shard:
    """One managed instance group: nodes of one offering and one configuration."""

    name: str
    zone: str
    group: str
    machine: str
    config: str
    template: str
    empty: bool = True

    @property
    def offering(self) -> str:
        return offering_key(self.group, self.machine, self.zone)

    @property
    def address(self) -> dict[str, str]:
        return {"zone": self.zone, "instance_group_manager": self.name}

    @classmethod
    def sequence(cls, pool_id: str, offering: Offering) -> Iterator[Self]:
        """The shards that an offering may have, in the order in which they are filled."""
        template = template_name(pool_id, offering)
        for index in itertools.count():
            name = f"{template}-{index}"
            yield cls(name, offering.zone, offering.group, offering.machine, offering.config, template)

    def description(self, pool_id: str) -> str:
        """A managed group has no labels, so this is how it is known as ours after any restart."""
        facts = f"format={_FORMAT} group={self.group} machine={self.machine} config={self.config}"
        return f"{naming.mark(pool_id)} {facts}"

    def body(self, pool_id: str, project: str) -> Json:
        return {
            "name": self.name,
            "description": self.description(pool_id),
            "baseInstanceName": self.group,
            "instanceTemplate": f"projects/{project}/global/instanceTemplates/{self.template}",
            "targetSize": 0,
            "listManagedInstancesResults": "PAGINATED",
            # Otherwise Google would bring back a node that was preempted or has stopped itself.
            "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        }


class Trouble(NamedTuple):
    """Why Google has not made a member's VM."""

    kind: FailureKind
    detail: str
    metric: str | None


class ManagedInstance(NamedTuple):
    """One member of a managed instance group, whether or not its VM exists yet."""

    name: str
    state: InstanceState
    made: bool
    """Whether its VM exists, and so counts in the usage that Google reports."""
    trouble: Trouble | None = None
    halted: bool = False
    """As `Instance.halted`."""

    @property
    def alive(self) -> bool:
        return self.made and self.state in (InstanceState.STARTING, InstanceState.RUNNING)


def template_name(pool_id: str, offering: Offering) -> str:
    return f"{naming.prefix(pool_id)}-{offering.group}-{offering.config}"


def name_filter(pool_id: str) -> str:
    return f"name eq {naming.prefix(pool_id)}-.*"


def marked(resource: Json, pool_id: str) -> dict[str, str] | None:
    """The facts in the description of one of this pool's shards or templates; None for anything else."""
    mark, *words = resource.get("description", "").split(" ")
    facts = dict(word.partition("=")[::2] for word in words)
    if mark != naming.mark(pool_id) or not facts.get("format", "").isdecimal():
        return None
    if int(facts["format"]) > _FORMAT:
        raise ProviderRefused(f"{resource['name']} was made by a newer roost", "Upgrade roost.")
    return facts if facts.keys() >= {"group", "machine", "config"} else None


def find(api: Api, pool_id: str, zones: Collection[str]) -> list[Shard]:
    """This pool's shards in every zone. An outage elsewhere than in `zones` is no obstacle."""
    found = []
    for group in api.items("instanceGroupManagers.aggregatedList", zones, filter=name_filter(pool_id)):
        if "zone" in group and (facts := marked(group, pool_id)):
            zone, template = (group[key].rpartition("/")[2] for key in ("zone", "instanceTemplate"))
            empty = not group.get("targetSize") and not any(group.get("currentActions", {}).values())
            found.append(
                Shard(group["name"], zone, facts["group"], facts["machine"], facts["config"], template, empty)
            )
    return found


def members(api: Api, shard: Shard) -> list[ManagedInstance]:
    if shard.empty:
        return []
    # Read on every tick for every node, so as plain JSON: the client would spend most of the
    # listing's time on converting it to protobuf.
    path = f"compute/v1/projects/{api.project}/zones/{shard.zone}/instanceGroupManagers/{shard.name}"
    try:
        pages = api.rest_pages("POST", "compute", f"{path}/listManagedInstances")
        listed = (_member(each, api.project) for page in pages for each in page.get("managedInstances", ()))
        found = {member.name: member for member in listed}
        if waiting := {m.name for m in found.values() if m.state is InstanceState.STARTING and not m.made}:
            found |= _logged_failures(api, path, waiting)
    except failures.NotFound:
        return []
    return list(found.values())


def _member(listed: Json, project: str) -> ManagedInstance:
    name = listed.get("name") or listed["instance"].rpartition("/")[2]
    action, status = listed.get("currentAction"), listed.get("instanceStatus")
    made = status is not None
    if action in ("DELETING", "ABANDONING"):
        return ManagedInstance(name, InstanceState.DELETING, made, halted=status in _HALTED)
    if status == "RUNNING":
        return ManagedInstance(name, InstanceState.RUNNING, made)
    if action in _MAKING or not made:
        # The write that asked for this member succeeded, and Google may go on trying for ever.
        for error in listed.get("lastAttempt", {}).get("errors", {}).get("errors", ()):
            if trouble := _trouble(error, project):
                return ManagedInstance(name, InstanceState.FAILED, made, trouble)
    if action in _MAKING:
        return ManagedInstance(name, InstanceState.STARTING, made)
    if status in _DOWN or action == "RECREATING" or not made:
        return ManagedInstance(name, InstanceState.STOPPED, made)
    # Such as PENDING_STOP or REPAIRING. Jobs may be running, so it leaves only by a drain.
    return ManagedInstance(name, InstanceState.RUNNING, made)


def _logged_failures(api: Api, path: str, waiting: set[str]) -> dict[str, ManagedInstance]:
    """The failures that show in the group's error log and not on the member."""
    failed = {}
    pages = api.rest_pages("GET", "compute", f"{path}/listErrors")
    for page in itertools.islice(pages, _ERROR_PAGES_MAX):
        for entry in page.get("items", ()):
            name = entry.get("instanceActionDetails", {}).get("instance", "").rpartition("/")[2]
            if name in waiting and (trouble := _trouble(entry.get("error", {}), api.project)):
                failed[name] = ManagedInstance(name, InstanceState.FAILED, False, trouble)
        if len(failed) == len(waiting):
            break
    return failed


def _trouble(reported: Json, project: str) -> Trouble | None:
    """None for a hitch, such as a rate limit, that the group gets past by trying again."""
    code, message = reported.get("code", ""), reported.get("message", "")
    error = failures.from_code(code, message, project)
    if isinstance(error, ProviderUnavailable):
        return None
    if isinstance(error, OutOfCapacity):
        return Trouble(FailureKind.STOCK_OUT, error.message, None)
    if isinstance(error, OutOfQuota):
        named = re.search(r"Quota '(\w+)'", message)
        metric = quotas.SUBNET if code.startswith("IP_SPACE") else named[1] if named else None
        return Trouble(FailureKind.QUOTA, error.message, metric)
    return Trouble(FailureKind.OTHER, " ".join(filter(None, (error.message, error.fix))), None)
