"""What the user has: files on this machine, and the variables of this shell. Nothing of theirs is run."""

import contextlib
import difflib
import glob
import itertools
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from roost.doctor.sandbox.contents import normal

_DIGITS = re.compile(r"\d+")
_MOST_NAMES = 5000
_MOST_SCRIPT_BYTES = 2**18
_MOST_DIRECTORIES = 100


@dataclass(frozen=True)
class UserSide:
    """Looks things up among this machine's files, and in the variables of the user's shell."""

    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    from_nodes: Mapping[str, str] = field(default_factory=dict)
    """The user's variables that every job gets unasked, which only a pool on this machine gives."""

    def has(self, path: Path) -> bool:
        return os.path.exists(path)  # noqa: PTH110 - Path.exists raises for a closed directory or a long name

    def is_directory(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 - as above

    def may_run(self, path: Path) -> bool:
        return os.access(path, os.X_OK)

    def script(self, path: Path) -> str:
        """The start of a text file; nothing for any other."""
        with contextlib.suppress(OSError, ValueError):
            if path.is_file():
                with path.open("rb") as file:
                    head = file.read(_MOST_SCRIPT_BYTES)
                return "" if b"\0" in head else os.fsdecode(head)
        return ""

    def command(self, name: str) -> Path | None:
        """What this shell would run for that name."""
        found = shutil.which(name, path=self.variables.get("PATH", ""))
        return Path(found).absolute() if found else None

    def first(self, directory: Path, patterns: Iterable[str]) -> Path | None:
        """The first thing in a directory that one of these wildcard patterns matches."""
        with contextlib.suppress(OSError, ValueError):
            for pattern in patterns:
                for found in sorted(glob.glob(pattern, root_dir=directory)):  # noqa: PTH207 - it skips closed ones
                    return directory / found
        return None

    def nearby(self, path: Path) -> Path | None:
        """What a missing path may have meant: a name spelt alike, or the same a little up or down."""
        path = normal(path)
        if self.has(decoded := Path(unquote(str(path)))) and decoded != path:
            return decoded
        if path.parts[2:] and not self.has(path.parent) and (parent := self.nearby(path.parent)):
            return parent / path.name if self.has(parent / path.name) else None
        with contextlib.suppress(OSError, ValueError):
            names = {each.name.lower(): each for each in itertools.islice(path.parent.iterdir(), _MOST_NAMES)}
            # A file that differs in a number is another of a series.
            others = [name for name in names if _DIGITS.sub("", name) != _DIGITS.sub("", path.name.lower())]
            if path.name.lower() in names and not self.has(path):
                return names[path.name.lower()]
            if alike := difflib.get_close_matches(path.name.lower(), others, 1, 0.85):
                return names[alike[0]]
        name = glob.escape(path.name)
        above = (self.first(parent, [name]) for parent in path.parents[1:3] if parent.parts[2:])
        return next(filter(None, above), None) or self.first(
            path.parent, [f"*/{name}"] * bool(path.parts[3:])
        )

    def versioned(self, name: str) -> Path | None:
        """A command of this shell's that has that name with a number after it, as python3 has."""
        directories = (Path(each) for each in self.variables.get("PATH", "").split(":") if each)
        return next(
            filter(None, (self.first(each, [f"{glob.escape(name)}[0-9]"]) for each in directories)), None
        )

    def closed_to_others(self, path: Path) -> Path | None:
        """The last step on the way to a path that another account may not take."""
        closed = None
        with contextlib.suppress(OSError, ValueError):
            for step in (*reversed(path.parents), path):
                closed = (
                    closed if step.stat().st_mode & (stat.S_IROTH if step == path else stat.S_IXOTH) else step
                )
        return closed

    def syntax_error(self, text: str) -> str:
        """What bash objects to in a script. With -n it reads the script, and runs none of it."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            command = ["/bin/bash", "-n", "-O", "extglob"]
            done = subprocess.run(command, input=os.fsencode(text), capture_output=True, env={}, timeout=5)
            return os.fsdecode(done.stderr).partition("\n")[0].removeprefix("/bin/bash: ") * bool(
                done.returncode
            )
        return ""

    def search_paths(self) -> Iterator[tuple[str, Path]]:
        """Each directory that a variable lists, with the variable's name."""
        for name, value in sorted(self.variables.items()):
            parts = value.split(":")[:_MOST_DIRECTORIES]
            yield from ((name, Path(part)) for part in parts if part.startswith("/"))
