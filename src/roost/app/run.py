"""`run` and `wait`: jobs to their end, on any pool. A local one is started for them if need be."""

import contextlib
import errno
import json
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from platformdirs import user_state_path

from roost.app.context import GENERATED_FILE, Context
from roost.app.init import example_text
from roost.app.runs import background, ending, record, resume, route, submit
from roost.app.runs.lease import LocalPoolLease, undisturbed
from roost.app.runs.record import StoredRun
from roost.app.runs.request import RunRequest
from roost.app.runs.result import RunListener, RunResult
from roost.condor import submission
from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.controller import supervisor
from roost.errors import BatchUnavailable, RoostError, UsageError
from roost.model.job_result import JobResult
from roost.render.knob import digest, has_macro
from roost.state import write_file


def run(
    request: RunRequest,
    context: Context | None,
    listener: RunListener,
    *,
    detach: bool = False,
    resuming: bool = False,
) -> RunResult:
    """With no `context`, the pool is the size of this machine. An interruption removes the jobs.

    With `detach`, or once the listener leaves, the run goes on in the background, and its jobs are returned
    as they were submitted.
    """
    request.refuse_unusable()
    context = context or _generated_pool()
    earlier = _earlier_run(context, request, listener, resuming=resuming)
    remaining = _remaining(request, context, earlier, listener) if resuming else None
    if remaining and not (remaining.jobs or (remaining.dag and remaining.dag.to_do)):
        return replace(remaining, cost=0.0, next_step="Nothing is left to run.")
    with contextlib.ExitStack() as last, LocalPoolLease(context, listener) as lease:
        stored = StoredRun.new(context.state, request)
        stored.submission.own_controller = lease.own_controller
        last.callback(stored.discard_if_unsubmitted)
        lock = stored.lock()
        assert lock
        last.enter_context(lock)  # Held until the pool has stopped, which `wait` waits for too.
        route.choose_queue(context, stored, listener)
        if remaining and not request.is_dag:
            to_run = {job.process for job in remaining.jobs}
            stored.submission.skipped = sorted(set(range(len(to_run) + remaining.skipped)) - to_run)
        if result := _carry_out(context, stored, earlier, listener, detach=detach, resuming=resuming):
            stored.mark_reported()
            return result
        background.start(context, stored, lock, lease.lock)
    numbers = sorted(stored.submission.identities.keys() - set(stored.submission.skipped))
    return RunResult(
        clusters=[stored.cluster],
        jobs=[] if request.is_dag else [JobResult(f"{stored.cluster}.{number}") for number in numbers],
        skipped=len(stored.submission.skipped),
        next_step=f"It runs on in the background; `roost wait {stored.cluster}` follows it.",
    )


def dry_run(
    request: RunRequest, context: Context | None, listener: RunListener, *, resuming: bool
) -> RunResult:
    """The jobs that `run` would submit; for a DAG, the count of its nodes. No pool is started."""
    request.refuse_unusable()
    earlier = resume.earlier_run(record.all_runs(context.state), request) if context and resuming else None
    return _remaining(request, context, earlier, listener, resuming=resuming)


def wait(context: Context | None, jobs: Sequence[str], listener: RunListener) -> list[RunResult]:
    """Of the runs that have these jobs. With none named: of those not yet reported, or else the last."""
    runs = [each for each in record.all_runs(context.state) if each.cluster] if context else []
    if bad := next(
        (job for job in jobs if not re.fullmatch(r"\d{1,18}(\.\d*)?", job.strip(), re.ASCII)), None
    ):
        raise UsageError(f"{bad!r} is not a job's id", "Write a cluster, such as 12, or a job, such as 12.3.")
    if not (context and runs):
        raise RoostError("there is no run to wait for here", "Start one with `roost run --detach FILE`.")
    named = [_run_with(runs, int(job.partition(".")[0])) for job in jobs]
    chosen = named or [each for each in runs if not each.was_reported] or runs[-1:]
    results = []
    for each in {each.home: each for each in chosen}.values():
        results.append(background.await_result(context, each, listener))
    for each in chosen:
        each.mark_reported()
    return results


def last_request(context: Context | None) -> RunRequest:
    """What was last run with this pool."""
    if not (runs := record.all_runs(context.state) if context else []):
        raise UsageError("nothing has been run here, so there is nothing to resume", "Name a submit file.")
    return runs[-1].request


def _run_with(runs: Sequence[StoredRun], cluster: int) -> StoredRun:
    for each in reversed(runs):
        if each.cluster == cluster:
            return each
    fix = f"The last run was {runs[-1].cluster}. For jobs from condor_submit, use condor_wait."
    raise RoostError(f"no run here has cluster {cluster}", fix)


def _generated_pool() -> Context:
    text, here = example_text("local"), Path.cwd()
    if has_macro(here):  # HTCondor would expand it in the daemons' own paths.
        elsewhere = user_state_path("roost") / digest(ascii(str(here)))
        text = f"state_dir = {json.dumps(str(elsewhere), ensure_ascii=False)}\n{text}"
    write_file(GENERATED_FILE, text)
    write_file(GENERATED_FILE.with_name(".gitignore"), "*\n")
    return Context.open(GENERATED_FILE)


def _earlier_run(
    context: Context, request: RunRequest, listener: RunListener, *, resuming: bool
) -> StoredRun | None:
    """The run that this one takes over from, once that has ended."""
    if not (resuming or request.is_dag):
        return None
    earlier = resume.earlier_run(record.all_runs(context.state), request)
    if earlier and not earlier.has_ended:
        if not (lock := earlier.lock()):
            fix = f"`roost wait {earlier.cluster}` follows it."
            raise RoostError(f"{request.name} still runs, as cluster {earlier.cluster}", fix)
        lock.close()
        if resuming:
            listener.say(f"Cluster {earlier.cluster} was left in the queue, and goes first.")
            background.await_result(context, earlier, listener)
    return earlier


def _remaining(
    request: RunRequest,
    context: Context | None,
    earlier: StoredRun | None,
    listener: RunListener,
    *,
    resuming: bool = True,
) -> RunResult:
    """What there is to submit."""
    if request.is_dag:
        return RunResult(dag=resume.dag_counts(request, earlier, resuming=resuming))
    client = Client(NO_CONFIG, route.ensure_tools(context, listener))
    with Bindings(client) as bindings:
        bindings.start()
        planned, count = submit.plan(request, client, bindings, listener, earlier)
        done = set(resume.succeeded(earlier, planned, count, bindings, listener) if earlier else ())
    known = {job.result.process: job.result for job in planned}
    # Its cluster is not known until it is submitted.
    jobs = [replace(known.get(n, JobResult("")), id=f"0.{n}") for n in range(count) if n not in done]
    return RunResult(jobs=jobs, skipped=len(done))


def _carry_out(
    context: Context,
    stored: StoredRun,
    earlier: StoredRun | None,
    listener: RunListener,
    *,
    detach: bool,
    resuming: bool,
) -> RunResult | None:
    """Submit and follow. None if the run is to go on in the background."""
    with ending.batch_for(context, stored) as batch:
        try:
            if earlier:
                ending.clear_away(context, earlier)
            _submit(context, stored, batch, listener, resuming=resuming)
            return None if detach else ending.see_through(context, stored, batch, listener)
        except BaseException as error:
            # Writing to a terminal that has just closed can fail before the hang-up's signal comes.
            if isinstance(error, OSError) and error.errno == errno.EIO and stored.cluster:
                return None
            with undisturbed():
                ending.abandon(context, stored, batch)
            raise


def _submit(
    context: Context, stored: StoredRun, batch: CondorBatch, listener: RunListener, *, resuming: bool
) -> None:
    request, note = stored.request, stored.submission
    rescue = resuming and request.is_dag and resume.rescue_file(request.path) is not None
    environment = route.tool_environment(context, batch.client)
    note.began = time.time()
    note.cluster = submit.submit(stored, batch.client, environment, listener, rescue=rescue)
    stored.save()
    supervisor.wake(context.state.root)
    listener.say(
        f"Submitted {request.name} as cluster {note.cluster}{f' on {note.queue}' if note.queue else ''}"
    )
    with contextlib.suppress(BatchUnavailable):  # Without them, a resumed run goes by the jobs' numbers.
        note.identities = batch.bindings.call(
            submission.identities, note.cluster, bool(note.queue), note.began, timeout=600
        )
        stored.save()
