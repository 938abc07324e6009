"""The small JSON files in the state directory."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from roost.errors import StateUnavailable
from roost.state.directory import StateDir, write_file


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
