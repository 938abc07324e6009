"""From the jobs of a run that is over to its result: the verdict, the causes, the cost, better requests."""

import contextlib
import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from roost.app.context import Context
from roost.app.job_costs import JobPricer
from roost.app.runs.record import StoredRun
from roost.app.runs.result import RunResult, status_of_command, total_cost
from roost.app.runs.tally import JobTally
from roost.condor.bindings import Bindings
from roost.doctor.why.jobs import Inquirer
from roost.errors import RoostError
from roost.model.finding import Finding, Severity
from roost.model.job_result import DagCounts, JobResult, JobState

_HEADROOM = 1.25
_MEMORY_STEP_MIB = 64
_TELLING_S = 10
"""Use is sampled, so what a shorter job shows is only a lower bound."""
_FOR_A_QUEUED_JOB = re.compile(r"condor_(release|qedit|rm)\b")


def result_of(
    context: Context, run: StoredRun, tally: JobTally, dag: DagCounts | None, why: str
) -> RunResult:
    pricer, dagmen = JobPricer(context, run.submission.offerings), tally.dagmen()
    every = [pricer.priced(job) for job in tally.jobs.values() if job.id not in dagmen]
    jobs = sorted(every, key=lambda job: (job.cluster, job.process))
    ok = not why and {job.state for job in jobs} == {JobState.SUCCEEDED}
    if run.request.is_dag:
        dagman = tally.jobs.get(f"{run.cluster}.0")
        ok = dagman is not None and dagman.state is JobState.SUCCEEDED
        jobs = _last_attempts(jobs, tally, forgiven=ok)
        if dagman and dagman.fault and not (why or any(job.fault for job in jobs)):
            why = f"DAGMan {dagman.fault}"
    return RunResult(
        clusters=[run.cluster],
        jobs=jobs,
        cost=total_cost([job.cost for job in every]) if context.pool.groups else None,
        exit_status=0 if ok else status_of_command(jobs if run.request.command else ()),
        wall_s=round(time.time() - run.submission.began, 1),
        skipped=len(run.submission.skipped),
        dag=dag,
        why=why or None,
        # A DAG's nodes have submit files of their own.
        suggested_requests={} if run.request.is_dag else suggested_requests(jobs),
        next_step=None if ok or run.request.command else f"`{run.request.to_resume()}` runs what is left.",
    )


def _last_attempts(jobs: Sequence[JobResult], tally: JobTally, *, forgiven: bool) -> list[JobResult]:
    """DAGMan's verdict counts: in a DAG that succeeded, a job that failed was let pass by a script."""
    last = {(tally.dag_of[job.id], job.dag_node): job.cluster for job in jobs}
    kept = [job for job in jobs if last[tally.dag_of[job.id], job.dag_node] == job.cluster]
    return [replace(job, state=JobState.SUCCEEDED) for job in kept] if forgiven else kept


def causes(context: Context, run: StoredRun, bindings: Bindings, *, jobs_stay: bool) -> list[Finding]:
    """Ask while the pool is still there, and before the jobs are removed."""
    from roost.app.why import explain

    found: list[Finding] = []
    subjects = [str(run.cluster)]
    with contextlib.suppress(RoostError):
        found = explain(context, subjects) if context.pool.local else Inquirer(bindings).about(subjects)
    faults = [each for each in found if each.severity is not Severity.NOTE]
    return faults if jobs_stay else [for_removed_jobs(each) for each in faults]


def for_removed_jobs(finding: Finding) -> Finding:
    """Without the advice that holds only while the jobs are in the queue."""
    clauses = re.split(r"(?<=[.;]) +|,? +(?=then `)", finding.fix)
    kept = " ".join(each for each in clauses if not _FOR_A_QUEUED_JOB.search(each)).rstrip(".; ")
    return replace(finding, fix=f"{kept}." if kept else "Run it again.")


def suggested_requests(jobs: Sequence[JobResult]) -> dict[str, str]:
    """Only those that are well off what the jobs asked for."""
    found = {}
    measured = [job for job in jobs if job.peak_memory_mib and job.request_memory_mib]
    # A job that failed may have stopped short of its peak.
    telling = [job for job in jobs if job.wall_s >= _TELLING_S and job.state is JobState.SUCCEEDED]
    if measured:
        peak = max(job.peak_memory_mib or 0 for job in measured)
        asked = max(job.request_memory_mib or 0 for job in measured)
        fitting = math.ceil(peak * _HEADROOM / _MEMORY_STEP_MIB) * _MEMORY_STEP_MIB
        if any(job.overused_memory for job in measured) or (telling and 2 * fitting <= asked):
            found["request_memory"] = f"{fitting}MB"
    if cores := [job.cpu_s / job.wall_s for job in telling if job.cpu_s is not None]:
        fitting = max(1, round(max(cores)))
        asked = max(job.request_cpus or 1 for job in telling)
        if fitting > asked or 2 * fitting <= asked:
            found["request_cpus"] = str(fitting)
    return found
