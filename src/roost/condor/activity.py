"""What people want to see and the scaler does not need: commands, hold reasons, priorities, finished jobs.

The functions run in the bindings' process.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from roost.condor import demand, observe, queues
from roost.condor.ads import Ad
from roost.condor.library import htcondor
from roost.model.pool_view import Unavailable
from roost.render.knob import string

MOST_BATCHES = 200
_LONGEST_TEXT = 300
_GROUPED_BY = ["User", "Cmd", "JobBatchName", "JobStatus", "AccountingGroup"]
_STATES = {1: "idle", 2: "running", 5: "held", 6: "running", 7: "running"}
_FINISHED = [
    *("GlobalJobId", "User", "QDate", "JobStartDate", "EnteredCurrentStatus", "LastRemoteHost"),
    *("RemoteWallClockTime", "CommittedTime", "CpusProvisioned"),
]


class JobBatch(NamedTuple):
    """One user's jobs in one queue that have the same command and batch name."""

    queue: str
    id: str
    """One of the jobs: a held one if there is one, else a waiting one."""
    user: str
    name: str
    command: str
    running: int
    idle: int
    held: int
    hold_reason: str


class Activity(NamedTuple):
    """All queues' jobs and the users' priorities, for the page and `status`."""

    batches: list[JobBatch]
    """The largest ones, with those that have held jobs first."""
    jobs: Mapping[str, Counter[str]]
    """By user and state."""
    priorities: Mapping[str, float]
    """By user. Of one who submits under several accounting groups, the best."""
    silent: Mapping[str, Unavailable] = {}
    """The schedds whose jobs are left out, by name."""


class Finished(NamedTuple):
    """A job that ran on a node and has left its queue."""

    user: str
    host: str
    ended: float
    waited_s: float
    lost_core_s: float
    """Of runs that were evicted, held or removed, and so led to nothing."""


def load() -> None:
    """Lets the process start, so that the next call can be timed by itself."""


def activity() -> Activity:
    source, _ = observe.collector()
    batches: list[JobBatch] = []
    jobs: dict[str, Counter[str]] = defaultdict(Counter)
    accounts: set[tuple[str, str]] = set()
    heard, silent = queues.ask(source, _queue).partial()
    for _, (found, foremost, charged) in heard:
        batches += foremost
        accounts |= charged
        for batch in found:
            jobs[batch.user].update(running=batch.running, idle=batch.idle, held=batch.held)
    return Activity(_foremost(batches), dict(jobs), _priorities(source, accounts), silent)


def _queue(schedd: Any, ad: Ad) -> tuple[list[JobBatch], list[JobBatch], set[tuple[str, str]]]:
    """All of one queue's batches, the foremost with their hold reasons, and the accounts that it charges."""
    groups = list(demand.grouped(schedd, "true", _GROUPED_BY))
    found = list(_batches(groups, ad.text("name")))
    return found, _with_hold_reasons(schedd, _foremost(found)), {_account(job) for job, _ in groups}


def finished(cursors: Mapping[str, str], not_before: float) -> tuple[list[Finished], dict[str, str]]:
    """The jobs that left each queue after the one that `cursors` names, and the new cursors."""

    def history(schedd: Any, queue: Ad) -> list[Ad]:
        last = string(cursors.get(queue.text("name"), ""))
        stop = f"GlobalJobId =?= {last} || EnteredCurrentStatus < {int(not_before)}"
        return [Ad(raw) for raw in schedd.history("true", _FINISHED, since=stop)]

    jobs, moved = [], {}
    # A silent schedd's cursor stays, so the next call reads its jobs.
    heard, _ = queues.ask(observe.collector()[0], history).partial()
    for queue, ads in heard:
        if ads:
            moved[queue.text("name")] = ads[0].text("globaljobid")
        jobs += [_finished(ad) for ad in ads if ad.text("lastremotehost") and ad.number("jobstartdate")]
    return jobs, moved


def _finished(job: Ad) -> Finished:
    lost_s = max(0, job.number("remotewallclocktime") - job.number("committedtime"))
    return Finished(
        user=job.text("user"),
        host=job.text("lastremotehost").rpartition("@")[2],
        ended=job.number("enteredcurrentstatus"),
        waited_s=max(0, job.number("jobstartdate") - job.number("qdate")),
        lost_core_s=lost_s * job.number("cpusprovisioned", 1),
    )


def _batches(groups: list[demand.Waiting], queue: str) -> Iterator[JobBatch]:
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    examples: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for job, count in groups:
        if state := _STATES.get(int(job.number("jobstatus"))):
            key = tuple(job.text(name)[-_LONGEST_TEXT:] for name in ("user", "jobbatchname", "cmd"))
            counts[key][state] += count
            examples[key][state] = "".join(re.findall(r"^\d+\.\d+", job.text("jobids")))
    for key, count_of in counts.items():
        user, name, command = key
        example = examples[key].get("held") or examples[key].get("idle") or examples[key].get("running", "")
        yield JobBatch(
            queue, example, user, name, command, count_of["running"], count_of["idle"], count_of["held"], ""
        )


def _foremost(batches: list[JobBatch]) -> list[JobBatch]:
    return sorted(batches, key=lambda b: (not b.held, -(b.running + b.idle + b.held), b.id))[:MOST_BATCHES]


def _with_hold_reasons(schedd: Any, batches: list[JobBatch]) -> list[JobBatch]:
    """Asked apart, because reasons name files and slots, and so would make a group of each job."""
    ids = ",".join(batch.id for batch in batches if batch.held)
    constraint = f'JobStatus == 5 && stringListMember(strcat(ClusterId, ".", ProcId), {string(ids)})'
    jobs = map(Ad, schedd.query(constraint, ["ClusterId", "ProcId", "HoldReason"]) if ids else ())
    reasons = {f"{job.number('clusterid')}.{job.number('procid')}": job.text("holdreason") for job in jobs}
    return [batch._replace(hold_reason=reasons.get(batch.id, "")[:_LONGEST_TEXT]) for batch in batches]


def _account(job: Ad) -> tuple[str, str]:
    """The job's user, and the name under which the negotiator charges it."""
    user, group = job.text("user"), job.text("accountinggroup")
    return user, f"{group}@{user.rpartition('@')[2]}" if group else user


def _priorities(collector: Any, accounts: set[tuple[str, str]]) -> dict[str, float]:
    """From the collector, where the negotiator leaves them: it answers nobody during a cycle."""
    ads = collector.query(htcondor.AdType.Accounting, "IsAccountingGroup =!= true", ["Name", "Priority"])
    known = {ad.text("name"): ad.number("priority") for ad in map(Ad, ads)}
    worst_first = sorted(((known[name], user) for user, name in accounts if name in known), reverse=True)
    return {user: round(priority, 2) for priority, user in worst_first}
