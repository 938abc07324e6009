"""Simulated time."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator


class SimulatedClock:
    """Simulated time and its events. Call it for the time. Nothing happens but in `advance`."""

    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def __call__(self) -> float:
        return self.now

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))

    def in_turn(self, events: Iterator[tuple[float, Callable[[], object]]]) -> None:
        """Events in the order of their times. Only the next is held, and it precedes others of its time."""
        if coming := next(events, None):
            at, event = coming

            def happen() -> None:
                event()
                self.in_turn(events)

            heapq.heappush(self._events, (at, -next(self._order), happen))

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def advance(self, until: float) -> None:
        while self._events and self._events[0][0] <= until:
            self.now, _, event = heapq.heappop(self._events)
            event()
        self.now = until
