"""`roost env`."""

import shlex

from roost.cli import options
from roost.cli.opening import open_pool
from roost.cli.output import emit_json, out


def command(file: options.File = None, as_json: options.Json = False) -> None:
    """Print the settings that point HTCondor's tools at the pool. Use it as: eval "$(roost env)"."""
    found = open_pool(file, or_applied=True).tool_environment()
    if as_json:
        emit_json(found)
    else:
        out.print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in found.items()))
