"""Which change to a pool this machine last heard of, and which of its records every admin needs."""

import getpass
import re
import socket
from datetime import datetime
from pathlib import Path

from roost.state.directory import StateDir
from roost.state.record import StateRecord

SHARED_FILES = re.compile(
    r"(hosts|rotation|priority-factors|gce-[\w.:-]+)\.json|projects"
    r"|secrets/(daemon\.token|admin/token|member-[\w-]+\.token)"
)
"""By their path in the state directory. The keys and the list of tokens are merged, and so are not here."""


class Revision(StateRecord):
    """Every command that changes the hosts leaves a new one with the managers."""

    serial: int = 0
    stamp: str = ""
    """Tells apart two that were given the same number while the managers could not all be reached."""
    pool_text: str = ""
    """The pool file that was last applied, from whichever machine."""
    applied_by: str = ""
    applied_at: datetime | None = None

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "revision.json"

    def supersedes(self, ours: "Revision") -> bool:
        return self.serial >= ours.serial and self.stamp != ours.stamp

    @property
    def origin(self) -> str:
        when = f" on {self.applied_at:%Y-%m-%d at %H:%M} UTC" if self.applied_at else ""
        return f"{self.applied_by or 'another machine'}{when}"


def this_admin() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "someone"
    return f"{user}@{socket.gethostname()}"


def files_matching(state: StateDir, pattern: re.Pattern[str]) -> dict[str, Path]:
    """The records and secrets whose path in the state directory matches."""
    found = {
        str(path.relative_to(state.root)): path
        for place in ("*", "secrets/*", "secrets/admin/*")
        for path in sorted(state.root.glob(place))
    }
    return {name: path for name, path in found.items() if pattern.fullmatch(name) and path.is_file()}
