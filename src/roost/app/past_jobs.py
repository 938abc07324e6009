"""`report jobs`: the jobs that have ended, from HTCondor's history and from the stored runs."""

import getpass
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from roost.app.context import Context
from roost.app.job_costs import JobPricer
from roost.app.own_condor import OwnPool
from roost.app.runs import record
from roost.app.runs.record import StoredRun
from roost.condor import past_jobs
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.condor.past_jobs import PastJob
from roost.errors import RoostError, StateUnavailable
from roost.model.job_result import JobState
from roost.monitor.census import short_name
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import day_of
from roost.places.listener import Listener
from roost.render.knob import string

_READ_S = 300


def between(
    source: Context | OwnPool, first_day: str | None, last_day: str | None, listener: Listener
) -> tuple[list[PastJob], list[str]]:
    """Those that ended on these days, in order of their ids; and what is known to be left out."""
    first, last = first_day or "", last_day or "9"
    if isinstance(source, OwnPool):
        found = _own(source, first_day, listener)
    else:
        found = _all(source, first_day, listener)
    jobs = [job for job in found if first <= day_of(job.ended) <= last]
    jobs.sort(key=lambda job: (job.result.cluster, job.result.process, job.queue))
    return jobs, list(_omissions(source, jobs, first, last))


def _omissions(source: Context | OwnPool, jobs: Sequence[PastJob], first: str, last: str) -> Iterator[str]:
    cut = "HTCondor's history holds only the latest jobs"
    if isinstance(source, OwnPool):
        if first < (oldest := min((day_of(job.ended) for job in jobs), default="")):
            yield f"{cut}, and the first of yours for these days ended on {oldest}"
        return
    with suppress(StateUnavailable):
        counted = sum(each.jobs for _, each in HistoryDatabase(source.state).usage((), first, last))
        if (missing := round(counted) - sum(bool(job.result.node) for job in jobs)) > 0:
            yield f"{cut}: {missing:,} of the {counted:,.0f} that were recorded are missing"


def _own(own: OwnPool, first_day: str | None, listener: Listener) -> list[PastJob]:
    """As for `why`, root's jobs are everyone's."""
    whose = "true" if os.geteuid() == 0 else f"Owner =?= {string(getpass.getuser())}"
    jobs = _in_pool(own.client, first_day, whose, listener)
    return [job._replace(user=short_name(own.pool, job.user)) for job in jobs]


def _all(context: Context, first_day: str | None, listener: Listener) -> list[PastJob]:
    runs = record.all_runs(context.state)
    pricer = JobPricer(context, {node: key for run in runs for node, key in run.submission.offerings.items()})
    jobs = {
        (job.queue, job.result.id): job._replace(
            result=pricer.priced(job.result), user=short_name(context.pool, job.user)
        )
        for job in _history(context, first_day, listener, has_runs=bool(runs))
    }
    queues = {job_id: queue for queue, job_id in jobs}
    for ours in _of_runs(runs):
        key = ours.queue or queues.get(ours.result.id, ""), ours.result.id
        # The history is cut at a size, and has a job that was held and then removed only as removed.
        if key not in jobs:
            jobs[key] = ours
        elif jobs[key].result.state is JobState.REMOVED:
            jobs[key] = jobs[key]._replace(result=ours.result)
    return list(jobs.values())


def _history(context: Context, first_day: str | None, listener: Listener, *, has_runs: bool) -> list[PastJob]:
    if context.pool.local:
        files = sorted(context.state.nodes.glob("*/spool/history*"))
        with Bindings(Client(NO_CONFIG)) as bindings:
            return bindings.call(past_jobs.in_files, files, timeout=_READ_S) if files else []
    try:
        return _in_pool(context.client, first_day, "true", listener)
    except RoostError as error:
        if not has_runs:
            raise
        listener.say(f"warning: only the jobs of `roost run` are listed: {error}")
        return []


def _in_pool(client: Client, first_day: str | None, which: str, listener: Listener) -> list[PastJob]:
    start = datetime.fromisoformat(first_day).replace(tzinfo=UTC).timestamp() if first_day else 0
    with Bindings(client) as bindings:
        jobs, silent = bindings.call(past_jobs.in_pool, start, which, timeout=_READ_S)
    for queue, why in silent.items():
        listener.say(f"warning: the jobs of {queue} are left out: {why.reason}")
    return jobs


def _of_runs(runs: Sequence[StoredRun]) -> Iterator[PastJob]:
    for run in runs:
        if result := run.result():
            note = run.submission
            for job in result.jobs:
                # Only the history knows what became of one that still waited or ran when the run gave up.
                if job.state not in (JobState.WAITING, JobState.RUNNING):
                    yield PastJob(job, note.queue, note.user, run.request.name, note.began + result.wall_s)
