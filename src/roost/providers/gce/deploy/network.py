"""The VPC, its subnets, the way out of them, and the firewall."""

import ipaddress
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roost.errors import StateUnavailable
from roost.providers.gce import naming
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.failures import NotFound
from roost.providers.gce.nat import serving
from roost.render.bundle import CONDOR_PORT
from roost.render.knob import digest
from roost.state import write_file

IAP_RANGE = "35.235.240.0/20"
"""Where connections through Identity-Aware Proxy come from."""

_BLOCKS = ipaddress.ip_network("10.64.0.0/10")
"""Clear of 10.128.0.0/9, which Google's automatic networks take, in case the two are ever peered."""
_RECORD_FORMAT = 1
_UPDATE_POLICY = "compute.networks.updatePolicy"


@dataclass(frozen=True)
class Subnet:
    """One subnet that the pool's machines are in."""

    network: str
    region: str
    name: str

    def path(self, project: Project) -> str:
        return f"projects/{project.id}/regions/{self.region}/subnetworks/{self.name}"


def changes(project: Project) -> Iterator[Change]:
    subnets: dict[Subnet, bool] = {}
    for name in project.groups:
        for subnet, needs_nat in _subnets(project, name, project.where(name).regions).items():
            subnets[subnet] = subnets.get(subnet, False) or needs_nat
    yield from _routes(project, subnets)
    for network in dict.fromkeys(subnet.network for subnet in subnets):
        yield from _firewall(project, network)


def way_out(project: Project, group_name: str, regions: Iterable[str]) -> Iterator[Change]:
    """Just what a machine of the group needs to fetch packages."""
    return _routes(project, _subnets(project, group_name, regions))


def _subnets(project: Project, group_name: str, regions: Iterable[str]) -> dict[Subnet, bool]:
    """Each with whether it needs NAT. None of a Shared VPC, which is its own admins' to change."""
    where = project.where(group_name)
    if naming.shared_vpc_project(where):
        return {}
    network, name = naming.network(where, project.pool_id), naming.subnet(where, project.pool_id)
    return {Subnet(network, region, name): where.nat and not where.external_ip for region in regions}


def _routes(project: Project, subnets: dict[Subnet, bool]) -> Iterator[Change]:
    yield from _own_network(project, [subnet for subnet in subnets if subnet.network == project.prefix])
    for subnet, needs_nat in subnets.items():
        if subnet.network != project.prefix:
            yield from _private_access(project, subnet)
        if needs_nat and not serving(project.api, project.id, subnet.region, subnet.network, subnet.name):
            yield _nat(project, subnet)


def _link(project: Project, network: str) -> str:
    return f"projects/{project.id}/global/networks/{network}"


def _own_network(project: Project, subnets: list[Subnet]) -> Iterator[Change]:
    if not subnets:
        return
    name = project.prefix
    if project.api.find("networks.get", network=name) is None:
        body = {"description": project.description("The network"), "autoCreateSubnetworks": False}
        yield project.creation("networks", name, body, f"create a VPC network in project {project.id}")
    present = [each for each in project.api.items("subnetworks.aggregatedList") if each["name"] == name]
    taken = [ipaddress.ip_network(each["ipCidrRange"]) for each in present]
    free = (block for block in _BLOCKS.subnets(new_prefix=16) if not any(map(block.overlaps, taken)))
    for subnet in subnets:
        if not any(each["selfLink"].endswith(subnet.path(project)) for each in present):
            body = {
                "description": project.description("A subnet"),
                "network": _link(project, name),
                "ipCidrRange": str(next(free)),
                "privateIpGoogleAccess": True,
            }
            text = f"create the subnet {body['ipCidrRange']} in {subnet.region}, with Private Google Access"
            yield project.creation("subnetworks", name, body, text, _UPDATE_POLICY, region=subnet.region)


def _private_access(project: Project, subnet: Subnet) -> Iterator[Change]:
    found = project.api.find("subnetworks.get", region=subnet.region, subnetwork=subnet.name)
    if found is None:
        raise NotFound(
            f"The network {subnet.network} has no subnet {subnet.name} in {subnet.region}.",
            f"Correct `gce.subnet`; see `gcloud compute networks subnets list --project {project.id}`.",
        )
    if found.get("privateIpGoogleAccess"):
        return
    path = subnet.path(project)

    def turn_on() -> None:
        _record_opened(project, opened_subnets(project) | {path})
        _set_private_access(project, path, True)

    yield Change(
        f"turn on Private Google Access for the subnet {subnet.name} in {subnet.region}",
        ("compute.subnetworks.setPrivateIpGoogleAccess",),
        turn_on,
        lambda: close_subnet(project, path),
    )


def opened_subnets(project: Project) -> set[str]:
    """Other people's subnets in which `up` turned on Private Google Access. They bear no mark of it."""
    file = project.state.root / f"gce-{project.id}.json"
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > _RECORD_FORMAT:
            raise StateUnavailable(f"a newer roost wrote {file}", "Upgrade roost. Nothing was changed.")
        return set(record["private_google_access"])
    except FileNotFoundError:
        return set()
    except (ValueError, KeyError, TypeError) as error:
        fix = "Delete it; `down` then leaves Private Google Access on."
        raise StateUnavailable(f"cannot read {file}: {error}", fix) from None


def close_subnet(project: Project, path: str, *, leave_on: bool = False) -> None:
    try:
        if not leave_on:
            _set_private_access(project, path, False)
    except NotFound:
        pass  # Its owner has deleted it.
    _record_opened(project, opened_subnets(project) - {path})


def _record_opened(project: Project, paths: set[str]) -> None:
    record = {"format": _RECORD_FORMAT, "private_google_access": sorted(paths)}
    write_file(project.state.root / f"gce-{project.id}.json", json.dumps(record))


def _set_private_access(project: Project, path: str, on: bool) -> None:
    *_, region, _, name = path.split("/")
    body, api = {"privateIpGoogleAccess": on}, project.api
    api.wait(api.write("subnetworks.setPrivateIpGoogleAccess", body, region=region, subnetwork=name))


def _nat(project: Project, subnet: Subnet) -> Change:
    name = f"{project.prefix}-nat-{digest(subnet.name)[:4]}"
    nat = {
        "name": name,
        "natIpAllocateOption": "AUTO_ONLY",
        "sourceSubnetworkIpRangesToNat": "LIST_OF_SUBNETWORKS",
        "subnetworks": [{"name": subnet.path(project), "sourceIpRangesToNat": ["ALL_IP_RANGES"]}],
        # Every job holds connections to the same port of its submit host; a large node outgrows 64 ports.
        "enableDynamicPortAllocation": True,
        "minPortsPerVm": 64,
    }
    body = {
        "description": project.description("The way out"),
        "network": _link(project, subnet.network),
        "nats": [nat],
    }
    text = f"create a router with Cloud NAT in {subnet.region}"
    return project.creation("routers", name, body, text, _UPDATE_POLICY, region=subnet.region)


def _firewall(project: Project, network: str) -> Iterator[Change]:
    rules = {
        "condor": (CONDOR_PORT, {"sourceTags": [project.prefix]}, "among the pool's machines"),
        "iap": (22, {"sourceRanges": [IAP_RANGE]}, "from Identity-Aware Proxy"),
    }
    for purpose, (port, source, whence) in rules.items():
        name = f"{project.prefix}-{purpose}-{digest(network)[:4]}"
        if project.api.find("firewalls.get", firewall=name) is None:
            body = {
                "description": project.description(f"Port {port} {whence}"),
                "network": _link(project, network),
                "direction": "INGRESS",
                "allowed": [{"IPProtocol": "tcp", "ports": [str(port)]}],
                "targetTags": [project.prefix],
                **source,
            }
            yield project.creation("firewalls", name, body, f"allow TCP port {port} {whence}", _UPDATE_POLICY)
