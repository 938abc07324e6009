"""The one table of the kinds of provider, and the pool file as read with all of their tables."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from roost.poolfile import Pool, loader
from roost.poolfile.pool import pool_model
from roost.state import StateDir

if TYPE_CHECKING:
    from roost.providers.driver import Driver

KINDS = {
    "local": "roost.providers.local",
    "gce": "roost.providers.gce",
    "slurm": "roost.providers.slurm",
}
"""By `type` in the pool file: a package whose module `spec` has `SPEC`, and whose `driver` has `DRIVER`."""


def model() -> type[Pool]:
    return pool_model(*((kind, importlib.import_module(f"{home}.spec").SPEC) for kind, home in KINDS.items()))


def load(path: Path) -> Pool:
    """Read and check a pool file. Raises `PoolFileError`."""
    return parse(loader.read(path), path)


def parse(text: str, path: Path) -> Pool:
    """Check a pool file's text. `path` names it in messages and anchors its relative paths."""
    return loader.parse(text, path, model())


def drivers(pool: Pool, state: StateDir) -> dict[str, "Driver"]:
    """One for each kind that the pool file names, by the kind's name. No other kind's driver is imported."""
    named = dict.fromkeys(table.type for table in pool.providers.values())
    return {kind: importlib.import_module(f"{KINDS[kind]}.driver").DRIVER(pool, state) for kind in named}
