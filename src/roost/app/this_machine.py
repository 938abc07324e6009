"""All that runs on this machine for a pool, whatever its file now says: controller, gateways and nodes."""

from collections.abc import Sequence
from pathlib import Path

from roost.app import strays
from roost.controller import supervisor
from roost.engine import master
from roost.errors import PoolFileError, RoostError
from roost.grid import local_gateway
from roost.grid.endpoints import local_homes
from roost.loadtest import sleepers
from roost.poolfile import Pool
from roost.render.knob import has_macro
from roost.state import StateDir
from roost.this_machine import local_pool
from roost.units import counted


def is_running(state: StateDir) -> bool:
    others = [*map(master.Master, local_homes(state)), *sleepers.nodes(state)]
    return supervisor.running(state.root) or local_pool.has_leftovers(state) or bool(master.processes(others))


def refuse_to_start(pool: Pool, state: StateDir, file: Path) -> None:
    strays.refuse(state, file)
    # Quoting does not help: a starter reads its log's path as configuration a second time.
    if has_macro(state.root) and any(map(pool.is_local, pool.groups)):
        raise PoolFileError(
            f"state_dir: HTCondor would expand the $(...) in {state.root}",
            "Rename the folder, or set `state_dir` in the pool file to a path with no $ in it.",
        )


def refuse_while_jobs_run(state: StateDir, adrift: Sequence[strays.Stray] = ()) -> None:
    count = sum(
        each.jobs or len(master.named(each.processes(), "condor_starter", "condor_dagman")) for each in adrift
    )
    if running := count or local_pool.running_jobs(state):
        raise RoostError(
            "\n".join([*map(str, adrift), f"{counted(running, 'job')} still running; nothing was stopped"]),
            "Wait, or use --force: jobs whose queue is kept then start again after the next `roost up`.",
        )


def stop(state: StateDir) -> None:
    supervisor.stop(state.root)
    local_gateway.down(state)
    master.remove(sleepers.nodes(state))
    local_pool.down(state)
