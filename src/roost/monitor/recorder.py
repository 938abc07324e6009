"""Turns ticks into the latest picture, history and usage, in a thread that no tick waits for."""

import contextlib
import logging
import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from roost.condor.activity import Activity, Finished, HistoryGap
from roost.controller import loop
from roost.controller.tick import Seconds, Tick
from roost.errors import StateUnavailable
from roost.model.pool_view import DaemonFault
from roost.monitor import charges, decisions, picture, usage
from roost.monitor.journal import MOST_DECISIONS, MOST_REMOVALS, DamagedHistory, HistoryDatabase, Notes
from roost.monitor.picture import Picture
from roost.poolfile import Pool

log = logging.getLogger(__name__)

_SAVE_EVERY_S = 5
_BACKLOG = 8
_CLOSE_WITHIN_S = 10


@dataclass(frozen=True)
class Published:
    """All that a viewer is shown. It is never changed, only replaced."""

    picture: Picture
    seconds: Seconds
    stale_after_s: float
    taken: float
    """When the tick ended, by the steady clock."""
    history: Callable[[], dict[str, Any]]
    ticks: int
    actions: Counter[tuple[str, bool]]
    """Nodes acted on since the start, by verb and success."""

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.taken


@dataclass(frozen=True)
class Seen:
    """One tick, with the pool file that was in force, as it is handed to the recorder."""

    pool: Pool
    tick: Tick
    url: str | None = None
    troubles: Sequence[tuple[str, str]] = ()


class Recorder:
    """Keeps the picture, the history and the usage up to date.

    The `take_` methods return at once, and may be called from any thread.
    """

    def __init__(self, journal: HistoryDatabase) -> None:
        self._journal = journal
        self._work: queue.Queue[Callable[[], None] | None] = queue.Queue(_BACKLOG)
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._first = threading.Event()
        self._published: Published | None = None
        self._seen: tuple[Seen, float] | None = None
        self._activity: Activity | None = None
        self._faults: Sequence[DaemonFault] = ()
        self._failures: set[tuple[str, str]] = set()
        self._ticks = 0
        self._actions: Counter[tuple[str, bool]] = Counter()
        self._trouble: str | None = None
        self.notes = self._load()
        self._thread.start()

    def take_tick(self, seen: Seen) -> None:
        self._offer(partial(self._note_tick, seen, time.monotonic()))

    def take_activity(self, activity: Activity | None) -> None:
        self._offer(partial(self._note_activity, activity))

    def take_faults(self, faults: Sequence[DaemonFault]) -> None:
        self._offer(partial(self._note_faults, faults))

    def take_finished(
        self, pool: Pool, jobs: Sequence[Finished], cursors: dict[str, str], gaps: Sequence[HistoryGap] = ()
    ) -> bool:
        """False if there is no room for them now."""
        return self._offer(partial(self._note_finished, pool, jobs, cursors, gaps))

    def latest(self, wait_s: float = 0) -> Published | None:
        self._first.wait(wait_s)
        return self._published

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self._work.put(None, timeout=_CLOSE_WITHIN_S)
            self._thread.join(_CLOSE_WITHIN_S)

    def _offer(self, work: Callable[[], None]) -> bool:
        try:
            self._work.put_nowait(work)
        except queue.Full:
            return False
        return True

    def _load(self) -> Notes:
        try:
            return self._journal.load(time.time())
        except DamagedHistory as error:
            with contextlib.suppress(StateUnavailable):
                self._journal.set_aside(error)
        except StateUnavailable as error:
            self._trouble = str(error)
        return Notes(began=time.time())

    def _run(self) -> None:
        for work in iter(self._work.get, None):
            try:
                work()
            except Exception:
                log.exception("the page could not be brought up to date")
        if self._seen:
            self._save()

    def _note_tick(self, seen: Seen, taken: float) -> None:
        now = seen.tick.snapshot.now
        if self._published:
            self._account(self._published, now)
        self._ticks += 1
        for action in seen.tick.actions:
            self._actions[action.verb, not action.failure] += len(action.nodes) or 1
        made = decisions.of_tick(seen.tick)
        # A failure that comes back on every tick would push all else off the list.
        fresh = [each for each in made if (each.summary, each.reason) not in self._failures]
        self._failures = {(each.summary, each.reason) for each in made if each.action == "failure"}
        self.notes.decisions = [*fresh, *self.notes.decisions][:MOST_DECISIONS]
        removals = [*self.notes.unsaved_removals, *decisions.removals_of(seen.tick)]
        self.notes.unsaved_removals = removals[-MOST_REMOVALS:]
        self._seen = seen, taken
        self._publish()
        if fresh or abs(now - self.notes.saved) >= _SAVE_EVERY_S:
            self._save()

    def _note_activity(self, activity: Activity | None) -> None:
        if activity != self._activity:
            self._activity = activity
            self._publish()

    def _note_faults(self, faults: Sequence[DaemonFault]) -> None:
        # The log keeps the cause after an elastic node, and its own logs, have been removed.
        for fault in sorted(set(faults).difference(self._faults)):
            log.warning("%s: %s", fault.node, fault)
        if faults != self._faults:
            self._faults = faults
            self._publish()

    def _note_finished(
        self, pool: Pool, jobs: Sequence[Finished], cursors: dict[str, str], gaps: Sequence[HistoryGap]
    ) -> None:
        self._add_usage(usage.of_jobs(pool, jobs, time.time()))
        nodes = self._published.picture.nodes if self._published else ()
        offerings = self._seen[0].tick.snapshot.offerings if self._seen else ()
        unsaved = self.notes.unsaved_charges
        for key, charge in charges.of_jobs(pool, jobs, time.time(), nodes, offerings):
            unsaved[key] = unsaved.get(key, charges.Charge()).plus(charge)
        for gap in gaps:
            log.warning("%s has dropped finished jobs from its history before they were counted", gap.queue)
        self.notes.unsaved_gaps += gaps
        self.notes.cursors = {**self.notes.cursors, **cursors}

    def _account(self, before: Published, now: float) -> None:
        """What was seen is taken to have lasted until now, but not through a long silence."""
        start = before.picture.summary["time"]
        end = min(now, start + max(60, before.stale_after_s))
        sample = before.picture.sample
        for series in self.notes.series.values():
            if sample:
                series.add(sample, end)
            series.trim(now)
        self._add_usage(usage.over_time(before.picture.rates, start, end))

    def _add_usage(self, entries: Iterable[tuple[usage.Key, usage.Amounts]]) -> None:
        unsaved = self.notes.unsaved_usage
        for key, amounts in entries:
            unsaved[key] = unsaved[key].plus(amounts) if key in unsaved else amounts

    def _publish(self) -> None:
        if self._seen is None:
            return
        seen, taken = self._seen
        troubles = [*seen.troubles, *([("stored history", self._trouble)] if self._trouble else [])]
        painted = picture.paint(
            seen.pool,
            seen.tick,
            self._activity,
            self.notes.decisions,
            url=seen.url,
            troubles=troubles,
            faults=self._faults,
        )
        series = {name: each.copy() for name, each in self.notes.series.items()}
        self._published = Published(
            picture=painted,
            seconds=seen.tick.seconds,
            stale_after_s=math.ceil(3 * max(loop.interval_s(seen.pool), sum(seen.tick.seconds)) + 5),
            taken=taken,
            history=lambda: {name: each.as_json() for name, each in series.items()},
            ticks=self._ticks,
            actions=self._actions.copy(),
        )
        self._first.set()

    def _save(self) -> None:
        assert self._seen
        try:
            self._journal.save(self.notes, self._seen[0].tick.snapshot.now)
            self._trouble = None
        except StateUnavailable as error:
            if self._trouble != str(error):
                log.warning("keeping history and usage in memory: %s", error)
            self._trouble = str(error)
