"""A pool file for test hosts, driven through the command line as an admin would."""

import re
import textwrap
from pathlib import Path

from tests.hosts.harness import Host, Network, wait_for
from tests.support.pools import roost

HEAD = """
schema = 1
name = "campus"

[htcondor]
# So that nodes find a restarted collector in seconds.
knobs = { UPDATE_INTERVAL = 3, MASTER_UPDATE_INTERVAL = 3, SCHEDD_INTERVAL = 3, NEGOTIATOR_INTERVAL = 3 }

[users]
run_as = "owner"
"""


def group(name: str, roles: str, *hosts: Host | str, more: str = "") -> str:
    names = [host if isinstance(host, str) else host.name for host in hosts]
    return f"\n[groups.{name}]\nroles = {roles.split()}\nhosts = {names}\n{more}\n"


class Site:
    def __init__(self, network: Network, directory: Path, text: str) -> None:
        self.network = network
        self.directory = directory
        self.write(text)

    @property
    def text(self) -> str:
        return (self.directory / "pool.toml").read_text()

    def write(self, text: str) -> None:
        (self.directory / "pool.toml").write_text(text)

    def roost(self, *arguments, **options):
        return roost(*arguments, cwd=self.directory, env=self.network.environment, timeout=600, **options)

    def up(self, *arguments, **options):
        """Without a controller, which takes longer to install than all the rest."""
        return self.roost("up", "--yes", "--no-controller", *arguments, **options)


def submit(host: Host, description: str, *, user: str = "alice", directory: str = ".") -> str:
    """The job's id."""
    text = textwrap.dedent(description) + "\nqueue\n"
    said = host.run(f"cd {directory}; condor_submit -terse -", user=user, input=text).stdout
    return re.search(r"\d+\.\d+", said)[0]


def shell_job(script: str, node: Host | None = None, output: str = "out") -> str:
    place = f'requirements = Machine == "{node.name}"' if node else ""
    return f"""
        executable = /bin/sh
        transfer_executable = false
        arguments = "-c '{script}'"
        output = {output}
        log = $(Cluster).log
        {place}
    """


def finished(host: Host, job: str, *attributes: str) -> list[str]:
    """Those attributes of the job, once it has left the queue."""
    query = f"condor_history {job} -limit 1 -af {' '.join(attributes or ['ExitCode'])}"
    return wait_for(lambda: host.run(query).stdout.split(), f"job {job} to finish", timeout_s=180)


def output_of(host: Host, script: str, node: Host | None = None, *, user: str = "alice") -> str:
    finished(host, submit(host, shell_job(script, node), user=user))
    return host.read(f"/home/{user}/out").strip()


def start_held_job(host: Host, node: Host, *, anywhere: bool = False) -> str:
    """A job that runs on `node` until `finish_undisturbed` is called. `anywhere` suits a lone node."""
    node.run("rm -f /run/released")
    script = "until test -e /run/released; do sleep 0.2; done"
    job = submit(host, shell_job(script, None if anywhere else node, output="held"))
    wait_for(lambda: node.run("pgrep -u alice -x sh", check=False).stdout, "the job to start", timeout_s=120)
    return job


def finish_undisturbed(host: Host, node: Host, job: str) -> None:
    """Let a held job end, and check that the process that `start_held_job` saw is the one that ended."""
    node.run("pgrep -u alice -x sh && touch /run/released")
    assert finished(host, job) == ["0"]
    log = host.read(f"/home/alice/{job.partition('.')[0]}.log")
    assert log.count("Job executing") <= 1 and "evicted" not in log and "reconnection failed" not in log, log


def machines(host: Host) -> set[str]:
    """The execute nodes that the collector lists."""
    return set(host.run("condor_status -af Machine", check=False).stdout.split())
