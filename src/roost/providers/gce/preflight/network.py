"""Subnets, and the way out of them."""

from collections.abc import Iterator

from roost.model.finding import Finding, Rule, Severity
from roost.providers.gce import failures, naming
from roost.providers.gce.api import Json
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.machines import VmSpec
from roost.providers.gce.nat import serving

SUBNET = Rule("gce-subnet", Severity.ERROR, "A subnet is missing, or belongs to another network.")
# Warnings, since a site may route through a proxy or a VPN of its own.
EGRESS = Rule("gce-egress", Severity.WARNING, "Machines cannot reach Google's APIs or a package mirror.")
NAT_PORTS = Rule(
    "gce-nat-ports", Severity.WARNING, "Cloud NAT has too few addresses for the group's maximum."
)
NAT_PENDING = Rule("gce-nat-pending", Severity.NOTE, "A subnet has no Cloud NAT until `roost up` adds it.")

_PORTS_PER_ADDRESS = 64_512


def subnets(catalog: Catalog) -> Iterator[Finding]:
    for spec in _one_per_region(catalog):
        if spec.where.network is None:
            continue
        found, name = catalog.subnet(spec), catalog.subnet_name(spec)
        network, owner = spec.where.network.rpartition("/")[2], catalog.network_project(spec)
        fix = (
            f"Set `groups.{spec.group}.gce.subnet` to one that `gcloud compute networks subnets list "
            f"--project {owner} --network {network}` shows in each region, or remove `network`."
        )
        if isinstance(found, failures.NotFound):
            yield SUBNET(f"Project {owner} has no subnet {name} in {spec.region}.", fix)
        elif not isinstance(found, dict):
            raise found
        elif (actual := found["network"].rpartition("/")[2]) != network:
            yield SUBNET(f"Subnet {name} in {spec.region} belongs to network {actual}, not {network}.", fix)


def egress(catalog: Catalog) -> Iterator[Finding]:
    for spec in _one_per_region(catalog):
        subnet = catalog.subnet(spec)
        if spec.where.external_ip or not isinstance(subnet, dict):
            continue
        owner, network = catalog.network_project(spec), subnet["network"].rpartition("/")[2]
        place = f"subnet {subnet['name']} in {spec.region}"
        scope = f"--project {owner} --region {spec.region}"
        get_nat = "Have the network's owner add Cloud NAT" if spec.where.nat else "Remove `nat = false`"
        if found := serving(catalog.api, owner, spec.region, network, subnet["name"]):
            yield from _ports_suffice(catalog, spec, *found, scope)
        elif spec.where.nat and not naming.shared_vpc_project(spec.where):
            yield NAT_PENDING(f"No Cloud NAT serves {place} yet.", "`roost up` adds one.")
        elif not subnet.get("privateIpGoogleAccess"):
            yield EGRESS(
                f"Machines of group {spec.group} cannot fetch their token, and so cannot join: {place} has "
                "neither Cloud NAT nor Private Google Access.",
                f"{get_nat}, or run `gcloud compute networks subnets update {subnet['name']} "
                f"{scope} --enable-private-ip-google-access`.",
            )
        elif not _needs_no_mirror(catalog, spec):
            yield EGRESS(
                f"Machines of group {spec.group} cannot install HTCondor at boot: {place} has no Cloud NAT.",
                f"{get_nat}, or bake it in with `roost image build {spec.group}`.",
            )


def _one_per_region(catalog: Catalog) -> list[VmSpec]:
    return list({(spec.group, spec.region): spec for spec in catalog.specs}.values())


def _ports_suffice(catalog: Catalog, spec: VmSpec, router: str, nat: Json, scope: str) -> Iterator[Finding]:
    if nat.get("natIpAllocateOption") != "MANUAL_ONLY":
        return
    served = len(nat.get("natIps", ())) * (_PORTS_PER_ADDRESS // (nat.get("minPortsPerVm") or 64))
    if served < (most := catalog.groups[spec.group].bounds.max):
        yield NAT_PORTS(
            f"Cloud NAT {nat['name']} in {spec.region} has ports for {served:,} machines, and group "
            f"{spec.group} may have {most:,}.",
            f"Run `gcloud compute routers nats update {nat['name']} --router {router} {scope} "
            "--auto-allocate-nat-external-ips`, or give it more addresses.",
        )


def _needs_no_mirror(catalog: Catalog, spec: VmSpec) -> bool:
    image = catalog.image(spec)
    baked = isinstance(image, dict) and image.get("family", "").startswith(naming.prefix(""))
    return baked or catalog.pool.htcondor.repository is not None
