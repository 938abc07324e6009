"""Runs a script as root on a host, through the user's own ssh and its configuration."""

import re
import shlex
import subprocess
import time
from collections.abc import Sequence

from roost.errors import RoostError
from roost.places.place import Target
from roost.places.report import HostUnreachable, NoConnection, NodeReport
from roost.poolfile import Pool

SSH_FAILED = 255
_LONGEST_RUN_S = 1800
OPTIONS = (
    "BatchMode=yes",  # many hosts cannot share one prompt
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "ForwardAgent=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)
_AS_ROOT = 'if [ "$(id -u)" = 0 ]; then exec "$@"; else exec sudo -n "$@"; fi'
# All that ssh says when its ProxyCommand ends early. The cause is in that command's own words.
_TUNNEL_CLOSED = re.compile(r"kex_exchange_identification|Connection closed by UNKNOWN")
_TUNNEL_LINES = 12
_UNREACHABLE = (
    (
        r"Could not resolve hostname",
        "its name is not known",
        "Check the spelling, or add it to ~/.ssh/config.",
    ),
    (
        r"HOST IDENTIFICATION HAS CHANGED",
        "its host key has changed",
        "Find out why; then `ssh-keygen -R HOST`.",
    ),
    (
        r"Host key verification failed",
        "its host key is not known",
        "Connect once with ssh, and check the key.",
    ),
    (
        r"Permission denied|Too many authentication",
        "ssh key refused",
        "Add your key there, or set `ssh.user`.",
    ),
    (
        r"connect to host|stdio forwarding failed|banner exchange",
        "unreachable",
        "See that it is up and runs sshd.",
    ),
)


def listed(pool: Pool) -> list[Target]:
    """The hosts that the pool file names."""
    targets = []
    for name, group in pool.groups.items():
        user, jump = (group.ssh.user, group.ssh.jump) if group.ssh else (None, None)
        targets += [Target(host, name, host, ("-J", jump) if jump else (), user) for host in group.hosts]
    return targets


def command(target: Target, argv: Sequence[str], *, terminal: bool = False) -> list[str]:
    """The local command that runs `argv` as root on the target."""
    return [
        *("ssh", "-t" if terminal else "-T", *target.ssh_options),
        *(f"-o{option}" for option in OPTIONS),
        *(("-l", target.user) if target.user else ()),
        # `sh -c`, since the account's own shell may be of the csh family.
        *("--", target.address, shlex.join(["sh", "-c", _AS_ROOT, "sh", *argv])),
    ]


def run(target: Target, argv: Sequence[str], stdin: str = "") -> NodeReport:
    """Failure is part of the report, so that one host stops no other."""
    try:
        done = subprocess.run(
            command(target, argv), input=stdin, capture_output=True, errors="replace", timeout=_LONGEST_RUN_S
        )
    except FileNotFoundError:
        raise RoostError("this machine has no ssh", "Install OpenSSH's client.") from None
    except subprocess.TimeoutExpired:
        problem = f"no end after {_LONGEST_RUN_S // 60} minutes"
        return NodeReport(error=RoostError(problem, "See what roost-host is waiting for there."))
    lines = tuple(done.stdout.splitlines())
    return NodeReport(lines, failure(done.returncode, done.stderr) if done.returncode else None)


def run_script(target: Target, script: str, *arguments: str) -> NodeReport:
    return run(target, ["sh", "-s", "--", *arguments], script)


def output_of_first(managers: Sequence[Target], argv: Sequence[str]) -> str:
    """The output of a command on the first of them that can be reached."""
    report = NodeReport(error=RoostError("the pool has no manager"))
    for manager in managers:
        report = run(manager, argv)
        if not isinstance(report.error, HostUnreachable):
            break
    if report.error:
        raise report.error
    return "\n".join(report.lines)


def first_to_answer(targets: Sequence[Target]) -> Target:
    """If none answers, the first of them."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    calls = {target: subprocess.Popen(command(target, ["true"]), **quiet) for target in targets}  # type: ignore[call-overload]
    try:
        while True:
            statuses = {target: call.poll() for target, call in calls.items()}
            answered = [target for target, status in statuses.items() if status == 0]
            if answered or None not in statuses.values():
                return [*answered, *targets][0]
            time.sleep(0.05)
    finally:
        for call in calls.values():
            call.kill()
            call.wait()


def failure(status: int, stderr: str) -> RoostError:
    """The cause, from what ssh, sudo or `roost-host` wrote."""
    lines = [line.rstrip() for line in stderr.splitlines() if line.strip()]
    said = NodeReport(tuple(lines))
    if errors := said.said("error"):
        evidence = [line for line in lines if line.startswith("    ")]
        return RoostError("\n".join([errors[-1], *evidence]), next(iter(said.said("fix")), None))
    last = lines[-1] if lines else f"exit status {status}"
    if status == SSH_FAILED:
        for pattern, cause, fix in _UNREACHABLE:
            if re.search(pattern, stderr):
                return HostUnreachable(f"{cause} ({last})", fix)
        if _TUNNEL_CLOSED.search(stderr) and (
            words := [line for line in lines if not _TUNNEL_CLOSED.search(line)]
        ):
            problem = "\n    ".join(["the tunnel to it failed", *words[-_TUNNEL_LINES:]])
            return HostUnreachable(problem, "Mend what the tunnel reports, and run the command again.")
        return NoConnection(
            f"the connection was lost ({last})", "Run the command again: it carries on from there."
        )
    if re.search(r"sudo(-rs)?:|sudoers", stderr):
        return RoostError(
            f"no sudo ({last})", "Set `ssh.user` to root, or to an account whose sudo asks no password."
        )
    return RoostError("\n    ".join(lines[-5:]) or last)
