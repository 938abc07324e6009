"""What surrounds the ticks: being the only controller, keeping time, and the log."""

import contextlib
import logging
import os
import select
import signal
from collections.abc import Iterator

from filelock import Timeout

from roost.controller import supervisor
from roost.controller.tick import Tick
from roost.errors import RoostError
from roost.poolfile import Pool
from roost.state import StateDir
from roost.units import counted

# Someone is usually watching a local pool, and a look at one costs little.
_LOCAL_TICK_S = 2.0
log = logging.getLogger(__name__)


def interval_s(pool: Pool) -> float:
    longest = pool.tick.total_seconds()
    return min(longest, _LOCAL_TICK_S) if pool.local else longest


def pause_s(pool: Pool, tick_s: float, observing_s: float) -> float:
    """After a tick. A schedd serves nobody else while it groups a long queue, so it is given a rest."""
    return max(interval_s(pool) - tick_s, min(2 * observing_s, pool.tick.total_seconds()))


class Pace:
    """Sleeps between ticks. SIGUSR1 cuts a sleep short; SIGTERM and SIGINT end the loop after its tick."""

    def __init__(self) -> None:
        self.stopping = False
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._hear)

    def sleep(self, seconds: float) -> None:
        if select.select([self._signals], [], [], max(0.0, seconds))[0]:
            os.read(self._signals, 4096)

    def _hear(self, number: int, _: object) -> None:
        self.stopping |= number != signal.SIGUSR1


@contextlib.contextmanager
def sole_controller(state: StateDir) -> Iterator[None]:
    """The kernel holds the lock, so it goes when its holder dies."""
    lock = state.lock("controller")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        other = supervisor.find(state.root, "controller")
        raise RoostError(
            f"this pool already has a controller{f', process {other.pid}' if other else ''}",
            "`roost status` shows its page. To run one in the foreground, use `roost up --no-controller`.",
        ) from None
    try:
        supervisor.announce(state.root, "controller", os.getpid())
        yield
    finally:
        with contextlib.suppress(OSError):
            supervisor.pid_file(state.root, "controller").unlink()
        lock.release()


class TickLogger:
    """Logs every action, and each refusal when it first appears."""

    def __init__(self) -> None:
        self._standing: set[str] = set()

    def note(self, tick: Tick) -> None:
        for action in tick.actions:
            log.log(logging.WARNING if action.failure else logging.INFO, "%s", action)
        lines = {hold: f"holding: {hold}" for hold in tick.plan.holds}
        for jobs, cause, detail in tick.plan.shortfall_totals():
            lines[f"{cause} {detail}"] = f"not serving {counted(jobs, 'job')} ({cause}): {detail}"
        for key in lines.keys() - self._standing:
            log.info("%s", lines[key])
        self._standing = set(lines)
