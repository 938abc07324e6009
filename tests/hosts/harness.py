"""Test hosts: Debian 13 with real systemd and sshd, in namespaces that the test run makes. Needs root.

    pytestmark = pytest.mark.hosts

    def test_something(network):                  # a fixture in conftest.py; or `with Network() as network`
        cm = network.add("cm")                    # cm.pool.test; HTCondor installed, not started
        node = network.add("node", image="bare")  # no HTCondor and no Python; `apt-get install` works
        node.run("apt-get install -y condor")     # a shell line as root; fails the test unless check=False
        cm.run("condor_q", user="alice").stdout   # accounts: alice, bob, and admin, who has sudo
        cm.write("/etc/thing", "text", mode=0o600); cm.read("/etc/thing")
        cm.install("slapd")                       # any Debian package; images.stock_packages only offers it
        wait_for(lambda: "node" in cm.run("condor_status").stdout, "the node to join")
        node.kill()                               # pulls the plug; node.boot() starts it from the same disk

Hosts know each other by name and reach nothing but their bridge. The test itself is on that bridge at
`network.gateway`, and reaches a host at `host.address`, or by name with the `ssh` that is first on the PATH
of `network.environment` (as root or admin). After `images.stock_wheels()`, pip on a host finds what roost
depends on. `add` and `kill` may be called from any thread. Hosts die with the test process, even by SIGKILL.
"""

import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, TypeVar

from tests.hosts import images

DOMAIN = "pool.test"
_ACCOUNTS = """
    for account in admin:1000 alice:1001 bob:1002; do
        ! id "${account%:*}" >/dev/null 2>&1 || continue
        useradd --create-home --shell /bin/bash --password '*' --uid "${account#*:}" "${account%:*}"
    done
    echo 'admin ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin
"""
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

T = TypeVar("T")


def wait_for(condition: Callable[[], T], what: str, timeout_s: float = 180, every_s: float = 0.5) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(every_s)
    return value


class Host:
    """One machine on a `Network`, which makes it."""

    def __init__(self, network: "Network", name: str, number: int, layers: list[Path]) -> None:
        self.name = name
        self.address = f"{network.subnet}.{number}"
        self._network = network
        self._layers = layers
        self._cable = f"{network.bridge}h{number}"
        self._directory = network.directory / str(number)
        self._cgroup = network.cgroup / str(number)
        self._process: subprocess.Popen[str] | None = None
        self._init_pid = 0

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def rebooting(self) -> bool:
        """Whether it has shut down in order to restart. The kernel reports that as a hang-up."""
        return self._process is not None and self._process.poll() == -signal.SIGHUP

    def run(
        self, script: str, *, user: str = "root", input: str = "", check: bool = True, timeout_s: float = 240
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell script in the user's home directory."""
        if not self.running:
            raise RuntimeError(f"{self.name} is not running")
        home = "/root" if user == "root" else f"/home/{user}"
        command = [
            *("nsenter", f"--target={self._init_pid}", "--all"),
            *("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"),
            *(
                "env",
                "-i",
                f"--chdir={home}",
                f"PATH={_PATH}",
                f"HOME={home}",
                f"USER={user}",
                "LANG=C.UTF-8",
            ),
            *("DEBIAN_FRONTEND=noninteractive", "sh", "-ec", script),
        ]
        done = subprocess.run(
            _in_cgroup(self._cgroup / "harness", command),
            input=input, capture_output=True, text=True, timeout=timeout_s, umask=0o022,
        )  # fmt: skip
        if check and done.returncode:
            raise AssertionError(f"{self.name}: {script}\nexit {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(path)}").stdout

    def write(self, path: str, text: str, *, mode: int = 0o644, user: str = "root") -> None:
        file = shlex.quote(path)
        self.run(f'mkdir -p "$(dirname {file})"; cat > {file}; chmod {mode:o} {file}', user=user, input=text)

    def install(self, *packages: str) -> None:
        images.stock_packages(*packages)
        self.run(f"apt-get install -y --no-install-recommends {shlex.join(packages)}")

    def boot(self) -> None:
        """Start the host, and return once it has finished starting."""
        (self._cgroup / "harness").mkdir(parents=True, exist_ok=True)
        command = [
            *("setpriv", "--pdeathsig=KILL"),
            *("unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--fork", "--kill-child"),
            *("sh", Path(__file__).with_name("boot.sh"), self._directory),
            *(":".join(map(str, self._layers)), images.MIRROR, images.WHEELS),
        ]
        self._process = process = self._network.spawn(_in_cgroup(self._cgroup, command))
        with process.stdin, process.stdout:
            self._await_ready()
            self._init_pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
            # The same hardware address at every boot, or neighbours would keep calling the old one.
            hardware = ":".join(f"{int(part):02x}" for part in f"2.0.{self.address}".split("."))
            peer = f"peer eth0 address {hardware} netns {self._init_pid}"
            _ip(f"link add {self._cable} up master {self._network.bridge} type veth {peer}")
            print(f"{self.address}/24", file=process.stdin, flush=True)
            self._await_ready()
        wait_for(self._has_started, f"{self.name} to boot", every_s=0.1)

    def kill(self) -> None:
        """Cut the power: nothing on the host gets to say goodbye, not even its TCP connections."""
        if self._process is None:
            return
        _ip(f"link delete {self._cable}", check=False)
        if self.running:
            os.kill(self._init_pid or self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process, self._init_pid = None, 0
        _remove_cgroup(self._cgroup)

    def plug(self, connected: bool) -> None:
        """Pull the network cable out, or put it back."""
        _ip(f"link set {self._cable} {'up' if connected else 'down'}")

    def _await_ready(self) -> None:
        if (line := self._process.stdout.readline()) != "ready\n":
            raise RuntimeError(f"{self.name} did not boot: {line}")

    def _has_started(self) -> bool:
        state = self.run("systemctl is-system-running --wait", check=False).stdout.strip()
        return state in ("running", "degraded")

    def _provision(self, public_key: str, hosts_file: str) -> None:
        etc = self._directory / "upper/etc"
        etc.mkdir(parents=True)
        for directory in (etc, etc.parent):
            directory.chmod(0o755)
        for name, text in (("hostname", f"{self.name}\n"), ("hosts", hosts_file)):
            (etc / name).write_text(text)
            (etc / name).chmod(0o644)
        self.boot()
        authorize = f"for home in /root /home/*; do mkdir -p $home/.ssh; echo {shlex.quote(public_key)}"
        self.run(f"{_ACCOUNTS}\n{authorize} > $home/.ssh/authorized_keys; done")


class Network:
    """A bridge and the hosts on it. Any number can exist at once, in any number of processes."""

    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self._lock = threading.Lock()
        self._count = 0
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        images.layers("bare")
        with ExitStack() as undo:
            slot = _claim_slot(undo)
            self.bridge = f"roost{slot}"
            self.subnet = f"198.18.{slot}"  # reserved for testing, so it hides no real network
            self.gateway = f"{self.subnet}.1"
            self.second_gateway = f"{self.subnet}.254"  # For a server that hosts must tell from the others.
            self.directory = _disk_space() / f"roost-test-hosts-{slot}"
            self.cgroup = _cgroup2_root() / f"roost-test-hosts-{slot}"
            self._sweep()  # after an earlier holder of the slot that was killed
            undo.callback(self._sweep)
            self.directory.mkdir(mode=0o700)
            # Left to itself a bridge changes its hardware address as hosts come and go.
            _ip(f"link add {self.bridge} address 02:00:c6:12:{slot:02x}:01 up type bridge")
            for address in (self.gateway, self.second_gateway):
                _ip(f"address add {address}/24 dev {self.bridge}")
            self._set_up_ssh()
            # The signal that a process asks for at its parent's death comes when the parent *thread* ends.
            self._parent = undo.enter_context(ThreadPoolExecutor(max_workers=1))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._undo:
            for host in list(self.hosts.values()):
                host.kill()

    @property
    def environment(self) -> dict[str, str]:
        """This process's environment, with an `ssh` that knows these hosts."""
        return {**os.environ, "PATH": f"{self.directory / 'bin'}:{os.environ['PATH']}"}

    def add(
        self, name: str, *, image: str = "condor", domain: str = DOMAIN, copy_of: Host | None = None
    ) -> Host:
        """Boot a new host, perhaps from a stopped one's disk. With `domain=""` its name has no domain."""
        layers = [copy_of._directory / "upper", *copy_of._layers] if copy_of else images.layers(image)
        full_name = f"{name}.{domain}" if domain else name
        with self._lock:
            self._count += 1
            host = Host(self, full_name, self._count + 1, layers)
            entry = f"{host.address} {full_name} {name}\n"
            for other in self.hosts.values():
                with suppress(RuntimeError):  # it is off, or powers off just now
                    other.run("cat >> /etc/hosts", input=entry, check=False)
            self.hosts[full_name] = host
            with (self.directory / "hosts").open("a") as hosts_file:
                hosts_file.write(entry)
            with (self.directory / "ssh_config").open("a") as ssh_config:
                ssh_config.write(f"Host {full_name}\n  HostName {host.address}\n")
            host._provision((self.directory / "key.pub").read_text(), (self.directory / "hosts").read_text())
        return host

    def reinstall(self, host: Host) -> None:
        """Lose its disk. It comes back as a new host does, with the name and address that it had."""
        host.kill()
        shutil.rmtree(host._directory)
        host._provision((self.directory / "key.pub").read_text(), (self.directory / "hosts").read_text())

    def spawn(self, command: list[str | Path]) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options = {"text": True, "start_new_session": True, "umask": 0o022}
        return self._parent.submit(subprocess.Popen, command, **pipes, **options).result()

    def _set_up_ssh(self) -> None:
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self.directory / "key"], check=True)
        (self.directory / "hosts").write_text("127.0.0.1 localhost\n")
        (self.directory / "ssh_config").write_text(
            f"IdentityFile {self.directory}/key\nIdentitiesOnly yes\nIdentityAgent none\nLogLevel ERROR\n"
            f"UserKnownHostsFile {self.directory}/known_hosts\nStrictHostKeyChecking accept-new\n"
        )
        ssh = self.directory / "bin/ssh"
        ssh.parent.mkdir()
        ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.directory}/ssh_config "$@"\n')
        ssh.chmod(0o755)

    def _sweep(self) -> None:
        _ip(f"link delete {self.bridge}", check=False)
        _remove_cgroup(self.cgroup)
        shutil.rmtree(self.directory, ignore_errors=True)


def _claim_slot(undo: ExitStack) -> int:
    """A number that no other live network has. The kernel frees it when its holder dies."""
    for slot in range(1, 255):
        lock = Path(f"/run/lock/roost-test-hosts-{slot}").open("w")  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            undo.enter_context(lock)
            return slot
    raise RuntimeError("too many test networks at once")


def _disk_space() -> Path:
    """Memory, if there is plenty: installing and deleting packages is most of what hosts do."""
    memory = Path("/dev/shm")
    roomy = shutil.disk_usage(memory).total > 12 * 2**30 and not os.statvfs(memory).f_flag & os.ST_NOEXEC
    return memory if roomy else Path(tempfile.gettempdir())


def _cgroup2_root() -> Path:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next(Path(mount[1]) for mount in mounts if mount[2] == "cgroup2")


def _in_cgroup(cgroup: Path, command: list[str | Path]) -> list[str | Path]:
    return ["sh", "-ec", 'mkdir -p "$0"; echo $$ > "$0/cgroup.procs"; exec "$@"', cgroup, *command]


def _remove_cgroup(cgroup: Path) -> None:
    def removed() -> bool:
        for directory, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):  # busy until its last process has been reaped
                Path(directory).rmdir()
        return not cgroup.exists()

    wait_for(removed, f"the processes in {cgroup} to end", timeout_s=20, every_s=0.05)


def _ip(arguments: str, *, check: bool = True) -> None:
    done = subprocess.run(["ip", *arguments.split()], capture_output=True, text=True)
    if check and done.returncode:
        raise RuntimeError(f"ip {arguments}: {done.stderr}")
