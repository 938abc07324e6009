"""Every node that runs jobs, or should: HTCondor's ads joined with providers' machines and listed hosts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from roost.controller.tick import Tick
from roost.model.hostnames import HostIndex
from roost.model.pool_view import DaemonFault, Node, PoolView
from roost.model.resources import Resources
from roost.model.snapshot import Phase, Snapshot, Supply
from roost.model.supply import InstanceState
from roost.planner.fleet import UNBORN
from roost.poolfile import Pool

JOINED = ("busy", "idle", "draining", "owner", "closed")
STATES = (*JOINED, "booting", "queued", "stopping", "missing", "unknown")
_NOTHING = Resources()


@dataclass(frozen=True, slots=True)
class NodeEntry:
    """One node, as `status` and the page list it."""

    name: str
    state: str
    group: str | None = None
    machine: str | None = None
    zone: str | None = None
    total: Resources = _NOTHING
    free_cpus: int = 0
    cost_per_hour: float = 0.0
    elastic: bool = False
    held_by: dict[str, Resources] = field(default_factory=dict)
    """By user, the one with the most cores first."""
    busy: Resources = _NOTHING
    note: str = ""
    priced: bool = True
    """False where its price is unknown, and so missing from `cost_per_hour`."""


def short_name(pool: Pool, user: str) -> str:
    return user.removesuffix(f"@{pool.domain}")


def take(pool: Pool, tick: Tick, faults: Sequence[DaemonFault] = ()) -> list[NodeEntry]:
    """In order of name."""
    snapshot = tick.snapshot
    machines = {entry.name: entry for entry in (*_just_launched(tick), *_machines(snapshot))}
    if not isinstance(snapshot.view, PoolView):
        entries = [replace(entry, state="unknown", note="") for entry in machines.values()]
        return sorted(entries, key=lambda entry: entry.name)
    hosts = {host: name for name, group in pool.with_role("execute").items() for host in group.hosts}
    listed = HostIndex(hosts)
    entries, seen = [], set()
    for node in snapshot.view.nodes:
        host = listed.find(node.name)
        seen.add(host)
        known = machines.pop(node.name, None) or _unlisted(pool, snapshot, node, hosts.get(host))
        entries.append(_with_ad(pool, known, node))
    entries += machines.values()
    entries += (
        NodeEntry(host, "missing", group, note="listed in the pool file, and not in the collector")
        for host, group in hosts.items()
        if host not in seen
    )
    return sorted(_with_faults(pool, entries, faults), key=lambda entry: entry.name)


def _with_faults(pool: Pool, entries: list[NodeEntry], faults: Sequence[DaemonFault]) -> Iterator[NodeEntry]:
    """A node whose startd has failed offers nothing, whatever its last ad says."""
    startds = [fault for fault in faults if fault.daemon == "startd"]
    known = HostIndex(entry.name for entry in entries if startds)
    failed = {known.find(fault.node) or fault.node: fault for fault in startds}
    for entry in entries:
        if (fault := failed.pop(entry.name, None)) and entry.state != "stopping":
            yield replace(entry, state="missing", free_cpus=0, held_by={}, busy=_NOTHING, note=str(fault))
        else:
            yield entry
    for name, fault in failed.items():
        yield NodeEntry(name, "missing", fault.group if fault.group in pool.groups else None, note=str(fault))


def _just_launched(tick: Tick) -> Iterator[NodeEntry]:
    launched = {action.subject: action.nodes for action in tick.actions if not action.failure}
    for sold in tick.snapshot.offerings:
        for name in launched.get(sold.key, ()):
            place = sold.group, sold.machine, sold.zone
            cost, priced = sold.known_cost, sold.cost_per_hour is not None
            yield NodeEntry(
                name, "booting", *place, sold.resources, cost_per_hour=cost, elastic=True, priced=priced
            )


def _machines(snapshot: Snapshot) -> Iterator[NodeEntry]:
    """Elastic nodes, as they are if HTCondor has not heard of them."""
    offerings = {offering.key: offering for offering in snapshot.offerings}
    instances = {instance.id: instance for instance in snapshot.instances}
    records = snapshot.memory.records
    for name in {**records, **instances}:
        instance, record = instances.get(name), records.get(name)
        key = instance.offering if instance else records[name].offering
        offering, phase = offerings.get(key), record and record.phase
        note = ""
        if instance is None:
            if offering and phase not in (Phase.INTENDED, Phase.REQUESTED):
                continue  # Its provider answers, and no longer lists it.
            state = "booting" if offering else "unknown"
        elif instance.state is InstanceState.FAILED:
            continue
        elif instance.state in (InstanceState.STOPPED, InstanceState.DELETING) or phase is Phase.LEAVING:
            state = "stopping"
        elif instance.state is InstanceState.QUEUED:
            state, note = "queued", instance.reason
        elif phase is None or phase in UNBORN:
            state = "booting"
        else:
            state, note = "missing", "its machine runs, and its ad is gone"
        total = offering.resources if offering else Resources(record.cpus if record else 0)
        price = offering.cost_per_hour if offering else 0.0
        if record and record.cost_per_hour and (offering is None or price is None):
            price = record.cost_per_hour
        if offering and instance and record and instance.config != offering.config:
            total, price = total._replace(cpus=record.cpus), record.cost_per_hour or price  # As bought.
        if instance and instance.state is InstanceState.STOPPED:
            price, note = 0.0, instance.reason or "its machine has stopped"
            if instance.boot_failure:
                note = f"its machine failed to boot: {instance.boot_failure}"
        price = 0.0 if state == "queued" else price
        group, machine, zone = key.split("/", 2)
        entry = NodeEntry(name, state, group, machine, zone, total, elastic=True, note=note)
        yield replace(entry, cost_per_hour=price or 0.0, priced=price is not None)


def _unlisted(pool: Pool, snapshot: Snapshot, node: Node, host_of: str | None) -> NodeEntry:
    """A node that no provider lists. Its ad may name any group: a worker's token is enough to write one."""
    name = node.group if node.group in pool.groups else host_of
    if name is None:
        return NodeEntry(node.name, "idle")
    group = pool.groups[name]
    # An elastic node's ad can outlive its machine.
    gone = group.elastic and node.id and isinstance(snapshot.supplies.get(group.provider or ""), Supply)
    machine = group.machines[0].type if len(group.machines) == 1 else None
    return NodeEntry(node.name, "stopping" if gone else "idle", name, machine)


def _with_ad(pool: Pool, entry: NodeEntry, node: Node) -> NodeEntry:
    if entry.state == "stopping" and not node.claims:
        return replace(entry, total=node.total)
    parts = defaultdict(list)
    for claim in node.claims:
        if claim.user:
            parts[claim.user].append(claim.resources)
    held_by = {short_name(pool, user): _sum(each) for user, each in parts.items()}
    return replace(
        entry,
        state=node.state.value,
        total=node.total,
        free_cpus=node.free.cpus,
        held_by=dict(sorted(held_by.items(), key=lambda pair: -pair[1].cpus)),
        busy=_sum(list(held_by.values())),
        note="; ".join(
            filter(None, (node.drain_reason[:200], node.closed * (node.closed not in node.drain_reason)))
        ),
    )


def _sum(parts: list[Resources]) -> Resources:
    return Resources(*map(sum, zip(*parts, strict=True)))
