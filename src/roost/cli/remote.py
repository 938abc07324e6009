"""`up` and `down` for pools on servers and in the cloud."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import filelock

from roost import poolfile
from roost.app import this_machine
from roost.cli import control
from roost.cli.context import Context
from roost.cli.forwarding import forward
from roost.cli.host_output import Failures, failures_in, raise_for, show_plans, show_results, some_of
from roost.cli.output import confirm, err, out, print_error, print_findings
from roost.condor import existing, priorities
from roost.controller import supervisor
from roost.errors import RoostError, UsageError
from roost.hosts import controller as on_host
from roost.hosts import recovery, retirement, ssh
from roost.hosts.credentials import Register
from roost.hosts.fleet import Fleet
from roost.hosts.kit import Kit
from roost.hosts.ssh import Target
from roost.model.finding import Severity
from roost.places.canary import Scope
from roost.places.report import Report
from roost.poolfile.fields import nearest
from roost.providers.gce.deploy import Cloud
from roost.render import sizing
from roost.state import applied, projects
from roost.this_machine.node import all_nodes

__all__ = ["converging", "down", "forward", "group_named", "kit", "kit_with_key", "recover", "targets", "up"]

_AGAIN = "Mend these, and run `roost {}` again."
_BUSY = "jobs are running"


def up(
    context: Context,
    *,
    dry_run: bool,
    yes: bool,
    controller: bool,
    replace: bool,
    allow_undersized: bool,
    scope: Scope,
) -> None:
    pool = context.pool
    if recover(context, dry_run=dry_run, compare=True, replace=replace) and dry_run:
        return
    cloud_changes = [] if scope.only else _preflight(context, allow_undersized)
    fleet = Fleet(kit(context, controller=controller), targets(context), replace=replace)
    chosen = scope.chosen({target.name: target.group for target in fleet.targets}, pool.groups)
    # A VM that is about to be made or started has nothing to compare with yet.
    plans = fleet.plan(ssh.listed(pool) if cloud_changes else [t for t in fleet.targets if t.name in chosen])
    removals = {} if scope.only else retirement.plan(fleet)
    for change in cloud_changes:
        out.print(change)
    show_plans(plans)
    show_plans(removals, "no longer in the pool file")
    if not allow_undersized and not pool.htcondor.collectors:
        _refuse_undersized(context, plans)
    changing = cloud_changes or any(plan.changes and not plan.error for plan in (plans | removals).values())
    if dry_run:
        raise_for(failures_in(plans), _AGAIN.format("up"))
        err.print("Nothing was changed." if changing else "Nothing to change.")
        return
    if changing:
        confirm("Make these changes?", yes)
    if pool.htcondor.collectors:
        existing.up(pool, context.state)
    ready = kit_with_key(context, controller=controller)
    with converging(context):
        projects.enter(pool, context.state)
        applied.record(context.state, context.file, poolfile.read(context.file))
        machines = _cloud(context).up() if cloud_changes else []
        fleet = Fleet(ready, targets(context), replace=replace)
        plans |= fleet.plan(machines, patient=True)
        failures = {} if scope.only else show_results(retirement.reopen(fleet))
        failures |= show_results(fleet.apply(plans, force=scope.force))
        failures |= {} if scope.only else show_results(retirement.retire(fleet))
        if pool.htcondor.collectors:
            _supervise_here(context, controller)
        else:
            ready.write_client_config()
            recovery.deposit(pool, context.state, fleet.targets)
            failures |= _exercise(fleet, plans)
    raise_for(failures, _AGAIN.format("up"))
    err.print(f"Pool {pool.name} is up{'' if changing else '; nothing to change'}.")
    for login in _cloud(context).logins():
        err.print(f"Users log in with: {login}")


def down(context: Context, *, dry_run: bool, yes: bool, force: bool) -> None:
    if not context.state.exists:
        err.print(f"Pool {context.pool.name} was not brought up from here, or its state directory is gone.")
        err.print("Nothing was removed. If it runs, `roost up` recovers the state from its managers.")
        return
    cloud = _cloud(context)
    fleet = Fleet(kit(context), targets(context))
    deletions, doubts = cloud.survey()
    in_cloud = bool(deletions or doubts)
    plans = fleet.plan_removal([*ssh.listed(context.pool), *fleet.retired()], force=force)
    if not force:
        this_machine.refuse_while_jobs_run(context.state)
        machines = [target for target in cloud.existing() if target.name in fleet.roster.hosts]
        _refuse_while_busy(context, fleet, plans | fleet.plan_removal(machines, force=False), in_cloud)
    show_plans(plans)
    for deletion in deletions:
        out.print(deletion)
    if dry_run:
        for node in all_nodes(context.state):
            out.print(f"{'remove' if node.elastic else 'stop'} {node.id}, on this machine")
        if doubts:
            raise RoostError("\n".join(doubts), _AGAIN.format("down"))
        return
    if in_cloud or any(plan.changes for plan in plans.values()):
        confirm("Remove all this?", yes)
    with converging(context):
        this_machine.stop(context.state)
        left = _delete_cloud(cloud, fleet) if in_cloud else None
        failures = failures_in(plans) | _remove(fleet, [t for t in plans if not plans[t].error], force)
        context.state.client_config.unlink(missing_ok=True)
    if any(token.issued_for == "join" and not token.revoked for token in Register.read(context.state).tokens):
        err.print("Machines that joined by token are not known here. On each, run `roost-host remove`.")
    if left and failures:
        print_error(left)
    raise_for(failures, _AGAIN.format("down"))
    if left:
        raise left
    kept = " Job queues, history and logs remain on its hosts." if plans else ""
    err.print(f"Pool {context.pool.name} is down.{kept}")


def targets(context: Context) -> list[Target]:
    return [*ssh.listed(context.pool), *_cloud(context).targets()]


def kit(context: Context, *, controller: bool = True) -> Kit:
    revoked = Register.read(context.state).revoked
    return Kit(context.pool, context.file, context.state, context.wiring, revoked, controller)


def kit_with_key(context: Context, *, controller: bool = True) -> Kit:
    """Settles the pool's id and signing key, unless they are there."""
    recover(context)
    context.state.create()
    made = dataclasses.replace(kit(context, controller=controller), issuing=True)
    if not context.pool.htcondor.collectors:
        made.issuer.create_key()
    return made


def recover(context: Context, *, dry_run: bool = False, compare: bool = False, replace: bool = False) -> bool:
    """Whether the state directory lacked something that the managers have."""
    found = recovery.look(context.pool, context.state, targets(context), compare=compare, replace=replace)
    if not dry_run:
        found.restore(context.pool, context.state)
    if found.summary:
        err.print(f"{'Would first recover' if dry_run else 'Recovered'} {found.summary} from the managers.")
    return bool(found.summary)


def group_named(context: Context, name: str) -> str:
    groups = list(context.pool.groups)
    if name.lower() not in groups:
        raise UsageError(f"{context.file} has no group {name[:100]!r}; {nearest(name, groups)}")
    return name.lower()


@contextlib.contextmanager
def converging(context: Context) -> Iterator[None]:
    try:
        with context.state.lock("converge").acquire(timeout=0):
            yield
    except filelock.Timeout:
        raise RoostError("another roost is changing this pool", "Wait for it to end.") from None


def _cloud(context: Context) -> Cloud:
    # Made afresh at each use: it reads the pool's id, which the first `up` settles halfway through.
    return Cloud(context.pool, context.state, err.print)


def _preflight(context: Context, allow_undersized: bool) -> list[str]:
    """What would change in the cloud."""
    cloud = _cloud(context)
    findings = cloud.check(allow_undersized=allow_undersized)
    print_findings(findings, console=err)
    if any(finding.severity is Severity.ERROR for finding in findings):
        raise RoostError("the cloud project is not ready; nothing was changed", _AGAIN.format("up"))
    return cloud.changes()


def _refuse_undersized(context: Context, plans: Mapping[Target, Report]) -> None:
    memory_mib: dict[str, int] = {}
    cpus: Counter[str] = Counter()
    for target, plan in plans.items():
        host_cpus, host_mib = plan.size or (sizing.NODE_CPUS, None)
        cpus[target.group] += host_cpus
        if host_mib is not None:
            memory_mib[target.group] = min(host_mib, memory_mib.get(target.group, host_mib))
    sizing.refuse_undersized(context.pool, memory_mib, cpus)


def _exercise(fleet: Fleet, plans: Mapping[Target, Report]) -> Failures:
    """What takes a pool that answers."""
    if not any(fleet.roster.is_member(manager) for manager in fleet.with_role("manager")):
        return {}
    for change in priorities.apply(fleet.kit.pool, fleet.kit.state, fleet.on_a_manager):
        err.print(change)
    return show_results(fleet.probe(plans))


def _supervise_here(context: Context, controller: bool) -> None:
    """The managers of an existing pool are not ours to change, so its controller runs on this machine."""
    if not controller:
        supervisor.stop(context.state.root)
    elif control.start_supervised(context):
        control.await_first_tick(context.state)
        err.print("Started the controller on this machine.")


def _refuse_while_busy(
    context: Context, fleet: Fleet, plans: Mapping[Target, Report], deleting: bool
) -> None:
    """Hosts refuse for themselves. A cloud node cannot, so someone must vouch that it has no job."""
    failures = failures_in(plans)
    busy = [name for name, error in failures.items() if error.message == _BUSY]
    if deleting and context.pool.htcondor.collectors:
        with context.batch() as batch:
            nodes = batch.observe(()).nodes
        busy += [node.name for node in nodes if node.claims and node.group in context.pool.elastic_groups]
    if busy:
        raise RoostError(
            f"{_BUSY} on {some_of(busy)}; nothing was removed", "Wait, or evict them with --force."
        )
    silent = [target.name for target in fleet.with_role("submit") if target.name in failures]
    if deleting and silent:
        problem = f"cannot tell whether {some_of(silent)} has running jobs: {failures[silent[0]]}"
        raise RoostError(problem, "Mend that, or go ahead with --force.")


def _delete_cloud(cloud: Cloud, fleet: Fleet) -> RoostError | None:
    """What is left, which must not keep the listed hosts from going."""
    # Or it would replace the nodes as they go. One that cannot be reached loses its rights with the rest.
    for host in fleet.roster.hosts.values():
        if host.controller:
            ssh.run(host.target, ["systemctl", "stop", on_host.UNIT])
    try:
        for line in cloud.down():
            err.print(f"Still costs money: {line}")
    except RoostError as error:
        return error
    fleet.forget(cloud.targets())
    return None


def _remove(fleet: Fleet, hosts: Sequence[Target], force: bool) -> Failures:
    """Submit hosts first, so that no job starts; managers last, so that what is left can be seen."""
    submit, managers = fleet.with_role("submit"), fleet.with_role("manager")
    order = {host: 0 if host in submit else 2 if host in managers else 1 for host in hosts}
    failures: Failures = {}
    for stage in range(3):
        failures |= show_results(fleet.remove([host for host in hosts if order[host] == stage], force=force))
    return failures
