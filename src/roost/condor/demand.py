"""Waiting jobs, in groups that ask for the same thing. Runs in the bindings' process."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from roost.condor.ads import Ad, names_in
from roost.condor.library import htcondor
from roost.model.pool_view import ConcurrencyLimit

# Vanilla, Java, parallel and VM jobs; the others run on the submit host or leave the pool.
_NEEDS_A_NODE = "member(JobUniverse, {5, 10, 11, 13})"
WAITING = f"JobStatus == 1 && {_NEEDS_A_NODE}"
# A grouped query returns nothing unless it projects all that its constraint reads.
ATTRIBUTES = (
    *("jobstatus", "jobuniverse", "user", "requirements", "concurrencylimits", "deferraltime"),
    *("requestcpus", "requestmemory", "requestdisk", "requestgpus"),
)
_FACTORY = (
    *("totalsubmitprocs", "jobmaterializenextprocid", "jobmaterializepaused", "jobmaterializelimit"),
    *("jobspresent", "jobsheld"),
)
_CLUSTER_ADS_ONLY = 0x50


class Waiting(NamedTuple):
    """One waiting job's ad, and how many jobs it stands for."""

    job: Ad
    count: int  # type: ignore[assignment]


class Counts(NamedTuple):
    """How many jobs of one queue are in each state."""

    idle: int
    running: int
    held: int


def counts(schedd: Any) -> Counts:
    summary = Ad(schedd.query(opts=htcondor.QueryOpt.SummaryOnly)[0])
    idle, running, held, suspended = (
        int(summary.number(n)) for n in ("idle", "running", "held", "suspended")
    )
    return Counts(idle, running + suspended, held)


def waiting(schedd: Any, also: Collection[str], only: str = "true") -> Iterator[Waiting]:
    """`also` names the job attributes that machines read; `only` is a constraint on the jobs."""
    projection = list({*ATTRIBUTES, *also, *names_in(only)})
    yield from grouped(schedd, f"{WAITING} && {only}", projection)
    yield from to_come(schedd, projection, only)


def to_come(schedd: Any, projection: list[str], only: str) -> Iterator[Waiting]:
    """The jobs that factories have yet to put in the queue, each as its cluster's ad."""
    factories = f"JobMaterializeNextProcId isnt undefined && {_NEEDS_A_NODE} && {only}"
    for raw in schedd.query(factories, [*projection, *_FACTORY], opts=_CLUSTER_ADS_ONLY):
        cluster = Ad(raw)
        if count := _unmaterialized(cluster):
            yield Waiting(cluster, count)


def grouped(schedd: Any, constraint: str, projection: list[str]) -> Iterator[Waiting]:
    rows = schedd.query(constraint, projection, opts=htcondor.QueryOpt.GroupBy)
    seen = set()
    while rows:
        row = Ad(rows.pop())
        # A reader that falls behind is sent some rows twice.
        if (row_id := row.number("id")) not in seen:
            seen.add(row_id)
            yield Waiting(row, int(row.number("jobcount")))


def _unmaterialized(cluster: Ad) -> int:
    present = cluster.number("jobspresent")
    if cluster.number("jobmaterializepaused") or (present and cluster.number("jobsheld") >= present):
        return 0
    remaining = cluster.number("totalsubmitprocs") - cluster.number("jobmaterializenextprocid")
    room = cluster.number("jobmaterializelimit", float("inf")) - present
    return int(max(0, min(remaining, room)))


@functools.lru_cache(maxsize=1024)
def limits_named(text: str) -> dict[str, float]:
    """`matlab, db:3` as what one job takes of each limit."""
    pairs = re.findall(r"([\w.]+)(?::(\d+(?:\.\d+)?))?", text.lower())
    return {name: float(amount or 1) or 1.0 for name, amount in pairs}


def limits_in_use(schedd: Any) -> Counter[str]:
    used: Counter[str] = Counter()
    constraint = "member(JobStatus, {2, 6, 7}) && ConcurrencyLimits isnt undefined"
    for job, count in grouped(schedd, constraint, ["JobStatus", "ConcurrencyLimits"]):
        used.update(
            {name: each * count for name, each in limits_named(job.text("concurrencylimits")).items()}
        )
    return used


def limits(negotiator_ad: Any, names: Collection[str], used: Counter[str]) -> dict[str, ConcurrencyLimit]:
    """The ceilings are in the negotiator's configuration, and nowhere else."""
    knobs = htcondor.RemoteParam(negotiator_ad)
    found = {}
    for name in names:
        family = [f"CONCURRENCY_LIMIT_DEFAULT_{name.partition('.')[0]}"] if "." in name else []
        for knob in (f"{name}_LIMIT", *family, "CONCURRENCY_LIMIT_DEFAULT"):
            if re.fullmatch(r"\d+(\.\d*)?", value := str(knobs.get(knob.upper(), "")).strip()):
                found[name] = ConcurrencyLimit(float(value), used[name])
                break
    return found
