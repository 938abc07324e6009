"""Where a pool's gateways are, and where they keep things."""

import re
import socket
from pathlib import Path
from typing import NamedTuple

from roost.poolfile import Pool
from roost.poolfile.grid import GATEWAY_PORT
from roost.render.grid import gateway_host
from roost.state.directory import StateDir

LOCAL_HOST = "localhost"


class GatewayAddress(NamedTuple):
    """The host and port of one gateway."""

    host: str
    port: int
    home: Path | None = None
    """The directory of a local pool's gateway."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def node(self) -> str:
        """Its host's name in the pool, which may lack the domain."""
        return self.home.name if self.home else self.host

    def trouble(self) -> str:
        """Why its port does not answer; empty if it does."""
        try:
            socket.create_connection((self.host, self.port), timeout=5).close()
        except OSError as error:
            return error.strerror or str(error)
        return ""

    @property
    def certificate(self) -> Path:
        """On the gateway's own host."""
        return self.home / "hostcert.pem" if self.home else Path(gateway_host.CERTIFICATE.path)


def set_aside_ads(state: StateDir) -> Path:
    return state.root / "accounting/set-aside"


def local_homes(state: StateDir) -> list[Path]:
    return sorted((state.root / "gateways").glob("*"))


def local_home(state: StateDir, node_id: str) -> Path:
    return state.root / "gateways" / node_id


def local_port(home: Path) -> int | None:
    """The port that a local gateway was last given."""
    config = home / "condor_config"
    found = re.search(r"^PORT = (\d+)$", config.read_text(), re.MULTILINE) if config.exists() else None
    return int(found[1]) if found else None


def endpoints(pool: Pool, state: StateDir) -> list[GatewayAddress]:
    groups = pool.with_role("gateway")
    if pool.local:
        homes = [home for home in local_homes(state) if home.name.rpartition("-")[0] in groups]
        return [GatewayAddress(LOCAL_HOST, port, home) for home in homes if (port := local_port(home))]
    port = (pool.grid and pool.grid.gateway.port) or GATEWAY_PORT
    return [GatewayAddress(host, port) for host in pool.hosts_with_role("gateway", state.pool_id)]
