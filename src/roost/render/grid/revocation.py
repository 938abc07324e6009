"""The library with which a gateway refuses revoked certificates. `revocation.c` says why there is one."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import PurePath

from roost.render.knob import Knob

COMPILERS = ("tcc", "cc")
FLAGS = ("-shared", "-fPIC", "-nostdlib")
_SESSION_S = 900


def source() -> str:
    return (files(__package__) / "revocation.c").read_text()


def knobs(library: PurePath) -> Iterator[Knob]:
    reason = "HTCondor reads no revocation list by itself."
    for daemon in ("COLLECTOR", "SCHEDD"):
        yield Knob(f"{daemon}_ENVIRONMENT", f'"LD_PRELOAD={library}"', reason)
        reason = ""
    reason = "The other daemons take no certificate, and a client shows its own again when its session ends."
    for level in ("READ", "WRITE"):
        yield Knob(f"SEC_{level}_SESSION_DURATION", _SESSION_S, reason)
        reason = ""
        for daemon in ("MASTER", "JOB_ROUTER"):
            yield Knob(f"{daemon}.SEC_{level}_AUTHENTICATION_METHODS", "FS")
