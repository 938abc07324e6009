"""Runs roost's own commands on the hosts that have a copy of it: managers and gateways."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter

from roost import poolfile
from roost.app.context import Context
from roost.errors import PoolFileError, RoostError
from roost.hosts import ssh
from roost.hosts.records import Roster
from roost.model.finding import Finding
from roost.places.listener import Listener
from roost.render.knob import digest
from roost.render.systemd import PROGRAM


def on_a_manager(
    context: Context, arguments: Sequence[str], listener: Listener, *, terminal: bool
) -> int | None:
    """The exit status; None if no manager was given a controller from here."""
    done = _run(context, arguments, listener, terminal=terminal)
    return done.returncode if done else None


def findings_of_a_manager(context: Context, verb: str, listener: Listener) -> list[Finding] | None:
    """What `verb` finds there; None if no manager was given a controller from here."""
    if not (done := _run(context, [verb, "--json"], listener, stdout=subprocess.PIPE)):
        return None
    try:
        # An account's start-up files may print something first.
        answer = done.stdout[done.stdout.index(b'{\n  "findings"') :]
        return TypeAdapter(dict[str, list[Finding]]).validate_json(answer)["findings"]
    except ValueError:
        raise RoostError(f"`roost {verb}` failed on the manager", "Mend what it said above.") from None


def _run(
    context: Context,
    arguments: Sequence[str],
    listener: Listener,
    *,
    terminal: bool = False,
    stdout: int | None = None,
) -> subprocess.CompletedProcess[bytes] | None:
    roster = Roster.read(context.state)
    managers = [host.target for host in roster.hosts.values() if host.controller]
    if not managers:
        return None
    with suppress(PoolFileError):  # Opening the context has told of a file that cannot be read.
        if roster.pool_file != digest(poolfile.read_standalone(context.file, context.pool)):
            listener.say(
                f"note: {context.file.name} has changed since the managers got it; `roost up` applies it."
            )
    # Trying each in turn would make every command wait for a dead one to time out.
    manager = ssh.first_to_answer(managers) if len(managers) > 1 else managers[0]
    done = subprocess.run(ssh.command(manager, ["sh", PROGRAM, *arguments], terminal=terminal), stdout=stdout)
    if done.returncode == ssh.SSH_FAILED:
        raise RoostError(f"cannot reach the controller on {manager.name}", "See that ssh gets you there.")
    return done


def on_each_gateway(context: Context, arguments: Sequence[str], listener: Listener) -> list[int]:
    """The exit status on each gateway host that was set up from here."""
    statuses = []
    for host in Roster.read(context.state).hosts.values():
        if host.target.group in context.pool.with_role("gateway"):
            listener.say(f"{host.target.name}:")
            command = ssh.command(host.target, ["sh", PROGRAM, *arguments])
            statuses.append(subprocess.run(command, stdin=subprocess.DEVNULL).returncode)
    return statuses
