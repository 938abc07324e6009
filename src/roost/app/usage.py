"""`report usage`: core-hours, cost, efficiency and waiting."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from roost.app import past_jobs
from roost.app.context import Context
from roost.app.own_condor import OwnPool
from roost.condor.past_jobs import PastJob
from roost.monitor.charges import Charge, ChargeKey
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import NodeGroups, day_of
from roost.places.listener import SILENT, Listener

KEYS = ("day", "month", "user", "group", "accounting_group", "batch")
FIGURES = (
    *("core_hours", "gpu_hours", "cost", "jobs", "wait_mean_s", "idle_core_hours", "lost_core_hours"),
    *("cpu_hours", "efficiency"),
)
Sums = Mapping[str, float]
Entries = Iterator[tuple[Mapping[str, str], Sums]]
"""Each has the values of its keys, and what it adds to the sums."""


class OwnNodeRates(NamedTuple):
    """What a site charges for an hour on the nodes that no provider puts a price on."""

    core: float = 0.0
    gpu: float = 0.0


class UsageQuery(NamedTuple):
    """What one report is to show."""

    keys: Sequence[str]
    first_day: str | None = None
    last_day: str | None = None
    rates: OwnNodeRates = OwnNodeRates()


class UsageReport(NamedTuple):
    """A row for each value of the keys, their total, and what the figures leave out."""

    rows: list[dict[str, Any]]
    total: dict[str, Any]
    omissions: list[str]


def report(source: Context | OwnPool, query: UsageQuery, listener: Listener = SILENT) -> UsageReport:
    if isinstance(source, OwnPool) or "batch" in query.keys:
        jobs, omissions = past_jobs.between(source, query.first_day, query.last_day, listener)
        entries = _from_jobs(NodeGroups(source.pool), jobs)
    else:
        history = HistoryDatabase(source.state)
        entries, omissions = _recorded(history, query), list(_omissions(history, query))
    elastic = source.pool.elastic_groups
    sums: dict[tuple[str, ...], Sums] = defaultdict(dict)
    for named, amounts in entries:
        if named["group"] not in elastic and not amounts.get("cost"):
            cores, gpus = amounts.get("core_hours", 0), amounts.get("gpu_hours", 0)
            amounts = {**amounts, "cost": cores * query.rates.core + gpus * query.rates.gpu}
        key = tuple(named["day"][:7] if name == "month" else named[name] for name in query.keys)
        sums[key] = _added(sums[key], amounts)
    priced = isinstance(source, Context) or any(query.rates)
    rows = [
        {name: value or None for name, value in zip(query.keys, key, strict=True)} | _figures(each, priced)
        for key, each in sorted(sums.items())
    ]
    return UsageReport(rows, _figures(functools.reduce(_added, sums.values(), {}), priced), omissions)


def _recorded(history: HistoryDatabase, query: UsageQuery) -> Entries:
    """A tick sees whose claims are, but neither their accounting group nor what their jobs compute."""
    by = ["group", *("day" if name == "month" else name for name in query.keys)]
    days = query.first_day or "", query.last_day or "9"
    whole = "accounting_group" in by
    for charged, charge in history.charges(by, *days):
        yield charged._asdict(), (charge._asdict() if whole else {}) | _computing(charge)
    for key, amounts in () if whole else history.usage(by, *days):
        yield key._asdict(), amounts._asdict()


def _omissions(history: HistoryDatabase, query: UsageQuery) -> Iterator[str]:
    first, last = query.first_day or "", query.last_day or "9"
    began, gaps = history.coverage()
    # Whoever asks for months or names a first day takes the report to reach back that far.
    if began and first < day_of(began) and (first or {"month", "accounting_group"} & set(query.keys)):
        yield f"the record begins on {day_of(began)}"
    for gap in gaps:
        since, until = day_of(gap.since), day_of(gap.until)
        if since > last or until < first:
            continue
        if gap.queue:
            cause = "its history had dropped them before the controller could read it"
            yield f"jobs that left {gap.queue} between {since} and {until} are missing: {cause}"
        elif "accounting_group" in query.keys:
            yield f"jobs that ended before {until} are missing: an older roost kept no accounting groups"


def _from_jobs(groups: NodeGroups, jobs: Iterable[PastJob]) -> Entries:
    for job in jobs:
        if not (node := job.result.node):
            continue
        hours, cpus = job.result.wall_s / 3600, job.result.request_cpus or 1
        charge = Charge(
            core_hours=hours * cpus,
            gpu_hours=hours * job.result.request_gpus,
            cost=job.result.cost or 0.0,
            lost_core_hours=job.lost_s / 3600 * cpus,
            jobs=1,
            wait_s=job.waited_s,
            cpu_hours=(job.result.cpu_s or 0) / 3600,
        )
        key = ChargeKey(day_of(job.ended), job.user, groups.of(node), job.accounting_group)
        yield key._asdict() | {"batch": job.batch}, charge._asdict() | _computing(charge)


def _computing(charge: Charge) -> dict[str, float]:
    """The two sides of efficiency, which must be of the same jobs."""
    return {"cpu_hours": charge.cpu_hours, "ended_core_hours": charge.core_hours}


def _added(one: Sums, other: Sums) -> Sums:
    return {name: one.get(name, 0) + other.get(name, 0) for name in {*one, *other}}


def _figures(sums: Sums, priced: bool) -> dict[str, Any]:
    figures: dict[str, Any] = {name: round(float(sums.get(name, 0)), 6) for name in FIGURES}
    jobs, held = sums.get("jobs", 0), sums.get("ended_core_hours", 0)
    return figures | {
        "cost": figures["cost"] if priced else None,
        "jobs": round(jobs),
        "wait_mean_s": round(sums["wait_s"] / jobs, 1) if jobs else None,
        "efficiency": round(sums["cpu_hours"] / held, 4) if held else None,
    }
