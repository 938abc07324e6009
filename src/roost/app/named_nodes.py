"""From the names, ranges and groups that an admin types to nodes, with the ways to reach each."""

import difflib
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from roost.app import admins
from roost.app.context import Context
from roost.errors import RoostError, UsageError
from roost.hosts import ssh
from roost.hosts.records import Roster
from roost.model.hostnames import HostIndex
from roost.places.place import Target
from roost.poolfile import hostrange
from roost.render import drain
from roost.render.knob import string
from roost.this_machine.node import LocalNode, all_nodes

_WORD = re.compile(r"(?:\[[^\]]*\]|[^\s,])+")


@dataclass(frozen=True)
class NamedNode:
    """An execute node that the collector lists, or that `up` configured, or both."""

    name: str
    group: str = ""
    slot: str = ""
    """The ad's name. Empty if the collector lists none."""
    jobs: int = 0
    closed_for: str = ""
    """The reason of a drain that is in its configuration."""
    drain_id: str = ""
    """Of HTCondor's own drain, which ends with the startd."""
    drain_reason: str = ""
    host: Target | None = None
    local: LocalNode | None = None


class NodeFinder:
    """Knows the pool's execute nodes, and runs HTCondor's tools where they can reach them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        if Roster.read(context.state).hosts:
            admins.catch_up(context)
        self._hosts = [entry.target for entry in Roster.read(context.state).hosts.values()]
        self.unheard: RoostError | None = None
        """Why the collector could not be asked. Hosts that ssh reaches are known all the same."""

    def tool(self, *argv: str) -> str:
        managers = self._with_role("manager")
        return ssh.output_of_first(managers, argv) if managers else self._context.client.output(*argv)

    def find(self, words: Sequence[str]) -> list[NamedNode]:
        """Raises unless every word names something."""
        names = (name for word in _WORD.findall(" ".join(words).lower()) for name in _spelled_out(word))
        return list({node.name: node for name in names for node in self._called(name)}.values())

    def _called(self, name: str) -> list[NamedNode]:
        nodes, groups = self._nodes, self._context.pool.groups
        found = [nodes[host] for host in self._index.matches(name)]
        if len(found) == 1:
            return found
        if not found and name in groups:
            if members := [node for node in nodes.values() if node.group == name]:
                return sorted(members, key=lambda node: node.name)
            raise self.unheard or RoostError(f"group {name} has no node that runs jobs")
        if self.unheard and not found:
            raise self.unheard
        known = [node.name for node in found] or [*(node.name for node in nodes.values()), *groups]
        close = known[:3] if found else difflib.get_close_matches(name[:300], known, n=3)
        fix = f"Did you mean {' or '.join(close)}?" if close else "`roost status nodes` lists them."
        problem = "several nodes are" if found else "no node of the pool is"
        raise RoostError(f"{problem} called {name[:100]}", fix)

    def _with_role(self, role: str) -> list[Target]:
        groups = self._context.pool.groups
        return [host for host in self._hosts if host.group in groups and role in groups[host.group].roles]

    @functools.cached_property
    def _index(self) -> HostIndex:
        return HostIndex(self._nodes)

    @functools.cached_property
    def _nodes(self) -> dict[str, NamedNode]:
        """By host name."""
        hosts = self._with_role("execute")
        try:
            nodes = self._advertised()
        except RoostError as error:
            if not hosts:
                raise
            nodes, self.unheard = {}, error
        for host in hosts:
            nodes[host.name] = replace(
                nodes.get(host.name, NamedNode(host.name)), group=host.group, host=host
            )
        here = {node.id: node for node in all_nodes(self._context.state) if node.reads_drain_file}
        return {key: replace(node, local=here.get(node.name)) for key, node in nodes.items()}

    def _advertised(self) -> dict[str, NamedNode]:
        ours = f"RoostPool =?= {string(self._context.wiring.pool_id)}"
        columns = (
            "Name",
            f'{ours} && isString(RoostNodeId) ? RoostNodeId : (Machine ?: "")',
            f'{ours} ? (RoostGroup ?: "") : ""',
            '(NumDynamicSlots ?: 0) + (State =?= "Claimed" ? 1 : 0)',
            *(f'{name} ?: ""' for name in (drain.ATTRIBUTE, "DrainingRequestId", "DrainReason")),
        )
        listing = self.tool("condor_status", "-constraint", "DynamicSlot =!= true", "-af:t", *columns)
        nodes: dict[str, NamedNode] = {}
        for row in (line.split("\t", len(columns) - 1) for line in listing.split("\n")):
            if len(row) == len(columns) and row[3].isdecimal():
                slot, name, group, jobs, closed_for, drain_id, reason = row
                host = slot.rpartition("@")[2].lower()
                running = int(jobs) + (nodes[host].jobs if host in nodes else 0)
                nodes[host] = NamedNode(name, group, slot.lstrip("-"), running, closed_for, drain_id, reason)
        return nodes


def _spelled_out(word: str) -> Sequence[str]:
    host = word.rpartition("@")[2]
    try:
        return hostrange.expand([host]) if "[" in host else [host]
    except ValueError as error:
        raise UsageError(str(error)) from None
