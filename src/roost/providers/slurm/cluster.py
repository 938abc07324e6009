"""One provider's cluster: running shell scripts where its commands are, here or on a login node."""

import contextlib
import functools
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from roost.errors import ProviderUnavailable
from roost.hosts import ssh
from roost.poolfile import Group, Pool
from roost.providers.slurm.spec import SlurmProvider
from roost.state import StateDir

TIMED_OUT = 124
# Variables such as SBATCH_PARTITION and SQUEUE_STATES would change what is asked for and what is listed.
_PRELUDE = r"""
umask 077
unset $(env | sed -nE 's/^(S(BATCH|QUEUE|CANCEL|CONTROL|INFO)_[A-Z0-9_]*)=.*/\1/p')
export SLURM_TIME_FORMAT=%s LC_ALL=C
"""
# Relative to the state directory, since a socket's path may have only about 100 characters.
_SHARING = ("-oControlMaster=auto", "-oControlPath=ssh-%C", "-oControlPersist=15m")


class ScriptOutput(NamedTuple):
    """How a script on the cluster ended."""

    status: int
    out: str
    err: str

    @property
    def complaint(self) -> str:
        """Its last words, on one line."""
        lines = dict.fromkeys(re.sub(r"^\w+: (error: )?", "", line) for line in self.err.splitlines() if line)
        silence = "no answer in time" if self.status == TIMED_OUT else f"exit status {self.status}"
        return "; ".join(list(lines)[-3:])[:500] or silence

    def said(self, label: str) -> list[str]:
        """What follows `label:` on lines of output. A login may print other lines."""
        return re.findall(rf"(?m)^{label}:(.*)$", self.out)


def shell_path(path: str) -> str:
    """A path from the pool file, as one word of a script."""
    return f'"$HOME"{shlex.quote(path[1:])}' if path.startswith("~") else shlex.quote(path)


class Cluster:
    """In each script, `$base` is the provider's `directory` and `$pool` is this pool's part of it."""

    def __init__(self, pool: Pool, state: StateDir, name: str) -> None:
        table = pool.providers[name]
        assert isinstance(table, SlurmProvider)
        self.pool, self.state, self.name, self.table = pool, state, name, table
        self.groups: dict[str, Group] = {n: g for n, g in pool.groups.items() if g.provider == name}

    def run(self, script: str, timeout_s: float = 45) -> ScriptOutput:
        """The script goes on standard input, so no process list shows it. Raises if there is no way in."""
        # In braces, so that all of it is read before any command can read the rest.
        return self._call(["sh", "-s"], f"{{\n{self._prelude}\n{script}\n}} </dev/null\n".encode(), timeout_s)

    def feed(self, line: str, data: bytes, timeout_s: float) -> ScriptOutput:
        """Run one line of script, with `data` as its input."""
        return self._call(["sh", "-c", f"umask 077; {line}"], data, timeout_s)

    def disconnect(self) -> None:
        """Close the shared connection, if it is roost's own."""
        with contextlib.suppress(OSError):
            if self.table.ssh and self._sharing:
                subprocess.run(self._ssh("-Oexit"), cwd=self._cwd, capture_output=True, check=False)

    @property
    def _prelude(self) -> str:
        exports = (f"export {name}={shlex.quote(value)}" for name, value in self.table.environment.items())
        places = f'base={shell_path(self.table.directory)}; pool="$base/{self.state.pool_id}-{self.name}"'
        return "\n".join([_PRELUDE, *exports, places])

    @property
    def _cwd(self) -> Path:
        return self.state.root if self.state.exists else Path("/")

    @property
    def _sharing(self) -> tuple[str, ...]:
        return _SHARING if self.state.exists and not self._user_shares else ()

    @functools.cached_property
    def _user_shares(self) -> bool:
        """Where a login takes a second factor, the user opens the connection, and roost must use that one."""
        settings = subprocess.run(self._ssh_with("-G"), capture_output=True, errors="replace", check=False)
        return "\ncontrolpath " in settings.stdout

    def _ssh(self, *options: str) -> list[str]:
        return self._ssh_with(*self._sharing, *options)

    def _ssh_with(self, *options: str) -> list[str]:
        login = self.table.ssh
        assert login
        return [
            *("ssh", "-T", *options, *(f"-o{option}" for option in ssh.OPTIONS)),
            *(("-F", str(login.config.absolute())) if login.config else ()),
            *(("-l", login.user) if login.user else ()),
            *("--", login.host),
        ]

    def _call(self, argv: list[str], data: bytes, timeout_s: float) -> ScriptOutput:
        login = self.table.ssh
        try:
            command = [*self._ssh(), shlex.join(argv)] if login else argv
            done = subprocess.run(command, input=data, capture_output=True, cwd=self._cwd, timeout=timeout_s)
        except subprocess.TimeoutExpired as late:
            return ScriptOutput(TIMED_OUT, (late.stdout or b"").decode(errors="replace"), "")
        except OSError as error:
            problem = f"cannot run {error.filename or argv[0]}: {error.strerror}"
            raise ProviderUnavailable(problem, "Install OpenSSH's client." if login else None) from None
        out, err = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        if login and done.returncode == ssh.SSH_FAILED:
            cause = ssh.failure(done.returncode, err)
            raise ProviderUnavailable(f"{login.host}: {cause.message}", cause.fix)
        return ScriptOutput(done.returncode, out, err)
