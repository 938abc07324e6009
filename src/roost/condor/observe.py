"""Queries the collector and every schedd once, for one tick. Runs in the bindings' process."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from roost.condor import adverts, demand, patience, queues, slots
from roost.condor.ads import Ad
from roost.condor.library import classad, htcondor
from roost.condor.matching import EmptyMachine, Matcher, read_by
from roost.errors import BatchUnavailable
from roost.model.job_limits import ADVERTISED_AS, JobLimits
from roost.model.patience import SHORT_QUEUE, Sweep, SweepRun
from roost.model.pool_view import ConcurrencyLimit, Node, PoolView, Queue
from roost.render.knob import digest, string

ALL_HEARD_WITHIN_S = 300
"""By default a daemon reports this often, so a younger collector may not know of it."""
_MOST_LIMITS = 500
_ALIVE = "time() - LastHeardFrom <= (ClassAdLifetime ?: 900)"


class Question(NamedTuple):
    """What the controller sends to the bindings' process for one tick's queries."""

    pool_id: str
    prospects: Sequence[adverts.Prospect]
    policy_reads: frozenset[str]
    """What live nodes' START expressions read from jobs, as of the last look."""
    to_learn: Collection[tuple[str, str]]
    """Groups and machine types whose detected attributes are wanted."""
    only: str
    """A constraint on which waiting jobs become shapes."""
    patience_s: float = 0.0
    """Of a job that has none of its own."""


class Answer(NamedTuple):
    """What one tick's queries found, and what is worth keeping for the next."""

    view: PoolView
    policy_reads: frozenset[str]
    learned: Mapping[tuple[str, str], Mapping[str, str]]


class _Listing(NamedTuple):
    counts: demand.Counts
    waiting: list[demand.Waiting]
    runs: Mapping[Sweep, Sequence[SweepRun]]
    limits: JobLimits
    running_by_user: Mapping[str, int]


def collector_addresses() -> list[str]:
    return re.findall(r"[^\s,]+", str(htcondor.param.get("COLLECTOR_HOST", "")))


def collector() -> tuple[Any, float]:
    """The first collector that answers, and when it started. One look never mixes two collectors."""
    reason = "COLLECTOR_HOST is not set"
    for address in collector_addresses():
        try:
            found = htcondor.Collector(address)
            own = found.query(htcondor.AdType.Collector, projection=["MonitorSelfTime", "MonitorSelfAge"])
            starts = (ad.number("monitorselftime") - ad.number("monitorselfage") for ad in map(Ad, own))
            # A collector that has not yet listed itself has only just started.
            return found, max(starts, default=_now())
        except htcondor.HTCondorException as error:
            reason = f"the collector at {address} does not answer: {error}"
    raise BatchUnavailable(reason, "`roost doctor` looks for the cause.")


def observe(question: Question) -> Answer:
    offered = [
        EmptyMachine(p.offering.key, ad, p.offering.resources, rounding, for_sale=True)
        for p, (ad, rounding) in zip(question.prospects, map(adverts.advert, question.prospects), strict=True)
    ]
    source, started = collector()
    policy_reads = question.policy_reads | _policy_reads([target.ad for target in offered])

    def listing(schedd: Any, ad: Ad) -> _Listing:
        counts = demand.counts(schedd)
        timed = bool(question.patience_s) or counts.idle <= SHORT_QUEUE
        waiting = list(patience.waiting(schedd, policy_reads, question.only, all_timed=timed))
        limits = JobLimits.advertised(ad.values)
        running = demand.running_by_user(schedd) if waiting and limits.running_per_user else {}
        return _Listing(counts, waiting, patience.runs(schedd, waiting, question.patience_s), limits, running)

    listings, silent = queues.ask(source, listing, also=[ADVERTISED_AS]).partial()
    examples = {id(job.outline): job for _, each in listings for job, _ in each.waiting}
    job_reads = frozenset().union(*map(read_by, examples.values()))
    startds = slots.query(source, job_reads)
    live_reads = _policy_reads([slots_of[0] for slots_of in startds])
    if not live_reads <= policy_reads:
        return observe(question._replace(policy_reads=policy_reads | live_reads))
    nodes, kinds = _nodes(startds, job_reads, question, offered)
    matcher = Matcher([*offered, *kinds], question.patience_s)
    heard = tuple(
        Queue(
            ad.text("name"),
            matcher.shapes(waiting),
            *counts,
            int(ad.number("maxjobsrunning", 10_000)),
            runs,
            limits,
            running,
        )
        for ad, (counts, waiting, runs, limits, running) in listings
    )
    negotiators = source.query(htcondor.AdType.Negotiator, _ALIVE, queues.LOCATION)
    accounts = {shape.account for queue in heard for shape in queue.shapes}
    if accounts and (idle := slots.idle_claims(source)):
        nodes = tuple(replace(n, idle_claims=idle[n.id]) if n.id and n.id in idle else n for n in nodes)
    view = PoolView(
        standings=demand.standings(source) if len(accounts) > 1 else {},
        nodes=nodes,
        queues=heard,
        silent_queues=silent,
        collector_started=started,
        negotiators=tuple(sorted(Ad(ad).text("machine") for ad in negotiators)),
        limits=_limits(source, negotiators, heard),
    )
    return Answer(view, live_reads, _learn(source, startds, question))


def occupied(node_ids: Collection[str]) -> tuple[set[str], set[str]]:
    """The nodes that have a job on them, and the schedds that were asked."""
    wanted = set(node_ids)
    host = 'split(splitSlotName(RemoteHost)[1], ".")[0]'
    there = f"RemoteHost isnt undefined && stringListMember({host}, {string(','.join(wanted))})"
    # A job that is idle, finished or held may keep the name of its last node.
    constraint = f"member(JobStatus, {{2, 6, 7}}) && {there}"
    replies = queues.ask(
        collector()[0], lambda schedd, _: schedd.query(constraint, ["RemoteHost"])
    ).complete()
    found = {node_of(job["RemoteHost"]) for _, jobs in replies for job in jobs}
    return found & wanted, {ad.text("name") for ad, _ in replies}


def node_of(slot_name: str) -> str:
    """The id of a node that a provider made. Listed hosts are told apart by `roost.model.hostnames`."""
    return slot_name.rpartition("@")[2].partition(".")[0]


def _now() -> float:
    return float(classad.ExprTree("time()").eval())


def _policy_reads(machines: Sequence[Ad]) -> frozenset[str]:
    examples = {machine.expression("start"): machine for machine in machines}
    return frozenset().union(*(ad.reads(["start"]) for ad in examples.values())) - {"start"}


def _nodes(
    startds: list[list[Ad]], job_reads: frozenset[str], question: Question, offered: Sequence[EmptyMachine]
) -> tuple[tuple[Node, ...], list[EmptyMachine]]:
    rounding = {
        p.offering.group: target.rounding for p, target in zip(question.prospects, offered, strict=True)
    }
    nodes = []
    kinds: dict[str, EmptyMachine] = {}
    for slots_of in startds:
        slot = max(slots_of, key=slots.capacity) if len(slots_of) > 1 else slots_of[0]
        capacity, group = slots.capacity(slot), slot.text("roostgroup")
        names = slot.reads(job_reads | {"start"})
        ad = _emptied(slot) if not names.isdisjoint(("cpus", "memory", "disk", "gpus")) else slot
        # No two disks are the same size, and the planner checks what is free on each anyway.
        kind = digest(f"{capacity._replace(disk_mib=0)}{group}{ad.signature(sorted(names))}")
        known = kinds.get(kind)
        if known is None:
            kinds[kind] = EmptyMachine(
                kind, ad, capacity, rounding.get(group, adverts.DEFAULT_ROUNDING), for_sale=False
            )
        elif capacity.disk_mib > known.capacity.disk_mib:
            kinds[kind] = replace(known, capacity=capacity)
        nodes.append(slots.node(slots_of, kind, question.pool_id))
    return tuple(nodes), list(kinds.values())


def _emptied(slot: Ad) -> Ad:
    """A copy of the slot with all its resources free."""
    empty = classad.ClassAd(
        {name: slot.raw.lookup(name) for name in slot.raw if not name.lower().startswith("child")}
    )
    for name in ("cpus", "memory", "disk", "gpus"):
        if f"totalslot{name}" in slot.values:
            empty[name] = slot.number(f"totalslot{name}")
    return Ad(empty)


def _limits(source: Any, negotiators: Sequence[Any], heard: Sequence[Queue]) -> dict[str, ConcurrencyLimit]:
    names = {name for queue in heard for shape in queue.shapes for name in shape.limits}
    if not (names and negotiators):
        return {}
    # What a silent schedd's jobs hold is left out, which is still a tighter bound than none. It is not
    # waited for a second time.
    answered = f"member(Name, {{{', '.join(string(queue.name) for queue in heard)}}})"
    uses, _ = queues.ask(source, lambda schedd, _: demand.limits_in_use(schedd), answered).partial()
    used = sum((each for _, each in uses), Counter[str]())
    try:
        return demand.limits(negotiators[0], sorted(names)[:_MOST_LIMITS], used)
    except htcondor.HTCondorException:
        return {}  # Unknown for this tick. The guard on unclaimed nodes bounds what that can cost.


def _learn(source: Any, startds: list[list[Ad]], question: Question) -> dict[tuple[str, str], dict[str, str]]:
    ours = (slots_of[0] for slots_of in startds if slots_of[0].text("roostpool") == question.pool_id)
    examples = {(slot.text("roostgroup"), slot.text("roostmachine")): slot.text("name") for slot in ours}
    names = [string(name) for key, name in examples.items() if key in question.to_learn]
    whole = source.query(htcondor.AdType.Startd, f"member(Name, {{{', '.join(names)}}})") if names else []
    return {(ad.text("roostgroup"), ad.text("roostmachine")): adverts.detected(ad) for ad in map(Ad, whole)}
