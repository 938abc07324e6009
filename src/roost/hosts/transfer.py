"""Moves a file of any size to or from a host, over ssh."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from roost.hosts import ssh
from roost.places.place import Target

_MARK = b"roost: the file follows\n"


def fetch(target: Target, argv: Sequence[str], destination: Path) -> None:
    """What a command prints there. If that is nothing, no file is made."""
    with tempfile.TemporaryFile() as received:
        # The mark parts it from whatever the account's start-up files print.
        marked = ["sh", "-c", 'echo; echo "$0"; exec "$@"', _MARK.decode().strip(), *argv]
        _run(target, marked, subprocess.DEVNULL, received)
        size = received.seek(0, 2)
        received.seek(0)
        while received.readline() not in (_MARK, b""):
            pass
        if received.tell() < size:
            destination.parent.mkdir(parents=True, exist_ok=True)
            with destination.open("wb") as file:
                shutil.copyfileobj(received, file)


def send(target: Target, source: Path, path: str, *, replace: bool = True) -> None:
    """It appears there whole or not at all, and only root can read it."""
    script = (
        'mkdir -p "${1%/*}" && umask 077 && cat >"$1.part" && [ "$(stat -c %s "$1.part")" = "$2" ] && '
        'if [ "$3" = True ] || [ ! -e "$1" ]; then mv "$1.part" "$1"; else rm "$1.part"; fi'
    )
    with source.open("rb") as file:
        argv = ["sh", "-c", script, "sh", path, str(source.stat().st_size), str(replace)]
        _run(target, argv, file, subprocess.DEVNULL)


def _run(target: Target, argv: Sequence[str], stdin: IO[bytes] | int, stdout: IO[bytes] | int) -> None:
    done = subprocess.run(ssh.command(target, argv), stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
    if done.returncode:
        raise ssh.failure(done.returncode, done.stderr.decode(errors="replace"))
