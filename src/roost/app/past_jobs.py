"""`report jobs`: the jobs that have ended, from HTCondor's history and from the stored runs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from roost.app.context import Context
from roost.app.job_costs import JobPricer
from roost.app.runs import record
from roost.app.runs.record import StoredRun
from roost.condor import past_jobs
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.condor.past_jobs import PastJob
from roost.errors import RoostError
from roost.model.job_result import JobState
from roost.monitor.census import short_name
from roost.monitor.usage import day_of
from roost.places.listener import Listener

_READ_S = 300


def between(
    context: Context, first_day: str | None, last_day: str | None, listener: Listener
) -> list[PastJob]:
    """Those that ended on these days, in order of their ids."""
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
    chosen = (job for job in jobs.values() if (first_day or "") <= day_of(job.ended) <= (last_day or "9"))
    return sorted(chosen, key=lambda job: (job.result.cluster, job.result.process, job.queue))


def _history(context: Context, first_day: str | None, listener: Listener, *, has_runs: bool) -> list[PastJob]:
    if context.pool.local:
        files = sorted(context.state.nodes.glob("*/spool/history*"))
        with Bindings(Client(NO_CONFIG)) as bindings:
            return bindings.call(past_jobs.in_files, files, timeout=_READ_S) if files else []
    start = datetime.fromisoformat(first_day).replace(tzinfo=UTC).timestamp() if first_day else 0
    try:
        with Bindings(context.client) as bindings:
            jobs, silent = bindings.call(past_jobs.in_pool, start, timeout=_READ_S)
    except RoostError as error:
        if not has_runs:
            raise
        listener.say(f"warning: only the jobs of `roost run` are listed: {error}")
        return []
    for queue, why in silent.items():
        listener.say(f"warning: the jobs of {queue} are left out: {why.reason}")
    return jobs


def _of_runs(runs: Sequence[StoredRun]) -> Iterator[PastJob]:
    for run in runs:
        if result := run.result():
            note = run.submission
            for job in result.jobs:
                yield PastJob(job, note.queue, note.user, run.request.name, note.began + result.wall_s)
