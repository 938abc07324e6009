"""A pool of processes on this machine: bringing it up, and taking it down."""

import time
from collections.abc import Callable

from roost.condor import presence
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.engine import Engine, account, master, ports
from roost.errors import BatchUnavailable, RoostError
from roost.places.canary import Scope
from roost.poolfile import Pool
from roost.state import StateDir, wiring
from roost.this_machine import apptainer, local_tools
from roost.this_machine.node import LocalNode, NodeMaker, all_nodes
from roost.this_machine.reconfigure import Fixed, Reconfiguration, forget_last_good, is_due

Report = Callable[[str], None]

_ANSWER_WITHIN_S = 120
_ROLE_DAEMONS = {"submit": "Scheduler", "execute": "Machine"}


def is_up(state: StateDir) -> bool:
    return any(node.process() for node in all_nodes(state) if not node.record().get("elastic"))


def changes(pool: Pool, state: StateDir, engine: Engine | None, scope: Scope) -> list[str]:
    """What `up` would do."""
    found = []
    for fixed in _in_scope(pool, state, scope):
        if not (engine and fixed.node.process()):
            found.append(f"start {fixed.node.id}")
        elif is_due(NodeMaker(pool, state, engine), fixed):
            found.append(f"reconfigure {fixed.node.id}")
    return found


def up(
    pool: Pool, state: StateDir, engine: Engine, report: Report, meanwhile: Callable[[], object], scope: Scope
) -> None:
    """Returns when the daemons answer. On failure, stops whatever it started.

    The caller holds the `converge` lock. `meanwhile` runs while the daemons are starting.
    """
    _refuse_what_needs_a_restart(pool, state)
    _choose_ports(pool, state)
    local_tools.write(pool, state, engine)
    apptainer.look_for(state)
    maker, client = NodeMaker(pool, state, engine), Client(state.client_config, engine, account.wrapper())
    wanted = _in_scope(pool, state, scope)
    stopped = [fixed for fixed in wanted if not fixed.node.process()]
    running, started = [fixed for fixed in wanted if fixed not in stopped], []
    change, began = Reconfiguration(maker, client), time.time()
    with Bindings(client) as bindings:
        bindings.start()
        try:
            for fixed in stopped:
                started.append(fixed.node)
                _start(maker, fixed)
                report(f"Started {fixed.node.id} ({', '.join(pool.groups[fixed.group].roles)})")
            _reconfigure(change, running, scope.force, report)
            meanwhile()
            _await_daemons(pool, bindings, wanted, started)
            for fixed in stopped:
                change.check_cores_offered(fixed, began)
        except BaseException:
            master.stop(started)
            raise


def has_leftovers(state: StateDir) -> bool:
    nodes = all_nodes(state)
    return any(node.elastic for node in nodes) or bool(master.processes(nodes))


def running_jobs(state: StateDir) -> int:
    """From the processes themselves, so that the answer holds when no daemon answers."""
    return len(master.named(master.processes(all_nodes(state)), "condor_starter", "condor_dagman"))


def down(state: StateDir) -> None:
    """Fixed nodes keep their directories, and so their queues and history, for the next `up`."""
    nodes = all_nodes(state)
    queues = [node for node in nodes if node.holds_key]
    elastic = [node for node in nodes if node.elastic]
    # Workers go first: a schedd that is still there takes their jobs back at once.
    master.stop([node for node in nodes if node not in queues])
    master.remove(elastic)
    master.stop(queues)


def fixed_nodes(pool: Pool, state: StateDir) -> list[Fixed]:
    known = (int(address.rpartition(":")[2]) for address in wiring.recorded(state))
    return [
        Fixed(
            node=LocalNode(state.nodes / f"{name}-{number}"),
            group=name,
            machine=group.machines[0] if "execute" in group.roles else None,
            port=next(known, None) if "manager" in group.roles else None,
        )
        for name, group in pool.groups.items()
        for number in range(1, pool.fixed_nodes(name) + 1)
    ]


def _start(maker: NodeMaker, fixed: Fixed) -> None:
    master.stop([fixed.node])  # A master that was killed may have left daemons.
    for log in fixed.node.home.glob("log/*Log"):
        log.replace(log.with_suffix(".old"))  # Else an old fault would be blamed for a new one.
    maker.write(fixed.node, fixed.group, fixed.machine, fixed.port)
    forget_last_good(fixed.node)
    fixed.node.start(maker.engine)


def _reconfigure(change: Reconfiguration, running: list[Fixed], force: bool, report: Report) -> None:
    failures = []
    for fixed, outcome in change.run(running, force=force):
        if outcome.error:
            failures.append(RoostError(f"{fixed.node.id}: {outcome.error}", outcome.error.fix))
        elif notes := outcome.said("note"):
            report(f"{fixed.node.id}: {notes[0]}")
        else:
            report("; it ".join([f"Reconfigured {fixed.node.id}", *outcome.said("waiting")]))
    if failures:
        raise RoostError("\n".join(map(str, failures)), failures[0].fix)


def _in_scope(pool: Pool, state: StateDir, scope: Scope) -> list[Fixed]:
    nodes = fixed_nodes(pool, state)
    chosen = scope.chosen({fixed.node.id: fixed.group for fixed in nodes}, pool.groups)
    return [fixed for fixed in nodes if fixed.node.id in chosen]


def _refuse_what_needs_a_restart(pool: Pool, state: StateDir) -> None:
    wanted = {fixed.node.id for fixed in fixed_nodes(pool, state)}
    fix = "Run `roost down`, then `roost up`. Waiting jobs are kept."
    for node in all_nodes(state):
        if node.elastic:
            continue
        if not node.process():
            if node.id not in wanted and (node.home / "spool/job_queue.log").exists():
                raise RoostError(
                    f"{node.id} has a queue, and the pool file no longer has that node",
                    f"To keep its jobs, rename {node.home} to NEWGROUP-1. Or delete it.",
                )
            continue
        if node.id not in wanted:
            raise RoostError(f"{node.id} is running, and the pool file no longer has it", fix)
        if node.record().get("domain", pool.domain) != pool.domain:
            raise RoostError("a running pool's name and domain cannot change", fix)


def _choose_ports(pool: Pool, state: StateDir) -> None:
    managers = [fixed for fixed in fixed_nodes(pool, state) if "manager" in pool.groups[fixed.group].roles]
    provider = pool.providers[pool.groups[managers[0].group].provider or ""]
    first = provider.manager_port()
    spare = ports.free()
    chosen = []
    for index, fixed in enumerate(managers):
        port = first + index if first else fixed.port
        if fixed.node.process():
            if port != fixed.port:
                raise RoostError("a running pool's port cannot change", "Run `roost down`, then `roost up`.")
        else:
            master.stop([fixed.node])  # Its own leftovers may hold the port.
            if port is None or not ports.is_free(port):
                if first:
                    fix = "Change or remove `port` in the pool file, or stop the program that has it."
                    raise RoostError(f"port {port} on 127.0.0.1 is already in use", fix)
                port = next(spare)
        chosen.append(port)
    wiring.record(state, [f"127.0.0.1:{port}" for port in chosen])


def _await_daemons(pool: Pool, bindings: Bindings, wanted: list[Fixed], started: list[LocalNode]) -> None:
    """A master stays up when its daemons cannot, so only their own answers count."""
    expected = {
        (daemon, fixed.node.id)
        for fixed in wanted
        for role, daemon in _ROLE_DAEMONS.items()
        if role in pool.groups[fixed.group].roles
    }
    deadline = time.monotonic() + _ANSWER_WITHIN_S
    while True:
        try:
            present = bindings.call(presence.answering)
            missing = [
                f"the {presence.NAMES[daemon]} of {node}" for daemon, node in sorted(expected - present)
            ]
            missing += [] if any(daemon == "Negotiator" for daemon, _ in present) else ["the negotiator"]
        except BatchUnavailable:
            missing = ["the collector"]
        if not missing:
            return
        failed = [node for node in started if not node.process() or node.has_crashed()]
        if failed or time.monotonic() > deadline:
            said = "; ".join(filter(None, (node.complaint() for node in failed or [f.node for f in wanted])))
            raise RoostError(
                f"{' and '.join(missing)} did not come up: {said or 'the logs name no fault'}",
                "Check `knobs` in the pool file, then run `roost up` again.",
            )
        time.sleep(0.1)
