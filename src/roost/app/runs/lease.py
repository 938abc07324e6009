"""Keeps a local pool up while runs need it. The last run to end stops what the first started."""

import contextlib
import fcntl
import signal
import threading
from collections.abc import Iterator
from typing import Self

from roost.app import down, this_machine, up
from roost.app.context import Context
from roost.condor import progress
from roost.controller import supervisor
from roost.errors import RoostError
from roost.places.listener import SILENT, Listener
from roost.places.place import UpRequest
from roost.this_machine import local_pool
from roost.units import counted


class LocalPoolLease:
    """One holder's claim on a pool. Use it in a `with`. A pool that is elsewhere is left as it is."""

    def __init__(
        self, context: Context, listener: Listener = SILENT, *, own_controller: bool = False
    ) -> None:
        self._context = context
        self._listener = listener
        self.own_controller = own_controller
        """Whether the pool was up with no controller, so that the one it now has goes with the lease."""

    def __enter__(self) -> Self:
        context, state = self._context, self._context.state
        this_machine.refuse_to_start(context.pool, state, context.file)
        if context.pool.local or context.pool.htcondor.collectors:
            state.create()
        else:  # A pool that was deployed from elsewhere has its id already.
            state.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.lock = (state.root / "runs.lock").open("w")
        fcntl.flock(self.lock, fcntl.LOCK_SH)
        try:
            if context.pool.local:
                self._bring_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        """Once `lock` has been passed to another process and closed, the pool is that one's to stop."""
        if self.lock.closed:
            return
        with self.lock, undisturbed(), contextlib.suppress(BlockingIOError):
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if this_machine.is_borrowed(self._context.state):
                self._give_back()
            elif self.own_controller:
                supervisor.stop(self._context.state.root)

    def _bring_up(self) -> None:
        state = self._context.state
        was_up, had_controller = local_pool.is_up(state), supervisor.running(state.root)
        self.own_controller |= was_up and not had_controller
        if not was_up:
            this_machine.mark_borrowed(state)
        if not (was_up and had_controller) or this_machine.is_borrowed(state):
            up.bring_up(self._context, UpRequest(allow_undersized=True, for_run=True), self._listener)

    def _give_back(self) -> None:
        context, others = self._context, None
        with contextlib.suppress(RoostError), context.batch() as batch:
            others = batch.bindings.call(progress.settle)
        if others:
            self._listener.say(
                f"The pool stays up for {counted(others, 'other job')}; `roost down` stops it."
            )
        elif this_machine.is_running(context.state):
            # With no word from the schedd, a job that runs may be someone else's.
            down.take_down(context, self._listener, force=others is not None)
            self._listener.say("Stopped the pool.")
        this_machine.keep_up(context.state)


def stop_if_abandoned(context: Context) -> None:
    """For a holder that was killed: stop a pool that was up for it alone. Its queue is kept."""
    if this_machine.is_borrowed(context.state):
        with (context.state.root / "runs.lock").open("w") as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            down.take_down(context, force=True)
            this_machine.keep_up(context.state)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """An impatient second Ctrl-C must not leave daemons behind."""
    hears_signals = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if hears_signals else ()
    before = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
