"""Finding all that carries the pool's id, deleting it, and saying what else costs money.

What there is to delete comes from the project and not from the pool file, so it includes what belonged
to groups that the file no longer has.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from roost.errors import ProviderError, RoostError
from roost.providers.gce import naming
from roost.providers.gce.api import Json, Operation
from roost.providers.gce.deploy import buckets, disks, identity, machines, network
from roost.providers.gce.deploy.change import Say
from roost.providers.gce.deploy.policies import Policy
from roost.providers.gce.deploy.project import NOUNS, Project, owner
from roost.providers.gce.failures import ApiDisabled, Denied, NotFound

T = TypeVar("T")

_PASSES = 3
_NAMES_SHOWN = 5
_GLOBAL = {"instanceTemplates", "images", "firewalls", "networks"}


@dataclass(frozen=True)
class Deletion:
    """One thing that `down` deletes or takes back."""

    text: str
    start: Callable[[], Operation | None]


@dataclass(frozen=True)
class TeardownStage:
    """One kind of resource, in the order in which kinds must be deleted."""

    noun: str
    look: Callable[[], Iterator[Deletion]]
    finds_machines: bool = False
    serves_machines: bool = False
    """A machine that is left needs these to be reached, and to end itself."""


@dataclass
class Remains:
    """What is left of the pool in a project, and which kinds of resource could not be listed."""

    removals: list[Deletion] = field(default_factory=list)
    unlisted: dict[str, ProviderError] = field(default_factory=dict)
    machines_unknown: bool = False

    def doubts(self) -> list[str]:
        lines = [f"list each {noun}: {error}" for noun, error in self.unlisted.items()]
        return lines + ["delete the network and accounts, which VMs may still use"] * self.machines_unknown


def survey(project: Project, act: Callable[[list[Deletion]], object] = lambda batch: None) -> Remains:
    """`act` gets each stage's removals before the next stage is looked for."""
    remains = Remains()
    for stage in _stages(project):
        if stage.serves_machines and remains.machines_unknown:
            continue
        batch: list[Deletion] = []
        try:
            batch.extend(stage.look())
        except ProviderError as error:
            remains.unlisted[stage.noun] = error
            remains.machines_unknown |= stage.finds_machines
        remains.removals += batch
        act(batch)
    return remains


def remove_all(project: Project, say: Say) -> None:
    """Returns only when a fresh look finds nothing. A controller's last writes can take a second pass."""
    failures: dict[str, ProviderError] = {}
    for _ in range(_PASSES):
        if not (
            left := survey(project, lambda batch: failures.update(_remove(project, batch, say)))
        ).removals:
            break
    if left.removals or left.unlisted:
        left = survey(project)
    lines = [f"{each.text}: {failures.get(each.text, 'it is still there')}" for each in left.removals]
    if lines := lines + left.doubts():
        errors = [*left.unlisted.values(), *failures.values()]
        fix = next((error.fix for error in errors if error.fix), "Mend the cause.")
        raise RoostError(
            "\n  ".join([f"some of the pool is left in project {project.id}. roost could not", *lines]),
            f"{fix} Then run `roost down` again.",
        )


def still_billed(project: Project) -> Iterator[str]:
    """What the project is charged for now that the pool has gone, as far as Compute Engine knows."""
    for kind in ("instances", "disks", "images", "addresses", "routers"):
        try:
            records = [each for each in _all(project, kind) if kind != "routers" or each.get("nats")]
        except ProviderError as error:
            yield f"{NOUNS[kind]}: not known, as they cannot be listed: {error}"
            continue
        for disk in (each for each in records if kind == "disks" and project.owns(each)):
            records = [each for each in records if each is not disk]
            yield disks.farewell(project, disk)
        for pool_id in sorted({owner(record) or "" for record in records}):
            names = sorted(record["name"] for record in records if (owner(record) or "") == pool_id)
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            whose = f"of the roost pool with id {pool_id}" if pool_id else "that roost did not make"
            yield f"{NOUNS[kind]} {whose}: {', '.join(names[:_NAMES_SHOWN])}{more}"
    for name in dict.fromkeys(filter(None, (project.where(group).secret for group in project.groups))):
        yield f"secret that the pool file names, with the tokens put in it: {name}"


def _remove(project: Project, batch: list[Deletion], say: Say) -> dict[str, ProviderError]:
    """All at once, since a group of VMs takes minutes."""
    failures, running = {}, {}
    for removal in batch:
        say(removal.text)
        try:
            running[removal.text] = removal.start()
        except ProviderError as error:
            failures[removal.text] = error
    for text, operation in running.items():
        try:
            with suppress(NotFound):
                if operation:
                    project.api.wait(operation)
        except ProviderError as error:
            failures[text] = error
    return failures


def _stages(project: Project) -> list[TeardownStage]:
    """Each is looked for when its turn comes. Managers go first, so that no controller makes more."""

    def compute(kind: str, **traits: bool) -> TeardownStage:
        return TeardownStage(NOUNS[kind], partial(_compute, project, kind), **traits)

    rest = {"opened subnet": _private_access, "grant": _grants, "secret": _secrets, "account": _accounts}
    return [
        TeardownStage("fixed VM", partial(_lone_vms, project), finds_machines=True),
        compute("instanceGroupManagers", finds_machines=True),
        TeardownStage("VM outside a group", partial(_strays, project), finds_machines=True),
        *map(compute, ("disks", "instanceTemplates", "images")),
        *(
            compute(kind, serves_machines=True)
            for kind in ("routers", "firewalls", "subnetworks", "networks")
        ),
        *(TeardownStage(noun, partial(look, project), serves_machines=True) for noun, look in rest.items()),
    ]


def _all(project: Project, kind: str) -> list[Json]:
    return project.api.items(f"{kind}.list" if kind in _GLOBAL else f"{kind}.aggregatedList")


def _deletion(project: Project, kind: str, record: Json, detail: str = "") -> Deletion:
    place = (record.get("zone") or record.get("region") or "").rpartition("/")[2]
    if kind == "subnetworks":
        place = record["selfLink"].split("/")[-3]
    text = f"delete the {NOUNS[kind]} {record['name']}{place and f' in {place}'}{detail}"
    return Deletion(text, partial(project.start_deleting, kind, record))


def _lone_vms(project: Project) -> Iterator[Deletion]:
    for vm in machines.lone(project):
        if disks.outlives(vm):
            text = _deletion(project, "instances", vm, ", and keep its disk").text
            yield Deletion(text, partial(disks.delete_vm_only, project, vm))
        else:
            yield _deletion(project, "instances", vm, ", with its disk and every file on it")


def _strays(project: Project) -> Iterator[Deletion]:
    """Nodes that somebody took out of their group."""
    if not any(map(project.owns, _all(project, "instanceGroupManagers"))):
        for vm in filter(project.owns, _all(project, "instances")):
            if naming.KIND_LABEL not in vm["labels"]:
                yield _deletion(project, "instances", vm)


def _compute(project: Project, kind: str) -> Iterator[Deletion]:
    for record in filter(project.owns, _all(project, kind)):
        # A disk that is in use goes with its VM.
        if not record.get("users") and not (kind == "disks" and disks.is_kept(record)):
            size = record.get("targetSize")
            yield _deletion(project, kind, record, f", with its {size} VM(s)" if size else "")


def _private_access(project: Project) -> Iterator[Deletion]:
    for path in sorted(network.opened_subnets(project) if project.state.exists else ()):
        others = (vm for vm in _all(project, "instances") if not project.owns(vm))
        in_use = any(nic["subnetwork"].endswith(path) for vm in others for nic in vm["networkInterfaces"])
        subnet = "the subnet {5} in {3}".format(*path.split("/"))
        if in_use:
            text = f"leave Private Google Access on for {subnet}, as other VMs may have come to rely on it"
        else:
            text = f"turn Private Google Access off again for {subnet}"
        yield Deletion(text, partial(network.close_subnet, project, path, leave_on=in_use))


def _visible(look: Callable[[], list[T]], expected: bool) -> list[T]:
    """A pool that makes none of a kind needs neither the API for it nor the right to list it."""
    try:
        return look()
    except (ApiDisabled, Denied):
        if expected:
            raise
        return []


def _makes_accounts(project: Project) -> bool:
    return project.state.exists and any(not project.where(name).service_account for name in project.groups)


def _grants(project: Project) -> Iterator[Deletion]:
    """Those on resources that outlive the pool."""
    policies = [Policy.of_project(project)]
    for where in map(project.where, project.groups):
        if where.service_account:
            policies.append(Policy.of_account(project, where.service_account, where.service_account))
        if where.secret:
            policies.append(Policy.of_secret(project, where.secret, f"the secret {where.secret}"))
    policies += [Policy.of_bucket(project, bucket) for bucket in buckets.known(project)]
    for policy in dict.fromkeys(policies):
        needed = _makes_accounts(project) and policy is policies[0]
        for role, member in _visible(lambda: sorted(policy.grants()), needed):  # noqa: B023
            if project.owns_member(member):
                text = f"take {role} on {policy.title} from {member.rpartition(':')[2]}"
                yield Deletion(text, partial(policy.revoke, role, member))


def _secrets(project: Project) -> Iterator[Deletion]:
    path = f"v1/projects/{project.id}/secrets"
    expected = any(group.elastic and not project.where(name).secret for name, group in project.groups.items())
    found = _visible(
        lambda: project.api.rest_items("secretmanager", path, "secrets"), expected and project.state.exists
    )
    for name in (secret["name"].rpartition("/")[2] for secret in found if project.owns(secret)):
        yield Deletion(
            f"delete the secret {name}", partial(project.delete, "secretmanager", f"{path}/{name}")
        )


def _accounts(project: Project) -> Iterator[Deletion]:
    expected = _makes_accounts(project)
    in_charge = expected and any("manager" in group.roles for group in project.groups.values())
    for name in (role["name"] for role in _visible(lambda: identity.own_roles(project), in_charge)):
        yield Deletion(f"delete the role {name}", partial(project.delete, "iam", f"v1/{name}"))
    for email in (each["email"] for each in _visible(lambda: identity.own_accounts(project), expected)):
        yield Deletion(
            f"delete the service account {email}", partial(identity.delete_account, project, email)
        )
