"""Picks the few jobs that stand for all those asked about. Runs in the bindings' process."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from roost.condor import demand
from roost.condor.ads import Ad, names_in
from roost.condor.library import htcondor
from roost.model.resources import Resources

MOST_KINDS = 12
_HISTORY = ("holdreasoncode", "holdreasonsubcode", "exitcode", "numshadowstarts", "numjobstarts")
# Jobs that agree on these get the same answer, so one of them stands for all.
_ALIKE = (*demand.ATTRIBUTES, *_HISTORY, "accountinggroup")
_LARGE_CLUSTER = 1000
_SAMPLE = 40


class _JobGroup(NamedTuple):
    """Jobs that agree on some attributes, with the ids of the first and the last."""

    status: int
    size: int
    first: str
    last: str


class ChosenJobs(NamedTuple):
    """The jobs that stand for the others."""

    jobs: list[tuple[Ad, int]]
    """Whole ads, each with the number of jobs that are like it."""
    left_out: int
    sampled: bool
    """Whether some cluster's jobs all differ, so that only its first and last were taken."""


def choose(schedd: Any, constraint: str) -> ChosenJobs:
    """The commonest kinds. Grouping thousands of jobs that all differ would take the schedd seconds."""
    parts = _groups(schedd, constraint, ("jobstatus", "clusterid", *_HISTORY), limit=_LARGE_CLUSTER)
    large = {part.first.partition(".")[0] for part in parts if part.size > _LARGE_CLUSTER}
    varied = {cluster for cluster in large if _all_differ(schedd, f"ClusterId == {cluster} && {constraint}")}
    sampled = [part for part in parts if part.first.partition(".")[0] in varied]
    groups = [part for part in parts if part not in sampled]
    if len(groups) > 1 or any(group.size > 1 for group in groups):
        others = "".join(f"ClusterId != {cluster} && " for cluster in varied)
        groups = _groups(schedd, others + constraint, _ALIKE)
    total = sum(group.size for group in (*groups, *sampled))
    groups += [_JobGroup(part.status, 1, job, job) for part in sampled for job in {part.first, part.last}]
    ranked = sorted(groups, key=lambda group: (-group.size, _numbers(group.first)))
    # One of each status comes first, so that a held job is not lost among many kinds of idle ones.
    leaders = {group.status: group for group in reversed(ranked)}.values()
    counts = {group.first: group.size for group in list(dict.fromkeys([*leaders, *ranked]))[:MOST_KINDS]}
    ads = {id_of(ad): ad for ad in map(Ad, schedd.query(named(counts), limit=len(counts)))} if counts else {}
    jobs = [(ads[job], counts[job]) for job in sorted(ads, key=_numbers)]
    return ChosenJobs(jobs, total - sum(counts.values()), bool(sampled))


def larger_than(schedd: Any, constraint: str, most: Resources) -> list[Ad]:
    """The first waiting job that asks for more of something, which a sample could have missed."""
    amounts = {"Cpus": most.cpus, "Memory": most.memory_mib, "Disk": most.disk_mib * 1024, "GPUs": most.gpus}
    larger = " || ".join(f"Request{name} > {amount}" for name, amount in amounts.items())
    return [Ad(ad) for ad in schedd.query(f"({larger}) && {demand.WAITING} && ({constraint})", limit=1)]


def named(job_ids: Iterable[str]) -> str:
    """A constraint for those jobs."""
    return " || ".join("(ClusterId == {} && ProcId == {})".format(*job.split(".")) for job in job_ids)


def id_of(job: Ad) -> str:
    return f"{job.number('clusterid')}.{job.number('procid')}"


def _groups(schedd: Any, constraint: str, alike: Sequence[str], limit: int = -1) -> list[_JobGroup]:
    rows = schedd.query(
        constraint, list({*alike, *names_in(constraint)}), opts=htcondor.QueryOpt.GroupBy, limit=limit
    )
    ends = ((row, str(row["JobIds"]).split()) for row in rows)
    # A reader that falls behind is sent some rows twice.
    return list(
        dict.fromkeys(_JobGroup(row["JobStatus"], int(row["JobCount"]), ids[0], ids[-1]) for row, ids in ends)
    )


def _all_differ(schedd: Any, constraint: str) -> bool:
    sample = schedd.query(constraint, list(_ALIKE), limit=_SAMPLE)
    return len({Ad(job).signature(_ALIKE) for job in sample}) > _SAMPLE // 2


def _numbers(job_id: str) -> tuple[int, ...]:
    return tuple(map(int, job_id.split(".")))
