"""A pool file, with the adapters that it calls for."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import psutil

from roost import engine, poolfile
from roost.app import strays
from roost.condor import existing
from roost.condor.batch import CondorBatch
from roost.condor.client import Client
from roost.controller import supervisor
from roost.engine import account
from roost.errors import PoolFileError, RoostError, UsageError
from roost.model.protocols import Provider
from roost.poolfile.fields import nearest
from roost.providers import kinds
from roost.providers.driver import Driver
from roost.render.settings import Wiring
from roost.state import StateDir, applied
from roost.state.wiring import wiring
from roost.this_machine.local_tools import bin_dir, controller_config
from roost.this_machine.node import all_nodes

if TYPE_CHECKING:
    from roost.controller.tick import Tick

DEFAULT_FILE = Path("pool.toml")
GENERATED_FILE = Path(".roost/run/pool.toml")
"""What `roost run` writes for itself when there is no pool file."""


def chosen_file(file: Path | None) -> Path:
    if not Path("/proc/self/cwd").readlink().exists():  # A shell that stayed in a deleted folder.
        return Path(psutil.Process().cwd(), file or DEFAULT_FILE)
    return file or (GENERATED_FILE if GENERATED_FILE.exists() and not DEFAULT_FILE.exists() else DEFAULT_FILE)


def likely_state(file: Path) -> StateDir:
    """The state directory of a pool file that cannot be loaded."""
    if named := os.environ.get(supervisor.STATE_DIR_VARIABLE):
        return StateDir(Path(named).resolve())
    return strays.state_followed_from(file) or applied.likely_state(file)


@dataclass(frozen=True)
class Context:
    """One pool, as every verb gets it: its file, its state directory, and the ways to reach it."""

    file: Path
    pool: poolfile.Pool
    state: StateDir
    file_fault: PoolFileError | None = None
    """Why the file on disk was not used, if `pool` is the file as it was last applied."""

    @classmethod
    def open(cls, file: Path | None, *, or_applied: bool = False) -> Self:
        """With `or_applied`, the file as it was last applied stands in for one that is broken or gone."""
        file = chosen_file(file)
        try:
            pool = kinds.load(file)
        except PoolFileError as error:
            state = likely_state(file)
            if not or_applied or not (kept := applied.recall(state, file, kinds.model())):
                raise
            context = cls(file.absolute(), kept, StateDir(state.root, kept.name), error)
            context.state.read()
            return context
        return cls.of(file, pool)

    @classmethod
    def of(cls, file: Path, pool: poolfile.Pool) -> Self:
        state = StateDir(
            Path(os.environ.get(supervisor.STATE_DIR_VARIABLE) or pool.state_dir).resolve(), pool.name
        )
        if state.exists:
            state.read()
        return cls(file.absolute(), pool, state)

    @classmethod
    def find(cls, file: Path | None) -> Self | None:
        """As `open`, for verbs that also work with no pool file."""
        if file is None and not (DEFAULT_FILE.exists() or GENERATED_FILE.exists()):
            return None
        return cls.open(file)

    def group_named(self, name: str) -> str:
        """The group that a user means."""
        groups = list(self.pool.groups)
        if name.lower() not in groups:
            raise UsageError(f"{self.file} has no group {name[:100]!r}; {nearest(name, groups)}")
        return name.lower()

    def tool_environment(self) -> dict[str, str]:
        """The variables that point HTCondor's tools at the pool."""
        if not self.state.client_config.exists():
            raise RoostError(f"pool {self.pool.name} has not been brought up from here", "Run `roost up`.")
        found = {"CONDOR_CONFIG": str(self.state.client_config)}
        tools = bin_dir(self.state)
        if not tools.is_dir() and (copy := self.client.engine):
            tools = copy.prefix / "bin"
        path = os.environ.get("PATH", os.defpath).split(os.pathsep)
        if tools.is_dir():
            others = [directory for directory in path if directory != str(tools)]
            # An engine's own directory may also hold programs that must not shadow the system's.
            ordered = [str(tools), *others] if tools == bin_dir(self.state) else [*others, str(tools)]
            found["PATH"] = os.pathsep.join(ordered)
        return found

    def preview(self, batch: CondorBatch) -> "Tick":
        """What the controller would see and do now. Nothing is changed."""
        from roost.controller.store import Store
        from roost.controller.tick import Controller

        return Controller(
            self.pool, batch, self.providers, Store(self.state.database, readonly=True)
        ).preview()

    @property
    def is_managed_elsewhere(self) -> bool:
        """Whether the pool's controller belongs on a manager, which this machine is not."""
        return (
            bool(self.pool.with_role("manager"))
            and not self.pool.local
            and supervisor.STATE_DIR_VARIABLE not in os.environ
        )

    @property
    def wiring(self) -> Wiring:
        return wiring(self.pool, self.state)

    @functools.cached_property
    def engine(self) -> engine.Engine:
        return engine.require(self.pool.htcondor.series)

    @functools.cached_property
    def client(self) -> Client:
        if self.pool.htcondor.collectors:
            return existing.client(self.pool, self.state)
        if self.pool.local:
            if not any(node.process() for node in all_nodes(self.state)):
                strays.refuse(self.state, self.file)
                raise RoostError(f"pool {self.pool.name} is down", "Start it with `roost up`.")
            return Client(self.state.client_config, self.engine, account.wrapper())
        if not self.state.client_config.exists():
            raise RoostError(f"pool {self.pool.name} has not been set up from here", "Run `roost up`.")
        # The tools of any series will do for a pool whose daemons are elsewhere.
        return Client(self.state.client_config, engine.find())

    @functools.cached_property
    def providers(self) -> Mapping[str, Provider]:
        return {name: self.drivers[table.type].provider(name) for name, table in self.pool.providers.items()}

    @functools.cached_property
    def drivers(self) -> Mapping[str, Driver]:
        """By the name of the kind."""
        return kinds.drivers(self.pool, self.state)

    @property
    def lacks_controller(self) -> bool:
        """Whether one should run on this machine, and does not."""
        if supervisor.running(self.state.root):
            return False
        from roost.hosts import controller  # Slow to import, and seldom needed.

        return not controller.is_another_hosts(self.state)

    def batch(self, *, learn: bool = False) -> CondorBatch:
        """Use it in a `with`. Only the controller passes `learn`; without it nothing is written."""
        client = self.client
        if learn and self.pool.local:
            client = replace(client, config=controller_config(self.state))
        return CondorBatch(client, self.pool, self.state, learn=learn)
