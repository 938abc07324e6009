"""Follows how jobs end on each node, from the schedds' queues and histories."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from roost.condor import observe, queues
from roost.condor.ads import Ad
from roost.condor.bindings import Bindings
from roost.condor.inquiry import DONE, HELD, IDLE, RUNNING, PlainAd
from roost.condor.job_history import failed, last_node
from roost.condor.queues import ENDED_BEFORE
from roost.model.job_outcome import JobOutcome, failure_streaks
from roost.model.pool_view import PoolView
from roost.render.knob import digest, string

_KEPT_S = 1800
_MOST_KEPT = 20_000
_MOST_ROWS = 5000
"""Of one query."""
_OVERLAP_S = 5
"""Jobs reach the history a little out of order."""
_QUERY_S = 60
_NODE_MAY_CAUSE = (6, 7, 8, 12, 13, 14, 35, 45)
"""The codes of holds for which a job could not be started, or its files not be moved."""
_ATTRIBUTES = [
    *("ClusterId", "ProcId", "User", "Cmd", "Requirements", "DAGManJobId", "TotalSubmitProcs", "JobStatus"),
    *("RemoteHost", "LastRemoteHost", "JobCurrentStartDate", "EnteredCurrentStatus", "HoldReasonCode"),
    *("ExitCode", "ExitBySignal", "JobSuccessExitCode", "NumShadowExceptions", "NumJobStarts"),
]


class RecentOutcomes:
    """Keeps what has ended lately, so that each look reads only what is new."""

    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings
        self._ended: dict[tuple[object, ...], JobOutcome] = {}
        self._read_to: dict[str, float] = {}
        self._jobs_started = -1

    def look(self, view: PoolView) -> tuple[JobOutcome, ...]:
        """Running jobs are many, so only those of users with failures in a row are listed."""
        oldest = time.time() - _KEPT_S
        # Each query of a history starts a process on the submit host. A quiet pool is spared that.
        started = sum(node.jobs_started for node in view.nodes)
        busy = any(queue.idle or queue.running for queue in view.queues)
        if busy or started != self._jobs_started:
            new, self._read_to = self._bindings.call(ended, self._read_to, oldest, timeout=_QUERY_S)
            self._ended.update({(each.sweep, each.job, each.host): each for each in new})
        self._jobs_started = -1 if busy else started
        kept = [pair for pair in self._ended.items() if pair[1].ended >= oldest]
        self._ended = dict(kept[-_MOST_KEPT:])
        users = {each.user for row in failure_streaks(self._ended.values()).values() for each in row}
        unfinished = self._bindings.call(running, sorted(users), timeout=_QUERY_S) if users and busy else []
        return (*self._ended.values(), *unfinished)


def ended(read_to: Mapping[str, float], oldest: float) -> tuple[list[JobOutcome], dict[str, float]]:
    """Runs in the bindings' process. Also gives, by schedd, the time up to which it has been read."""

    def ask(schedd: Any, own: Ad) -> list[JobOutcome]:
        since = int(max(oldest, read_to.get(own.text("name"), 0) - _OVERLAP_S))
        ran = "isString(LastRemoteHost)"
        rows = [
            *schedd.query(
                f"member(JobStatus, {{{IDLE}, {DONE}, {HELD}}}) && EnteredCurrentStatus >= {since} && {ran}",
                _ATTRIBUTES,
                limit=_MOST_ROWS,
            ),
            *schedd.history(ran, _ATTRIBUTES, match=_MOST_ROWS, since=ENDED_BEFORE.format(since)),
        ]
        return [each for row in rows if (each := _outcome(own.text("name"), Ad(row)))]

    heard, _ = queues.ask(observe.collector()[0], ask).partial()
    # A user can write a job's times, and one in the future would hide all that ends until then.
    newest = {
        own.text("name"): min(time.time(), max(e.ended for e in found)) for own, found in heard if found
    }
    return [each for _, found in heard for each in found], {**read_to, **newest}


def running(users: Collection[str]) -> list[JobOutcome]:
    """Runs in the bindings' process."""
    theirs = f"JobStatus == {RUNNING} && member(User, {{{', '.join(map(string, users))}}})"
    replies = queues.ask(
        observe.collector()[0], lambda schedd, _: schedd.query(theirs, _ATTRIBUTES, limit=_MOST_ROWS)
    )
    found = (_outcome(own.text("name"), Ad(row)) for own, rows in replies.partial()[0] for row in rows)
    return list(filter(None, found))


def _outcome(queue: str, ad: Ad) -> JobOutcome | None:
    """None for a job that was removed, evicted or held for reasons that say nothing of its node."""
    job = PlainAd(ad.values)
    status = job.number("JobStatus")
    unstartable = (
        job.number("HoldReasonCode") in _NODE_MAY_CAUSE
        if status == HELD
        else status == IDLE and job.number("NumShadowExceptions") > 0 and not job.number("NumJobStarts")
    )
    bad = unstartable or failed(job)
    if status not in (RUNNING, DONE) and not (bad and status in (IDLE, HELD)):
        return None
    cluster = int(job.number("ClusterId"))
    # A workflow submits its jobs one by one.
    batch = job.number("DAGManJobId") or (cluster if job.number("TotalSubmitProcs") != 1 else 0)
    return JobOutcome(
        host=last_node(job).lower(),
        user=job.text("User"),
        sweep=digest(ascii((queue, batch, *map(job.text, ("User", "Cmd", "Requirements"))))),
        job=(cluster, int(job.number("ProcId"))),
        started=job.number("JobCurrentStartDate") or job.number("EnteredCurrentStatus"),
        ended=time.time() if status == RUNNING else job.number("EnteredCurrentStatus"),
        failed=None if status == RUNNING else bad,
    )
