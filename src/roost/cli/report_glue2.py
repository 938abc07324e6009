"""`roost report glue2`"""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from roost.cli.context import Context
from roost.cli.options import File, Json
from roost.cli.output import emit_json
from roost.condor.bindings import Bindings
from roost.errors import PoolFileError, UsageError
from roost.grid import grid_census
from roost.grid.endpoints import endpoints
from roost.grid.glue2 import Gateway, Site
from roost.state import write_file

_STDOUT = Path("-")


def command(
    file: File = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Replace this file in one step; `-` is stdout.")
    ] = _STDOUT,
    with_base: Annotated[
        bool,
        typer.Option("--with-base", help="Start with o=glue and its resource group, for an empty slapd."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Describe the live pool, its gateways and each VO's share in GLUE2."""
    context = Context.open(file, at_manager=out == _STDOUT)
    pool = context.pool
    if pool.grid is None or not pool.with_role("gateway"):
        raise PoolFileError(
            f"{context.file}: there is no gateway to publish", "Add [grid] and the role `gateway`."
        )
    if out.exists() and not out.resolve().is_file():
        raise UsageError(f"--out {out}: not a file that can be replaced", "Name a file, or `-` for stdout.")
    with Bindings(context.client) as bindings:
        census = bindings.call(grid_census.take, list(pool.with_role("gateway")), timeout=240)
    gateways = [Gateway(e.node, e.host, e.port, e.trouble()) for e in endpoints(pool, context.state)]
    site = Site(pool.name, pool.grid, gateways, census, datetime.now(UTC))
    if out != _STDOUT:
        write_file(out.resolve(), site.ldif(with_base=with_base), 0o644)
    elif not as_json:
        sys.stdout.write(site.ldif(with_base=with_base))
    if as_json:
        emit_json({"entries": [{"dn": dn, "attributes": attributes} for dn, attributes in site.entries()]})
