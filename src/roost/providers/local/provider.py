"""The local provider: each elastic node is its own condor_master and startd on this machine."""

import functools
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from roost.engine import master
from roost.errors import ProviderRefused, ProviderUnavailable, RoostError
from roost.model.resources import UNLIMITED_DISK_MIB
from roost.model.supply import Instance, InstanceState, Offering, Quota
from roost.render.local_jobs import CONTAINER_ATTRIBUTES
from roost.this_machine import apptainer
from roost.this_machine.node import ZONE, LocalNode, NodeMaker, all_nodes

# How long a master may take to write its process id.
_STARTING_S = 15
_CPU_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")


class LocalNodes:
    """Lists, starts and removes the elastic nodes of one local provider."""

    def __init__(self, name: str, maker: NodeMaker) -> None:
        self._maker = maker
        self._name = name
        self._state = maker.state
        self._groups = {n: group for n, group in maker.pool.elastic_groups.items() if group.provider == name}

    @functools.cached_property
    def _declared(self) -> list[Offering]:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        platform = {f"has_{flag}": True for flag in _CPU_FLAGS if flag in flags}
        if apptainer.launcher(self._state):
            platform |= CONTAINER_ATTRIBUTES
        return [
            replace(
                self._maker.offering(name, machine),
                config=self._maker.fingerprint(name, machine),
                platform=platform,
            )
            for name, group in self._groups.items()
            for machine in group.machines
        ]

    def offerings(self) -> Sequence[Offering]:
        existing = next(path for path in (self._state.root, *self._state.root.parents) if path.exists())
        free_mib = shutil.disk_usage(existing).free // 2**20
        return [
            replace(offering, resources=offering.resources._replace(disk_mib=free_mib))
            if offering.resources.disk_mib == UNLIMITED_DISK_MIB
            else offering
            for offering in self._declared
        ]

    def instances(self) -> Sequence[Instance]:
        return [_instance(node) for node in self._nodes()]

    def quotas(self) -> Sequence[Quota]:
        return ()

    def launch(self, offering: Offering, node_ids: Sequence[str]) -> None:
        machine = next(m for m in self._groups[offering.group].machines if m.type == offering.machine)

        def start(node: LocalNode) -> None:
            try:
                self._maker.write(node, offering.group, machine)
                node.start(self._maker.engine)
            except RoostError as error:
                master.remove([node])
                raise ProviderRefused(error.message, error.fix) from None

        nodes = [LocalNode(self._state.nodes / node_id) for node_id in node_ids]
        with ThreadPoolExecutor(4) as workers:
            list(workers.map(start, [node for node in nodes if not node.home.exists()]))

    def delete(self, instances: Sequence[Instance]) -> None:
        wanted = {instance.id for instance in instances}
        try:
            master.remove([node for node in self._nodes() if node.id in wanted])
        except RoostError as error:
            raise ProviderUnavailable(error.message, error.fix) from None

    def maintain(self) -> None:
        try:
            self._maker.renew_credentials()
        except RoostError as error:
            raise ProviderUnavailable(error.message, error.fix) from None

    def _nodes(self) -> list[LocalNode]:
        """This provider's elastic nodes. The first local provider also answers for those of no group."""
        pool = self._maker.pool
        first = next(name for name, provider in pool.providers.items() if provider.on_this_machine)
        ours = []
        for node in all_nodes(self._state):
            group = pool.groups.get(node.record().get("group", ""))
            if node.elastic and (group.provider if group else first) == self._name:
                ours.append(node)
        return ours


def _instance(node: LocalNode) -> Instance:
    record = node.record()
    created = record.get("created", 0.0)
    if node.process():
        state = InstanceState.RUNNING
    elif time.time() - created < _STARTING_S and not node.pid_file.exists():
        state = InstanceState.STARTING
    else:
        state = InstanceState.STOPPED
    group, machine, config = (record.get(key, "") for key in ("group", "machine", "config"))
    return Instance(node.id, group, machine, ZONE, state, config, created)
