"""`spending.json`: a second copy of the meter reading, so that a lost state.db renews no budget."""

from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from roost.model.spending import Spending
from roost.state import write_file

NAME = "spending.json"
READING = TypeAdapter(Spending, config=ConfigDict(allow_inf_nan=False))


def read(database: Path) -> tuple[Spending | None, bool]:
    """The reading beside that database, and whether there was one that cannot be read."""
    try:
        return READING.validate_json(database.with_name(NAME).read_bytes()), False
    except (FileNotFoundError, NotADirectoryError):
        return None, False
    except (OSError, ValidationError):
        return None, True


def write(database: Path, spending: Spending) -> None:
    write_file(database.with_name(NAME), READING.dump_json(spending))
