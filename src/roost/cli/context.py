"""A pool file, with the adapters that it calls for."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from roost import engine, poolfile
from roost.app import strays
from roost.condor import existing
from roost.condor.batch import CondorBatch
from roost.condor.client import Client
from roost.controller.supervisor import STATE_DIR_VARIABLE
from roost.engine import account
from roost.errors import PoolFileError, RoostError
from roost.model.protocols import Provider
from roost.providers import kinds
from roost.providers.driver import Driver
from roost.render.settings import Wiring
from roost.state import StateDir, applied
from roost.state.wiring import wiring
from roost.this_machine.local_tools import controller_config
from roost.this_machine.node import all_nodes

DEFAULT_FILE = Path("pool.toml")
GENERATED_FILE = Path(".roost/run/pool.toml")
"""What `roost run` writes for itself when there is no pool file."""


def chosen_file(file: Path | None) -> Path:
    if not Path("/proc/self/cwd").readlink().exists():  # A shell that stayed in a deleted folder.
        return Path(psutil.Process().cwd(), file or DEFAULT_FILE)
    return file or (GENERATED_FILE if GENERATED_FILE.exists() and not DEFAULT_FILE.exists() else DEFAULT_FILE)


def likely_state(file: Path) -> StateDir:
    """The state directory of a pool file that cannot be loaded."""
    if named := os.environ.get(STATE_DIR_VARIABLE):
        return StateDir(Path(named).resolve())
    return strays.state_followed_from(file) or applied.likely_state(file)


@dataclass(frozen=True)
class Context:
    file: Path
    pool: poolfile.Pool
    state: StateDir

    @classmethod
    def open(cls, file: Path | None, *, at_manager: bool = False, or_applied: bool = False) -> Self:
        """With `at_manager`, a pool whose controller runs elsewhere gets the whole command sent there.

        With `or_applied`, the file as it was last applied stands in for one that is broken or gone.
        """
        file = chosen_file(file)
        try:
            pool = kinds.load(file)
        except PoolFileError as error:
            state = likely_state(file)
            if not or_applied or not (kept := applied.recall(state, file, kinds.model())):
                raise
            from roost.cli.output import err, plain

            err.print(plain(f"warning: {error}\nGoing by {file.name} as it was last applied."))
            context = cls(file.absolute(), kept, StateDir(state.root, kept.name))
            context.state.read()
        else:
            context = cls.of(file, pool)
        remote_managers = context.pool.with_role("manager") and not context.pool.local
        if at_manager and remote_managers and STATE_DIR_VARIABLE not in os.environ:
            from roost.cli.forwarding import forward

            forward(context)
        return context

    @classmethod
    def of(cls, file: Path, pool: poolfile.Pool) -> Self:
        state = StateDir(Path(os.environ.get(STATE_DIR_VARIABLE) or pool.state_dir).resolve(), pool.name)
        if state.exists:
            state.read()
        return cls(file.absolute(), pool, state)

    @classmethod
    def find(cls, file: Path | None, *, at_manager: bool = False) -> Self | None:
        """As `open`, for verbs that also work with no pool file."""
        if file is None and not (DEFAULT_FILE.exists() or GENERATED_FILE.exists()):
            return None
        return cls.open(file, at_manager=at_manager)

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

    def batch(self, *, learn: bool = False) -> CondorBatch:
        """Use it in a `with`. Only the controller passes `learn`; without it nothing is written."""
        client = self.client
        if learn and self.pool.local:
            client = replace(client, config=controller_config(self.state))
        return CondorBatch(client, self.pool, self.state, learn=learn)
