"""Which HTCondor to use: the one named, the one installed, or a private copy."""

import os
import shutil
from pathlib import Path

import platformdirs
from filelock import FileLock

from roost.engine.fetch import Progress, fetch
from roost.engine.install import INSTALL_ADVICE, Engine, in_series, version_key
from roost.errors import RoostError

_PRIVATE = "private copy"
# Marks a copy that was fetched for one series while a newer one was on offer.
_SUPERSEDED = "superseded"


def cache_dir() -> Path:
    return platformdirs.user_cache_path("roost") / "engines"


def find(series: str | None = None) -> Engine | None:
    """The HTCondor of that series that is here already, if any."""
    if named := os.environ.get("ROOST_HTCONDOR"):
        engine = Engine.at(Path(named), "ROOST_HTCONDOR")
        if not in_series(engine.version, series):
            raise RoostError(
                f"ROOST_HTCONDOR names HTCondor {engine.version}, but series {series} is wanted",
                "Unset ROOST_HTCONDOR, or change `series`.",
            )
        return engine
    if prefix := _installed():
        engine = Engine.at(prefix, "installed")
        if in_series(engine.version, series):
            return engine
    copies = {path.name.removeprefix("condor-"): path for path in cache_dir().glob("condor-*")}
    for version in sorted(copies, key=version_key, reverse=True):
        if in_series(version, series) and (series or not (copies[version] / _SUPERSEDED).exists()):
            return Engine.at(copies[version], _PRIVATE)
    return None


def require(series: str | None = None) -> Engine:
    """As `find`, for a pool that should have one by now."""
    if found := find(series):
        return found
    raise RoostError("this machine has no HTCondor for the pool", "Run `roost up`, which fetches one.")


def ensure(series: str | None = None, progress: Progress = lambda step, done: None) -> Engine:
    """As `find`, but fetches a private copy when there is none."""
    if engine := find(series):
        return engine
    cache = cache_dir()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        if (cache / "partial").exists():
            progress("Waiting for any other download of HTCondor", 0.0)
        with FileLock(cache / "lock"):
            if engine := find(series):
                return engine
            # Under the lock, whatever is here was left by an interrupted download.
            work = cache / "partial"
            shutil.rmtree(work, ignore_errors=True)
            try:
                tree, home, newest = fetch(series, work, cache, progress)
                if not home.exists():
                    (tree / _SUPERSEDED).touch()
                    tree.rename(home)
                if newest:
                    (home / _SUPERSEDED).unlink(missing_ok=True)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        fix = f"It needs 500 MB there; XDG_CACHE_HOME moves the cache. Or: {INSTALL_ADVICE}"
        raise RoostError(f"cannot keep a copy of HTCondor in {cache}: {error.strerror}", fix) from None
    return Engine.at(home, _PRIVATE)


def _installed() -> Path | None:
    # An ordinary user's PATH often has bin and not sbin.
    for program in ("condor_master", "condor_version"):
        if found := shutil.which(program):
            prefix = Path(found).resolve().parent.parent
            if (prefix / "sbin/condor_master").is_file():
                return prefix
    return None
