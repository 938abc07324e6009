"""`init`: the example pool files."""

import os
from importlib import resources
from pathlib import Path

import psutil

from roost.errors import RoostError, UsageError
from roost.model.resources import Resources
from roost.poolfile.fields import nearest

_EXAMPLES = resources.files("roost.poolfile") / "examples"
_PLACEHOLDER_SIZE = 'cpus = 1, memory = "1GiB"'
_SHARE_OF_MEMORY = 0.8


def examples() -> list[str]:
    return sorted(path.name.removesuffix(".toml") for path in _EXAMPLES.iterdir())


def write(path: Path, example: str) -> None:
    text = example_text(example)
    if path.exists():
        raise RoostError(f"{path} already exists", "Move it away, or name another file with -f.")
    path.write_text(text)


def example_text(name: str) -> str:
    known = examples()
    if name not in known:
        raise UsageError(f"there is no example {name!r}; {nearest(name, known)}")
    text = (_EXAMPLES / f"{name}.toml").read_text()
    return text.replace(_PLACEHOLDER_SIZE, _this_machine()) if name == "local" else text


def size_of_this_machine() -> Resources:
    """What a local node may offer to jobs."""
    return Resources(
        cpus=len(os.sched_getaffinity(0)),
        memory_mib=int(psutil.virtual_memory().total * _SHARE_OF_MEMORY) // 2**20,
        gpus=len(list(Path("/dev").glob("nvidia[0-9]*"))),
    )


def _this_machine() -> str:
    here = size_of_this_machine()
    size = f'cpus = {here.cpus}, memory = "{here.memory_mib}MiB"'
    return f"{size}, gpus = {here.gpus}" if here.gpus else size
