"""The record of which hosts `up` has configured."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from roost.places.place import Target
from roost.state import StateDir
from roost.state.record import StateRecord

HOST_RECORDS = "/var/lib/roost/host"
"""Where each host keeps roost's records of it."""
_PLAIN = re.compile(r"\w[\w.@:,\[\]-]*")


class Visited(BaseModel):
    """What is known of one host that `up` has configured."""

    target: Target
    member: bool = False
    """Whether the collector has listed it since it last changed."""
    probed: bool = False
    controller: bool = False
    leaving: bool = False
    """Whether it was drained because it left the pool file."""


class Roster(StateRecord):
    """The hosts that `up` has touched, so that it can finish with them, or take them out again."""

    hosts: dict[str, Visited] = Field(default_factory=dict)
    pool_file: str = ""
    """The digest of the pool file that the managers have."""

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "hosts.json"

    def reached_by(self, targets: Sequence[Target]) -> Self:
        """Another machine's roster, for use here. Its ssh options, which can name commands, are not taken."""
        ours, hosts = {target.name: target for target in targets}, {}
        for name, host in self.hosts.items():
            theirs = host.target
            jump = theirs.ssh_options if theirs.ssh_options[:-1] == ("-J",) else ()
            if name in ours:
                hosts[name] = host.model_copy(update={"target": ours[name]._replace(group=theirs.group)})
            elif all(map(_PLAIN.fullmatch, (name, *jump[1:], theirs.user or "root"))):
                hosts[name] = host.model_copy(
                    update={"target": Target(name, theirs.group, name, jump, theirs.user)}
                )
        return self.model_copy(update={"hosts": hosts})

    def is_member(self, target: Target) -> bool:
        known = self.hosts.get(target.name)
        return known is not None and known.member and known.target == target
