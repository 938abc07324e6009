"""Runs APEL's own sender, SSM, and finds out whether it sent everything."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from dirq.QueueSimple import QueueSimple

from roost.errors import RoostError
from roost.units import counted

# Less than another run waits for the ledger. What is left goes with the next run.
LONGEST_S = 540
_ADVICE = "The messages are kept. See SSM's log, and its settings in /etc/apel/sender.cfg."


def waiting(outgoing: Path) -> int:
    return int(QueueSimple(str(outgoing)).count()) if outgoing.is_dir() else 0


def send(command: Sequence[str], outgoing: Path, longest_s: float = LONGEST_S) -> int:
    """The number of messages sent. Raises `RoostError` if any is left. The caller holds the ledger."""
    queue = QueueSimple(str(outgoing))
    # SSM leaves the message that it failed on locked, and next time skips it. A month's older totals
    # would then arrive after the newer ones, and replace them.
    for name in queue:
        queue.unlock(name, permissive=True)
    before = waiting(outgoing)
    _run(command, longest_s)
    if left := waiting(outgoing):
        problem = f"{command[0]} reported no fault, but left {counted(left, 'message')} in {outgoing}"
        raise RoostError(problem, f"Its settings need `path: {outgoing}` and `path_type: dirq`.")
    return before


def _run(command: Sequence[str], longest_s: float) -> None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            timeout=longest_s, text=True, errors="replace",
        )  # fmt: skip
    except OSError as error:
        fix = "Install APEL's SSM on this host, or name its program in grid.apel.sender. Messages are kept."
        raise RoostError(f"cannot run {command[0]}: {error.strerror}", fix) from None
    except subprocess.TimeoutExpired:
        raise RoostError(f"{command[0]} was stopped after {longest_s:.0f} s", _ADVICE) from None
    if done.returncode:
        raise RoostError(f"{command[0]} exited with {done.returncode}{_cause(done.stdout)}", _ADVICE)


def _cause(output: str) -> str:
    """SSM logs its error, or a traceback, among lines that only tell of its starting and stopping."""
    lines = [line for line in output.splitlines() if line.strip() and " - INFO - " not in line]
    telling = [line for line in lines if "See log file" not in line] or lines
    return f": {telling[-1].rpartition(' - ERROR - ')[2].strip()}" if telling else ""
