"""What Compute Engine's resources share: paths, names, filters and pages."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tests.standin import errors
from tests.standin.core import Call

LINK = "https://www.googleapis.com/compute/v1/"
_PAGE_MAX = 500


def relative(link: str) -> str:
    """`projects/P/global/networks/N`, from a URL or a request's path."""
    return link.partition("/compute/v1/")[2] or link


def last(link: str) -> str:
    return link.rpartition("/")[2]


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise errors.invalid(f"Invalid value for field 'resource.name': '{name}'.")


def check_properties(properties: dict[str, Any]) -> None:
    """The limits on a VM or a template that the discovery document, or the manual, states only in words."""
    for field, problem in _broken_rules(properties):
        raise errors.invalid(f"Invalid value for field 'resource.{field}': {problem}.")


def _broken_rules(properties: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in properties.get("labels", {}).items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"):
            yield "labels", f"'{key}={value}'"
    if max(len(properties.get("labels", ())), len(properties.get("tags", {}).get("items", ()))) > 64:
        yield "tags", "more than 64 labels or tags"
    items = [(each["key"], each.get("value", "")) for each in properties.get("metadata", {}).get("items", [])]
    for key, value in items:
        if not re.fullmatch(r"[\w-]{1,127}", key) or len(value.encode()) > 256 << 10:
            yield "metadata", f"'{key}'"
    if len(dict(items)) < len(items) or sum(len("".join(item).encode()) for item in items) >= 512_000:
        yield "metadata", "a key is repeated, or the whole is too large"
    if len(properties.get("serviceAccounts", ())) > 1:
        yield "serviceAccounts", "a VM has one account"
    for disk in properties.get("disks", ()):
        if disk.get("boot") and ("source" in disk) == ("initializeParams" in disk):
            yield "disks", "a boot disk takes either a source or initializeParams"
    yield from (("scheduling", problem) for problem in _scheduling_problems(properties))


def _scheduling_problems(properties: dict[str, Any]) -> Iterator[str]:
    scheduling, machine = properties.get("scheduling", {}), last(properties.get("machineType", ""))
    spot, limit = scheduling.get("provisioningModel") == "SPOT", scheduling.get("maxRunDuration")
    immovable = spot or properties.get("guestAccelerators") or re.search("^(g2|h4d)-|-metal", machine)
    if immovable and scheduling.get("onHostMaintenance") != "TERMINATE":
        yield "this VM does not support live migration"
    if spot and scheduling.get("automaticRestart"):
        yield "a Spot VM cannot restart automatically"
    if not spot and bool(limit) != ("instanceTerminationAction" in scheduling):
        yield "a standard VM takes a termination action with a time limit, and only then"
    if limit and not 30 <= int(limit["seconds"]) <= 120 * 86400:
        yield "the time limit is out of range"
    if spot and properties.get("reservationAffinity", {}).get("values"):
        yield "a Spot VM cannot consume a reservation"


def filtered(call: Call, resources: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Understands one term: `FIELD = VALUE`, `FIELD != VALUE` or `FIELD eq REGEX`."""
    if not (text := call.params.get("filter")):
        return list(resources)
    term = re.fullmatch(r"""([\w.-]+) ?(=|!=|eq ) ?["']?([^"' ]*)["']?""", text)
    assert term, f"the stand-in does not understand the filter {text}"
    pattern = re.compile(re.escape(term[3]) if term[2] != "eq " else term[3])

    def field(value: Any) -> str:
        for key in term[1].split("."):
            value = value.get(key, {})
        return str(value)

    return [each for each in resources if bool(pattern.fullmatch(field(each))) != (term[2] == "!=")]


def page(
    call: Call, items: list[Any], key: str = "items", show: Callable[[Any], Any] = lambda item: item
) -> dict[str, Any]:
    size = int(call.params.get("maxResults", 0)) or _PAGE_MAX
    if size > _PAGE_MAX:
        raise errors.invalid(f"Invalid value for field 'maxResults': '{size}'.")
    start = int(call.params.get("pageToken", 0))
    reply: dict[str, Any] = {key: [show(item) for item in items[start : start + size]]} if items else {}
    if start + size < len(items):
        reply["nextPageToken"] = str(start + size)
    return reply


def aggregated(call: Call, kind: str, resources: Iterable[dict[str, Any]]) -> dict[str, Any]:
    reply = page(call, filtered(call, resources))
    scopes: dict[str, Any] = {}
    for each in reply.get("items", []):
        scope = "/".join(relative(each["selfLink"]).split("/")[2:4])
        scopes.setdefault(scope, {kind: []})[kind].append(each)
    return reply | {"items": scopes}
