"""Finding Apptainer when a pool comes up, so that every later command sees the same answer."""

import shutil
from pathlib import Path

from roost.render import local_jobs
from roost.state import StateDir, write_file


def launcher(state: StateDir) -> Path | None:
    """The script through which nodes run it, if the last `up` found it."""
    return _script(state) if _script(state).exists() else None


def look_for(state: StateDir) -> None:
    if found := shutil.which("apptainer") or shutil.which("singularity"):
        write_file(_script(state), local_jobs.launcher(Path(found).resolve()), 0o700)
    else:
        _script(state).unlink(missing_ok=True)


def _script(state: StateDir) -> Path:
    return state.root / "apptainer"
