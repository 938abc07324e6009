"""Brings many hosts to their bundles: in parallel, in a safe order, and each whatever befalls the others."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import chain

from roost import poolfile
from roost.errors import RoostError
from roost.hosts import ssh
from roost.hosts.kit import BundleMaker
from roost.hosts.records import Roster, Visited
from roost.places.canary import CanaryRollout, Cohort
from roost.places.place import Place, Target
from roost.places.report import NoConnection, NodeReport, WayBarred
from roost.poolfile import Role
from roost.render import script
from roost.render.bundle import Bundle
from roost.render.knob import digest

Results = Iterator[tuple[Target, NodeReport]]

_AT_ONCE = 32
_AT_ONCE_THROUGH_JUMP = 8  # by default sshd starts to drop the tenth connection that is still logging in
_BOOT_S = 300
_PROBE_S = 120  # managers that have just started take half a minute to elect a negotiator
_PROBED_AT_ONCE = 500
_PROGRAM = "/usr/local/sbin/roost-host"


class HostSet:
    """The hosts that one command works on, with the bundles that they are to have."""

    def __init__(
        self,
        kit: BundleMaker,
        targets: Sequence[Target],
        *,
        replace: bool = False,
        makers: Sequence[Place] = (),
    ) -> None:
        self.kit = kit
        self.targets = targets
        self.roster = Roster.read(kit.state)
        self._makers = {target: maker for maker in makers for target in maker.hosts()}
        self._flags = ["--replace"] * replace
        self._bundles: dict[str, Bundle] = {}
        self._secrets: dict[tuple[str, str], dict[str, bytes]] = {}

    def with_role(self, role: Role) -> list[Target]:
        return [target for target in self.targets if role in self.kit.pool.groups[target.group].roles]

    def plan(self, targets: Sequence[Target], *, patient: bool = False) -> dict[Target, NodeReport]:
        """`patient` is for machines that are still booting."""
        deadline = time.monotonic() + _BOOT_S
        found = self._plan_once(targets)
        while patient and time.monotonic() < deadline:
            if not (booting := [t for t in targets if _may_be_booting(found[t])]):
                break
            time.sleep(2)
            found |= self._plan_once(booting)
        return {target: found[target] for target in targets}

    def _plan_once(self, targets: Sequence[Target]) -> dict[Target, NodeReport]:
        found = dict(self._run(targets, "plan"))
        for target, report in found.items():
            if isinstance(report.error, NoConnection) and target in self._makers:
                found[target] = NodeReport(report.lines, self._makers[target].explain(report.error))
        return found

    def apply(self, plans: Mapping[Target, NodeReport], *, force: bool = False) -> Results:
        """Managers, then submit hosts, then the rest. Hosts that cannot be planned are passed over."""
        managers = [target for target in self.with_role("manager") if target in plans]
        submit = [target for target in self.with_role("submit") if target in plans and target not in managers]
        control = {*managers, *submit}
        flags: list[str] = []

        def change(targets: Sequence[Target], evict: bool) -> Results:
            return self._change({target: plans[target] for target in targets}, flags, evict)

        rollout = CanaryRollout(lambda target: target.name, change, self._roll_back, force)
        for stage in (managers, submit, [target for target in plans if target not in control]):
            due = {target: plans[target] for target in stage if self._is_due(target, plans[target])}
            settled = {target: plans[target] for target in stage if target not in due}
            new = [target for target, plan in due.items() if plan.jobs is None]
            failures = 0
            for target, report in chain(settled.items(), rollout.run(self._cohorts(due, settled), new)):
                failures += report.error is not None
                yield target, report
            if stage is managers and managers and failures == len(managers):
                flags.append("--no-wait")  # there is no pool to wait for
            elif stage is managers and failures == 0 and managers == self.with_role("manager"):
                self.roster.pool_file = digest(poolfile.read_standalone(self.kit.pool_file, self.kit.pool))
                self.roster.write(self.kit.state)

    def probe(self, among: Container[Target]) -> Results:
        """Run a job on each execute node that has not run one yet. Needs a submit host that works."""
        roster = self.roster
        nodes = [
            t
            for t in self.with_role("execute")
            if t in among and roster.is_member(t) and not roster.hosts[t.name].probed
        ]
        for submitter in list(filter(roster.is_member, self.with_role("submit")))[:1]:
            for start in range(0, len(nodes), _PROBED_AT_ONCE):
                for node, report in _probe(submitter, nodes[start : start + _PROBED_AT_ONCE]):
                    roster.hosts[node.name].probed = report.error is None
                    yield node, report
                roster.write(self.kit.state)

    def retired(self) -> list[Target]:
        """Hosts that `up` configured, and that have since left the pool file."""
        current = {target.name for target in self.targets}
        return [host.target for name, host in self.roster.hosts.items() if name not in current]

    def plan_removal(self, targets: Sequence[Target], *, force: bool) -> dict[Target, NodeReport]:
        found = dict(self._remove(targets, ["--dry-run", *["--force"] * force]))
        return {target: found[target] for target in targets}

    def remove(self, targets: Sequence[Target], *, force: bool) -> Results:
        removed = []
        for target, report in self._remove(targets, ["--force"] * force):
            if report.error is None:
                removed.append(target)
            yield target, report
        self.forget(removed)

    def forget(self, targets: Iterable[Target]) -> None:
        if [self.roster.hosts.pop(target.name) for target in targets if target.name in self.roster.hosts]:
            self.roster.write(self.kit.state)

    def on_a_manager(self, *argv: str) -> str:
        """The output of a command on the first manager that can be reached."""
        return ssh.output_of_first(self.with_role("manager"), argv)

    def _is_due(self, target: Target, plan: NodeReport) -> bool:
        unproved = "unproved" in plan.said("standing")
        return not plan.error and bool(plan.changes or unproved or not self.roster.is_member(target))

    def _cohorts(
        self, due: Mapping[Target, NodeReport], settled: Mapping[Target, NodeReport]
    ) -> list[Cohort[Target]]:
        def kind(target: Target) -> tuple[str, frozenset[str]]:
            # A host's own knobs hide the group's, so it proves nothing for hosts without them.
            own = self.kit.pool.groups[target.group].overrides.get(target.name)
            return target.group, frozenset(map(str.upper, own.knobs if own else ()))

        proved = {kind(t) for t, plan in settled.items() if not (plan.error or plan.said("standing"))}
        alike = defaultdict(list)
        for target in sorted((t for t in due if due[t].jobs is not None), key=lambda t: _fitness(due[t])):
            alike[kind(target)].append(target)
        return [Cohort(targets, key in proved) for key, targets in alike.items()]

    def _change(self, plans: Mapping[Target, NodeReport], flags: list[str], evict: bool) -> Results:
        for target in plans:
            earlier = self.roster.hosts.get(target.name) or Visited(target=target)
            self.roster.hosts[target.name] = earlier.model_copy(update={"target": target, "member": False})
        # Noted before anything is done, so that `down` knows of a host that was left half done.
        self.roster.write(self.kit.state)
        quiet = [target for target, plan in plans.items() if not plan.restarts]
        restarting = [target for target, plan in plans.items() if plan.restarts]
        try:
            # A tenth at a time, which for managers and submit hosts means one by one.
            for batch, width in ((quiet, _AT_ONCE), (restarting, math.ceil(len(plans) / 10))):
                for target, report in self._run(batch, "apply", *flags, *["--force"] * evict, width=width):
                    entry = self.roster.hosts[target.name]
                    entry.member = report.error is None and not flags
                    if report.error is None:
                        entry.controller = self.kit.serves(target.group)
                    yield target, report
        finally:
            self.roster.write(self.kit.state)

    def _roll_back(self, target: Target) -> NodeReport:
        ((_, report),) = self._run([target], "roll-back")
        self.roster.hosts[target.name].member = bool(report.said("restored"))
        return report

    def _run(self, targets: Sequence[Target], *arguments: str, width: int = _AT_ONCE) -> Results:
        groups = {target.group for target in targets} - self._bundles.keys()
        self._bundles |= {group: self.kit.bundle(group) for group in groups}
        secrets = {target: self._secrets_of(target) for target in targets}

        def run(target: Target) -> NodeReport:
            text = script.script_with_secrets(self._bundles[target.group], secrets[target], target.name)
            return ssh.run_script(target, text, *arguments, "--name", target.name, *self._flags)

        return in_parallel(targets, run, width)

    def _secrets_of(self, target: Target) -> dict[str, bytes]:
        key = target.group, target.name if self.kit.differs_by_host(target.group) else ""
        if key not in self._secrets:
            self._secrets[key] = self.kit.secrets(*key)
        return self._secrets[key]

    def _remove(self, targets: Sequence[Target], flags: list[str]) -> Results:
        text = script.without_bundle(self.kit.wiring.pool_id)
        return in_parallel(targets, lambda target: ssh.run_script(target, text, "remove", *flags))


def _fitness(plan: NodeReport) -> tuple[bool, bool, bool, bool, int]:
    """Least for the best canary: one that has begun, else a healthy one with the least to lose."""
    standing, waiting = plan.said("standing"), bool(plan.said("waiting"))
    begun = "refused" in standing or ("unproved" in standing and not plan.changes)
    return not begun, "sick" in standing, bool(plan.jobs), not waiting, plan.jobs or 0


def _probe(submitter: Target, nodes: Sequence[Target]) -> Results:
    report = ssh.run(submitter, [_PROGRAM, "--wait", str(_PROBE_S), "probe", *(node.name for node in nodes)])
    stuck = {line.split()[0]: line.partition(" ")[2].strip() for line in report.said("stuck")}
    ran = set(report.said("ran"))
    for node in nodes:
        if report.error or node.name in stuck:
            cause = report.error or stuck[node.name] or "it ended with no output"
            yield (
                node,
                NodeReport(
                    error=RoostError(f"its probe job did not run: {cause}", f"See `roost why {node.name}`.")
                ),
            )
        else:
            yield (
                node,
                NodeReport(("note: ran a probe job" if node.name in ran else "note: in use, so not probed",)),
            )


def _may_be_booting(plan: NodeReport) -> bool:
    return isinstance(plan.error, NoConnection) and not isinstance(plan.error, WayBarred)


def in_parallel(
    targets: Sequence[Target], run: Callable[[Target], NodeReport], width: int = _AT_ONCE
) -> Results:
    """Results as they come."""
    if any(target.ssh_options for target in targets):
        width = min(width, _AT_ONCE_THROUGH_JUMP)
    executor = ThreadPoolExecutor(max(1, min(width, _AT_ONCE)))
    try:
        futures = {executor.submit(run, target): target for target in targets}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        executor.shutdown(cancel_futures=True)
