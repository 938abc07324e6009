"""`gateway test` and `gateway import`."""

import os
import re
import socket
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from roost.app.context import Context
from roost.errors import RoostError, UsageError
from roost.grid import local_trust, mapfile_import
from roost.grid.credential import BearerToken, Credential, Proxy, read
from roost.grid.endpoints import GatewayAddress, endpoints
from roost.grid.local_gateway import LocalGateway, local_grid
from roost.grid.local_trust import LocalTrust
from roost.grid.probe import Probe
from roost.model.hostnames import same_host
from roost.poolfile.fields import DNS_NAME, nearest
from roost.poolfile.grid import GATEWAY_PORT, Grid
from roost.render.grid import gateway_host
from roost.render.grid.gateway import audiences

_MAX_MAPFILE_BYTES = 16 * 1024**2
_PROBE_MEMORY_MIB = 200


class ProbeJob(NamedTuple):
    """The job to send through a gateway. At most one of the first three chooses its credential."""

    token: Path | None
    proxy: Path | None
    vo: str | None
    cpus: int | None
    gpus: int | None
    timeout: timedelta


def probes(
    context: Context | None, address: str | None, job: ProbeJob
) -> Iterator[tuple[GatewayAddress, Probe]]:
    """One for the gateway at `address`, or else for each of the pool's."""
    asked = {"xcount": job.cpus, "RequestGPUs": job.gpus, "maxMemory": _PROBE_MEMORY_MIB}
    requests = {name: value for name, value in asked.items() if value is not None}
    for endpoint, ours in _targets(context, address):
        grid = _grid(context) if context and ours else None
        credential = _given(job.token, job.proxy) or _implied(context, endpoint, job.vo)
        yield endpoint, _probe(context, grid, endpoint, credential, requests, job.timeout)


def read_mapfile(mapfile: Path, vo: str | None) -> list[mapfile_import.MapfileLine]:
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
    return lines


def _grid(context: Context) -> Grid | None:
    grid = context.pool.grid
    return local_grid(grid) if grid and context.pool.local else grid


def _targets(context: Context | None, address: str | None) -> Iterator[tuple[GatewayAddress, bool]]:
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
        same._replace(host=parts[1]) if same else GatewayAddress(parts[1], int(parts[2] or GATEWAY_PORT)),
        bool(same),
    )


def _given(token: Path | None, proxy: Path | None) -> Credential | None:
    if token:
        return BearerToken.of(read(token), token)
    return Proxy.of(read(proxy), proxy) if proxy else None


def _implied(context: Context | None, endpoint: GatewayAddress, vo: str | None) -> Credential:
    if context and endpoint.home and (grid := _grid(context)):
        if vo and vo not in grid.vos:
            raise UsageError(f"--vo {vo}: no mapping gives that VO; {nearest(vo, grid.vos)}")
        made = LocalTrust(context.state).token(sub=local_trust.subject(vo or grid.vos[0]), aud=str(endpoint))
        return BearerToken.of(made.encode(), "the test token")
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
    endpoint: GatewayAddress,
    credential: Credential,
    requests: dict[str, int],
    timeout: timedelta,
) -> Probe:
    trusted = [path for path in grid.gateway.authorities if path.exists()] if grid else []
    logs = Path(gateway_host.LOGS) if same_host(endpoint.host, socket.gethostname()) else None
    directory = Path(os.environ.get("X509_CERT_DIR") or gateway_host.AUTHORITIES)
    if context and endpoint.home:
        trusted, logs = [LocalTrust(context.state).authority], endpoint.home / "log"
        directory = LocalGateway(endpoint.home).authorities
    table = grid or Grid(site="elsewhere")
    return Probe(
        endpoint,
        credential,
        authorities=b"\n".join(map(read, trusted)),
        authority_dir=directory,
        audiences=[*audiences(table, endpoint.host, endpoint.port), *table.gateway.audiences],
        mappings=grid.mappings if grid else None,
        logs=logs,
        requests=requests,
        timeout_s=timeout.total_seconds(),
    )
