"""The pool's negotiator, whether it is on this machine or reached over ssh."""

import shlex

from roost.app import keys
from roost.app.context import Context
from roost.condor import priorities
from roost.condor.priorities import SubmitterRecord
from roost.errors import RoostError
from roost.hosts import ssh
from roost.places.place import Target
from roost.render import fairshare


def standings(context: Context) -> list[SubmitterRecord]:
    if context.pool.local:
        return priorities.standings(context.client.output)
    manager = _manager(context)
    return priorities.standings(lambda *argv: _run(manager, [argv]))


def reinstate(context: Context, saved: list[SubmitterRecord]) -> None:
    commands = priorities.reinstating(saved, standings(context), fairshare.priority_factors(context.pool))
    if context.pool.local:
        for command in commands:
            context.client.output(*command)
    else:
        _run(_manager(context), commands)


def _manager(context: Context) -> Target:
    managers = [host for host in keys.holders(context) if host.group in context.pool.with_role("manager")]
    if not managers:
        raise RoostError("no manager has been set up")
    manager = ssh.first_to_answer(managers)
    _run(manager, [("condor_version",)])  # An election is waited for, but a host with no HTCondor is not.
    return manager


def _run(manager: Target, commands: list[tuple[str, ...]]) -> str:
    report = ssh.run_script(manager, "set -e\n" + "".join(f"{shlex.join(c)} </dev/null\n" for c in commands))
    if report.error:
        raise RoostError(f"{manager.name}: {report.error}", report.error.fix)
    return "\n".join(report.lines)
