"""`render`: the groups' bundles as files, for another tool to deliver."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from roost.app import keys
from roost.app.context import Context
from roost.places.listener import SILENT, Listener
from roost.render import puppet, salt, script


class BundleFormat(StrEnum):
    """The ways in which another tool can deliver a bundle."""

    FILES = "files"
    SCRIPT = "script"
    SALT = "salt"
    PUPPET = "puppet"


class Rendered(NamedTuple):
    files: dict[str, bytes]
    """By their path below one directory. They hold no secret."""
    secrets: Path
    """Has a directory of secrets for each group."""


def bundles(
    context: Context,
    groups: Sequence[str],
    format: BundleFormat,
    listener: Listener = SILENT,
    *,
    controller: bool,
) -> Rendered:
    kit = keys.issuing_kit(context, listener, controller=controller)
    made = [kit.bundle(name) for name in groups]
    secrets = {name: kit.export_secrets(name) for name in groups}
    home = secrets[groups[0]].parent
    if format == BundleFormat.SALT:
        files = salt.tree(made, secrets)
    elif format == BundleFormat.PUPPET:
        files = puppet.module(made, home)
    elif format == BundleFormat.SCRIPT:
        files = {f"{bundle.group}.sh": script.script(bundle).encode() for bundle in made}
    else:
        files = {f"{b.group}/{path}": data for b in made for path, data in script.tree(b).items()}
    return Rendered(files, home)


def write(rendered: Rendered, out: Path, listener: Listener = SILENT) -> None:
    for name, data in rendered.files.items():
        _write(out / name, data, listener)


def _write(path: Path, data: bytes, listener: Listener) -> None:
    if path.name == "top.sls" and path.exists() and not path.read_bytes().startswith(salt.NOTICE.encode()):
        listener.say(f"{path} is your own, and is kept. Add to it the entries of top.sls.roost beside it.")
        path = path.with_name("top.sls.roost")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    if data.startswith(b"#!"):
        path.chmod(0o755)
