"""The state directory: where each thing is, and the version of its format."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from roost.errors import PoolFileError, RoostError, StateUnavailable

FORMAT = 1
DEFAULT_NAME = ".roost"


def write_file(path: Path, content: str | bytes, mode: int = 0o600) -> bool:
    """Replace a file in one step, so that a crash or a full disk leaves the old one. True if it changed."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and path.read_bytes() == data and path.stat().st_mode & 0o777 == mode:
            return False
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # HTCondor skips names that start with a dot when it reads a directory of tokens or config.
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                os.fchmod(descriptor, mode)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None
    return True


def unwritable(path: Path, error: OSError) -> StateUnavailable:
    return StateUnavailable(
        f"cannot write {path}: {error.strerror}", "Free some space or mend the permissions, then try again."
    )


@dataclass(frozen=True)
class StateDir:
    """The paths in a pool's state directory.

    Reading any of these properties writes nothing; `create` makes the directory.
    """

    root: Path
    name: str = field(default="", compare=False)
    """The pool's name, where known. It keeps two pool files from sharing one directory."""

    @property
    def database(self) -> Path:
        """Intents, overrides, back-offs and history. Losing it harms no job."""
        return self.root / "state.db"

    @property
    def secrets(self) -> Path:
        return self.root / "secrets"

    @property
    def nodes(self) -> Path:
        """A directory for each local node."""
        return self.root / "nodes"

    @property
    def client_config(self) -> Path:
        """The HTCondor configuration with which roost and `roost exec` reach the pool."""
        return self.root / "client.conf"

    @property
    def prices(self) -> Path:
        """Looked-up prices, in a directory for each provider. It may be there before `create`."""
        return self.root / "prices"

    @property
    def controller_log(self) -> Path:
        return self.root / "controller.log"

    @property
    def _identity_file(self) -> Path:
        return self.root / "pool.json"

    @property
    def exists(self) -> bool:
        return self._identity_file.exists()

    @property
    def pool_id(self) -> str:
        """Marks all that belongs to this pool. Before `create`, an id that nothing carries."""
        return str(self.read()["id"]) if self.exists else "0" * 8

    def read(self) -> dict[str, Any]:
        try:
            identity = json.loads(self._identity_file.read_bytes())
            newer, _ = identity["format"] > FORMAT, identity["id"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StateUnavailable(
                f"cannot read {self._identity_file}: {error}",
                "Run roost as the user who made the pool, or restore the file: it holds the pool's id.",
            ) from None
        if newer:
            raise StateUnavailable(
                f"{self.root} has format {identity['format']}, and this roost reads up to {FORMAT}",
                "Upgrade roost. Nothing was changed.",
            )
        if self.name and identity.get("name", self.name) != self.name:
            raise PoolFileError(
                f"state_dir: {self.root} belongs to pool {identity['name']}, not to {self.name}",
                "Give this file a `state_dir` of its own. To rename a pool that is down, "
                f"also change the name in {self._identity_file}.",
            )
        return dict(identity)

    def create(self, pool_id: str | None = None) -> None:
        """Make the directory and the pool's id, unless they are there. A pool that exists gives its own."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.exists:
                self._claim()
            with self.lock("create"):
                if not self.exists:
                    identity = {"format": FORMAT, "id": pool_id or secrets.token_hex(4)}
                    write_file(
                        self._identity_file, json.dumps(identity | ({"name": self.name} if self.name else {}))
                    )
                # Also in a directory that was put together by hand, from a manager's files.
                if not (self.root / ".gitignore").exists():
                    write_file(self.root / ".gitignore", "*\n")
        except OSError as error:
            raise unwritable(self.root, error) from None
        self.read()

    def _claim(self) -> None:
        """roost overwrites and deletes files here, so it must not be a directory that is in use."""
        others = [
            p
            for p in self.root.iterdir()
            if p.suffix != ".lock" and p.name not in ("lost+found", self.prices.name)
        ]
        if others and self.root.name != DEFAULT_NAME and not self.exists:
            raise PoolFileError(
                f"state_dir: {self.root} holds other files, such as {others[0].name}",
                "Name a directory that is empty or does not exist yet.",
            )
        self.root.chmod(0o700)

    @contextmanager
    def alone(self, name: str, subject: str, *, wait: bool = False) -> Iterator[None]:
        """Holds a lock, so that one command at a time changes `subject`."""
        try:
            held = self.lock(name).acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise RoostError(f"another roost is changing {subject}", "Wait for it to end.") from None
        with held:
            yield

    def lock(self, name: str) -> FileLock:
        return FileLock(self.root / f"{name}.lock", mode=0o600)
