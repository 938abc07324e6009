"""A backup as a file: a zip whose manifest names the format, the pool and each member's digest.

manifest.json
pool.toml            the pool file, with the files that it names
priorities.json      each submitter's standing with the negotiator
state/...            the admin's keys and records, and the books of a controller on that machine
hosts/NAME/...       the books of each manager and gateway
"""

import errno
import hashlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from roost.app.backup import books
from roost.condor.priorities import SubmitterRecord
from roost.errors import RoostError, UsageError
from roost.hosts.credentials import Register
from roost.hosts.records import Roster
from roost.poolfile import comparison
from roost.state import StateDir, applied
from roost.state.directory import unwritable
from roost.state.keyring import Keyring
from roost.state.revision import SHARED_FILES, Revision

FORMAT = 1
STANDINGS = TypeAdapter(list[SubmitterRecord])
RECORDS = re.compile(
    rf"{SHARED_FILES.pattern}|(tokens|revision)\.json|last-good\.toml"
    r"|secrets/(POOL|keyring\.json|gce-ssh-key|gateway-authority\.(pem|key))"
)
"""What is kept of an admin's state directory, beside the books."""
_MANIFEST = "manifest.json"
_BOOKS = "|".join(map(re.escape, books.ALL))
_MEMBER = re.compile(
    rf"pool\.toml|priorities\.json|state/({RECORDS.pattern}|{_BOOKS})|hosts/[a-z0-9][a-z0-9.-]{{0,252}}/({_BOOKS})"
)
_MOST_MEMBERS = 2000
_LARGEST_RECORD = 64 * 2**20
_LARGEST_DATABASE = 16 * 2**30
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, sqlite3.Error)


class BackupManifest(BaseModel):
    """What a backup says of itself."""

    format: int = FORMAT
    pool_id: str = Field(pattern=r"^[0-9a-f]{8}$")
    pool_name: str
    domain: str
    made: AwareDatetime
    missing: list[str] = Field(default=[])
    """What could not be had when it was made, and why."""
    members: dict[str, str] = Field(default={})


@dataclass(frozen=True)
class BackupTree:
    """A backup's members, as files in a private directory."""

    root: Path

    @property
    def state(self) -> StateDir:
        return StateDir(self.root / "state")

    @property
    def pool_file(self) -> Path:
        return self.root / "pool.toml"

    @property
    def priorities(self) -> Path:
        return self.root / "priorities.json"

    def host(self, name: str) -> StateDir:
        return StateDir(self.root / "hosts" / name)

    def hosts(self) -> dict[str, StateDir]:
        return {path.name: StateDir(path) for path in sorted(self.root.glob("hosts/*"))}

    def standings(self) -> list[SubmitterRecord]:
        return STANDINGS.validate_json(self.priorities.read_bytes()) if self.priorities.exists() else []


@contextmanager
def scratch() -> Iterator[BackupTree]:
    with tempfile.TemporaryDirectory(prefix="roost-backup-") as directory:
        yield BackupTree(Path(directory))


def write(path: Path, tree: BackupTree, manifest: BackupManifest) -> None:
    """An earlier file stays until the new one has been read back whole."""
    files = {
        str(file.relative_to(tree.root)): file for file in sorted(tree.root.rglob("*")) if file.is_file()
    }
    manifest.members = {name: _digest(file) for name, file in files.items()}
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".roost-backup-") as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as packed:
                packed.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
                for name, file in files.items():
                    file.chmod(0o600)  # For whoever unpacks it by hand.
                    packed.write(file, name)
            draft.flush()
            os.fsync(draft.fileno())
            with scratch() as again:
                unpack(Path(draft.name), again, called="the new backup")
            Path(draft.name).replace(path)
            Path(draft.name).touch()  # It is deleted on closing.
    except OSError as error:
        raise unwritable(path, error) from None


def manifest_of(path: Path) -> BackupManifest:
    with _opened(path, str(path)) as packed:
        return _manifest(packed)


def unpack(path: Path, tree: BackupTree, *, called: str = "") -> BackupManifest:
    """Raises unless every member is expected, whole and readable. Nothing is written outside `tree`."""
    with _opened(path, called or str(path)) as packed:
        manifest = _manifest(packed)
        members = [member for member in packed.infolist() if member.filename != _MANIFEST]
        _check_listing(members, manifest, shutil.disk_usage(tree.root).free)
        for member in members:
            file = tree.root / member.filename
            file.parent.mkdir(parents=True, exist_ok=True)
            with packed.open(member) as source, file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            if _digest(file) != manifest.members[member.filename]:
                raise RoostError(f"{member.filename} has been altered")
        _check_contents(tree)
    return manifest


@contextmanager
def _opened(path: Path, called: str) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise UsageError(f"{called}: no such file")
    refusal = f"{called} is not a backup that can be used"
    try:
        with zipfile.ZipFile(path) as packed:
            yield packed
    except ValidationError as error:  # Its own text would quote what it read, which may be a key.
        raise UsageError(f"{refusal}: its {error.title} is damaged", "Nothing was changed.") from None
    except (RoostError, *_UNREADABLE) as error:
        raise UsageError(f"{refusal}: {error}", "Nothing was changed.") from None
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        # With a piece missing, the zip's offsets lead to before its start.
        raise UsageError(f"{refusal}: it is damaged", "Nothing was changed.") from None


def _manifest(packed: zipfile.ZipFile) -> BackupManifest:
    if _MANIFEST not in packed.namelist():
        raise RoostError(f"it has no {_MANIFEST}")
    _check_size(packed.getinfo(_MANIFEST))
    found = json.loads(packed.read(_MANIFEST))
    if not (isinstance(found, dict) and isinstance(found.get("format"), int)):
        raise RoostError(f"its {_MANIFEST} is not roost's")
    if found["format"] != FORMAT:
        raise RoostError(f"it has format {found['format']}, and this roost reads {FORMAT}; upgrade roost")
    return BackupManifest.model_validate(found)


def _check_listing(members: list[zipfile.ZipInfo], manifest: BackupManifest, room: int) -> None:
    names = [member.filename for member in members]
    if len(names) > _MOST_MEMBERS:
        raise RoostError(f"it has more than {_MOST_MEMBERS} members")
    for member in members:
        if not _MEMBER.fullmatch(member.filename):
            raise RoostError(f"it holds {member.filename[:100]!r}, which no backup does")
        _check_size(member)
    if sorted(names) != sorted(manifest.members):
        raise RoostError("its members are not those that its manifest lists")
    if sum(member.file_size for member in members) > room:
        raise RoostError(f"{tempfile.gettempdir()} has no room to unpack it; set TMPDIR")


def _check_size(member: zipfile.ZipInfo) -> None:
    largest = _LARGEST_DATABASE if member.filename.endswith(".db") else _LARGEST_RECORD
    # Python unpacks other methods with no bound on memory.
    if member.file_size > largest or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise RoostError(
            f"{member.filename} is over {largest // 2**20:,} MiB, or is packed in an unknown way"
        )


def _check_contents(tree: BackupTree) -> None:
    for record in (Keyring, Register, Roster):
        record.read(tree.state)
    comparison.undone(applied.text(tree.state), Revision.read(tree.state).pool_text, "")
    tree.standings()
    for kept in (tree.state, *tree.hosts().values()):
        books.check(kept)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
