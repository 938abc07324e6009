"""Jobs that never do any work, mixed into a simulated pool's queue."""

from dataclasses import replace

from roost.model.false_starts import FalseStarts
from roost.model.pool_view import Shape
from roost.model.resources import Resources

KINDS = ("never taken", "matches for a moment", "waits for a moment", "fails at once")
REQUEST = Resources(1, 2000)


class FruitlessBatch:
    """Adds 16 such jobs to what a `Batch` reports. They have the user and the size of healthy jobs."""

    def __init__(self, batch, condor, clock, kind, first_rest_s):
        self._batch, self._condor, self._clock = batch, condor, clock
        self._kind, self._first_rest_s = kind, first_rest_s
        self._starts, self._last = 0, 0.0

    def __getattr__(self, name):
        return getattr(self._batch, name)

    def observe(self, offerings):
        view, now = self._batch.observe(offerings), self._clock.now
        moment = now % 600 < 10
        if self._kind == "waits for a moment" and not moment:
            return view
        fits = {each.key: REQUEST for each in offerings if moment or self._kind != "matches for a moment"}
        shape = Shape("a", 16, REQUEST, fits, needs="odd", false_starts=self._fail(now))
        return replace(view, queues=tuple(replace(q, shapes=(*q.shapes, shape)) for q in view.queues))

    def _fail(self, now):
        if self._kind != "fails at once":
            return None
        past = FalseStarts.of(self._starts, 0, self._starts, self._last)
        nodes = [n for n in self._condor.nodes.values() if n.free.holds(REQUEST) and not n.drain_reason]
        if nodes and not (past and now < past.rests_until(self._first_rest_s)):
            self._starts, self._last = self._starts + 1, now
            nodes[0].jobs_started, nodes[0].ad = nodes[0].jobs_started + 1, None
        return past
