"""Zones, machine types, GPUs, images, disks, reservations and prices."""

from collections.abc import Iterator

from roost.errors import ProviderRefused
from roost.model.finding import Finding, Rule, Severity
from roost.providers.gce import naming
from roost.providers.gce.catalog import Catalog, UnknownZone
from roost.providers.gce.machines import VmSpec
from roost.units import format_mib

ZONE = Rule("gce-zone", Severity.ERROR, "A zone does not exist.")
MACHINE = Rule("gce-machine-type", Severity.ERROR, "No zone of the group sells a machine type.")
PATCHY = Rule("gce-machine-type-zones", Severity.NOTE, "Only some of the group's zones sell a machine type.")
OVERSOLD = Rule("gce-machine-size", Severity.WARNING, "A machine offers jobs more than its VM has.")
GPU = Rule("gce-gpu", Severity.ERROR, "A machine cannot have the GPUs that the pool file gives it.")
IMAGE = Rule("gce-image", Severity.ERROR, "The image does not exist, or cannot boot on the machine.")
PRICE = Rule("gce-price", Severity.WARNING, "A machine's price is unknown, or is that of another region.")
NO_DRIVER = Rule("gce-gpu-driver", Severity.ERROR, "Machines with GPUs would boot an image with no driver.")
DISK_TYPE = Rule("gce-disk-type", Severity.ERROR, "A machine cannot boot from the group's type of disk.")
RESERVATION = Rule("gce-reservation", Severity.ERROR, "A reservation cannot supply the group's machines.")

_PLAIN_SYSTEMS = ("almalinux", "centos", "debian", "rhel", "rocky-linux", "ubuntu-os", "ubuntu-os-pro")
_NOT_BOOTABLE = ("local-ssd", "hyperdisk-extreme", "hyperdisk-ml", "hyperdisk-throughput")


def machines(catalog: Catalog) -> Iterator[Finding]:
    for error in catalog.unsold():
        yield (ZONE if isinstance(error, UnknownZone) else MACHINE)(error.message, error.fix or "")
    sold: dict[tuple[str, str], list[str]] = {}
    for spec in catalog.specs:
        sold.setdefault((spec.group, spec.machine.type), []).append(spec.zone)
        yield from _oversold(spec)
    for (group, machine), zones in sold.items():
        listed = naming.placement(catalog.pool, group).zones
        if others := [zone for zone in listed if zone in catalog.zones and zone not in zones]:
            yield PATCHY(
                f"Google sells no {machine} in {', '.join(others)}; group {group} gets it elsewhere.",
                f"`gcloud compute machine-types list --filter name={machine}` shows where it is sold.",
            )


def _oversold(spec: VmSpec) -> Iterator[Finding]:
    for key, offered, actual, show in (
        ("cpus", spec.machine.cpus, spec.type.cpus, str),
        ("memory", spec.machine.memory, spec.type.memory_mib, format_mib),
        ("disk", spec.machine.disk, spec.where.disk, format_mib),
    ):
        if offered and offered > actual:
            yield OVERSOLD(
                f"Group {spec.group} offers jobs {key} = {show(offered)} on {spec.type.name}, "
                f"which has {show(actual)}.",
                f"Remove `{key}` from that machine, and roost looks it up.",
            )


def gpus(catalog: Catalog) -> Iterator[Finding]:
    for name, group in catalog.groups.items():
        accelerator = naming.placement(catalog.pool, name).accelerator
        if accelerator and not any(machine.gpus for machine in group.machines):
            yield GPU(
                f"Group {name} names the accelerator {accelerator}, but none of its machines has `gpus`.",
                "Set `gpus` on the machines that are to have it.",
            )
    for spec in catalog.specs:
        wanted, machine = spec.machine.gpus or 0, f"{spec.type.name} of group {spec.group}"
        if wanted > spec.gpus:
            yield GPU(
                f"{machine} has gpus = {wanted}, but comes with {spec.gpus or 'none'}.",
                "Choose a type with GPUs, such as g2-standard-8, or an N1 type and a `gce.accelerator`.",
            )
        elif spec.gpus and not spec.type.gpus:
            yield from _attachable(catalog, spec, machine)


def _attachable(catalog: Catalog, spec: VmSpec, machine: str) -> Iterator[Finding]:
    if spec.type.series != "n1":
        yield GPU(f"{machine} takes no attached GPU.", "Choose an N1 type, or one with GPUs built in.")
        return
    card = catalog.api.find("acceleratorTypes.get", zone=spec.zone, accelerator_type=spec.gpu_model)
    if card is None:
        yield GPU(
            f"Google sells no {spec.gpu_model} in {spec.zone}, which group {spec.group} lists.",
            f"`gcloud compute accelerator-types list --filter name={spec.gpu_model}` shows where it does.",
        )
    elif spec.gpus > (most := card.get("maximumCardsPerInstance", spec.gpus)):
        yield GPU(
            f"{machine} has gpus = {spec.gpus}; a VM takes {most} of {spec.gpu_model}.", "Lower `gpus`."
        )


def images(catalog: Catalog) -> Iterator[Finding]:
    for spec in catalog.specs:
        image, key = catalog.image(spec), f"groups.{spec.group}.gce"
        if isinstance(image, ProviderRefused):
            yield IMAGE(image.message, image.fix or f"Correct `{key}.image`.")
            continue
        name = f"Image {image['name']} of group {spec.group}"
        if image.get("status") != "READY" or image.get("deprecated", {}).get("state") in (
            "OBSOLETE",
            "DELETED",
        ):
            yield IMAGE(f"{name} is obsolete, or not ready.", f"Name its family in `{key}.image` instead.")
        if image.get("architecture", spec.type.architecture) not in (
            spec.type.architecture,
            "ARCHITECTURE_UNSPECIFIED",
        ):
            yield IMAGE(
                f"{name} is for {image['architecture']}, and {spec.type.name} is {spec.type.architecture}.",
                "Put that machine in a group of its own, with an image to match.",
            )
        if (needed := int(image.get("diskSizeGb", 0))) > spec.disk_gib:
            yield IMAGE(
                f"{name} needs a disk of {needed} GiB.", f'Set `{key}.disk` to "{needed}GiB" or more.'
            )


def drivers(catalog: Catalog) -> Iterator[Finding]:
    """Of an image that somebody else made nothing is known, so each node checks as it boots."""
    for spec in catalog.specs:
        image = catalog.image(spec)
        if not spec.resources.gpus or isinstance(image, ProviderRefused):
            continue
        plain = any(f"/projects/{system}-cloud/" in image["selfLink"] for system in _PLAIN_SYSTEMS)
        if plain or image.get("labels", {}).get(naming.GPU_LABEL) == "unchecked":
            lack = "has no driver for them" if plain else "was baked on a machine with none"
            yield NO_DRIVER(
                f"Group {spec.group} has GPUs, and its image {image['name']} {lack}.",
                f"Install the driver in `groups.{spec.group}.gce.setup` and run `roost image build "
                f"{spec.group}`, or set `gce.image` to an image that has one.",
            )


def disk_types(catalog: Catalog) -> Iterator[Finding]:
    named = [spec for spec in catalog.specs if spec.where.disk_type]
    for spec in named:
        if spec.disk_type in _NOT_BOOTABLE or (
            spec.type.needs_hyperdisk and spec.disk_type.startswith("pd-")
        ):
            yield DISK_TYPE(
                f"{spec.type.name} of group {spec.group} cannot boot from {spec.disk_type}.",
                f"Remove `groups.{spec.group}.gce.disk_type`, and roost chooses one for each machine.",
            )
    for group, zone, name in dict.fromkeys((spec.group, spec.zone, spec.disk_type) for spec in named):
        if catalog.api.find("diskTypes.get", zone=zone, disk_type=name) is None:
            yield DISK_TYPE(
                f"Google sells no disk of type {name} in {zone}, which group {group} lists.",
                f"`gcloud compute disk-types list --zones {zone}` shows what it does.",
            )


def reservations(catalog: Catalog) -> Iterator[Finding]:
    for spec in (spec for spec in catalog.specs if spec.where.reservation):
        owner, _, name = (spec.where.reservation or "").rpartition("/")
        project = owner or catalog.api.project
        found = catalog.api.find("reservations.get", project=project, zone=spec.zone, reservation=name)
        held = (found or {}).get("specificReservation", {}).get("instanceProperties", {}).get("machineType")
        if found is None:
            problem = f"is not in {spec.zone}"
        elif held not in (None, spec.type.name):
            problem = f"holds {held}, not {spec.type.name}"
        elif not found.get("specificReservationRequired"):
            problem = "cannot be asked for by name: any matching VM uses it, with no `reservation` key"
        else:
            continue
        yield RESERVATION(
            f"The reservation {name} of group {spec.group} {problem}.",
            f"Give the group only the zone and machine that `gcloud compute reservations list --project "
            f"{project}` shows for it, or remove `gce.reservation`.",
        )


def prices(catalog: Catalog) -> Iterator[Finding]:
    for spec in catalog.specs:
        price, machine = spec.machine.price, f"{spec.machine.type} of group {spec.group}"
        if price and isinstance(price, dict) and spec.region not in price:
            yield PRICE(
                f"{machine} has no price for {spec.region}, so the highest in its table is used.",
                f"Add {spec.region} to its `price`.",
            )
    book, unknown = catalog.price_book, dict[tuple[str, str], set[str]]()
    for each in book.prices([spec for spec in catalog.specs if catalog.groups[spec.group].elastic]):
        if each.per_hour is None:
            unknown.setdefault((each.group, each.note), set()).add(each.machine)
    for (group, cause), types in unknown.items():
        yield PRICE(
            f"Group {group} has no price for {', '.join(sorted(types))}: {cause.rstrip('.')}. "
            "Such a machine is bought last, and never under a cost limit such as `max_cost_per_hour`.",
            (book.failure and book.failure.fix)
            or "Set its `price` per hour, from https://cloud.google.com/compute/vm-instance-pricing.",
        )
