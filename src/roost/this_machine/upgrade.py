"""Moves a running local pool to another HTCondor, one node at a time, and kills no job.

Elastic nodes are not touched here: their configuration is now outdated, so the controller retires each
when it is idle and starts new ones.
"""

import contextlib
import time
from collections.abc import Iterator

from roost.condor.client import Client
from roost.engine import Engine, account, master
from roost.poolfile import Pool
from roost.render.knob import string
from roost.state import StateDir
from roost.this_machine.listing import await_listing
from roost.this_machine.local_pool import Report, fixed_nodes
from roost.this_machine.node import LocalNode, NodeMaker
from roost.this_machine.reconfigure import Fixed
from roost.units import counted

_REASON = "roost upgrade"
_POLL_S = 0.5
_LISTINGS = {"manager": "-master", "submit": "-schedd", "execute": "-startd"}


def pending(pool: Pool, state: StateDir, engine: Engine) -> list[Fixed]:
    """Running nodes of another version: managers, then submit hosts, then workers, as HTCondor advises."""
    outdated = [
        fixed
        for fixed in fixed_nodes(pool, state)
        if fixed.node.process() and fixed.node.record().get("engine", engine.version) != engine.version
    ]
    return sorted(outdated, key=lambda f: [role not in pool.groups[f.group].roles for role in _LISTINGS])


def roll(pool: Pool, state: StateDir, engine: Engine, report: Report) -> bool:
    """True if a node was upgraded. It can be interrupted, and goes on from there the next time."""
    maker, client = NodeMaker(pool, state, engine), Client(state.client_config, engine, account.wrapper())
    outdated = pending(pool, state, engine)
    for fixed in outdated:
        node, roles, before = fixed.node, pool.groups[fixed.group].roles, fixed.node.record()["engine"]
        with _emptied(client, node, report) if "execute" in roles else contextlib.nullcontext():
            # A fast stop leaves a schedd's jobs running on their nodes, and the new schedd takes them up.
            master.stop([node])
            maker.write(node, fixed.group, fixed.machine, fixed.port)
            node.start(engine)
            for role in _LISTINGS.keys() & roles:
                await_listing(client, node, _LISTINGS[role], engine.version)
        report(f"Moved {node.id} from HTCondor {before} to {engine.version}")
    return bool(outdated)


@contextlib.contextmanager
def _emptied(client: Client, node: LocalNode, report: Report) -> Iterator[None]:
    """Waits for the node's jobs to end, however long they take."""
    slot = await_listing(client, node, "-startd")
    drained = f"Name == {string(slot)} && Draining"
    earlier = client.output("condor_status", "-constraint", drained, "-af", "DrainReason").strip()
    if not earlier:
        client.output("condor_drain", "-graceful", "-reason", _REASON, slot)
    try:
        reported = 0
        while running := node.jobs():
            if running != reported:
                report(f"Waiting for {counted(running, 'job')} on {node.id} to end; Ctrl-C is safe")
                reported = running
            time.sleep(_POLL_S)
    except BaseException:
        if earlier in ("", _REASON):
            client.run("condor_drain", "-cancel", slot)
        raise
    yield
    if earlier not in ("", _REASON):
        # A restart forgets that a person had closed the node.
        client.output("condor_drain", "-graceful", "-reason", earlier, slot)
