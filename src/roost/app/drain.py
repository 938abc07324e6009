"""`drain`: closing nodes for maintenance, reopening them, and rebooting them.

Where roost can write a node's configuration, the drain goes there, and lasts. Any other node gets HTCondor's
own drain. The controller uses only that kind, and each side ends only the drains that carry its reasons.
"""

import math
import signal
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta

from roost.app.context import Context
from roost.app.named_nodes import NamedNode, NodeFinder
from roost.errors import RoostError, UsageError
from roost.hosts.maintenance import Maintenance, RollingReboot
from roost.model.protocols import ROOM_DRAIN, SCALE_IN
from roost.places.listener import Listener
from roost.places.place import Failures, Target
from roost.places.report import HostUnreachable
from roost.render import drain
from roost.state import write_file
from roost.units import some_of

LONGEST_REASON = 200
_REBOOT_REASON = "reboot (roost drain)"
_AT_ONCE = 8
_BY_ROOST = "roost "
"""How the reason of each drain starts that no person asked for."""
_ENDED_BY_CONTROLLER = (SCALE_IN, ROOM_DRAIN)
# A drain evicts at once unless the node grants retirement time, as those that roost configures do.
_SPARES_JOBS = 'RoostPool isnt undefined || (State != "Claimed" && (NumDynamicSlots ?: 0) == 0)'


def checked_reason(text: str) -> str:
    reason = " ".join(text.split())
    if not 0 < len(reason) <= LONGEST_REASON or not reason.isprintable():
        raise UsageError(f"--reason takes 1 to {LONGEST_REASON} printable characters")
    if reason.startswith(_BY_ROOST):
        raise UsageError(f"--reason: {_BY_ROOST!r} starts the reasons of roost's own drains", "Reword it.")
    return reason


def lasts(node: NamedNode) -> bool:
    """Whether a drain of it would outlast a restart."""
    return bool(node.host or node.local)


def by_hand(node: NamedNode) -> bool:
    """Whether it is under HTCondor's own drain, and not by the controller."""
    return bool(node.drain_id) and not node.drain_reason.startswith(_BY_ROOST)


def is_controllers(node: NamedNode) -> bool:
    """Whether it is under a drain that the controller will end by itself."""
    return bool(node.drain_id) and node.drain_reason.startswith(_ENDED_BY_CONTROLLER)


@dataclass(frozen=True)
class RebootPlan:
    """The hosts that a reboot has yet to go through, in order."""

    nodes: Sequence[NamedNode]
    resumed: bool
    at_once: int


class Drainer:
    """Does one `drain` command. A node's failure is returned, and stops no other node."""

    def __init__(self, context: Context, reason: str | None, listener: Listener) -> None:
        self.finder = NodeFinder(context)
        self._context = context
        self._reason = None if reason is None else checked_reason(reason)
        self._listener = listener

    def set_open(self, nodes: Sequence[NamedNode], *, reopen: bool) -> Failures:
        def attempt(node: NamedNode) -> RoostError | None:
            act = self._reopen if reopen else self._close
            try:
                try:
                    act(node)
                except HostUnreachable as error:
                    if not node.slot or node.closed_for:
                        raise
                    act(replace(node, host=None))
                    lasting = "" if reopen else ", so this drain ends when HTCondor restarts there"
                    self._listener.say(f"warning: no ssh to {node.name}{lasting}: {error.message}")
            except RoostError as error:
                return error
            return None

        with ThreadPoolExecutor(_AT_ONCE) as workers:
            errors = zip(nodes, workers.map(attempt, nodes), strict=True)
            return {node.name: error for node, error in errors if error}

    def _close(self, node: NamedNode) -> None:
        earlier = node.closed_for or (node.drain_reason if by_hand(node) else "")
        reason = self._reason or earlier or drain.DEFAULT_REASON
        if node.host:
            self._on_host(node.host, "drain", reason)
        elif node.local:
            write_file(node.local.drain_file, drain.config(reason))
            node.local.signal(signal.SIGHUP)
        elif reason != node.drain_reason:
            if node.drain_id:  # A startd has one drain at a time.
                self._end_drain(node)
            self.finder.tool(
                "condor_drain", "-graceful", "-reason", reason, "-check", _SPARES_JOBS, node.slot
            )

    def _reopen(self, node: NamedNode) -> None:
        if node.host:
            self._on_host(node.host, "reopen")
        elif node.local:
            node.local.drain_file.unlink(missing_ok=True)
            node.local.signal(signal.SIGHUP)
        elif node.closed_for:
            raise RoostError(
                "its drain is in its configuration, which cannot be reached from here",
                "Run this where `roost up` is run, or run `roost-host reopen` on the node.",
            )
        if node.drain_id and not is_controllers(node):
            self._end_drain(node)
        elif not (node.drain_id or lasts(node)):
            # Its ad may be older than a drain of a moment ago.
            self.finder.tool("condor_drain", "-cancel", node.slot)

    def _end_drain(self, node: NamedNode) -> None:
        self.finder.tool("condor_drain", "-cancel", "-request-id", node.drain_id, node.slot)

    def _on_host(self, host: Target, action: str, reason: str = "") -> None:
        if error := Maintenance(self._context.wiring.pool_id, reason).run(host, action).error:
            raise error

    def plan_reboot(self, nodes: Sequence[NamedNode], at_once: int | None) -> RebootPlan:
        """If an earlier reboot of any of them is unfinished, only what is left of that."""
        groups = self._context.pool.groups
        _refuse([node.name for node in nodes if not node.host], "roost has no ssh to {}")
        hosts = {node.host: node for node in nodes if node.host}
        queues = [host.name for host in hosts if {"submit", "gateway"} & set(groups[host.group].roles)]
        _refuse(queues, "a reboot of {} would stop a queue whose jobs run elsewhere")
        reports = dict(self._rebooter.on_each(list(hosts), "reboot-show"))
        if silent := [host for host in hosts if reports[host].error]:
            _refuse([host.name for host in silent], "{} cannot be asked", f": {reports[silent[0]].error}")
        due = [node for host, node in hosts.items() if reports[host].said("reboot")]
        # Those that are closed already cost the pool nothing, and may be half way through.
        order = sorted(due or nodes, key=lambda node: (not node.closed_for, node.jobs))
        return RebootPlan(order, bool(due), at_once or math.ceil(len(nodes) / 10))

    def reboot(self, plan: RebootPlan, timeout: timedelta) -> tuple[int, Failures]:
        """How many hosts are back, and those at which it stopped."""
        hosts = [node.host for node in plan.nodes if node.host]
        for node in plan.nodes:
            if node.host and by_hand(node) and not node.closed_for:  # The reboot would end that drain.
                self._on_host(node.host, "drain", node.drain_reason)
        marked = self._rebooter.on_each([] if plan.resumed else hosts, "reboot-mark")
        if failures := {host.name: report.error for host, report in marked if report.error}:
            list(self._rebooter.on_each(hosts, "reboot-unmark"))
            return 0, failures
        rolling = RollingReboot(self._rebooter, plan.at_once, timeout, self._listener)
        failures = rolling.run(hosts)
        return len(rolling.rebooted), failures

    @property
    def _rebooter(self) -> Maintenance:
        return Maintenance(self._context.wiring.pool_id, self._reason or _REBOOT_REASON)


def _refuse(names: Sequence[str], problem: str, cause: str = "") -> None:
    if names:
        raise RoostError(
            f"nothing was rebooted: {problem.format(some_of(names))}{cause}",
            f"To go on without {'it' if len(names) == 1 else 'them'}, add --except {','.join(names[:20])}",
        )
