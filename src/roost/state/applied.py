"""The pool file as it was last applied, which stands in for one that is broken or gone."""

import os
from pathlib import Path

from roost import poolfile
from roost.poolfile.loader import parse, salvage
from roost.state.directory import DEFAULT_NAME, StateDir, write_file

_TEXT = "last-good.toml"
_ORIGIN = "last-good.origin"


def record(state: StateDir, file: Path, text: str) -> None:
    write_file(state.root / _TEXT, text)
    write_file(state.root / _ORIGIN, _origin(state, file))


def text(state: StateDir) -> str | None:
    return poolfile.read(state.root / _TEXT) if (state.root / _TEXT).exists() else None


def likely_state(file: Path) -> StateDir:
    """Where a file that cannot be loaded seems to keep its state."""
    named = os.path.expanduser(salvage(file, "state_dir") or DEFAULT_NAME)  # noqa: PTH111 (never raises)
    return StateDir((file.parent / named).resolve())


def recall(state: StateDir, file: Path, model: type[poolfile.Pool]) -> poolfile.Pool | None:
    """None unless it came from this very file: a mistyped name must not reach another file's pool."""
    text, origin = state.root / _TEXT, state.root / _ORIGIN
    if not text.exists():
        return None
    pool = parse(poolfile.read(text), file, model)
    if origin.exists():
        return pool if origin.read_bytes() == _origin(state, file) else None
    # Earlier releases noted no origin.
    return pool if file.name == "pool.toml" or salvage(file, "name") == pool.name else None


def _origin(state: StateDir, file: Path) -> bytes:
    """Relative, so that it holds when the folder is renamed."""
    return os.fsencode(os.path.relpath(file.parent.resolve() / file.name, state.root))
