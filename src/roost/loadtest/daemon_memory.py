"""The peak memory of HTCondor's daemons on this machine."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Self

import psutil


def sample(processes: Iterable[psutil.Process]) -> tuple[Counter[str], dict[str, float]]:
    """By daemon, how many run and the MiB that is theirs alone: resident, less mapped programs and files."""
    daemons: dict[int, tuple[str, int, int]] = {}
    for process in processes:
        with contextlib.suppress(psutil.Error), process.oneshot():
            if (name := process.name()).startswith("condor_") and process.status() != psutil.STATUS_ZOMBIE:
                memory = process.memory_info()
                daemons[process.pid] = name, process.ppid(), memory.rss - memory.shared
    counts: Counter[str] = Counter()
    mib: dict[str, float] = {}
    for name, parent, size in daemons.values():
        # A fork that answers a query shares its parent's pages, and a tool has no daemon above it.
        if name == "condor_master" or (parent in daemons and daemons[parent][0] != name):
            daemon = name.removeprefix("condor_")
            counts[daemon] += 1
            mib[daemon] = mib.get(daemon, 0) + size / 2**20
    return counts, mib


class Peaks:
    """The most processes and memory that each kind of daemon had.

    Samples in the background, for the length of a `with`.
    """

    def __init__(self, find: Callable[[], Iterable[psutil.Process]]) -> None:
        self.counts: Counter[str] = Counter()
        self.mib: dict[str, float] = {}
        self._find = find
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while True:
            began = time.thread_time()
            counts, mib = sample(self._find())
            self.counts |= counts
            self.mib |= {daemon: size for daemon, size in mib.items() if size > self.mib.get(daemon, 0)}
            # Measuring should take no more than a twentieth of a core from what is measured.
            if self._done.wait(min(5, max(0.5, 20 * (time.thread_time() - began)))):
                return
