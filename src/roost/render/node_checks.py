"""Scripts that a node runs again and again. While one fails, the node takes no jobs and says why."""

import base64
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

from roost.model.pool_view import UNCHECKED
from roost.poolfile import Group, Pool
from roost.render.grid import pilot_needs
from roost.render.knob import Knob, append, command, digest, literal, refuse_while

CLOSED = "RoostClosed"
"""In a node's ad: why it takes no jobs, or the empty string."""
_LATE_S = 600
"""How old a verdict may get beyond its turn. The negotiator reads it too, on a clock of its own."""


class NodeCheck(NamedTuple):
    """A script that exits with 0 on a sound node. Otherwise the last line that it prints is the reason.

    It runs as HTCondor's account, and travels in the configuration, which any user can read.
    """

    name: str
    """Letters only, for its attribute and its settings."""
    title: str
    """As in "its health check failed"."""
    script: str
    every_s: int = 60
    timeout_s: int = 30
    closes: bool = True
    """If not, a failure is only advertised, for the jobs that it concerns to keep away."""


def checks_of(group: Group) -> Iterator[NodeCheck]:
    """All that an execute node of the group must pass."""
    every_s, timeout_s = (
        round(span.total_seconds()) for span in (group.health_check_every, group.health_check_timeout)
    )
    if script := group.health_check:
        yield NodeCheck("Health", "health check", script.text, every_s, timeout_s)
    if pilot_needs.declared(group):
        # An elastic node is better replaced than kept for other jobs.
        script_text = pilot_needs.script(group)
        yield NodeCheck(pilot_needs.CHECK, "check for pilots", script_text, every_s, timeout_s, group.elastic)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    checks = list(checks_of(group)) if "execute" in group.roles else []
    if not checks:
        return
    for check in checks:
        yield from _cron_job(check)
    failures = "".join(map(_failure, checks))
    pending = " || ".join(f"MY.{_attribute(check)} is undefined" for check in checks)
    yield Knob(
        CLOSED, f'{failures}({pending}) ? {literal(UNCHECKED)} : ""', "Why the node takes no jobs, if so."
    )
    yield Knob("RoostFailsChecks", f'MY.{CLOSED} != ""')
    yield append("STARTD_ATTRS", [CLOSED, "RoostFailsChecks"])
    yield refuse_while("RoostFailsChecks")


def _attribute(check: NodeCheck) -> str:
    return f"RoostCheck{check.name}"


def _failure(check: NodeCheck) -> str:
    verdict, oldest_s = f"MY.{_attribute(check)}", check.every_s + check.timeout_s + _LATE_S
    stopped = literal(f"its {check.title} has stopped running")
    stale = f"(time() - {verdict}At > {oldest_s}) =?= true"
    failed = f'({verdict} != "") =?= true ? {verdict} : ' if check.closes else ""
    return f"{failed}{stale} ? {stopped} : "


def _cron_job(check: NodeCheck) -> Iterator[Knob]:
    # A changed check is a new job, which runs at once and not when the old one would have.
    job = f"ROOST_CHECK_{check.name}_{digest(repr(check))}".upper()
    runner = resources.files(__package__).joinpath("node_check.sh").read_text()
    arguments = [
        _encoded(runner),
        _attribute(check),
        check.title,
        str(check.timeout_s),
        _encoded(check.script),
    ]
    yield append(
        "STARTD_CRON_JOBLIST",
        [job],
        f"The {check.title}. Scripts are in base64, as not all text can be quoted.",
    )
    yield Knob(f"STARTD_CRON_{job}_EXECUTABLE", "/bin/sh")
    yield Knob(f"STARTD_CRON_{job}_ARGS", command(["-c", 'eval "$(echo $0 | base64 -d)"', *arguments]))
    yield Knob(f"STARTD_CRON_{job}_CWD", "$(LOG)")
    yield Knob(f"STARTD_CRON_{job}_MODE", "WaitForExit")
    yield Knob(f"STARTD_CRON_{job}_PERIOD", check.every_s)


def _encoded(script: str) -> str:
    return base64.b64encode(script.encode()).decode()
