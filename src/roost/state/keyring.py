"""The signing keys of a pool whose key has been rotated, and how far the last rotation has got."""

import itertools
import secrets
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from roost.state.directory import StateDir, write_file
from roost.state.record import StateRecord

KEY_NAME = "POOL"
"""The first key's name, and the file in which HTCondor looks for a key unless it is told of another."""
ROTATED_PREFIX = "roost-"


def scramble(data: bytes) -> bytes:
    """HTCondor's key files are XORed with a fixed pattern; doing it twice undoes it."""
    return bytes(a ^ b for a, b in zip(data, itertools.cycle(b"\xde\xad\xbe\xef")))


def new_key() -> bytes:
    return scramble(secrets.token_hex(32).encode())


class RotationPhase(IntEnum):
    """A rotation goes through these in order, and back to the first."""

    SETTLED = 0
    """There is one key."""
    SPREADING = 1
    """A new key is accepted too, and the old one still signs."""
    OVERLAP = 2
    """The new key signs, and the old one is still accepted."""


class Keyring(StateRecord):
    """Until the first rotation it has no file of its own: `secrets/POOL` is all that there is."""

    step: int = Field(default=0, ge=0)
    """How many phases have gone by. Of two copies, the one that has gone further holds."""
    keys: dict[str, Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$")]] = Field(default={}, repr=False)
    """Each accepted key's file, in hexadecimal."""

    @model_validator(mode="after")
    def _has_the_keys_of_its_step(self) -> Self:
        if (self.step or self.keys) and list(self.keys) != self.accepted:
            raise ValueError("its keys are not those of its step")
        return self

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.secrets / "keyring.json"

    @property
    def phase(self) -> RotationPhase:
        return RotationPhase(self.step % len(RotationPhase))

    @property
    def accepted(self) -> list[str]:
        """The keys' names, the older first."""
        done = self.step // len(RotationPhase)
        numbers = [done] if self.phase is RotationPhase.SETTLED else [done, done + 1]
        return [f"{ROTATED_PREFIX}{number}" if number else KEY_NAME for number in numbers]

    @property
    def signing(self) -> str:
        return self.accepted[self.phase is RotationPhase.OVERLAP]

    def files(self) -> dict[str, bytes]:
        """A manager's key directory.

        A collector that finds no POOL makes one up, so that file stays, as a copy of the oldest key. It
        thus changes when a key is retired, which restarts the daemons and ends that key's sessions.
        """
        named = {name: bytes.fromhex(content) for name, content in self.keys.items()}
        return {KEY_NAME: named[self.accepted[0]], **named}

    def advanced(self) -> Self:
        """In the next phase."""
        ahead = self.model_copy(update={"step": self.step + 1})
        ahead.keys = {name: self.keys.get(name) or new_key().hex() for name in ahead.accepted}
        return ahead

    def write(self, state: StateDir) -> None:
        super().write(state)
        write_file(state.secrets / KEY_NAME, self.files()[KEY_NAME])
