"""Seeing a submitted run through: to its end, or until it is interrupted."""

import contextlib
from dataclasses import replace

from roost.app import this_machine
from roost.app.context import Context
from roost.app.runs import submit, summary
from roost.app.runs.follow import RunFollower
from roost.app.runs.record import StoredRun
from roost.app.runs.result import RunListener, RunResult
from roost.app.runs.route import client_for
from roost.app.runs.tally import JobTally
from roost.condor import progress
from roost.condor.batch import CondorBatch
from roost.errors import RoostError
from roost.model.job_result import JobState


def batch_for(context: Context, run: StoredRun) -> CondorBatch:
    return CondorBatch(client_for(context, run), context.pool, context.state)


def see_through(
    context: Context, run: StoredRun, batch: CondorBatch, listener: RunListener
) -> RunResult | None:
    """The result, which is also stored; None if the listener has left first."""
    follower = RunFollower(context, run, batch, listener)
    if not follower.follow():
        return None
    result = summary.result_of(context, run, follower.tally, follower.dag, follower.why)
    # Jobs that are held on a pool that stays up are worth keeping: they can be released.
    stay = not this_machine.is_borrowed(context.state)
    if not result.ok:
        result = replace(result, findings=summary.causes(context, run, batch.bindings, jobs_stay=stay))
    if follower.tally.unended or follower.why:
        if stay:
            tool = f"{'roost exec -- ' if context.pool.local else ''}condor_rm {run.cluster}"
            queued = f"They are still in the queue; `{tool}` removes them."
            result = replace(result, next_step=" ".join(filter(None, (queued, result.next_step))))
        else:
            submit.withdraw(run, batch.client)
    run.save_result(result)
    return result


def abandon(context: Context, run: StoredRun, batch: CondorBatch) -> None:
    """Remove the jobs, and keep what is known of them for `--resume`."""
    with contextlib.suppress(RoostError):
        submit.withdraw(run, batch.client)
        if run.cluster and not run.has_ended:
            tally = JobTally(run, batch.bindings)
            tally.read_logs()
            for job in tally.unended:
                tally.jobs[job] = replace(
                    tally.jobs[job], state=JobState.REMOVED, reason="the run was interrupted"
                )
            run.save_result(summary.result_of(context, run, tally, None, "it was interrupted"))
            run.mark_reported()


def clear_away(context: Context, earlier: StoredRun) -> None:
    """Remove what a run has left in the queue, before the same work is submitted again."""
    if not ((result := earlier.result()) and result.ok):
        with batch_for(context, earlier) as batch:
            submit.withdraw(earlier, batch.client)
            # A DAGMan writes its rescue file as it goes.
            batch.bindings.call(progress.settle)
