"""What people want to see and the scaler does not need: commands, hold reasons, priorities, finished jobs.

The functions run in the bindings' process.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from roost.condor import batches, demand, observe, past_jobs, queues
from roost.condor.ads import Ad
from roost.condor.batches import JobBatch, StuckJobs
from roost.condor.library import htcondor
from roost.model import apel_standing
from roost.model.apel_standing import ApelStanding
from roost.model.pool_view import Unavailable
from roost.model.resources import Resources
from roost.render.knob import string

_FINISHED = [
    *("GlobalJobId", "User", "QDate", "JobStartDate", "EnteredCurrentStatus", "LastRemoteHost"),
    *("RemoteWallClockTime", "CommittedTime", "CpusProvisioned", "MemoryProvisioned", "GPUsProvisioned"),
    *("RemoteUserCpu", "RemoteSysCpu", "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu"),
    *past_jobs.ACCOUNT,
]

_APEL = list(apel_standing.ATTRIBUTES.values())


class Activity(NamedTuple):
    """All queues' jobs and the users' priorities, for the page and `status`."""

    batches: list[JobBatch]
    """Those that have held jobs first, and then the largest."""
    jobs: Mapping[str, Counter[str]]
    """By user: how many are `running`, `idle`, `held` and `to_come`, and how many run `on_nodes`."""
    priorities: Mapping[str, float]
    """By user. Of one who submits under several accounting groups, the best."""
    silent: Mapping[str, Unavailable] = {}
    """The schedds whose jobs are left out, by name."""
    holds: Sequence[StuckJobs] = ()
    waiting_at_home: Sequence[StuckJobs] = ()
    """Jobs that wait to run on a submit host itself."""
    accounting: Sequence[ApelStanding] = ()
    """Of the gateways that send to APEL."""


class Finished(NamedTuple):
    """A job that ran on a node and has left its queue."""

    user: str
    host: str
    ended: float
    waited_s: float
    lost_core_s: float
    """Of runs that were evicted, held or removed, and so led to nothing."""
    wall_s: float = 0.0
    cpu_s: float = 0.0
    held: Resources = Resources()
    accounting_group: str = ""


class HistoryGap(NamedTuple):
    """A time for which some of a queue's finished jobs could not be read any more."""

    queue: str
    since: float
    until: float


def load() -> None:
    """Lets the process start, so that the next call can be timed by itself."""


def activity(placed: bool = False) -> Activity:
    """`placed` also asks where each job runs."""
    source, _ = observe.collector()
    replies = queues.ask(source, lambda schedd, ad: batches.read(schedd, ad.text("name"), placed), also=_APEL)
    heard, silent = replies.partial()
    contents = [each for _, each in heard]
    found = [batch for each in contents for batch in each.batches]
    jobs: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in found:
        jobs[batch.user].update(
            running=batch.running, idle=batch.idle, held=batch.held, to_come=batch.to_come
        )
    for each in contents:
        for user, count in each.on_nodes.items():
            jobs[user]["on_nodes"] += count
    return Activity(
        sorted(found, key=lambda b: (not b.held, -(b.running + b.idle + b.held + b.to_come), b.spans[0][:2])),
        dict(jobs),
        _priorities(source, {account for each in contents for account in each.accounts}),
        silent,
        batches.merged(hold for batch in found for hold in batch.holds),
        [stuck for each in contents for stuck in each.waiting_at_home],
        _standings(ad for ad, _ in heard),
    )


def apel_standings() -> list[ApelStanding]:
    source, _ = observe.collector()
    return _standings(map(Ad, source.query(htcondor.AdType.Schedd, projection=["Machine", *_APEL])))


def _standings(schedds: Iterable[Ad]) -> list[ApelStanding]:
    """One for each machine: the gateways of a local pool share their accounting."""
    counting = apel_standing.ATTRIBUTES["waiting_jobs"].lower()
    told = {ad.text("machine"): ad.values for ad in schedds if counting in ad.values}
    return [ApelStanding.of(machine, told[machine]) for machine in sorted(told)]


def finished(
    cursors: Mapping[str, str], not_before: float
) -> tuple[list[Finished], dict[str, str], list[HistoryGap]]:
    """The jobs that left each queue after the one that `cursors` names, the new cursors, and any gaps."""

    def history(schedd: Any, queue: Ad) -> tuple[list[Ad], bool]:
        cursor = cursors.get(queue.text("name"), "")
        last = f"GlobalJobId =?= {string(cursor)}"
        stop = f"{last} || EnteredCurrentStatus < {int(not_before)}"
        ads = [Ad(raw) for raw in schedd.history("true", _FINISHED, since=stop)]
        # The history is rotated, and a schedd reads only so far back. It tells of neither.
        return ads, bool(ads and cursor) and not list(schedd.history(last, ["GlobalJobId"], match=1))

    jobs, moved, gaps = [], {}, []
    # A silent schedd's cursor stays, so the next call reads its jobs.
    heard, _ = queues.ask(observe.collector()[0], history).partial()
    for queue, (ads, cut) in heard:
        name = queue.text("name")
        if ads:
            moved[name] = ads[0].text("globaljobid")
        if cut:
            submitted = cursors[name].rpartition("#")[2]
            since = int(submitted) if submitted.isdecimal() else not_before
            gaps.append(HistoryGap(name, since, ads[-1].number("enteredcurrentstatus")))
        jobs += [_finished(ad) for ad in ads if ad.text("lastremotehost") and ad.number("jobstartdate")]
    return jobs, moved, gaps


def _finished(job: Ad) -> Finished:
    lost_s = max(0, job.number("remotewallclocktime") - job.number("committedtime"))
    held = Resources(
        cpus=int(job.number("cpusprovisioned", 1)),
        memory_mib=int(job.number("memoryprovisioned")),
        gpus=int(job.number("gpusprovisioned")),
    )
    runs = ("remote", "cumulativeremote")  # The sum over all runs may lack the last one's final update.
    return Finished(
        user=job.text("user"),
        host=job.text("lastremotehost").rpartition("@")[2],
        ended=job.number("enteredcurrentstatus"),
        waited_s=max(0, job.number("jobstartdate") - job.number("qdate")),
        lost_core_s=lost_s * held.cpus,
        wall_s=max(0, job.number("remotewallclocktime")),
        cpu_s=max(0, *(job.number(f"{of}usercpu") + job.number(f"{of}syscpu") for of in runs)),
        held=held,
        accounting_group=past_jobs.accounting_group(job),
    )


def _priorities(collector: Any, accounts: set[tuple[str, str]]) -> dict[str, float]:
    known = {name: each.priority for name, each in demand.standings(collector).items()}
    worst_first = sorted(((known[name], user) for user, name in accounts if name in known), reverse=True)
    return {user: round(priority, 2) for priority, user in worst_first}
