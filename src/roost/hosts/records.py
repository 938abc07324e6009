"""Reads and writes the small records that deployment keeps in the state directory."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from roost.errors import StateUnavailable
from roost.places.place import Target
from roost.state import StateDir, write_file


class StateRecord(BaseModel):
    """A small JSON file in the state directory, with a format version."""

    format: Literal[1] = 1

    @classmethod
    def path(cls, state: StateDir) -> Path:
        raise NotImplementedError

    @classmethod
    def read(cls, state: StateDir) -> Self:
        try:
            return cls.model_validate_json(cls.path(state).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError as error:
            if any(fault["loc"] == ("format",) for fault in error.errors()):
                raise StateUnavailable(f"{cls.path(state)} is from a newer roost", "Upgrade roost.") from None
            raise StateUnavailable(f"{cls.path(state)} is damaged", "Restore it from a backup.") from None

    def write(self, state: StateDir) -> None:
        write_file(self.path(state), self.model_dump_json(indent=2) + "\n")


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

    hosts: dict[str, Visited] = {}
    pool_file: str = ""
    """The digest of the pool file that the managers have."""

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "hosts.json"

    def is_member(self, target: Target) -> bool:
        known = self.hosts.get(target.name)
        return known is not None and known.member and known.target == target
