"""Reads queues and faults for the page and for usage, beside the ticks and at a pace that spares daemons."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from roost.condor import activity, health, survey
from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import BatchUnavailable
from roost.model.pool_view import DaemonFault, PoolView
from roost.monitor.recorder import Recorder
from roost.poolfile import Pool

log = logging.getLogger(__name__)

_REST_FACTOR = 20
"""After a query, this many times its length passes before the next, so that it takes 5% of a schedd."""
_LONGEST_REST_S = 120
_HISTORY_EVERY_S = 10
_FAULTS_EVERY_S = 10
_LEAVE_START_S = 3
"""A pool that has just come up needs the processors for its first jobs."""
_QUERY_S = 120
_LAST_READ_S = 3


class Details(NamedTuple):
    """What people are shown beyond a tick's view."""

    jobs: activity.Activity | None = None
    faults: Sequence[DaemonFault] = ()
    troubles: tuple[tuple[str, str], ...] = ()
    """Those of the two that could not be read, each with the reason."""


def details(batch: CondorBatch, view: PoolView) -> Details:
    """Read at once, for a command that has no `Reader`."""
    found = Details()
    try:
        found = found._replace(faults=_faults(batch.client, batch.bindings))
    except BatchUnavailable as error:
        found = found._replace(troubles=(("health of daemons", str(error)),))
    try:
        # A silent schedd would be waited for a second time.
        return found if view.silent_queues else found._replace(jobs=batch.bindings.call(activity.activity))
    except BatchUnavailable as error:
        return found._replace(troubles=(*found.troubles, ("list of jobs", str(error))))


def _faults(client: Client, bindings: Bindings) -> list[DaemonFault]:
    return [*health.faults(client, bindings), *bindings.call(survey.lost_managers)]


class JobPoller:
    """A thread that reads the queues and passes what it finds to the recorder."""

    def __init__(self, client: Client, pool: Pool, recorder: Recorder) -> None:
        self._client = client
        self._pool = pool
        self._recorder = recorder
        self._cursors = dict(recorder.notes.cursors)
        self._bindings = Bindings(client)
        self._ticked = threading.Event()
        self._closing = threading.Event()
        self._given_up = False
        self._thread = threading.Thread(target=self._run, name="reader", daemon=True)
        self._thread.start()

    def follow(self, pool: Pool) -> None:
        """Call it after each tick."""
        self._pool = pool
        self._ticked.set()

    def close(self) -> None:
        """Counts the jobs that have just ended, unless that would hold up the exit."""
        self._closing.set()
        self._ticked.set()
        self._thread.join(_LAST_READ_S)
        self._given_up = True
        self._bindings.close()

    def _run(self) -> None:
        faults_due = activity_due = history_due = 0.0
        self._closing.wait(_LEAVE_START_S)
        while self._ticked.wait() and not self._closing.is_set():
            self._ticked.clear()
            try:
                if time.monotonic() >= faults_due:
                    faults_due = _next(self._read_faults(), _FAULTS_EVERY_S)
                if time.monotonic() >= activity_due:
                    activity_due = _next(self._read_activity(), 0)
                if time.monotonic() >= history_due:
                    history_due = _next(self._read_history(), _HISTORY_EVERY_S)
            except BatchUnavailable:
                self._recorder.take_activity(None)  # The tick says what is wrong.
            except Exception:
                log.exception("the queues could not be read for the page")
                self._closing.wait(_LONGEST_REST_S)
        if not self._given_up:
            with contextlib.suppress(BatchUnavailable):
                self._read_history()

    def _read_faults(self) -> float:
        self._bindings.call(activity.load)
        started = time.monotonic()
        self._recorder.take_faults(_faults(self._client, self._bindings))
        return time.monotonic() - started

    def _read_activity(self) -> float:
        self._bindings.retire_if_worn()
        self._bindings.call(activity.load)
        started = time.monotonic()
        self._recorder.take_activity(self._bindings.call(activity.activity, True, timeout=_QUERY_S))
        return time.monotonic() - started

    def _read_history(self) -> float:
        started, began = time.monotonic(), self._recorder.notes.began
        jobs, moved, gaps = self._bindings.call(activity.finished, self._cursors, began, timeout=_QUERY_S)
        if moved and self._recorder.take_finished(self._pool, jobs, moved, gaps):
            self._cursors.update(moved)
        return time.monotonic() - started


def _next(took_s: float, least_s: float) -> float:
    return time.monotonic() + max(least_s, min(_LONGEST_REST_S, _REST_FACTOR * took_s))
