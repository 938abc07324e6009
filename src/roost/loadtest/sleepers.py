"""Throw-away local nodes that claim far more cores than this machine has, for jobs that only sleep."""

import contextlib
import secrets
from collections.abc import Iterator

import psutil

from roost.condor.client import Client
from roost.engine import Engine, account, master
from roost.errors import UsageError
from roost.poolfile import Group, Pool
from roost.state import StateDir
from roost.this_machine.listing import await_listing
from roost.this_machine.node import LocalNode, NodeMaker
from roost.units import format_mib

SLOTS_PER_NODE = 50
JOB_MEMORY_MIB = 128
# A shadow, a starter and the sleeping job, with room to spare.
_REAL_MIB_PER_SLOT = 6
GROUP = "roost-sleepers"
# Apart from the pool's own nodes, or the controller would remove them as belonging to no group.
_DIRECTORY = "sleepers"


def nodes(state: StateDir) -> list[LocalNode]:
    return [LocalNode(home) for home in (state.root / _DIRECTORY).glob("*")]


@contextlib.contextmanager
def running(pool: Pool, state: StateDir, engine: Engine, slots: int, mark: str) -> Iterator[None]:
    """Start nodes that take only jobs whose RoostLoadtest is `mark`."""
    free_mib = psutil.virtual_memory().available // 2**20
    if slots * _REAL_MIB_PER_SLOT > free_mib:
        raise UsageError(
            f"{slots:,} sleeper slots need {format_mib(slots * _REAL_MIB_PER_SLOT)} of real memory, "
            f"and {format_mib(free_mib)} is free",
            f"Ask for at most {free_mib // _REAL_MIB_PER_SLOT:,}.",
        )
    sizes = [min(SLOTS_PER_NODE, slots - start) for start in range(0, slots, SLOTS_PER_NODE)]
    group = _group(pool, set(sizes), mark)
    maker = NodeMaker(pool.model_copy(update={"groups": {**pool.groups, GROUP: group}}), state, engine)
    machines = {machine.cpus: machine for machine in group.machines}
    ours = [LocalNode(state.root / _DIRECTORY / f"sleeper-{secrets.token_hex(4)}") for _ in sizes]
    try:
        for node, size in zip(ours, sizes, strict=True):
            maker.write(node, GROUP, machines[size])
            node.start(engine)
        client = Client(state.client_config, engine, account.wrapper())
        for node in ours:
            await_listing(client, node, "-startd")
        yield
    finally:
        master.remove(ours)


def _group(pool: Pool, sizes: set[int], mark: str) -> Group:
    return Group.model_validate(
        {
            "roles": ["execute"],
            "provider": next(name for name, table in pool.providers.items() if table.on_this_machine),
            "size": {"max": 0},
            "machines": [
                {"type": f"sleeper-{size}", "cpus": size, "memory": f"{size * JOB_MEMORY_MIB}MiB"}
                for size in sizes
            ],
            "knobs": {
                "START": f'TARGET.RoostLoadtest =?= "{mark}"',
                # If the load test is killed outright, its nodes still end.
                "STARTD_NOCLAIM_SHUTDOWN": 300,
                # Each snapshot reads every process on this machine, and a sleeping job starts none.
                "PID_SNAPSHOT_INTERVAL": 3600,
                "PROCD_MAX_SNAPSHOT_INTERVAL": 3600,
            },
        }
    )
