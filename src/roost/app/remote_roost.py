"""Runs roost's own commands on the hosts that have a copy of it: managers and gateways."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress

from roost import poolfile
from roost.app.context import Context
from roost.errors import PoolFileError, RoostError
from roost.hosts import ssh
from roost.hosts.controller import PROGRAM
from roost.hosts.records import Roster
from roost.places.listener import Listener
from roost.render.knob import digest


def on_a_manager(
    context: Context, arguments: Sequence[str], listener: Listener, *, terminal: bool
) -> int | None:
    """The exit status; None if no manager was given a controller from here."""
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
    status = subprocess.run(ssh.command(manager, ["sh", PROGRAM, *arguments], terminal=terminal)).returncode
    if status == ssh.SSH_FAILED:
        raise RoostError(f"cannot reach the controller on {manager.name}", "See that ssh gets you there.")
    return status


def on_each_gateway(context: Context, arguments: Sequence[str], listener: Listener) -> list[int]:
    """The exit status on each gateway host that was set up from here."""
    statuses = []
    for host in Roster.read(context.state).hosts.values():
        if host.target.group in context.pool.with_role("gateway"):
            listener.say(f"{host.target.name}:")
            command = ssh.command(host.target, ["sh", PROGRAM, *arguments])
            statuses.append(subprocess.run(command, stdin=subprocess.DEVNULL).returncode)
    return statuses
