"""Where a pool's managers are."""

from collections.abc import Sequence

from roost.poolfile import Pool
from roost.render.settings import Wiring
from roost.state.directory import StateDir, write_file

_FILE = "collectors"


def record(state: StateDir, collectors: Sequence[str]) -> None:
    """Remember the addresses of local managers."""
    write_file(state.root / _FILE, "".join(f"{address}\n" for address in collectors))


def recorded(state: StateDir) -> tuple[str, ...]:
    path = state.root / _FILE
    return tuple(path.read_text().split()) if path.exists() else ()


def wiring(pool: Pool, state: StateDir) -> Wiring:
    """Until local managers first come up, their group's name stands in for their address."""
    managers = pool.with_role("manager")
    hosts = tuple(pool.hosts_with_role("manager", state.pool_id))
    return Wiring(state.pool_id, pool.htcondor.collectors or hosts or recorded(state) or tuple(managers))
