"""What the controller's SQLite files share: any of them may be damaged, or come from a newer roost."""

import sqlite3
from pathlib import Path

from roost.errors import StateUnavailable

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """It creates no file, and begins no transaction by itself."""
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={mode}", timeout=5, uri=True, isolation_level=None
    )


def format_of(database: sqlite3.Connection, path: Path | None, newest: int) -> int:
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    if found > newest:
        raise StateUnavailable(
            f"{path} has format {found}, and this roost reads up to {newest}",
            "Upgrade roost. Nothing was changed.",
        )
    return found


def is_damage(error: Exception) -> bool:
    """As against a file that is locked, missing, forbidden or on a full disk."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return not isinstance(error, OSError) and code & 0xFF in _DAMAGE


def set_aside(path: Path) -> str:
    """Makes way for a new file. Returns the name under which the old one is kept."""
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    return path.replace(path.with_name(f"{path.name}.damaged")).name
