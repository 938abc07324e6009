"""A process that follows a run in the background, and stops the pool after it as `run` would."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from roost.app.context import Context
from roost.app.runs import ending, record
from roost.app.runs.follow import POLL_S, OutputTail
from roost.app.runs.lease import LocalPoolLease
from roost.app.runs.record import StoredRun
from roost.app.runs.result import Headway, RunListener, RunResult
from roost.errors import RoostError
from roost.model.finding import Finding


def start(context: Context, run: StoredRun, run_lock: IO[str], pool_lock: IO[str] | None = None) -> None:
    """The locks pass to the new process with no gap, and are closed here."""
    locks = [run_lock, *filter(None, [pool_lock])]
    numbers = [lock.fileno() for lock in locks]
    with run.stream("messages").open("a") as messages:
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(context.file), str(run.home), *map(str, numbers[1:])],
            cwd=run.request.directory if run.request.directory.is_dir() else "/",
            stdin=subprocess.DEVNULL,
            stdout=messages,
            stderr=messages,
            pass_fds=numbers,
            start_new_session=True,
        )
    for lock in locks:
        lock.close()


def await_result(context: Context, run: StoredRun, listener: RunListener) -> RunResult:
    """Returns once the follower has gone. If that was killed, as by a reboot, another is started."""
    tail, shown, restarted = OutputTail(run, listener), None, False
    with run.stream("messages").open("a+", errors="replace") as messages:
        if not run.has_ended:
            messages.seek(0)
        while True:
            lock = run.lock()
            tail.pass_on()
            for line in messages.read().splitlines():
                listener.say(line)
            if lock and not (run.has_ended or restarted):
                start(context, run, lock)
                restarted = True
            elif lock:
                lock.close()
                break
            elif (headway := run.headway()) and headway != shown:
                listener.headway(shown := headway)
            time.sleep(POLL_S)
    if (result := run.result()) is None:
        fix = "Its jobs are still in the queue. `roost wait` takes them up again."
        raise RoostError(f"cluster {run.cluster} could not be followed to its end", fix)
    return result


class _StoringListener(RunListener):
    """Leaves what it hears in the run's files, for `wait`."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__()
        self._run = run

    def say(self, line: str) -> None:
        sys.stderr.write(f"{line}\n")

    def found(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self.say(f"{finding.message} {finding.fix}")

    def headway(self, headway: Headway) -> None:
        self._run.save_headway(headway)


def _follow(file: Path, home: Path, inherited_pool_locks: Sequence[int]) -> None:
    run = record.load(home)
    assert run
    listener = _StoringListener(run)
    try:
        context = Context.open(file, or_applied=True)
        with LocalPoolLease(context, listener, own_controller=run.submission.own_controller):
            for number in inherited_pool_locks:
                os.close(number)
            with ending.batch_for(context, run) as batch:
                ending.see_through(context, run, batch, listener)
    except RoostError as error:
        listener.say(error.message)


if __name__ == "__main__":
    _follow(Path(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:])))
