"""Keeps a controller running on this machine, where there is no service manager to do it."""

import contextlib
import logging
import logging.handlers
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

ENDED = "The controller ended with status"
STATE_DIR_VARIABLE = "ROOST_STATE_DIR"
"""Set where a controller runs: it fixes the state's place, whatever happens to the pool file."""
_LOG_BYTES = 5_000_000
_LONGEST_PAUSE_S = 30
_STOP_WITHIN_S = 30


def pid_file(directory: Path, name: str) -> Path:
    return directory / f"{name}.pid"


def announce(directory: Path, name: str, pid: int) -> None:
    """With the start time in ticks since boot, which tells this process from a later one with its id."""
    with contextlib.suppress(OSError):  # A full disk must not keep a controller from removing nodes.
        pid_file(directory, name).write_text(f"{pid} {_started(pid)}")


def find(directory: Path, name: str) -> psutil.Process | None:
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        pid, started = pid_file(directory, name).read_text().split()
        process = psutil.Process(int(pid))
        if _started(process.pid) == started and process.status() != psutil.STATUS_ZOMBIE:
            # A copy of a state directory has the original's process ids.
            own = Path(process.environ().get(STATE_DIR_VARIABLE) or directory)
            return None if pid_file(own, name).exists() and not own.samefile(directory) else process
    return None


def running(directory: Path) -> bool:
    return bool(find(directory, "supervisor") or find(directory, "controller"))


def start(pool_file: Path, log: Path, environment: Mapping[str, str]) -> bool:
    """False if there is a controller already. The caller holds the `converge` lock."""
    if running(log.parent):
        return False
    with contextlib.suppress(OSError), log.open("a") as file:
        file.write("Starting the controller.\n")
    serve = [sys.executable, "-P", "-m", "roost", "serve", "--file", str(pool_file)]
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, str(log), *serve],
        env=environment,
        cwd=log.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    announce(log.parent, "supervisor", process.pid)
    return True


def stop(directory: Path) -> None:
    from roost.engine.master import await_exit

    # The supervisor first, or it would start another.
    for name in ("supervisor", "controller"):
        if process := find(directory, name):
            with contextlib.suppress(psutil.NoSuchProcess):
                children = process.children()
                process.terminate()
                if await_exit([process], _STOP_WITHIN_S):
                    for stubborn in (process, *children):
                        stubborn.kill()
                    await_exit([process, *children], _STOP_WITHIN_S)
        pid_file(directory, name).unlink(missing_ok=True)


def wake(directory: Path) -> None:
    """Have the controller look now."""
    with contextlib.suppress(psutil.Error):
        if process := find(directory, "controller"):
            process.send_signal(signal.SIGUSR1)


def _started(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


def _supervise(log_file: str, command: list[str]) -> None:
    logging.raiseExceptions = False
    handler = logging.handlers.RotatingFileHandler(log_file, maxBytes=_LOG_BYTES, backupCount=2, delay=True)
    logging.basicConfig(handlers=[handler], format="%(message)s", level=logging.INFO)
    stopping = threading.Event()
    current: list[subprocess.Popen[str]] = []

    def pass_on(*_: object) -> None:
        stopping.set()
        for process in current:
            process.terminate()

    def log(line: str) -> None:
        with contextlib.suppress(OSError):
            logging.info("%s", line)

    signal.signal(signal.SIGTERM, pass_on)
    pause_s = 0.5
    # With its state directory gone, the pool is gone too.
    while not stopping.is_set() and Path(log_file).parent.exists():
        began = time.monotonic()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as child:
            current[:] = [child]
            if stopping.is_set():
                child.terminate()
            for line in child.stdout or ():
                log(line.rstrip())
        if not stopping.is_set():
            pause_s = (
                0.5 if time.monotonic() - began > _LONGEST_PAUSE_S else min(pause_s * 2, _LONGEST_PAUSE_S)
            )
            log(f"{ENDED} {child.returncode}; starting another in {pause_s:g} s.")
            stopping.wait(pause_s)


if __name__ == "__main__":
    os.umask(0o077)
    _supervise(sys.argv[1], sys.argv[2:])
