"""Puts the answer together for the jobs that were asked about."""

import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from roost.condor import inquiry, job_history, obstacles, policy_clauses
from roost.condor.adverts import Prospect
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.demand import limits_named
from roost.condor.inquiry import DONE, HELD, IDLE, REMOVED, RUNNING, JobKind, Jobs, Negotiation, PlainAd
from roost.condor.job_history import EndedJobs
from roost.condor.job_kinds import MOST_KINDS, named
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.scan import brief
from roost.doctor.why import dag, ended, held, idle, job_policy, loops, running, unmatched
from roost.doctor.why.facts import Case, Scaler, Traces
from roost.doctor.why.program import ending
from roost.doctor.why.running import NOTHING_WAITS
from roost.doctor.why.stages import JobStage, stage_of
from roost.doctor.why.traces import DaemonLogs, last_lines, traces, with_daemon_logs
from roost.errors import BatchUnavailable
from roost.model.finding import Finding, Rule, Severity
from roost.render.knob import string
from roost.units import counted

NO_SUCH_JOB = Rule("no-such-job", Severity.ERROR, "Neither the queue nor the recent history has that job.")
HISTORY_UNREAD = Rule("history-unread", Severity.NOTE, "The jobs that have ended could not be looked at.")
NO_COLLECTOR = Rule("collector-down", Severity.ERROR, "The collector does not answer, so no job is matched.")
PAUSED = Rule("factory-paused", Severity.WARNING, "The schedd has stopped making a cluster's jobs.")
MORE_KINDS = Rule("more-jobs", Severity.NOTE, "The jobs are of too many kinds to explain them all at once.")

JOB_ID = re.compile(r"(\d{1,18})(?:\.(\d{0,18}))?", re.ASCII)
QUERY_S = 20
_HISTORY_S = 10
_GLANCE_S = 5
_MOST_PLANNED = 2000
_LONG_QUEUE_S = 120


def _constraint(job_id: str) -> str:
    cluster, _, proc = job_id.partition(".")
    if proc:
        return f"(ClusterId == {int(cluster)} && ProcId == {int(proc)})"
    return f"(ClusterId == {int(cluster)} || DAGManJobId =?= {int(cluster)})"


def ask_negotiator(bindings: Bindings, limits: Sequence[str] = ()) -> Negotiation:
    try:
        return bindings.call(inquiry.negotiation, limits, timeout=QUERY_S)
    except BatchUnavailable as error:
        return Negotiation(f"it hangs ({error.message})")


def schedd_logs(bindings: Bindings, schedd: str = "") -> tuple[Path | None, Path | None]:
    """Where a schedd, by default the pool's first, has SchedLog and ShadowLog."""
    try:
        return bindings.call(obstacles.log_files, schedd, timeout=_GLANCE_S)
    except BatchUnavailable:
        return None, None


@dataclass(frozen=True)
class Inquirer:
    """Gathers the evidence on some jobs, and has each judged."""

    bindings: Bindings
    prospects: Sequence[Prospect] = ()
    scaler: Callable[[str], Scaler | None] = lambda jobs: None
    """Its plan for the jobs that meet a constraint. Asked only when a job waits for a new node."""
    client: Client | None = None
    """For the output of a job that is still on its node."""
    node_logs: Callable[[str], Path | None] = lambda node: None
    """A node's LOG directory, if it is on this machine."""
    side: UserSide = field(default_factory=UserSide)
    has_pool_file: bool = False

    def about(self, job_ids: Sequence[str]) -> list[Finding]:
        constraint = " || ".join(map(_constraint, job_ids))
        found = self._jobs(constraint, alone=len(job_ids) == 1)
        asked = job_ids[: 2 * MOST_KINDS]
        if len(asked) == 1:
            present = [bool(found.kinds or found.running or found.paused)]
        else:
            present = self.bindings.call(inquiry.queued, list(map(_constraint, asked)), timeout=QUERY_S)
        return self._judge(found, [self._past(*each) for each in zip(asked, present, strict=True)])

    def of_user(self, owner: str | None) -> list[Finding]:
        """With no owner, everyone's jobs."""
        constraint = f"Owner == {string(owner)}" if owner else "true"
        if findings := self._judge(self._jobs(constraint, alone=False), []):
            return findings
        evidence: tuple[str, ...] = ()
        with contextlib.suppress(BatchUnavailable):
            if last := self.bindings.call(job_history.latest, constraint, timeout=_GLANCE_S):
                how = "was removed" if last.number("JobStatus") == REMOVED else ending(last) or "finished"
                evidence = (
                    f"The last to end, {last.job_id}, {how}; "
                    f"`roost why {last.number('ClusterId')}` says more.",
                )
        message = f"{f'{owner} has' if owner else 'There are'} no jobs in the queue."
        return [NOTHING_WAITS(message, "Name a job, a cluster or a node to ask about it.", evidence=evidence)]

    def _jobs(self, constraint: str, *, alone: bool) -> Jobs:
        """Of running jobs, only DAGs and stalled ones are looked at, and one that is named `alone`."""
        # A schedd that hangs is given up on quickly; one that answers gets the time that a long queue takes.
        self.bindings.call(inquiry.queued, ["true"], timeout=QUERY_S)
        found = self.bindings.call(inquiry.jobs, constraint, self.prospects, timeout=_LONG_QUEUE_S)
        single = alone and found.running <= 1 and not found.kinds
        notable = "true" if single else f"({dag.IS_DAGMAN}) || ({running.MAY_HAVE_STALLED})"
        jobs = self.bindings.call(
            obstacles.running, f"({constraint}) && ({notable})", MOST_KINDS, timeout=QUERY_S
        )
        known = {kind.job.job_id for kind in found.kinds}
        kinds = [
            JobKind(job)
            for job in jobs
            if job.job_id not in known
            and (single or dag.is_dagman(job) or running.has_stalled(job, time.time()))
        ]
        # The schedd does not count what it runs itself.
        counted_too = sum(kind.job.number("JobUniverse") != 7 for kind in kinds)
        return replace(found, kinds=(*found.kinds, *kinds), running=max(0, found.running - counted_too))

    def _past(self, job_id: str, queued: bool) -> EndedJobs | Finding:
        """Those of the jobs so named that have left the queue, or why there is nothing to tell."""
        cluster, _, proc = job_id.partition(".")
        try:  # A long history takes minutes to search.
            if not proc:
                past = self.bindings.call(job_history.of_cluster, int(cluster), timeout=_HISTORY_S)
            elif not queued and (
                job := self.bindings.call(job_history.latest, _constraint(job_id), timeout=_HISTORY_S)
            ):
                past = EndedJobs((JobKind(job),))
            else:
                past = EndedJobs()
        except BatchUnavailable as error:
            if queued:
                message = f"The jobs of {job_id} that have ended were not looked at: {error.message}."
                return HISTORY_UNREAD(message, f"`condor_history {job_id}` lists them.")
            past = EndedJobs()
        if queued or past.kinds:
            return past
        message = f"There is no job {job_id} in the queue or its recent history."
        return NO_SUCH_JOB(message, "`condor_q` lists your jobs; each submit host numbers its own.")

    def _judge(self, found: Jobs, past: Sequence[EndedJobs | Finding]) -> list[Finding]:
        shared = self._shared(found)
        every = [*found.kinds, *(kind for each in past if isinstance(each, EndedJobs) for kind in each.kinds)]
        findings = [each for kind in found.kinds for each in judge(self._case(shared, kind), every)]
        findings += _remarks(found)
        for each in (each for each in past if isinstance(each, EndedJobs)):
            cases = (self._case(replace(shared, siblings=each), kind) for kind in each.kinds)
            findings += [finding for case in cases for finding in judge(case, every)]
        # What is wrong comes first, then what runs, and last what could not be found.
        absent = [each for each in past if isinstance(each, Finding)]
        return [*findings, *_running(found), *absent]

    def _shared(self, found: Jobs) -> Case:
        """What is the same for every job. Each question is asked only if some job's answer rests on it."""
        matched = [kind for kind in found.kinds if kind.fit]
        limits = sorted(
            {name for kind in matched for name in limits_named(kind.job.text("ConcurrencyLimits"))}
        )
        negotiation = ask_negotiator(self.bindings, limits) if matched else Negotiation()
        could_grow = any(room.for_sale for kind in matched if kind.fit for room in kind.fit.rooms)
        scaler = (
            self.scaler(_planned_for(matched, negotiation))
            if could_grow and not negotiation.trouble
            else None
        )
        shared = Case(
            JobKind(PlainAd({})), time.time(), Traces(), found.schedd, negotiation, scaler, side=self.side
        )
        shared = replace(shared, running_by_user=found.running_by_user, has_pool_file=self.has_pool_file)
        grouped = any(
            kind.job.text("AccountingGroup") or "quota" in kind.job.text("LastRejMatchReason")
            for kind in matched
        )
        if grouped and not negotiation.trouble:
            shared = replace(shared, quotas=self.bindings.call(obstacles.quotas, timeout=QUERY_S))
        if any(kind.job.number("JobUniverse") == unmatched.PARALLEL for kind in matched):
            dedicated = self.bindings.call(obstacles.dedicated_schedulers, timeout=QUERY_S)
            shared = replace(shared, dedicated_schedulers=dedicated)
        return shared

    def _case(self, shared: Case, kind: JobKind) -> Case:
        job, found = kind.job, traces(kind.job)
        schedd, status = job.text("GlobalJobId").partition("#")[0], job.number("JobStatus")
        if kind.fit and (policy := unmatched.POLICIES.get(int(job.number("JobUniverse")))):
            question = schedd, job.job_id, policy.replace("_", "")
            kind = replace(
                kind, fit=self.bindings.call(obstacles.fit_on_submit_host, *question, timeout=QUERY_S)
            )
        elif status == RUNNING and running.has_stalled(job, shared.now):
            found = replace(found, stdout=self._peek(job), stderr=self._peek(job, "-no-stdout", "-stderr"))
        elif status not in (DONE, REMOVED) and (
            stage_of(job) is not JobStage.MATCHED or replace(shared, kind=kind).free_nodes
        ):
            found = with_daemon_logs(found, job, DaemonLogs(*self._logs_of(schedd), self.node_logs))
        reason = job.text("RemoveReason") if status == REMOVED else job.text("HoldReason")
        if policy_text := re.search(r"expression '(.*)' evaluated to TRUE", reason):
            fired = self.bindings.call(policy_clauses.fired, policy_text[1], job, timeout=QUERY_S)
            found = replace(found, policy=tuple(brief(line, 400) for line in fired))
        return replace(shared, kind=kind, traces=found)

    @functools.cached_property
    def _logs_of(self) -> Callable[[str], tuple[Path | None, Path | None]]:
        return functools.cache(functools.partial(schedd_logs, self.bindings))

    def _peek(self, job: PlainAd, *options: str) -> tuple[str, ...]:
        with contextlib.suppress(BatchUnavailable):
            if self.client:
                return last_lines(
                    self.client.run("condor_tail", *options, job.job_id, timeout=_GLANCE_S).stdout
                )
        return ()


def _planned_for(kinds: Sequence[JobKind], negotiation: Negotiation) -> str:
    """A plan for a long queue takes seconds. What stops the pool's growth stops it for one job as for all."""
    waiting = max(sum(user.waiting for user in negotiation.users.values()), sum(kind.count for kind in kinds))
    return named(kind.job.job_id for kind in kinds) if waiting > _MOST_PLANNED else "true"


def judge(case: Case, others: Sequence[JobKind] = ()) -> list[Finding]:
    """`others` are the jobs that are explained beside it."""
    status = case.job.number("JobStatus")
    if status == HELD:
        return [job_policy.held(case) or held.held(case)]
    if dag.is_dagman(case.job) and (status != IDLE or ending(case.job)):
        return dag.overview(case, others)
    if status in (DONE, REMOVED):
        return ended.ended(case)
    loop = loops.looping(case)
    waits = idle.idle(case) if status == IDLE else [running.under_way(case)]
    return [loop, *(finding for finding in waits if finding.severity is not Severity.NOTE)] if loop else waits


def _running(found: Jobs) -> Iterator[Finding]:
    if found.running:
        verb = "is" if found.running == 1 else "are"
        yield NOTHING_WAITS(f"{counted(found.running, 'job')} {verb} running.", "Nothing is wrong there.")


def _remarks(found: Jobs) -> Iterator[Finding]:
    if found.collector_trouble:
        message = f"The jobs wait because {found.collector_trouble}."
        yield NO_COLLECTOR(message, "`roost doctor` looks for the cause.")
    for cluster in found.paused:
        reason = brief(cluster.text("JobMaterializePauseReason"), 400)
        message = f"Cluster {cluster.number('ClusterId')} makes no more jobs: {reason}."
        yield PAUSED(
            message, "If it was held, `condor_release` it; otherwise mend the file and submit again."
        )
    if found.left_out:
        message = f"{counted(found.left_out, 'more job')}, each unlike those above, were not looked at."
        yield MORE_KINDS(message, "Name one of them, as in `roost why 12.3`.")
