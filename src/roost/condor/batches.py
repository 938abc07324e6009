"""One queue's jobs, in batches and by what holds them up. Runs in the bindings' process."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from roost.condor import demand
from roost.condor.ads import Ad
from roost.model.job_sample import JobSample
from roost.model.universes import NODE_UNIVERSES

_LONGEST_NAME = 300
_LONGEST_REASON = 2000
_STATES = {1: "idle", 2: "running", 5: "held", 6: "running", 7: "running"}
_ON_SUBMIT_HOST = {7: "scheduler", 12: "local"}
_NAMES = ["User", "Cmd", "JobBatchName", "ClusterId"]
_GROUPED_BY = [*_NAMES, "JobStatus", "JobUniverse", "AccountingGroup", "HoldReason"]
_PLACEMENT = ["RemoteHost", "ResidentSetSize", "MemoryProvisioned"]
# One fault reads a little differently for each job: it names the job's slot, files and figures.
_PARTICULARS = re.compile(r"(?<!\S)\S*@\S+|\d+")


class JobSpan(NamedTuple):
    """Jobs of one cluster in one state. The schedd names only the first and the last."""

    cluster: int
    first: int
    last: int
    jobs: int
    state: str
    host: str = ""
    """Where they run."""
    used_mib: int | None = None
    """Memory, once the node has reported it."""
    granted_mib: int | None = None


class StuckJobs(NamedTuple):
    """Jobs that do not run, for one reason."""

    jobs: int
    reason: str
    """As it reads for the first job of the sample."""
    sample: JobSample


class JobBatch(NamedTuple):
    """One user's jobs in one queue that have the same command and batch name, or else the same cluster."""

    queue: str
    id: str
    """One of the jobs: a held one if there is one, else a waiting one."""
    user: str
    name: str
    command: str
    running: int = 0
    idle: int = 0
    held: int = 0
    to_come: int = 0
    """Jobs that `max_idle` or `max_materialize` has kept out of the queue so far."""
    holds: Sequence[StuckJobs] = ()
    spans: Sequence[JobSpan] = ()


class QueueContents(NamedTuple):
    """What one schedd holds."""

    batches: list[JobBatch]
    waiting_at_home: list[StuckJobs]
    """Jobs that wait to run on the submit host itself."""
    on_nodes: Counter[str]
    """Running jobs that have a part of a node, by user."""
    accounts: set[tuple[str, str]]
    """Each user, with a name under which the negotiator charges them."""


def read(schedd: Any, queue: str, placed: bool) -> QueueContents:
    """With `placed`, spans say where jobs run, at the price of a row for each running job."""
    groups = [
        each
        for each in demand.grouped(schedd, "true", _GROUPED_BY + (_PLACEMENT if placed else []))
        if _state(each.job)
    ]
    members: dict[tuple[str, ...], list[demand.Waiting]] = defaultdict(list)
    on_nodes: Counter[str] = Counter()
    for each in groups:
        members[_batch_key(each.job)].append(each)
        if _state(each.job) == "running" and each.job.number("jobuniverse") in NODE_UNIVERSES:
            on_nodes[each.job.text("user")] += each.count
    to_come: Counter[tuple[str, ...]] = Counter()
    for cluster in demand.factories(schedd, _NAMES):
        to_come[_batch_key(cluster)] += demand.unmade(cluster)
    batches = [_batch(queue, key, alike, to_come[key]) for key, alike in members.items()]
    at_home = merged(_waiting_at_home(groups, queue))
    return QueueContents(
        batches, at_home, on_nodes, {(job.text("user"), demand.account(job)) for job, _ in groups}
    )


def merged(parts: Iterable[StuckJobs]) -> list[StuckJobs]:
    """One entry for each kind of reason, the commonest first."""
    kinds: dict[str, list[StuckJobs]] = defaultdict(list)
    for part in parts:
        kinds[_PARTICULARS.sub("", part.reason)].append(part)
    joined = (
        StuckJobs(
            sum(part.jobs for part in alike),
            min(alike, key=lambda part: part.sample).reason,
            JobSample.of(part.sample for part in alike),
        )
        for alike in kinds.values()
    )
    return sorted(joined, key=lambda each: (-each.jobs, each.sample))


def _state(job: Ad) -> str:
    return _STATES.get(int(job.number("jobstatus")), "")


def _batch_key(job: Ad) -> tuple[str, ...]:
    user, name, command = (job.text(each)[-_LONGEST_NAME:] for each in ("user", "jobbatchname", "cmd"))
    return user, name, command, "" if name else str(job.number("clusterid"))


def _batch(queue: str, key: tuple[str, ...], groups: list[demand.Waiting], to_come: int) -> JobBatch:
    spans = sorted(map(_span, groups), key=lambda span: span[:2])
    counts: Counter[str] = Counter()
    for span in spans:
        counts[span.state] += span.jobs
    holds = merged(
        StuckJobs(each.count, each.job.text("holdreason")[:_LONGEST_REASON], demand.sample(each))
        for each in groups
        if _state(each.job) == "held"
    )
    example = min(spans, key=lambda span: span.state != "idle")
    job_id = holds[0].sample.job_ids[0] if holds else f"{example.cluster}.{example.first}"
    user, name, command, _ = key
    return JobBatch(queue, job_id, user, name, command, **counts, to_come=to_come, holds=holds, spans=spans)


def _span(group: demand.Waiting) -> JobSpan:
    job, ids, state = group.job, demand.ends(group.job), _state(group.job)
    span = JobSpan(*ids[0], ids[-1][1], group.count, state)
    if state != "running":
        return span  # It may keep the figures of its last run.
    return span._replace(
        host=job.text("remotehost").rpartition("@")[2],
        used_mib=-(-int(job.number("residentsetsize")) // 1024) or None,
        granted_mib=int(job.number("memoryprovisioned")) or None,
    )


def _waiting_at_home(groups: list[demand.Waiting], queue: str) -> Iterator[StuckJobs]:
    for each in groups:
        universe = _ON_SUBMIT_HOST.get(int(each.job.number("jobuniverse")))
        if universe and _state(each.job) == "idle":
            reason = (
                f"{universe}-universe jobs run on {queue} itself, once their requirements and its "
                f"START_{universe.upper()}_UNIVERSE allow; no node helps them"
            )
            yield StuckJobs(each.count, reason, demand.sample(each))
