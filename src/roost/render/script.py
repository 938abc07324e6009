"""A bundle as one shell script, which needs nothing but a POSIX shell to start."""

import base64
import functools
import gzip
import shlex
from collections.abc import Mapping
from importlib.resources import files

from roost.model.hostnames import same_host
from roost.render import drain
from roost.render.bundle import FORMAT, Bundle
from roost.render.knob import digest

_SOURCES = ("common", "packages", "files", "drift", "services", "proof", "removal", "probe", "drain", "main")


@functools.cache
def program() -> str:
    """`roost-host`, which applies a bundle and stays on the host."""
    text = "\n".join((files(__package__) / "host" / f"{name}.sh").read_text() for name in _SOURCES)
    return text.replace("@DRAIN_SETTINGS@", drain.SETTINGS).replace("@DRAIN_REASON@", drain.DEFAULT_REASON)


def tree(bundle: Bundle) -> dict[str, bytes]:
    """The bundle and its program, by their path below one directory."""
    return {"roost-host": program().encode(), **bundle.tree()}


def script(bundle: Bundle) -> str:
    """Holds no secret. Its arguments are those of `roost-host`."""
    title = f"Makes this host a member of the group {bundle.group} of the pool {bundle.pool.name}."
    return unpacking(tree(bundle), 'sh "$stage/roost-host" --bundle "$stage" "$@"', f"{title} Try --help.")


def script_with_secrets(bundle: Bundle, secrets: Mapping[str, bytes], host: str = "") -> str:
    """For a shell's standard input, from which the secrets reach no argument list.

    With a `host`, the files that only other hosts get are left out.
    """
    contents = {
        path: data
        for path, data in tree(bundle).items()
        if not (host and path.startswith("hosts/")) or same_host(path.split("/")[1], host)
    }
    contents |= {f"secrets/{name}": data for name, data in secrets.items()}
    command = 'sh "$stage/roost-host" --bundle "$stage" --secrets "$stage/secrets" "$@" </dev/null'
    return unpacking(contents, command, "Holds secrets of the pool.")


def without_bundle(pool_id: str) -> str:
    """For the actions of `roost-host` that are the same in every group. Leaves another pool's host alone."""
    contents = {"roost-host": program().encode(), "manifest": f"format {FORMAT}\npool {pool_id}\n".encode()}
    command = 'sh "$stage/roost-host" --bundle "$stage" "$@" </dev/null'
    return unpacking(contents, command, "Acts on a member of the pool.")


def one_line(text: str) -> str:
    """A command that runs a script as root. `echo` is built into the shell, so no process shows it."""
    packed = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()
    return f'echo {packed} | base64 -d | gzip -d | $([ "$(id -u)" = 0 ] || echo sudo) sh -s apply'


def unpacking(contents: Mapping[str, bytes], command: str, title: str) -> str:
    """A script that puts `contents` in a private directory, `$stage`, and runs `command`."""
    directories = sorted({path.rpartition("/")[0] for path in contents} - {""})
    lines = [
        "#!/bin/sh",
        f"# {title}",
        "# Written by roost. All of it is one function, so a copy that was cut short does nothing.",
        "roost_bundle() {",
        "set -eu",
        "stage=$(mktemp -d)",
        "trap 'rm -rf \"$stage\"' EXIT",
        "trap 'exit 1' HUP INT TERM",
        *(["mkdir -p " + " ".join(f'"$stage"/{shlex.quote(d)}' for d in directories)] if directories else []),
        *(_here_document(path, data) for path, data in contents.items()),
        command,
        "}",
        '{ roost_bundle "$@"; }',
    ]
    return "\n".join(lines) + "\n"


@functools.lru_cache(maxsize=64)  # A group's hosts have most of their files in common.
def _here_document(path: str, data: bytes) -> str:
    plain = data.isascii() and data.endswith(b"\n") and data.decode().replace("\n", "").isprintable()
    reader, text = ("cat", data.decode()) if plain else ("base64 -d", base64.encodebytes(data).decode())
    # The marker depends on the text, so the text cannot hold it; and quoted, it stops all expansion.
    marker = f"END_{digest(text)}"
    return f"{reader} >\"$stage\"/{shlex.quote(path)} <<'{marker}'\n{text}{marker}"
