"""The cloud projects that a pool has been brought up in, so that none is forgotten with machines in it."""

from roost.errors import PoolFileError
from roost.poolfile import Pool
from roost.state.directory import StateDir, write_file

_FILE = "projects"


def named(pool: Pool) -> set[str]:
    return {provider.footprint for provider in pool.providers.values() if provider.footprint}


def enter(pool: Pool, state: StateDir) -> None:
    """Before the first write to a project, since a command may fail with something made."""
    used = filter(None, map(pool.provider_of, pool.groups))
    _record(state, recorded(state) | {provider.footprint for provider in used if provider.footprint})


def leave(pool: Pool, state: StateDir) -> None:
    _record(state, recorded(state) - named(pool))


def refuse_to_abandon(pool: Pool, state: StateDir) -> None:
    if left := recorded(state) - named(pool):
        raise PoolFileError(
            f"the pool is up in project {', '.join(sorted(left))}, which its file no longer names",
            f"Put it back and run `roost down`. If it is empty already, take it out of {state.root / _FILE}.",
        )


def recorded(state: StateDir) -> set[str]:
    path = state.root / _FILE
    return set(path.read_text().split()) if path.exists() else set()


def _record(state: StateDir, projects: set[str]) -> None:
    if projects != recorded(state):
        write_file(state.root / _FILE, "".join(f"{project}\n" for project in sorted(projects)))
