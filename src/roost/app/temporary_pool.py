"""A local pool in a directory of its own, of which nothing is kept."""

import json
import shutil
from pathlib import Path

from roost.app import this_machine, up
from roost.app.context import Context
from roost.app.init import size_of_this_machine
from roost.app.runs.lease import undisturbed
from roost.places.place import UpRequest
from roost.providers import kinds
from roost.state import StateDir
from roost.state.directory import DEFAULT_NAME

_POOL_FILE = """\
schema = 1
name = "local"

[providers.here]
type = "local"

[groups.head]
roles = ["manager", "submit"]
provider = "here"

[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ min = 0, max = {nodes} }}
machines = [{{ type = "this-machine", cpus = {cpus}, memory = {memory}, gpus = {gpus} }}]
"""


def start(directory: Path, cpus: int | None, memory: str | None, nodes: int) -> Context:
    """A size that is not given is this machine's."""
    here = size_of_this_machine()
    values = {
        "cpus": here.cpus if cpus is None else cpus,
        "memory": f"{here.memory_mib}MiB" if memory is None else memory,
        "gpus": here.gpus if nodes == 1 else 0,  # Several nodes would share the same devices.
        "nodes": nodes,
    }
    file = directory / "pool.toml"
    file.write_text(_POOL_FILE.format_map({name: json.dumps(value) for name, value in values.items()}))
    pool = kinds.load(file)
    context = Context(file, pool, StateDir(directory / DEFAULT_NAME, pool.name))
    up.bring_up(context, UpRequest(allow_undersized=True))
    return context


def remove(directory: Path) -> None:
    """With whatever jobs it has."""
    with undisturbed():
        this_machine.stop(StateDir(directory / DEFAULT_NAME))
        shutil.rmtree(directory, ignore_errors=True)
