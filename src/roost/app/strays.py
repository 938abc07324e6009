"""Pools that run on this machine although their state directory has been moved, deleted or disowned.

No record on disk leads to them, so they are found from the processes: a process's environment says where
its state directory was, and its working directory has followed that to where it is now.
"""

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from roost.controller import supervisor
from roost.engine import master
from roost.errors import RoostError
from roost.state import StateDir

_DAEMONS = {
    f"condor_{name}"
    for name in ("master", "collector", "negotiator", "schedd", "startd", "starter", "procd", "shared_port")
}
_SCRATCH = "_CONDOR_SCRATCH_DIR"
_HOMES = ("nodes", "gateways", "sleepers")


@dataclass(frozen=True)
class Stray:
    """The processes of one pool whose state directory is no longer where they were started."""

    started_in: Path
    now_in: Path | None
    """Where that state directory is now; None if it has been deleted."""
    leaders: tuple[psutil.Process, ...]
    """The controller, the daemons and the jobs."""
    jobs: int
    """Those whose scratch directory is no longer where they were told it is."""

    def __str__(self) -> str:
        fate = f"has moved to {self.now_in}" if self.now_in else "has been deleted"
        if self.now_in == self.started_in:
            fate = "the pool file no longer names"
        return f"a pool still runs from {self.started_in}, which {fate} (see process {self.leaders[0].pid})"

    def processes(self) -> list[psutil.Process]:
        found = set(self.leaders)
        for leader in self.leaders:
            with contextlib.suppress(psutil.NoSuchProcess):
                found.update(leader.children(recursive=True))
        return list(found)


@dataclass(frozen=True)
class _Leader:
    process: psutil.Process
    started_in: Path
    now_in: Path | None
    pool_file: Path | None
    """Only a controller knows it."""
    scratch: Path | None = None
    """A job's directory, below the state directory."""


def of(state: StateDir, file: Path) -> list[Stray]:
    """Those that were started from this state directory or this pool file, or whose state is now here."""
    leaders = list(_leaders())
    # A move to another file system is a copy and a deletion, which only the copied process ids survive.
    noted = {pid for path in state.root.glob("*/*/master.pid") for pid in _words(path)}
    ours = {
        leader.started_in
        for leader in leaders
        if state.root in (leader.started_in, leader.now_in)
        or leader.pool_file == file.resolve()
        or (leader.now_in is None and str(leader.process.pid) in noted)
        or (leader.scratch and (state.root / leader.scratch).exists())
    }
    # One that is in place elsewhere is another pool, unless its controller follows this very file.
    disowned = {leader.now_in for leader in leaders if leader.pool_file == file.resolve()} - {state.root}
    places = defaultdict(list)
    for leader in leaders:
        if leader.started_in in ours and (leader.started_in != leader.now_in or leader.now_in in disowned):
            places[leader.started_in].append(leader)
    return [
        Stray(
            started_in,
            next((each.now_in for each in found if each.now_in), None),
            tuple(each.process for each in found),
            len({each.scratch for each in found} - {None}),
        )
        for started_in, found in places.items()
    ]


def state_followed_from(file: Path) -> StateDir | None:
    """The state directory of the controller that follows this pool file, if one runs."""
    roots = (leader.now_in for leader in _leaders() if leader.pool_file == file.resolve())
    return next((StateDir(root) for root in roots if root), None)


def refuse(state: StateDir, file: Path) -> None:
    """A second pool would share the first one's paths, ports and queue."""
    if found := of(state, file):
        raise RoostError("\n".join(map(str, found)), "Put it back as it was, or stop it with `roost down`.")


def stop(strays: Sequence[Stray]) -> None:
    """Queues go before jobs do, or a job that is killed would leave its queue as finished."""
    if not strays:
        return
    leaders = [process for stray in strays for process in stray.leaders]
    master.end(
        [each.process for each in _leaders() if each.pool_file and each.process in leaders], signal.SIGTERM
    )
    doomed = [process for stray in strays for process in stray.processes()]
    master.end(master.named(leaders, "condor_master", "condor_schedd"), signal.SIGQUIT)
    master.kill(master.named(doomed, "condor_shadow", "condor_starter"))
    master.kill(doomed)


def _leaders() -> Iterator[_Leader]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if leader := _as_leader(process):
                yield leader


def _as_leader(process: psutil.Process) -> _Leader | None:
    variables = process.environ()
    if scratch := variables.get(_SCRATCH):
        return _as_job(process, Path(scratch))
    file = None
    if process.name() in _DAEMONS:
        home = Path(variables.get("CONDOR_CONFIG", "")).parent
        if home.parent.name not in _HOMES:
            return None
        root, on_record = home.parent.parent, master.Master(home).process()
    elif supervisor.STATE_DIR_VARIABLE in variables and process.cmdline()[-4:-1] == [
        "roost",
        "serve",
        "--file",
    ]:
        root, file = Path(variables[supervisor.STATE_DIR_VARIABLE]), Path(process.cmdline()[-1]).resolve()
        on_record = supervisor.find(root, "controller")
    else:
        return None
    # psutil would hide that the directory has been deleted.
    cwd = Path(f"/proc/{process.pid}/cwd").readlink()
    around = (cwd, *cwd.parents) if cwd.exists() else ()
    now_in = next((path for path in around if StateDir(path).exists), None)
    if now_in is None and on_record and StateDir(root).exists:
        now_in = root.resolve()  # Its working directory is elsewhere, as with a LOG of the user's own.
    return _Leader(process, root.resolve(), now_in, file)


def _as_job(process: psutil.Process, scratch: Path) -> _Leader | None:
    """Daemons soon crash once their paths are gone, and leave their jobs with no parent."""
    home = next((path for path in scratch.parents if path.parent.name in _HOMES), None)
    if home is None or home.exists():
        return None
    root = home.parent.parent
    return _Leader(process, root.resolve(), None, None, scratch.relative_to(root))


def _words(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes()).split()
    return []
