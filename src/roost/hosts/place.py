"""The hosts that roost configures over ssh, as a place for `up` and `down`."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost.condor import priorities
from roost.errors import RoostError
from roost.hosts import controller, drift, retirement, ssh
from roost.hosts.credentials import Register
from roost.hosts.fleet import HostSet, Results
from roost.hosts.kit import BundleMaker
from roost.model.finding import Finding
from roost.places.listener import Listener
from roost.places.place import Failures, NodePlan, Place, Proposal, Target, UpRequest
from roost.places.report import BUSY, NodeReport, jobs_in_the_way
from roost.poolfile import Pool
from roost.render import sizing
from roost.state import StateDir
from roost.units import some_of


class SshHosts(Place):
    """Those that the pool file lists, and those that the `makers`, which are providers' places, make."""

    def __init__(
        self, pool: Pool, file: Path, state: StateDir, makers: Sequence[Place], listener: Listener
    ) -> None:
        self._pool = pool
        self._file = file
        self._state = state
        self._makers = makers
        self._listener = listener
        self._plans: dict[Target, NodeReport] = {}

    def plan(self, request: UpRequest) -> Proposal:
        fleet, scope = self._fleet(request), request.scope
        chosen = scope.chosen({target.name: target.group for target in fleet.targets}, self._pool.groups)
        # A machine that is about to be made or started has nothing to compare with yet.
        unmade = self._made_by_changing_places()
        self._plans = fleet.plan([t for t in fleet.targets if t.name in chosen and t not in unmade])
        removals = {} if scope.only else retirement.plan(fleet)
        if not request.allow_undersized and not self._pool.htcondor.collectors:
            self._refuse_undersized()
        shown = drift.with_versions_compared(self._plans)
        return Proposal(nodes=[*_node_plans(shown), *_node_plans(removals, leaving=True)])

    def apply(self, request: UpRequest) -> Failures:
        fleet, scope = self._fleet(request, issuing=True), request.scope
        plans = self._plans | fleet.plan(self._made_by_changing_places(), patient=True)
        failures = {} if scope.only else self._told(retirement.reopen(fleet))
        failures |= self._told(fleet.apply(plans, force=scope.force))
        failures |= {} if scope.only else self._told(retirement.retire(fleet))
        if self._pool.htcondor.collectors:
            return failures
        fleet.kit.write_client_config()
        if any(fleet.roster.is_member(manager) for manager in fleet.with_role("manager")):
            for change in priorities.apply(self._pool, self._state, fleet.on_a_manager):
                self._listener.say(change)
            failures |= self._told(fleet.probe(plans))
        return failures

    def drift(self) -> list[Finding]:
        """Of the hosts that `up` has configured."""
        fleet = self._fleet(UpRequest())
        return list(drift.findings(fleet.plan([t for t in fleet.targets if t.name in fleet.roster.hosts])))

    def plan_removal(self, *, force: bool) -> Proposal:
        fleet = self._fleet(UpRequest())
        self._plans = fleet.plan_removal([*ssh.listed(self._pool), *fleet.retired()], force=force)
        if not force:
            made = [
                t for maker in self._makers for t in maker.running_hosts() if t.name in fleet.roster.hosts
            ]
            self._refuse_while_busy(fleet, self._plans | fleet.plan_removal(made, force=False))
        return Proposal(nodes=_node_plans(self._plans))

    def halt(self, *, force: bool) -> None:
        # One that cannot be reached loses its rights with the rest of what its provider deletes.
        for host in self._fleet(UpRequest()).roster.hosts.values():
            if host.controller and any(maker.changing for maker in self._makers):
                ssh.run(host.target, ["systemctl", "stop", controller.UNIT])

    def remove(self, *, force: bool) -> Failures:
        """Submit hosts first, so that no job starts; managers last, so that what is left can be seen."""
        fleet = self._fleet(UpRequest())
        fleet.forget(host for maker in self._makers if not maker.changing for host in maker.hosts())
        submit, managers = fleet.with_role("submit"), fleet.with_role("manager")
        hosts = [target for target, plan in self._plans.items() if not plan.error]
        order = {host: 0 if host in submit else 2 if host in managers else 1 for host in hosts}
        failures = {target.name: plan.error for target, plan in self._plans.items() if plan.error}
        for stage in range(3):
            failures |= self._told(
                fleet.remove([host for host in hosts if order[host] == stage], force=force)
            )
        self._state.client_config.unlink(missing_ok=True)
        if any(
            token.issued_for == "join" and not token.revoked for token in Register.read(self._state).tokens
        ):
            self._listener.say(
                "Machines that joined by token are not known here. On each, run `roost-host remove`."
            )
        return failures

    def _fleet(self, request: UpRequest, *, issuing: bool = False) -> HostSet:
        """Made afresh at each use: the first `up` settles the pool's id, and so names, halfway through."""
        kit = BundleMaker.of(self._pool, self._file, self._state)
        kit = dataclasses.replace(kit, controller=request.controller, issuing=issuing)
        return HostSet(kit, targets(self._pool, self._makers), replace=request.replace, makers=self._makers)

    def _made_by_changing_places(self) -> list[Target]:
        return [target for maker in self._makers if maker.changing for target in maker.hosts()]

    def _told(self, results: Results) -> Failures:
        return told(results, self._listener)

    def _refuse_undersized(self) -> None:
        memory_mib: dict[str, int] = {}
        cpus: Counter[str] = Counter()
        for target, plan in self._plans.items():
            host_cpus, host_mib = plan.size or (sizing.NODE_CPUS, None)
            cpus[target.group] += host_cpus
            if host_mib is not None:
                memory_mib[target.group] = min(host_mib, memory_mib.get(target.group, host_mib))
        sizing.refuse_undersized(self._pool, memory_mib, cpus)

    def _refuse_while_busy(self, fleet: HostSet, plans: Mapping[Target, NodeReport]) -> None:
        """Hosts refuse for themselves. A provider's nodes cannot, so the submit hosts must vouch for them."""
        failures = {target.name: plan.error for target, plan in plans.items() if plan.error}
        if busy := [name for name, error in failures.items() if error.message == BUSY]:
            raise jobs_in_the_way(busy)
        silent = [target.name for target in fleet.with_role("submit") if target.name in failures]
        if silent and any(maker.changing for maker in self._makers):
            problem = f"cannot tell whether {some_of(silent)} has running jobs: {failures[silent[0]]}"
            raise RoostError(problem, "Mend that, or go ahead with --force.")


def targets(pool: Pool, makers: Sequence[Place]) -> list[Target]:
    """Every host of the pool that is reached over ssh."""
    return [*ssh.listed(pool), *(target for maker in makers for target in maker.hosts())]


def told(results: Results, listener: Listener) -> Failures:
    """Passes each host's result on as it comes, and returns those that failed."""
    failures = {}
    for target, report in results:
        listener.node_done(target.name, report)
        if report.error:
            failures[target.name] = report.error
    return failures


def _node_plans(plans: Mapping[Target, NodeReport], *, leaving: bool = False) -> list[NodePlan]:
    return [NodePlan(target.name, target.group, report, leaving) for target, report in plans.items()]
