"""A small process that stops a pool if the interpreter which started that pool is killed."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_LOOK_EVERY_S = 0.2


@contextlib.contextmanager
def guarding(path: Path) -> Iterator[None]:
    """`path` is a temporary pool's directory, or else a pool file."""
    guard = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(path)],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        guard.kill()
        guard.wait()


def _stop_after(owner: int, path: Path) -> None:
    # Not by a pipe, which the owner's forked children would keep open.
    while os.getppid() == owner:
        time.sleep(_LOOK_EVERY_S)
    from roost.app import temporary_pool
    from roost.app.context import Context
    from roost.app.runs import lease

    if path.is_dir():
        temporary_pool.remove(path)
    else:
        lease.stop_if_abandoned(Context.open(path, or_applied=True))


if __name__ == "__main__":
    _stop_after(int(sys.argv[1]), Path(sys.argv[2]))
