"""`roost env`."""

import os
import shlex

from roost.cli import options
from roost.cli.context import Context
from roost.cli.output import emit_json, out
from roost.errors import RoostError
from roost.this_machine.local_tools import bin_dir


def variables(context: Context) -> dict[str, str]:
    if not context.state.client_config.exists():
        raise RoostError(f"pool {context.pool.name} has not been brought up from here", "Run `roost up`.")
    found = {"CONDOR_CONFIG": str(context.state.client_config)}
    tools = bin_dir(context.state)
    if not tools.is_dir() and (engine := context.client.engine):
        tools = engine.prefix / "bin"
    path = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if tools.is_dir():
        others = [directory for directory in path if directory != str(tools)]
        # An engine's own directory may also hold programs that must not shadow the system's.
        ordered = [str(tools), *others] if tools == bin_dir(context.state) else [*others, str(tools)]
        found["PATH"] = os.pathsep.join(ordered)
    return found


def command(file: options.File = None, as_json: options.Json = False) -> None:
    """Print the settings that point HTCondor's tools at the pool. Use it as: eval "$(roost env)"."""
    found = variables(Context.open(file, or_applied=True))
    if as_json:
        emit_json(found)
    else:
        out.print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in found.items()))
