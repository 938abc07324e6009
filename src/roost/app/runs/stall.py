"""Tells the user why a run's jobs wait, and knows when waiting is pointless."""

import time
from collections.abc import Mapping

from roost.app.context import Context
from roost.app.minimum import node_faults
from roost.condor.batch import CondorBatch
from roost.condor.progress import Queued
from roost.controller.tick import Tick
from roost.model.plan import Cause, Plan
from roost.model.pool_view import PoolView, Shape
from roost.places.listener import Listener

_JUDGE_EVERY_S = 2
_MOST_FALSE_STARTS = 5
# How long nothing at all may run before we give up, by how sure we are that nothing will.
_NO_MATCH_S, REFUSED_S, UNEXPLAINED_S = 3, 15, 180
_EXPLAIN_AFTER_S = 8
_BY_CHOICE = (Cause.PATIENCE, Cause.JUST_SUBMITTED)
"""The causes for which the controller lets jobs wait on purpose."""


class StallJudge:
    """For a local pool, whose controller's view can be had here."""

    def __init__(self, context: Context, batch: CondorBatch, listener: Listener) -> None:
        self._context = context
        self._batch = batch
        self._listener = listener
        self._said: set[str] = set()
        self._patient = ""
        self._judged = self._progressed = time.monotonic()

    @property
    def has_given_reason(self) -> bool:
        return bool(self._said)

    def note_progress(self) -> None:
        self._patient, self._progressed = "", time.monotonic()

    def why_stuck(self, queued: Queued) -> str:
        """Call it while jobs wait and none runs. "" as long as there is hope."""
        now = time.monotonic()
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
        if patient := self._reason_for_patience(tick, view, shapes, queued):
            if patient == self._patient:  # Seen once, it may be that our own jobs had just started.
                self._tell(patient)
            self._patient, self._progressed = patient, now
            return ""
        faults = node_faults(self._batch, view) if stalled_s >= _EXPLAIN_AFTER_S else {}
        for trouble in (*(rest.detail for rest in tick.plan.memory.rests.values()), *faults.values()):
            self._tell(trouble)
        if stalled_s >= REFUSED_S and _only_faulty_groups_fit(tick, view, shapes, faults):
            return f"no node can start: {'; '.join(faults.values())}"
        if not queued.timed and (refusal := _refusal(tick.plan, view, shapes)):
            return refusal if stalled_s >= REFUSED_S else ""
        return f"nothing has run for {UNEXPLAINED_S} s" if stalled_s >= UNEXPLAINED_S else ""

    def _reason_for_patience(self, tick: Tick, view: PoolView, shapes: list[Shape], queued: Queued) -> str:
        if any(shape.not_before for shape in shapes):
            return "the jobs' time has not come"
        if any(queue.running > queued.steering for queue in view.queues):
            return "other jobs are ahead"
        if chosen := next((each for each in tick.plan.shortfalls if each.cause in _BY_CHOICE), None):
            return chosen.detail
        # A provider may take hours to grant a machine, and the controller gives it its own time to join.
        joined, records = {node.id for node in view.nodes}, tick.plan.memory.records
        coming = (record.group for node, record in records.items() if node not in joined)
        group = next((group for group in coming if not self._context.pool.is_local(group)), None)
        return f"a machine of group {group} is on its way" if group else ""

    def _tell(self, reason: str) -> None:
        if reason not in self._said:
            self._said.add(reason)
            self._listener.say(f"Waiting: {reason}")


def _only_faulty_groups_fit(
    tick: Tick, view: PoolView, shapes: list[Shape], faults: Mapping[str, str]
) -> bool:
    kinds = {kind for shape in shapes for kind in shape.fits}
    groups = {offering.group for offering in tick.snapshot.offerings if offering.key in kinds}
    sound_node = any(node.kind in kinds and not (node.broken or node.closed) for node in view.nodes)
    return bool(faults) and groups <= faults.keys() and not sound_node


def _refusal(plan: Plan, view: PoolView, shapes: list[Shape]) -> str:
    """The limit that keeps every one of these jobs from a node, if one does."""
    ours = [each for each in plan.shortfalls if any(each.shape.fits == shape.fits for shape in shapes)]
    lasting = [each for each in ours if each.cause is not Cause.HOLD]
    # An idle node that is in the way will go, and that may lift the limit.
    in_flux = plan.acts or any(node.id in plan.memory.records for node in view.nodes)
    served = sum(each.jobs for each in lasting) < sum(shape.count for shape in shapes)
    return "" if in_flux or served or not lasting else lasting[0].detail
