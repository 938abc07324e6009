"""What lets HTCondor's own tools reach a local pool: a configuration, a token and a directory for PATH."""

import shlex
import sys
from pathlib import Path

from roost.engine import Engine, account
from roost.poolfile import Pool
from roost.render import local
from roost.render.knob import Knob, config_text, text
from roost.render.security import admin_identity
from roost.state import StateDir, write_file
from roost.state.tokens import Issuer
from roost.state.wiring import wiring
from roost.this_machine.node import NodeMaker

# Its path is stored in the queue and run by the schedd, under that node's configuration.
_RUN_BY_DAEMONS = ("condor_dagman",)


def bin_dir(state: StateDir) -> Path:
    """A private copy's own `bin` also has a Perl and a Python, which must not shadow the system's."""
    return state.root / "bin"


def controller_config(state: StateDir) -> Path:
    return state.root / "controller.conf"


def write(pool: Pool, state: StateDir, engine: Engine) -> None:
    tokens = state.secrets / "client"
    issuer = Issuer(state, pool.domain)
    issuer.keep(tokens / "user", f"{account.name()}@{pool.domain}")
    knobs = [*local.client(pool, wiring(pool, state), NodeMaker(pool, state, engine).programs, tokens)]
    knobs.append(Knob("TOOL.USE_SHARED_PORT", False, "A node behind CCB calls back to a port of the tool."))
    if submit := next(iter(pool.with_role("submit")), None):
        home = state.nodes / f"{submit}-1"
        knobs.append(Knob("SPOOL", text(home / "spool"), "Tools find their schedd's address here."))
        knobs.append(Knob("LOG", text(home / "log"), "DAGMan does not start unless this exists."))
    write_file(state.client_config, config_text(knobs))
    own = state.secrets / "controller"
    issuer.keep(own / "token", admin_identity(pool.domain))
    knobs.append(Knob("SEC_TOKEN_DIRECTORY", text(own), "The controller speaks under its own name."))
    write_file(controller_config(state), config_text(knobs))
    _write_programs(bin_dir(state), engine)


def _write_programs(directory: Path, engine: Engine) -> None:
    stamp, made_for = directory / ".engine", f"{engine.prefix} {engine.version} {sys.executable}"
    if stamp.exists() and stamp.read_text() == made_for:
        return
    directory.mkdir(mode=0o700, exist_ok=True)
    for old in directory.iterdir():
        old.unlink()
    for name in {path.name for path in engine.prefix.glob("*bin/condor_*") if path.is_file()}:
        if name in _RUN_BY_DAEMONS:
            (directory / name).symlink_to(engine.program(name))
        else:
            (directory / name).write_text(_script(engine.program(name)))
            (directory / name).chmod(0o700)
    write_file(stamp, made_for)


def _script(program: Path) -> str:
    with program.open("rb") as file:
        first_line = file.readline(200)
    # Tools written in Python need the bindings, which roost's interpreter has.
    python = [sys.executable] if first_line.startswith(b"#!") and b"python" in first_line else []
    command = f'{shlex.join([*python, str(program)])} "$@"'
    as_root = f'[ "$(id -u)" = 0 ] && exec {shlex.join(account.ROOT_WRAPPER)} {command}'
    return f"#!/bin/sh\n{as_root}\nexec {command}\n"
