"""Follows one submission for `roost run`: reports its progress, and knows when waiting is pointless."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from roost.app.context import Context
from roost.condor import progress
from roost.condor.batch import CondorBatch
from roost.errors import BatchUnavailable
from roost.model.plan import Cause, Plan
from roost.model.pool_view import PoolView, Shape
from roost.this_machine import local_pool
from roost.this_machine.node import all_nodes
from roost.units import counted, format_span

_POLL_S = 0.25
_PASSING = (Cause.HOLD, Cause.PATIENCE, Cause.JUST_SUBMITTED)
_JUDGE_EVERY_S = 2
_MOST_FALSE_STARTS = 5
# How long nothing at all may run before we give up, by how sure we are that nothing will.
_NO_MATCH_S, _REFUSED_S, _UNEXPLAINED_S = 3, 15, 180


class Headway(NamedTuple):
    """How far a run has got."""

    queued: progress.Queued
    done: int
    nodes: int
    seconds: float


@dataclass
class RunOutcome:
    """How the jobs of one `roost run` ended."""

    ended: dict[str, str] = field(default_factory=dict)
    """By job id, what went wrong; "" if nothing did."""
    left: int = 0
    """Jobs that are held or cannot run."""
    why: str = ""
    seconds: float = 0.0

    @property
    def failures(self) -> dict[str, str]:
        return {job: fault for job, fault in self.ended.items() if fault}

    def summary(self) -> str:
        good = len(self.ended) - len(self.failures)
        parts = [f"{counted(good, 'job')} succeeded"]
        parts += [f"{len(self.failures):,} failed"] if self.failures else []
        parts += [f"{self.left:,} did not finish"] if self.left else []
        return f"{', '.join(parts)} in {format_span(timedelta(seconds=self.seconds))}."


class Watch:
    """Polls one submission until it has ended, or cannot go on."""

    def __init__(
        self,
        context: Context,
        batch: CondorBatch,
        cluster: int,
        logs: list[Path],
        show: Callable[[Headway], None],
    ) -> None:
        self._context = context
        self._batch = batch
        self._cluster = cluster
        self._logs = logs
        self._outcome = RunOutcome()
        self._began = self._progressed = self._judged = self._answered = time.monotonic()
        self._show = show

    def follow(self) -> RunOutcome:
        while not self._step():
            time.sleep(_POLL_S)
        dagman, ended = f"{self._cluster}.0", self._outcome.ended
        if len(self._logs) > 1 and ended.get(dagman) == "":
            # DAGMan's verdict counts: a failed attempt was retried or forgiven. And it is not the user's job.
            self._outcome.ended = {job: "" for job, fault in ended.items() if not fault and job != dagman}
        self._outcome.seconds = time.monotonic() - self._began
        return self._outcome

    def _step(self) -> bool:
        outcome, now = self._outcome, time.monotonic()
        try:
            queued = self._batch.bindings.call(progress.queued, self._cluster)
            for log in self._logs:
                if ended := self._batch.bindings.call(progress.endings, log):
                    outcome.ended.update(ended)
                    self._progressed = now
            nodes = sum(node.elastic for node in all_nodes(self._context.state))
            self._show(Headway(queued, len(outcome.ended), nodes, now - self._began))
            outcome.left = queued.waiting + queued.held
            if queued.running:
                self._progressed, outcome.why = now, ""
            elif queued.waiting:
                outcome.why = self._why_stuck(queued, now)
            elif queued.steering and self._dagman_is_broken(queued):
                outcome.left += queued.steering
                outcome.why = "DAGMan has crashed; the end of its .dagman.out file says why"
                return True
        except BatchUnavailable:
            # The master restarts a schedd that dies, and the jobs carry on.
            if now - self._answered > _UNEXPLAINED_S or not local_pool.is_up(self._context.state):
                raise
            return False
        self._answered = now
        if queued.running or queued.waiting:
            return bool(outcome.why)
        return not queued.steering or (queued.held > 0 and now - self._progressed > _REFUSED_S)

    def _dagman_is_broken(self, queued: progress.Queued) -> bool:
        # One that has got some jobs done is worth a second start, which resumes from its log.
        return self._batch.bindings.call(progress.dagman_crashes, queued.only) > bool(self._outcome.ended)

    def _why_stuck(self, queued: progress.Queued, now: float) -> str:
        if queued.restarts >= _MOST_FALSE_STARTS:
            return f"it has been sent to a node {queued.restarts} times and never started"
        if now - max(self._judged, self._progressed) < _JUDGE_EVERY_S:
            return ""
        self._judged, stalled_s = now, now - self._progressed
        tick = self._context.preview(self._batch)
        view = self._batch.observe(tick.snapshot.offerings, queued.only)
        shapes = [shape for queue in view.queues for shape in queue.shapes]
        if shapes and not queued.timed and not any(shape.fits for shape in shapes):
            return shapes[0].mismatch if stalled_s >= _NO_MATCH_S else ""
        if any(shape.not_before for shape in shapes) or any(
            queue.running > queued.steering for queue in view.queues
        ):
            self._progressed = now  # Their time has not come, or others' jobs are ahead of them.
            return ""
        if not queued.timed and (refusal := _refusal(tick.plan, view, shapes)):
            return refusal if stalled_s >= _REFUSED_S else ""
        return f"nothing has run for {_UNEXPLAINED_S} s" if stalled_s >= _UNEXPLAINED_S else ""


def _refusal(plan: Plan, view: PoolView, shapes: list[Shape]) -> str:
    """The limit that keeps every one of these jobs from a node, if one does."""
    ours = [each for each in plan.shortfalls if any(each.shape.fits == shape.fits for shape in shapes)]
    lasting = [each for each in ours if each.cause not in _PASSING]
    # An idle node that is in the way will go, and that may lift the limit.
    in_flux = plan.acts or any(node.id in plan.memory.records for node in view.nodes)
    served = sum(each.jobs for each in lasting) < sum(shape.count for shape in shapes)
    return "" if in_flux or served or not lasting else lasting[0].detail
