"""What one concern puts on a host: files, secrets, packages, services and open ports."""

from dataclasses import dataclass, fields
from typing import NamedTuple


class File(NamedTuple):
    """A file that a bundle puts on a host."""

    path: str
    content: str | bytes
    mode: int = 0o644
    owner: str = "root"
    service: str | None = None
    """The unit that is refreshed when the file changes."""
    unless: str | None = None
    """A path whose presence on a host means that the file is not wanted there."""

    @property
    def data(self) -> bytes:
        return self.content.encode() if isinstance(self.content, str) else self.content


class Secret(NamedTuple):
    """A file whose content is never rendered. It is handed over by `name` when the bundle is applied."""

    name: str
    path: str
    mode: int = 0o600
    owner: str = "root"
    service: str | None = None


class Directory(NamedTuple):
    """A directory that a bundle makes on a host."""

    path: str
    mode: int = 0o755
    owner: str = "root"


class Service(NamedTuple):
    """A systemd unit that is kept enabled and active."""

    unit: str
    reload: bool = False
    """Whether a reload, and not a restart, makes it read its files again."""


@dataclass(frozen=True)
class Part:
    """A piece of a bundle. Pieces are joined with `+`."""

    files: tuple[File, ...] = ()
    secrets: tuple[Secret, ...] = ()
    directories: tuple[Directory, ...] = ()
    services: tuple[Service, ...] = ()
    packages: tuple[str, ...] = ()
    """`deb:NAME` and `rpm:NAME` are for one family of systems. A leading `?` means: if it is on offer."""
    ports: tuple[int, ...] = ()
    """TCP ports to open in the host's firewall, if it runs one."""

    def __add__(self, other: "Part") -> "Part":
        def joined(name: str) -> tuple:  # type: ignore[type-arg]
            return tuple(dict.fromkeys([*getattr(self, name), *getattr(other, name)]))

        return Part(**{field.name: joined(field.name) for field in fields(self)})
