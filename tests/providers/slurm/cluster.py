"""Debian's real Slurm, and an sshd in front of it, on loopback ports of their own. Neither needs root."""

import contextlib
import getpass
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil

from roost.engine import ports
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"
AS_IF_APART = """
[groups.borrowed.knobs]
"STARTD.USE_SHARED_PORT" = false  # As nodes have it where the manager is another machine.
CCB_RECONNECT_TIME = 2  # Or they call a restarted collector only after a minute.
"""
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.sock
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=5
ReturnToService=2
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=16 RealMemory=64000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=600
PartitionName=closed Nodes=ALL MaxTime=600 State=DOWN
"""
SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {home}/key
AuthorizedKeysFile {home}/key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
"""
SSH = """
Port {port}
IdentityFile {home}/key
IdentitiesOnly yes
UserKnownHostsFile {home}/known_hosts
"""


def is_installed():
    return all(shutil.which(program, path=PATH) for program in ("slurmctld", "slurmd", "munged", "sshd"))


class Slurm:
    """One node of 16 cores and two pretend GPUs. Nothing starts in the partition `closed`."""

    def __init__(self, more=""):
        self.home = home = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.daemons = {}
        free = ports.free()
        self.ports = [next(free) for _ in range(3)]
        self.config = home / "slurm.conf"
        self.config.write_text(CONFIG.format(ports=self.ports, user=getpass.getuser(), home=home) + more)
        (home / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        self.environment = {"PATH": PATH, "SLURM_CONF": str(self.config), "SLURM_TIME_FORMAT": "%s"}
        for name in ("state", "spool", "scratch"):
            (home / name).mkdir()
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(secrets.token_bytes(128))

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            files = (f"--{kind}-file={self.home}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
            self.start("munged", "--foreground", "--force", f"--socket={self.home}/munge.sock", *files)
            wait_until((self.home / "munge.sock").exists, "munged")
            self.start_controller()
            self.start("slurmd", "-D", "-N", "n1")
            wait_until(lambda: "idle" in self.tool("sinfo", "-ho", "%t", check=False), "Slurm's node")
            undo.pop_all()
        return self

    def __exit__(self, *exception):
        if "slurmd" in self.daemons:
            self.signal("slurmctld", signal.SIGCONT)
            self.tool("scancel", "--me", check=False)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not self.tool("squeue", "-h", check=False), "the jobs to end", 45)
        for name in reversed(list(self.daemons)):
            self.stop(name)
        shutil.rmtree(self.home, ignore_errors=True)

    def start(self, name, *arguments):
        with (self.home / f"{name}.out").open("a") as log:
            command = [shutil.which(name, path=PATH), *arguments]
            self.daemons[name] = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def start_controller(self):
        self.start("slurmctld", "-D")

    def signal(self, name, number):
        if name in self.daemons:
            self.daemons[name].send_signal(number)

    def stop(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(30)
        except subprocess.TimeoutExpired:
            daemon.kill()

    def start_login_node(self):
        """Returns the `ssh` table that leads to it."""
        home, port = self.home, self.ports[2]
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / "key"], check=True)
        (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'key.pub').read_text()}")
        (home / "sshd_config").write_text(SSHD.format(home=home, port=port))
        (home / "ssh_config").write_text(SSH.format(home=home, port=port))
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Root's sshd needs it, and only the service makes it.
        self.start("sshd", "-D", "-e", "-f", home / "sshd_config")
        wait_until(lambda: "listening" in (home / "sshd.out").read_text(), "sshd")
        return f'ssh = {{ host = "127.0.0.1", config = "{home}/ssh_config" }}'

    def logins(self):
        return (self.home / "sshd.out").read_text().count("Accepted publickey")

    def tool(self, *command, check=True):
        done = subprocess.run(command, env=self.environment, cwd=self.home, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self, holding="roost:", states="PD,CF,R,CG"):
        """The state of each job whose name holds that text, by its id."""
        rows = (
            line.split("|", 2) for line in self.tool("squeue", "-ht", states, "-o", "%i|%T|%j").splitlines()
        )
        return {job: state for job, state, name in rows if holding in name}

    def processes_of(self, job):
        """Those of an allocation, its batch script first."""
        pids = [line.split()[0] for line in self.tool("scontrol", "listpids", job).splitlines()[1:]]
        return [psutil.Process(pid) for pid in sorted(map(int, pids)) if psutil.pid_exists(pid)]

    def scripts(self):
        """The batch scripts that still run, whether or not Slurm knows of them."""
        commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
        return [command for command in commands if f"{self.home}/spool/" in command]

    def pool_text(self, *groups, provider="", top=""):
        return f"""{top}{HEAD}
[providers.hpc]
type = "slurm"
directory = "{self.home}/roost"
environment = {{ SLURM_CONF = "{self.config}" }}
{provider}
{"".join(groups)}"""

    def group(self, name="borrowed", *, most=2, size='cpus = 2, memory = "1GiB"', slurm="", idle="2s"):
        return f"""
[groups.{name}]
roles = ["execute"]
provider = "hpc"
size = {{ max = {most} }}
idle_timeout = "{idle}"
machines = [{{ type = "standard", {size} }}]
[groups.{name}.slurm]
scratch = "{self.home}/scratch"
{slurm}
"""
