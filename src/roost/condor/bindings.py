"""Runs functions that use HTCondor's bindings in a child process.

The bindings block with the GIL held, some of them for ever, so only a process can be given a deadline.
"""

import ctypes
import gc
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from roost.condor.client import Client
from roost.condor.library import htcondor
from roost.errors import BatchUnavailable, RoostError

T = TypeVar("T")

WORN_AFTER_CALLS = 300


class Bindings:
    """A child process that has HTCondor's Python bindings loaded, and runs functions for us."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._turn = threading.Lock()
        self._calls = 0

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float = 30) -> T:
        """`function` must stand at the top level of a module, and its values must be picklable.

        A `RoostError` that it raises is passed on. Any other failure is `BatchUnavailable`.
        """
        with self._turn:
            try:
                line = self.start()
                self._calls += 1
                line.send((function, arguments))
                if not line.poll(timeout):
                    raise BatchUnavailable(f"HTCondor had no answer within {timeout:g} s")
                result: T
                error, result = line.recv()
            except BaseException as trouble:
                # A late answer must never be taken for the next call's.
                self.close()
                if isinstance(trouble, EOFError | OSError):
                    raise BatchUnavailable(
                        "HTCondor's bindings stopped without an answer",
                        "`condor_config_val -summary` shows whether the configuration can be read.",
                    ) from None
                raise
        if error:
            raise error
        return result

    def start(self) -> Connection:
        """Start the child ahead of the first call, so that it loads while we do other things."""
        if self._child and self._child[0].poll() is not None:
            self.close()
        if self._child is None:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [*self._client.wrapper, sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    env=self._client.environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    process_group=0,
                )
            self._child, self._calls = (process, ours), 0
        return self._child[1]

    def retire_if_worn(self) -> None:
        """For callers that run for months, and keep nothing in the child.

        The bindings never free the attribute names that a query asks for: some kilobytes a tick.
        """
        with self._turn:
            if self._calls >= WORN_AFTER_CALLS:
                self.close()

    def close(self) -> None:
        if self._child:
            process, line = self._child
            self._child = None
            line.close()
            process.kill()
            process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Exception | None, Any]:
    try:
        return None, function(*arguments)
    except RoostError as error:
        return error, None
    except (htcondor.HTCondorException, OSError) as error:
        return BatchUnavailable(" ".join(str(error).split())), None
    except Exception as error:
        # Ads are anyone's input. One that we cannot read must not end a controller that has machines.
        unreadable = BatchUnavailable(f"HTCondor's answer cannot be read: {type(error).__name__}: {error}")
        unreadable.add_note(traceback.format_exc())
        return unreadable, None


def _serve(line: Connection) -> None:
    # This process is in the background of any terminal, and must not be stopped for writing to it.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    warnings.simplefilter("ignore")  # The bindings warn when a machine has no HTCondor configuration.
    htcondor.version()
    # The C library would keep what the largest answer ever took.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", int)
    try:
        while True:
            call = line.recv()
            # A look at a large pool makes objects by the hundred thousand; collecting meanwhile frees none.
            gc.disable()
            line.send(_answer(*call))
            gc.enable()
            trim(0)
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
