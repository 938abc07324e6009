"""Following one run until it has ended, or cannot go on."""

import contextlib
import time

from roost.app import why
from roost.app.context import Context
from roost.app.runs.record import StoredRun
from roost.app.runs.result import Headway, RunListener
from roost.app.runs.stall import REFUSED_S, UNEXPLAINED_S, StallJudge
from roost.app.runs.tally import JobTally
from roost.condor import progress
from roost.condor.batch import CondorBatch
from roost.condor.progress import Queued
from roost.doctor.why.jobs import Inquirer
from roost.errors import BatchUnavailable, RoostError
from roost.model.job_result import DagCounts
from roost.this_machine import local_pool
from roost.this_machine.node import all_nodes
from roost.units import format_mib

POLL_S = 0.1
_LOCAL_QUERY_EVERY_S, _REMOTE_QUERY_EVERY_S = 1, 2
_REST_FACTOR = 20
"""After a query, this many times its length passes before the next, which spares a busy schedd."""
_LONGEST_REST_S = 10
EXPLAIN_AFTER_S = 60


class OutputTail:
    """Passes on what is added to some of a run's streams."""

    def __init__(self, run: StoredRun, listener: RunListener) -> None:
        self._run = run
        self._listener = listener
        self._places = dict.fromkeys(("stdout", "stderr") if run.request.command else (), 0)

    def pass_on(self) -> None:
        for name, place in self._places.items():
            with contextlib.suppress(FileNotFoundError), self._run.stream(name).open("rb") as file:
                # A job that starts again empties the file.
                file.seek(place if place <= self._run.stream(name).stat().st_size else 0)
                while data := file.read(2**16):
                    self._listener.output(name, data)
                self._places[name] = file.tell()


class RunFollower:
    """The logs are read often, which costs the schedd nothing; the queue is asked now and then."""

    def __init__(self, context: Context, run: StoredRun, batch: CondorBatch, listener: RunListener) -> None:
        self._context = context
        self._run = run
        self._call = batch.bindings.call
        self._inquirer = Inquirer(batch.bindings)
        self._listener = listener
        # A pool elsewhere may yet start a node, so its jobs are never given up on.
        self._judge = StallJudge(context, batch, listener) if context.pool.local else None
        self.tally = JobTally(run, batch.bindings)
        self.dag: DagCounts | None = None
        self.why = ""
        """Why the jobs that are left cannot run."""
        self._progressed = self._answered = time.monotonic()
        self._query_due = 0.0
        self._first_start: float | None = None
        self._priced: set[str] = set()
        self._explained = self._warned = False

    def follow(self) -> bool:
        """False if the listener has left before the end."""
        tail = OutputTail(self._run, self._listener)
        while not self._step():
            tail.pass_on()
            if self._listener.leaving.is_set():
                return False
            time.sleep(POLL_S)
        tail.pass_on()
        return True

    def _step(self) -> bool:
        try:
            if self.tally.read_logs():
                self._note_progress()
            self._warn_of_memory()
            self._note_offerings()
            if time.monotonic() < self._query_due and not (self.tally.jobs and self._all_seen_ended()):
                return False
            return self._ask_queue()
        except BatchUnavailable:
            # The master restarts a schedd that dies, and the jobs carry on. So do those of a pool elsewhere.
            silent_s, state = time.monotonic() - self._answered, self._context.state
            if self._judge and (silent_s > UNEXPLAINED_S or not local_pool.is_up(state)):
                raise
            if silent_s > EXPLAIN_AFTER_S and not self._explained:
                self._listener.say("Waiting: the submit host does not answer")
                self._explained = True
            self._query_due = time.monotonic() + _REMOTE_QUERY_EVERY_S
            return False

    def _all_seen_ended(self) -> bool:
        return not self.tally.unended and not self._run.submission.queue

    def _ask_queue(self) -> bool:
        began, spooled = time.monotonic(), bool(self._run.submission.queue)
        if self._run.submission.skipped:
            self._call(progress.pass_over, self._run.cluster)
        queued = self._call(progress.queued, self._run.cluster)
        self._answered = now = time.monotonic()
        rest_s = max(_REMOTE_QUERY_EVERY_S if spooled else _LOCAL_QUERY_EVERY_S, _REST_FACTOR * (now - began))
        self._query_due = now + min(rest_s, _LONGEST_REST_S)
        # After the query, so that no job which has left the queue is missed.
        if (self.tally.fetch() if spooled else self.tally.read_logs()) or queued.running:
            self._note_progress()
        if self._run.request.is_dag:
            self.dag = self._call(progress.dag_nodes, self._run.cluster) or self.dag
        self._listener.headway(self._headway(queued))
        if over := self._is_over(queued):
            self._note_offerings()
            if spooled:
                self.tally.read_queue()
        return over

    def _is_over(self, queued: Queued) -> bool:
        stalled_s = time.monotonic() - self._progressed
        if queued.running:
            return False
        if queued.waiting:
            self.why = self._judge.why_stuck(queued) if self._judge else ""
            if stalled_s > EXPLAIN_AFTER_S and not (self._explained or self.why):
                self._explain()
            return bool(self.why)
        if not queued.steering:
            return True
        # A DAGMan that has got some jobs done is worth a second start, which resumes from its log.
        if self._call(progress.dagman_crashes, queued.only) > (
            len(self.tally.jobs) > len(self.tally.unended)
        ):
            self.why = "DAGMan has crashed; the end of its .dagman.out file says why"
            return True
        return queued.held > 0 and stalled_s > REFUSED_S

    def _note_progress(self) -> None:
        self._progressed = time.monotonic()
        self._first_start = self._first_start or self._progressed
        if self._judge:
            self._judge.note_progress()

    def _note_offerings(self) -> None:
        """While the nodes are there to say what they are."""
        if self.tally.hosts - self._priced:
            self._priced |= self.tally.hosts
            self._run.submission.offerings |= self._call(progress.offerings_of_nodes)
            self._run.save()

    def _headway(self, queued: Queued) -> Headway:
        done = len(self.tally.jobs) - len(self.tally.unended)
        done -= len(self.tally.dagmen() - self.tally.unended)
        ahead = self.dag.to_do if self.dag else queued.waiting + queued.running
        busy_s = time.monotonic() - (self._first_start or time.monotonic())
        pool = self._context.pool
        all_here = pool.local and all(map(pool.is_local, pool.elastic_groups))
        nodes = sum(node.elastic for node in all_nodes(self._context.state)) if all_here else None
        return Headway(
            *(queued.waiting, queued.running, done, queued.held, nodes, self.dag),
            seconds=time.time() - self._run.submission.began,
            left_s=time_left_s(busy_s, done, queued.running, ahead),
        )

    def _warn_of_memory(self) -> None:
        """Once, and at once: such a job can bring the machine to a halt."""
        if (job := self.tally.overuser) and job.id in self.tally.unended and not self._warned:
            used, asked = (format_mib(mib or 0) for mib in (job.peak_memory_mib, job.request_memory_mib))
            self._listener.say(f"warning: job {job.id} is using {used} of memory, and was given {asked}")
            self._warned = True

    def _explain(self) -> None:
        """Tell the user what `why` finds, unless they have been given a reason for the wait already."""
        self._explained = True
        jobs = [str(self._run.cluster)]
        with contextlib.suppress(RoostError):
            if not self._judge:
                self._listener.found(self._inquirer.about(jobs))
            elif not self._judge.has_given_reason:
                self._listener.found(why.explain(self._context, jobs))


def time_left_s(busy_s: float, done: int, running: int, unended: int) -> float | None:
    """At the pace so far. A running job is taken to be half done."""
    if not (done and unended and busy_s >= 1):
        return None
    under_way = min(running, unended) / 2
    return busy_s * (unended - under_way) / (done + under_way)
