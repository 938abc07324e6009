"""Waiting jobs, in groups that ask for the same thing. Runs in the bindings' process."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from roost.condor.ads import Ad, names_in
from roost.condor.daemon_knobs import DaemonKnobs
from roost.condor.library import htcondor
from roost.model.false_starts import FalseStarts
from roost.model.job_sample import AT_EACH_END, JobSample
from roost.model.pool_view import ConcurrencyLimit, Standing
from roost.model.universes import needs_a_node

WAITING = f"JobStatus == 1 && {needs_a_node()}"
# A grouped query returns nothing unless it projects all that its constraint reads.
ATTRIBUTES = (
    *("jobstatus", "jobuniverse", "user", "requirements", "concurrencylimits", "deferraltime"),
    *("requestcpus", "requestmemory", "requestdisk", "requestgpus"),
)
PAST = ("numshadowstarts", "numholds", "remotewallclocktime", "jobcurrentstartdate")
_FACTORY = (
    *("totalsubmitprocs", "jobmaterializenextprocid", "jobmaterializepaused", "jobmaterializelimit"),
    *("jobspresent", "jobsheld"),
)
_CLUSTER_ADS_ONLY = 0x50
_JOB_ID = re.compile(r"(\d+)\.(\d+)")
_LONGEST_NAME = 300


class Waiting(NamedTuple):
    """One waiting job's ad, and how many jobs it stands for."""

    job: Ad
    count: int  # type: ignore[assignment]


class Counts(NamedTuple):
    """How many jobs of one queue are in each state."""

    idle: int
    running: int
    held: int


def false_starts(job: Ad) -> FalseStarts | None:
    if not (starts := int(job.number("numshadowstarts"))):
        return None
    past = int(job.number("numholds")), job.number("remotewallclocktime"), job.number("jobcurrentstartdate")
    # One that runs on a timetable comes back on purpose.
    return None if job.number("deferraltime") > past[-1] else FalseStarts.of(starts, *past)


def account(job: Ad) -> str:
    """The name under which the negotiator charges the job."""
    user, group = job.text("user"), job.text("accountinggroup")
    return f"{group}@{user.rpartition('@')[2]}" if group else user


def standings(collector: Any) -> dict[str, Standing]:
    """From the collector, where the negotiator leaves them: it answers nobody during a cycle."""
    projection = ["Name", "Priority", "WeightedResourcesUsed"]
    ads = map(Ad, collector.query(htcondor.AdType.Accounting, "IsAccountingGroup =!= true", projection))
    return {
        ad.text("name"): Standing(ad.number("priority"), ad.number("weightedresourcesused")) for ad in ads
    }


def counts(schedd: Any) -> Counts:
    summary = Ad(schedd.query(opts=htcondor.QueryOpt.SummaryOnly)[0])
    idle, running, held, suspended = (
        int(summary.number(n)) for n in ("idle", "running", "held", "suspended")
    )
    return Counts(idle, running + suspended, held)


def waiting(schedd: Any, also: Collection[str], only: str = "true") -> Iterator[Waiting]:
    """`also` names the job attributes that machines read; `only` is a constraint on the jobs."""
    projection = list({*ATTRIBUTES, *PAST, "accountinggroup", "jobbatchname", *also, *names_in(only)})
    yield from grouped(schedd, f"{WAITING} && {only}", projection)
    yield from to_come(schedd, projection, only)


def to_come(schedd: Any, projection: list[str], only: str) -> Iterator[Waiting]:
    """The jobs that factories have yet to put in the queue, each as its cluster's ad."""
    for cluster in factories(schedd, projection, f"{needs_a_node()} && {only}"):
        if count := _unmaterialized(cluster):
            yield Waiting(cluster, count)


def factories(schedd: Any, projection: list[str], only: str = "true") -> Iterator[Ad]:
    """The ads of the clusters whose jobs are put in the queue a few at a time."""
    constraint = f"JobMaterializeNextProcId isnt undefined && {only}"
    return map(Ad, schedd.query(constraint, [*projection, *_FACTORY], opts=_CLUSTER_ADS_ONLY))


def grouped(schedd: Any, constraint: str, projection: list[str]) -> Iterator[Waiting]:
    rows = schedd.query(constraint, projection, opts=htcondor.QueryOpt.GroupBy)
    seen = set()
    while rows:
        row = Ad(rows.pop())
        # A reader that falls behind is sent some rows twice.
        if (row_id := row.number("id")) not in seen:
            seen.add(row_id)
            yield Waiting(row, int(row.number("jobcount")))


def ends(row: Ad) -> list[tuple[int, int]]:
    """The cluster and process of the first and the last job that a row of `grouped` stands for."""
    return sorted((int(cluster), int(process)) for cluster, process in _JOB_ID.findall(row.text("jobids")))


def sample(group: Waiting) -> JobSample:
    ids, name = ends(group.job), group.job.text("jobbatchname")[:_LONGEST_NAME]
    if group.count > len(ids) > 1:
        (cluster, first), last = ids[0], ids[-1]
        if last == (cluster, first + group.count - 1):  # There is no gap, so those between are known too.
            every = range(first, first + group.count)
            ids = [(cluster, each) for each in sorted({*every[:AT_EACH_END], *every[-AT_EACH_END:]})]
    return JobSample(tuple(ids), (name,) if name else ())


def unmade(cluster: Ad) -> int:
    """How many jobs a factory has left, whether or not it may make them now."""
    return int(max(0, cluster.number("totalsubmitprocs") - cluster.number("jobmaterializenextprocid")))


def _unmaterialized(cluster: Ad) -> int:
    present = cluster.number("jobspresent")
    if cluster.number("jobmaterializepaused") or (present and cluster.number("jobsheld") >= present):
        return 0
    room = cluster.number("jobmaterializelimit", float("inf")) - present
    return int(max(0, min(unmade(cluster), room)))


@functools.lru_cache(maxsize=1024)
def limits_named(text: str) -> dict[str, float]:
    """`matlab, db:3` as what one job takes of each limit."""
    pairs = re.findall(r"([\w.]+)(?::(\d+(?:\.\d+)?))?", text.lower())
    return {name: float(amount or 1) or 1.0 for name, amount in pairs}


def running_by_user(schedd: Any) -> dict[str, int]:
    """As the schedd counts them against a user's cap."""
    constraint = "member(JobStatus, {2, 6, 7}) && JobUniverse != 7"
    running: Counter[str] = Counter()
    for job, count in grouped(schedd, constraint, ["JobStatus", "JobUniverse", "User"]):
        running[job.text("user")] += count
    return running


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
    knobs = DaemonKnobs(negotiator_ad)
    found = {}
    for name in names:
        family = [f"CONCURRENCY_LIMIT_DEFAULT_{name.partition('.')[0]}"] if "." in name else []
        for knob in (f"{name}_LIMIT", *family, "CONCURRENCY_LIMIT_DEFAULT"):
            if re.fullmatch(r"\d+(\.\d*)?", value := knobs[knob].strip()):
                found[name] = ConcurrencyLimit(float(value), used[name])
                break
    return found
