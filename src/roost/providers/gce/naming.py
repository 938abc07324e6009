"""The names of what a pool has on Compute Engine. They all follow from the pool file and the pool's id."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from roost.poolfile import Group, Pool
from roost.providers.gce.tables import GcePlacement
from roost.render.knob import digest

if TYPE_CHECKING:
    from roost.providers.gce.spec import GceProvider

LABEL = "roost-pool"
GROUP_LABEL = "roost-group"
KIND_LABEL = "roost-kind"
"""On VMs and their disks: `fixed` or `builder`. Elastic nodes have none."""
GPU_LABEL = "roost-gpu-driver"
"""On a baked image: `checked` if it was made on a machine with GPUs, and otherwise `unchecked`."""


@dataclass(frozen=True)
class FixedVm:
    """A machine that `up` makes and the scaler leaves alone: a manager, a submit host or a gateway."""

    name: str
    group: str
    zone: str
    host: str
    """Its name in the VPC's own DNS."""


def mark(pool_id: str) -> str:
    """How the description of a resource starts, for the kinds that have no labels."""
    return f"{LABEL}={pool_id}"


def prefix(pool_id: str) -> str:
    """How names start. Alone, it is the name of the pool's own network and the tag of its machines."""
    return f"roost-{pool_id}"


def groups(pool: Pool, provider_name: str | None = None) -> dict[str, Group]:
    """The groups on Compute Engine: all of them, or those of one provider."""
    return {
        name: group
        for name, group in pool.groups.items()
        if is_placed(group) and provider_name in (None, group.provider)
    }


def is_placed(group: Group) -> bool:
    """Whether the group is on Compute Engine."""
    return "gce" in group.provider_tables


def placement_of(group: Group) -> GcePlacement:
    return cast("GcePlacement", group.provider_tables["gce"])


def placement(pool: Pool, group_name: str) -> GcePlacement:
    return placement_of(pool.groups[group_name])


def provider(pool: Pool, group_name: str) -> "GceProvider":
    """For a group on Compute Engine."""
    return cast("GceProvider", pool.provider_of(group_name))


def network(where: GcePlacement, pool_id: str) -> str:
    return (where.network or prefix(pool_id)).rpartition("/")[2]


def shared_vpc_project(where: GcePlacement) -> str | None:
    """The project that lends the network, if another one does."""
    return (where.network or "").rpartition("/")[0] or None


def subnet(where: GcePlacement, pool_id: str) -> str:
    # Google names the subnets of an automatic network after the network.
    return where.subnet or network(where, pool_id)


def account_role(group: Group) -> str:
    """The kind of service account that a group's machines run as."""
    if "manager" in group.roles:
        return "manager"
    return "worker" if group.elastic else "submit"


def account(pool: Pool, group_name: str, pool_id: str) -> str:
    """What a group's machines run as. Each elastic group has its own, so that none reads another's token."""
    role = account_role(pool.groups[group_name])
    # An account's name holds 30 characters, of which the prefix takes 15.
    name = f"{group_name[:8]}-{digest(group_name)[:6]}" if role == "worker" else role
    own = own_account(provider(pool, group_name).project, pool_id, name)
    return placement(pool, group_name).service_account or own


def jobs_account(pool: Pool, group_name: str, pool_id: str) -> str:
    """What an elastic group's jobs use its buckets as."""
    return own_account(provider(pool, group_name).project, pool_id, f"jobs-{digest(group_name)}")


def own_account(project: str, pool_id: str, name: str) -> str:
    return f"{prefix(pool_id)}-{name}@{_project_domain(project)}.iam.gserviceaccount.com"


def secret(pool: Pool, group_name: str, pool_id: str) -> str:
    """The secret that holds an elastic group's token."""
    return placement(pool, group_name).secret or f"{prefix(pool_id)}-{group_name}"


def image_family(pool_id: str, group_name: str, architecture: str = "X86_64") -> str:
    return f"{prefix(pool_id)}-{group_name}" + ("--arm64" if architecture == "ARM64" else "")


def fixed_vms(pool: Pool, pool_id: str) -> list[FixedVm]:
    found = []
    for group_name in groups(pool):
        zones = placement(pool, group_name).zones
        domain = _project_domain(provider(pool, group_name).project)
        for index in range(pool.fixed_nodes(group_name)):
            # Short, because the whole name should fit the kernel's 64 characters.
            name, zone = f"{group_name}-{index + 1}-{pool_id[:4]}", zones[index % len(zones)]
            found.append(FixedVm(name, group_name, zone, f"{name}.{zone}.c.{domain}.internal"))
    return found


def _project_domain(project: str) -> str:
    """In host names and addresses, a domain-scoped id such as `example.com:p` reads `p.example.com`."""
    return ".".join(reversed(project.split(":")))
