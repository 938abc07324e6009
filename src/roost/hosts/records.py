"""The record of which hosts `up` has configured."""

from pathlib import Path

from pydantic import BaseModel, Field

from roost.places.place import Target
from roost.state import StateDir
from roost.state.record import StateRecord

HOST_RECORDS = "/var/lib/roost/host"
"""Where each host keeps roost's records of it."""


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

    def is_member(self, target: Target) -> bool:
        known = self.hosts.get(target.name)
        return known is not None and known.member and known.target == target
