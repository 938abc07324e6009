"""Gets jobs going again when the provider says that their machine is gone."""

import logging
import re
from collections.abc import Iterable, Mapping

from roost.condor import lost
from roost.condor.bindings import Bindings
from roost.errors import RoostError
from roost.model.pool_view import PoolView, Unavailable
from roost.model.protocols import Provider
from roost.model.snapshot import Snapshot, Supply
from roost.model.supply import ALIVE, Instance
from roost.poolfile import Pool
from roost.units import counted

# Listing every running job is costly, so it is done when a machine goes, and otherwise only this often.
_SWEEP_S = 30
log = logging.getLogger(__name__)


class LostNodes:
    """Finds jobs that are stranded on deleted machines, and tells their schedds.

    It needs no memory of the nodes, so it also finds those that went while no controller ran.
    """

    def __init__(
        self, pool: Pool, pool_id: str, bindings: Bindings, providers: Mapping[str, Provider]
    ) -> None:
        self._pool = pool
        self._pool_id = pool_id
        self._bindings = bindings
        self._providers = providers
        self._alive: set[str] = set()
        self._gone: set[str] = set()
        self._stranded: dict[str, int] = {}
        self._swept = 0.0
        self._trouble = ""

    def follow(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Returns what could only be reported."""
        view = snapshot.view
        answered = all(isinstance(supply, Supply) for supply in snapshot.supplies.values())
        if isinstance(view, PoolView) and answered and self._providers and not snapshot.standstill:
            try:
                silent = self._look(snapshot, view)
                trouble = "; ".join(f"{name}: {why.reason}" for name, why in silent.items())
            except RoostError as error:
                trouble = str(error)
            if trouble and trouble != self._trouble:
                log.warning("cannot look for lost nodes: %s", trouble)
            self._trouble = trouble
        if not (self._stranded and self._pool.htcondor.collectors):
            return ()
        return (
            f"{counted(sum(self._stranded.values()), 'job')} ran on lost nodes."
            " roost has no part on this pool's submit hosts, so they restart only when their lease ends:"
            " after 40 minutes by default",
        )

    def _look(self, snapshot: Snapshot, view: PoolView) -> Mapping[str, Unavailable]:
        """Returns the schedds that could not say which jobs they have."""
        alive = _alive(snapshot.instances)
        ghosts = {
            node.id for node in view.nodes if node.id and node.group in self._pool.elastic_groups
        } - alive
        # A node that came and went between two ticks was never seen alive.
        gone = {*self._alive, *ghosts, *(i.id for i in snapshot.instances)} - alive
        went, self._gone, self._alive = gone - self._gone, gone, alive
        jobs: dict[str, int] = {}
        silent = dict(view.silent_queues)
        if went or self._stranded or snapshot.now - self._swept >= _SWEEP_S:
            self._swept = snapshot.now
            if any(queue.running for queue in view.queues):
                hosts, unasked = self._bindings.call(lost.jobs_by_host, timeout=120)
                jobs, silent = self._by_node(hosts, view), silent | unasked
            # A silent schedd may still have what it had, and would use a dead claim that left the list.
            jobs = {**self._stranded, **jobs} if silent else jobs
            jobs = {node: n for node, n in jobs.items() if node not in alive}
        if jobs or ghosts:
            # A machine made since the tick began is not lost, and ending a job takes two witnesses.
            alive = _alive(i for provider in self._providers.values() for i in provider.instances())
            jobs, ghosts = {node: n for node, n in jobs.items() if node not in alive}, ghosts - alive
        for node in jobs.keys() - self._stranded.keys():
            log.warning("%s is gone, with %s on it", node, counted(jobs[node], "job"))
        changed, self._stranded = bool(jobs or self._stranded), jobs
        if self._pool.htcondor.collectors:
            return silent
        if ghosts or jobs:
            self._bindings.call(lost.withdraw, self._pool_id, sorted({*ghosts, *jobs}))
        if changed:
            self._bindings.call(lost.announce, self._pool_id, sorted(jobs))
        return silent

    def _by_node(self, hosts: Mapping[str, int], view: PoolView) -> dict[str, int]:
        groups = "|".join(self._pool.elastic_groups)
        ours = re.compile(rf"((?:{groups})-[a-z0-9]{{8}})\.{re.escape(self._pool.domain)}")
        # A site's own host may happen to have such a name.
        others = {node.name.lower() for node in view.nodes if node.id is None}
        others.update(host for group in self._pool.groups.values() for host in group.hosts)
        return {m[1]: n for host, n in hosts.items() if host not in others and (m := ours.fullmatch(host))}


def _alive(instances: Iterable[Instance]) -> set[str]:
    return {i.id for i in instances if i.state in ALIVE}
