"""`roost init`."""

import os
from importlib import resources
from pathlib import Path
from typing import Annotated

import psutil
import typer

from roost.cli import options
from roost.cli.output import emit_json, err
from roost.errors import RoostError, UsageError
from roost.poolfile.fields import nearest
from roost.poolfile.schema import json_schema
from roost.providers import kinds

_EXAMPLES = resources.files("roost.poolfile") / "examples"
_PLACEHOLDER_SIZE = 'cpus = 1, memory = "1GiB"'
_SHARE_OF_MEMORY = 0.8


def example_text(name: str) -> str:
    known = sorted(path.name.removesuffix(".toml") for path in _EXAMPLES.iterdir())
    if name not in known:
        raise UsageError(f"there is no example {name!r}; {nearest(name, known)}")
    text = (_EXAMPLES / f"{name}.toml").read_text()
    return text.replace(_PLACEHOLDER_SIZE, _this_machine()) if name == "local" else text


def _this_machine() -> str:
    memory_mib = int(psutil.virtual_memory().total * _SHARE_OF_MEMORY) // 2**20
    gpus = len(list(Path("/dev").glob("nvidia[0-9]*")))
    size = f'cpus = {len(os.sched_getaffinity(0))}, memory = "{memory_mib}MiB"'
    return f"{size}, gpus = {gpus}" if gpus else size


def command(
    example: Annotated[
        str, typer.Option(metavar="NAME", help="Which to write: local, campus, gce or grid.")
    ] = "local",
    schema: Annotated[
        bool,
        typer.Option("--schema", help="Print the pool file's JSON Schema, for an editor, and write nothing."),
    ] = False,
    file: options.File = None,
) -> None:
    """Write a pool file. The default is a local pool the size of this machine. It never overwrites one."""
    if schema:
        emit_json(json_schema(kinds.model()))
        return
    path, name = file or Path("pool.toml"), example.strip().lower()
    text = example_text(name)
    if path.exists():
        raise RoostError(f"{path} already exists", "Move it away, or name another file with -f.")
    path.write_text(text)
    up = "roost up" if file is None else f"roost up -f {path}"
    err.print(f"Wrote {path}. Next: {'' if name == 'local' else 'put in your own names, then '}{up}")
