"""`roost gateway test` and `roost gateway import`"""

import os
import re
import socket
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from roost.cli.context import Context
from roost.cli.options import File, Json
from roost.cli.output import emit_json, err, out, plain
from roost.errors import RoostError, UsageError
from roost.grid import local_trust, mapfile_import
from roost.grid.credential import Credential, Proxy, Token, read
from roost.grid.endpoints import Endpoint, endpoints
from roost.grid.local_gateway import local_grid
from roost.grid.local_trust import LocalTrust
from roost.grid.probe import Probe, Stage
from roost.model.hostnames import same_host
from roost.poolfile.fields import DNS_NAME, nearest
from roost.poolfile.grid import GATEWAY_PORT, Grid
from roost.render.grid import gateway_host
from roost.render.grid.gateway import audiences
from roost.units import parse_span

_MAX_MAPFILE_BYTES = 16 * 1024**2
_PROBE_MEMORY_MIB = 200


def command(
    address: Annotated[
        str | None,
        typer.Argument(metavar="[HOST[:PORT]]", help="A gateway or an alias. By default each of the pool's."),
    ] = None,
    file: File = None,
    token: Annotated[Path | None, typer.Option(metavar="FILE", help="A SciToken or WLCG token.")] = None,
    proxy: Annotated[Path | None, typer.Option(metavar="FILE", help="An X.509 proxy.")] = None,
    vo: Annotated[str | None, typer.Option(help="In a local pool: make a test token for this VO.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores to ask for. By default the route's.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="GPUs to ask for. By default the route's.")] = None,
    timeout: Annotated[str, typer.Option(metavar="SPAN", help="How long the job may wait and run.")] = "10m",
    as_json: Json = False,
) -> None:
    """Send a job as a remote client does, and report each stage from connecting to fetching its output.

    With no credential given, a local pool makes its own; otherwise BEARER_TOKEN_FILE or X509_USER_PROXY is
    used. With HOST it needs no pool file.
    """
    context = Context.find(file) if address else Context.open(file)
    asked = {"xcount": cpus, "RequestGPUs": gpus, "maxMemory": _PROBE_MEMORY_MIB}
    requests = {name: value for name, value in asked.items() if value is not None}
    if sum(option is not None for option in (token, proxy, vo)) > 1:
        raise UsageError("--token, --proxy and --vo each choose the credential", "Give one of them.")
    results = []
    for endpoint, ours in _targets(context, address):
        grid = _grid(context) if context and ours else None
        credential = _given(token, proxy) or _implied(context, endpoint, vo)
        probe = _probe(context, grid, endpoint, credential, requests, _span(timeout))
        stages = [_show(stage, as_json) for stage in probe.stages()]
        results.append(
            {"gateway": str(endpoint), "ok": stages[-1].ok, "stages": [s._asdict() for s in stages]}
        )
    if as_json:
        emit_json({"gateways": results})
    raise typer.Exit(0 if all(result["ok"] for result in results) else 1)


def import_mapfile(
    mapfile: Annotated[Path, typer.Argument(help="An HTCondor-CE mapfile, or a grid-mapfile.")],
    vo: Annotated[str | None, typer.Option(help="The VO of accounts that no FQAN maps to.")] = None,
) -> None:
    """Print a mapfile's GSI, SSL and SCITOKENS lines as [[grid.mappings]], in their order.

    A line that cannot be carried over is named on stderr, and the status is then 1.
    """
    try:
        with mapfile.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_MAPFILE_BYTES + 1)
    except UnicodeDecodeError:
        raise UsageError(f"{mapfile}: not UTF-8 text", "Save the file as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{mapfile}: {error.strerror}") from None
    if len(text) > _MAX_MAPFILE_BYTES:
        raise UsageError(f"{mapfile}: larger than 16 MiB, the limit for a mapfile")
    lines = mapfile_import.convert(text, vo)
    if not lines:
        raise RoostError(f"{mapfile}: no line maps a token, a DN or an FQAN")
    # TOML is UTF-8, whatever the locale. The first blank line keeps it apart from a file that it is added to.
    sys.stdout.buffer.write("".join(f"\n{mapfile_import.toml(line)}" for line in lines if line.keys).encode())
    for line in lines:
        if line.problem:
            err.print(plain(f"{mapfile}:{line.number}: {'' if line.keys else 'left out: '}{line.problem}"))
    raise typer.Exit(1 if any(line.problem for line in lines) else 0)


def _span(text: str) -> timedelta:
    try:
        return parse_span(text)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None


def _grid(context: Context) -> Grid | None:
    grid = context.pool.grid
    return local_grid(grid) if grid and context.pool.local else grid


def _targets(context: Context | None, address: str | None) -> Iterator[tuple[Endpoint, bool]]:
    """Each with whether it is this pool's."""
    own = endpoints(context.pool, context.state) if context else []
    if address is None:
        if not own:
            fix = "Give a group the role `gateway` and run `roost up`; or name the gateway, as HOST[:PORT]."
            raise UsageError("this pool has no gateway with a known address", fix)
        yield from ((endpoint, True) for endpoint in own)
        return
    parts = re.fullmatch(r"(?:condor://)?([^:/]+)(?::(\d{1,5}))?/?", address.strip().lower())
    if not parts or not re.fullmatch(DNS_NAME, parts[1]) or int(parts[2] or 0) > 65_535:
        raise UsageError(f"{address}: not a gateway's address", "Write HOST or HOST:PORT.")
    alias = context.pool.grid.gateway.alias if context and context.pool.grid else None
    same = next((e for e in own if parts[1] in (e.host, alias) and int(parts[2] or e.port) == e.port), None)
    yield (
        same._replace(host=parts[1]) if same else Endpoint(parts[1], int(parts[2] or GATEWAY_PORT)),
        bool(same),
    )


def _given(token: Path | None, proxy: Path | None) -> Credential | None:
    if token:
        return Token.of(read(token), token)
    return Proxy.of(read(proxy), proxy) if proxy else None


def _implied(context: Context | None, endpoint: Endpoint, vo: str | None) -> Credential:
    if context and endpoint.home and (grid := _grid(context)):
        if vo and vo not in grid.vos:
            raise UsageError(f"--vo {vo}: no mapping gives that VO; {nearest(vo, grid.vos)}")
        made = LocalTrust(context.state).token(sub=local_trust.subject(vo or grid.vos[0]), aud=str(endpoint))
        return Token.of(made.encode(), "the test token")
    if vo:
        raise UsageError(
            "--vo works only in a local pool", "Give the VO's own credential: --token or --proxy."
        )
    token, proxy = (
        Path(name) if (name := os.environ.get(v)) else None for v in ("BEARER_TOKEN_FILE", "X509_USER_PROXY")
    )
    if found := _given(token, proxy):
        return found
    raise UsageError("there is no credential to send the job with", "Give --token FILE or --proxy FILE.")


def _probe(
    context: Context | None,
    grid: Grid | None,
    endpoint: Endpoint,
    credential: Credential,
    requests: dict[str, int],
    timeout: timedelta,
) -> Probe:
    trusted = [path for path in grid.gateway.authorities if path.exists()] if grid else []
    logs = Path(gateway_host.LOGS) if same_host(endpoint.host, socket.gethostname()) else None
    if context and endpoint.home:
        trusted, logs = [LocalTrust(context.state).authority], endpoint.home / "log"
    table = grid or Grid(site="elsewhere")
    return Probe(
        endpoint,
        credential,
        authorities=b"\n".join(map(read, trusted)),
        authority_dir=Path(os.environ.get("X509_CERT_DIR") or gateway_host.AUTHORITIES),
        audiences=[*audiences(table, endpoint.host, endpoint.port), *table.gateway.audiences],
        mappings=grid.mappings if grid else None,
        logs=logs,
        requests=requests,
        timeout_s=timeout.total_seconds(),
    )


def _show(stage: Stage, as_json: bool) -> Stage:
    console = err if as_json else out
    verdict = ("ok    ", "green") if stage.ok else ("FAILED", "bold red")
    console.print(Text.assemble(f"{stage.stage:<13}", verdict, f" {plain(stage.detail)}"))
    for line in stage.evidence:
        console.print(f"  {plain(line)}")
    if stage.fix:
        console.print(Text.assemble(("  fix: ", "bold"), plain(stage.fix)))
    return stage
