"""One condor_master on this machine, with a directory of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
from tenacity import retry, retry_if_result, stop_after_delay, wait_fixed

from roost.engine import account
from roost.engine.install import Engine
from roost.errors import RoostError, StateUnavailable

DIRECTORIES = ("log", "spool", "execute", "lock", "run", "tokens")
_STOP_WITHIN_S = 20
_FATAL = re.compile(r'ERROR "|already in use|No space left')
_DIED = re.compile(r"exited with status [1-9]|died due to|Can't execute")
_TROUBLE = re.compile(
    r"ERROR|DENIED|Address already in use|No space left|[Cc]an(no|')t open|Invalid |Failed to"
)


@dataclass(frozen=True)
class Master:
    """A condor_master that roost starts and stops, known by its directory."""

    home: Path

    @property
    def config(self) -> Path:
        return self.home / "condor_config"

    @property
    def pid_file(self) -> Path:
        return self.home / "master.pid"

    def start(self, engine: Engine, environment: Mapping[str, str] | None = None) -> None:
        """Returns once the master has gone into the background, which says nothing of its daemons."""
        command: list[str | Path] = [
            *account.wrapper(),
            engine.program("condor_master"),
            "-pidfile",
            self.pid_file,
        ]
        inherited = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TZ") if name in os.environ}
        try:
            for directory in DIRECTORIES:
                (self.home / directory).mkdir(mode=0o700, exist_ok=True)
            with (self.home / "log/StartupLog").open("w") as log:
                status = subprocess.run(
                    command,
                    env={**inherited, **(environment or {}), "CONDOR_CONFIG": str(self.config)},
                    cwd=self.home,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    timeout=60,
                ).returncode
        except OSError as error:
            problem = f"cannot start HTCondor in {self.home}: {error.strerror}"
            raise StateUnavailable(problem, "Free some space or mend the permissions.") from None
        except subprocess.TimeoutExpired:
            status = -1
        if status:
            said = self.complaint() or (self.home / "log/StartupLog").read_text(errors="replace").strip()
            raise RoostError(f"HTCondor did not start: {said}", "Check `knobs` in the pool file.")

    def use_scratch(self, directory: Path | None) -> None:
        """Makes a directory elsewhere that goes when the master does. With None, removes that one."""
        link = self.home / "scratch"
        if directory:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(directory)
        elif link.is_symlink():
            shutil.rmtree(link.readlink(), ignore_errors=True)

    def process(self) -> psutil.Process | None:
        """The running master. Its arguments show that the id has not passed to another process."""
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(self.pid_file.read_text()))
            if any(self._is_pid_file(argument) for argument in process.cmdline()):
                return process
        return None

    def _is_pid_file(self, argument: str) -> bool:
        return argument.endswith(self.pid_file.name) and Path(argument).resolve() == self.pid_file.resolve()

    def signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := self.process():
                process.send_signal(number)

    def complaint(self) -> str:
        """The last thing that went wrong, from the daemons' logs."""
        # A daemon's last words say more than the master's report that it died.
        found = [
            (bool(_FATAL.search(line)), line, log) for line, log in self._tails() if _TROUBLE.search(line)
        ]
        if not found:
            return ""
        _, line, log = max(found)
        return f"{re.sub(r'^[0-9/]+ [0-9:]+ | at line [0-9]+ in file .*', '', line).strip()} ({log})"

    def has_crashed(self) -> bool:
        """Whether any of its daemons has died. The master restarts them, so its own state never shows it."""
        return any(_DIED.search(line) for line, log in self._tails() if log.name == "MasterLog")

    def _tails(self) -> Iterator[tuple[str, Path]]:
        for log in self.home.glob("log/*Log"):
            with contextlib.suppress(OSError), log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - 16_384))
                yield from ((line, log) for line in file.read().decode(errors="replace").splitlines())


def stop(masters: Sequence[Master]) -> None:
    """Shut down fast, which hands running jobs back to their queue, and leave no process behind."""
    end([process for master in masters if (process := master.process())], signal.SIGQUIT)
    # A master that was killed outright, or hangs, leaves its daemons and their jobs.
    while strays := processes(masters):
        kill(strays)


def end(running: Sequence[psutil.Process], number: signal.Signals) -> list[psutil.Process]:
    """Send a signal and wait. Returns those that outlast it."""
    for process in running:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            process.resume()
    return await_exit(running, _STOP_WITHIN_S)


def kill(running: Sequence[psutil.Process]) -> None:
    if left := end(running, signal.SIGKILL):
        raise RoostError(f"process {left[0].pid} cannot be ended", "Is a file system hanging?")


def named(among: Iterable[psutil.Process], *names: str) -> list[psutil.Process]:
    found = []
    for process in among:
        with contextlib.suppress(psutil.Error):
            found += [process] if process.name() in names else []
    return found


def remove(masters: Sequence[Master]) -> None:
    stop(masters)
    for master in masters:
        master.use_scratch(None)
        shutil.rmtree(master.home, ignore_errors=True)


def processes(masters: Iterable[Master]) -> list[psutil.Process]:
    """The daemons that these masters started, and their jobs, whoever their parent is now."""
    homes = {master.home.resolve() for master in masters}
    found, children = [], defaultdict(list)
    for process in psutil.process_iter() if homes else ():
        with contextlib.suppress(psutil.Error, OSError):
            if _started_in(homes, process):
                found.append(process)
            else:
                children[process.ppid()].append(process)
    for process in found:  # The list grows as it is read.
        found += children.pop(process.pid, ())
    return found


def _started_in(homes: set[Path], process: psutil.Process) -> bool:
    variables = process.environ()
    if scratch := variables.get("_CONDOR_SCRATCH_DIR"):
        return not homes.isdisjoint(Path(scratch).resolve().parents)
    if "CONDOR_CONFIG" not in variables:
        return False
    # A tool that a person points at a node's configuration has no parent daemon to inherit from.
    daemon = "CONDOR_INHERIT" in variables or process.name() in ("condor_master", "condor_procd")
    return daemon and Path(variables["CONDOR_CONFIG"]).parent.resolve() in homes


def await_exit(waiting: Sequence[psutil.Process], timeout_s: float) -> list[psutil.Process]:
    """Those that still run at the deadline. A zombie has ended: containers often have no reaper."""

    def alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    def survivors() -> list[psutil.Process]:
        return list(filter(alive, waiting))

    return retry(
        retry=retry_if_result(bool),
        stop=stop_after_delay(timeout_s),
        wait=wait_fixed(0.02),
        retry_error_callback=lambda _: survivors(),
    )(survivors)()
