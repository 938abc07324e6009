"""A node that is a directory and a condor_master on this machine."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from roost.engine import Engine, account, master
from roost.engine.master import Master
from roost.errors import RoostError
from roost.model.supply import Offering
from roost.poolfile import Machine, Pool
from roost.render import execute, local, local_jobs, lost, scratch, security
from roost.render.knob import Knob, config_text, digest
from roost.render.settings import Wiring, settings
from roost.render.spec import spec_of
from roost.state import StateDir, write_file
from roost.state.keyring import KEY_NAME, ROTATED_PREFIX
from roost.state.tokens import Issuer
from roost.state.wiring import wiring
from roost.this_machine import apptainer

ZONE = "local"
_LOST_NODES_SCRIPT = "lost-nodes.sh"
_DRAIN_FILE = "drain.conf"
_READ_DRAIN = f"include ifexist : $(LOCAL_DIR)/{_DRAIN_FILE}\n"


class LocalNode(Master):
    """One node on this machine, known by its directory below the state directory."""

    @property
    def id(self) -> str:
        return self.home.name

    @property
    def holds_key(self) -> bool:
        return (self.home / "keys" / KEY_NAME).exists()

    @property
    def elastic(self) -> bool:
        """A node with the key has a queue or priorities, so is never disposable, even without its record."""
        return bool(self.record().get("elastic", not self.holds_key))

    @property
    def drain_file(self) -> Path:
        return self.home / _DRAIN_FILE

    @property
    def reads_drain_file(self) -> bool:
        """An elastic node does not, as it is never restarted."""
        with contextlib.suppress(FileNotFoundError):
            return self.config.read_text().endswith(_READ_DRAIN)
        return False

    def start(self, engine: Engine, environment: Mapping[str, str] | None = None) -> None:
        """What jobs inherit is not in the configuration, which must be the same from every shell."""
        shared = _shared(os.environ)
        super().start(engine, {**shared, local_jobs.NODE_PATH: shared["PATH"], **(environment or {})})

    def jobs(self) -> int:
        """How many run on it, by its processes."""
        return len(master.named(master.processes([self]), "condor_starter"))

    def record(self) -> dict[str, Any]:
        """What the node was made as. Empty when a crash or a full disk kept that from being written."""
        try:
            return dict(json.loads((self.home / "node.json").read_bytes()))
        except (OSError, ValueError):
            return {}


def all_nodes(state: StateDir) -> list[LocalNode]:
    homes = sorted(state.nodes.glob("*")) if state.exists else ()
    return [LocalNode(home) for home in homes if home.is_dir()]


def job_variables(state: StateDir) -> dict[str, str]:
    """What jobs inherit from the running nodes or, with none, from nodes that this shell would start."""
    for node in all_nodes(state):
        with contextlib.suppress(psutil.Error):
            if process := node.process():
                return _shared(process.environ())
    return _shared(os.environ)


def _shared(environment: Mapping[str, str]) -> dict[str, str]:
    shared = {name: environment[name] for name in local_jobs.SHARED_VARIABLES if name in environment}
    return {**shared, "PATH": shared.get("PATH") or os.defpath}


@dataclass(frozen=True)
class NodeMaker:
    """Writes the configuration and credentials that a local node starts from."""

    pool: Pool
    state: StateDir
    engine: Engine

    @property
    def programs(self) -> local.Programs:
        return local.Programs(self.engine.prefix, self.engine.libexec)

    def offering(self, group: str, machine: Machine) -> Offering:
        spec = spec_of(self.pool, group)
        return spec.declared_offering(self.pool, group, machine, spec.zones(self.pool.groups[group])[0])

    def config(self, node: LocalNode, group: str, machine: Machine | None, port: int | None = None) -> str:
        known = wiring(self.pool, self.state)
        # The shared port daemon binds the first port in the list, so a manager names itself first.
        collectors = sorted(known.collectors, key=lambda address: not address.endswith(f":{port}"))
        alone = self.pool.local or all(address.startswith(("127.", "localhost")) for address in collectors)
        runs_jobs = "execute" in self.pool.groups[group].roles
        particular: list[Knob] = [
            *local.node(
                self.programs, account.name(), self.pool.domain, port, executes=runs_jobs, alone=alone
            ),
            *local.directories(node.home),
            *execute.identity(node.id, self.pool.domain),
            local_jobs.environment(),
        ]
        if runs_jobs and (launcher := apptainer.launcher(self.state)):
            particular += local_jobs.containers(launcher)
        if lost.applies(self.pool, self.pool.groups[group]):
            particular += lost.under_schedd(node.home / _LOST_NODES_SCRIPT)
        if directory := self._scratch(node, group):
            particular.append(scratch.knob(str(directory)))
        if machine:
            particular += [*execute.offered(self.offering(group, machine)), *local.gpus(machine)]
        text = config_text(settings(self.pool, group, Wiring(known.pool_id, tuple(collectors)), particular))
        return text + _READ_DRAIN * (runs_jobs and not self.pool.groups[group].elastic)

    def _scratch(self, node: LocalNode, group: str) -> Path | None:
        parent = self.pool.groups[group].scratch
        return Path(parent, f"roost-{wiring(self.pool, self.state).pool_id}-{node.id}") if parent else None

    def fingerprint(self, group: str, machine: Machine | None) -> str:
        return digest(self.engine.version + self.config(LocalNode(self.state.nodes / group), group, machine))

    def write(self, node: LocalNode, group: str, machine: Machine | None, port: int | None = None) -> bool:
        """Write all that the node starts from. True if its configuration changed."""
        record = {
            "group": group,
            "machine": machine.type if machine else "",
            "elastic": self.pool.groups[group].elastic,
            "config": self.fingerprint(group, machine),
            "domain": self.pool.domain,
            "engine": self.engine.version,
            "created": node.record().get("created", time.time()),
        }
        write_file(node.home / "node.json", json.dumps(record))
        self.write_credentials(node, group)
        if directory := self._scratch(node, group):
            try:
                node.use_scratch(directory)
            except OSError as error:
                problem = f"groups.{group}.scratch: cannot make {directory}: {error.strerror}"
                raise RoostError(problem, "Name a directory that you may write to.") from None
        if lost.applies(self.pool, self.pool.groups[group]):
            write_file(
                node.home / _LOST_NODES_SCRIPT, lost.script(self.pool, self.engine.prefix / "bin"), 0o700
            )
        return write_file(node.config, self.config(node, group, machine, port))

    def renew_credentials(self) -> None:
        """Of every node, running or not. Daemons read them anew for each session."""
        for node in all_nodes(self.state):
            if (group := node.record().get("group")) in self.pool.groups:
                self.write_credentials(node, group)

    def write_credentials(self, node: LocalNode, group: str) -> None:
        issuer = Issuer(self.state, self.pool.domain)
        token, directory = node.home / "tokens/node", node.home / "keys"
        if set(self.pool.groups[group].roles) == {"execute"}:
            write_file(token, issuer.worker_token(group) + "\n")
            keys = {}
        else:
            keys = issuer.keyring.files()
            for name, content in keys.items():
                write_file(directory / name, content)
            issuer.keep(token, security.daemon_identity(self.pool.domain))
        for path in (directory / KEY_NAME, *directory.glob(f"{ROTATED_PREFIX}*")):
            if path.name not in keys:
                path.unlink(missing_ok=True)
