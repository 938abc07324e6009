"""The campaign's Slurm. Its daemons stay outside the user namespace, which forbids slurmd to set groups."""

import contextlib
import getpass
import json
from pathlib import Path

import psutil

from tests.providers.slurm import cluster

CPUS, PRICE = 2, 0.04
"""A core is cheaper here than on a local node, so both groups get work."""


@contextlib.contextmanager
def started():
    """Yields what `RunningSlurm` needs, as text: empty where Slurm is not installed."""
    if not cluster.is_installed():
        yield ""
        return
    with cluster.Slurm() as slurm:
        # Inside the namespace every account is called root, so the login names the real one.
        login = slurm.start_login_node().replace("{", f'{{ user = "{getpass.getuser()}",', 1)
        yield json.dumps([str(slurm.home), slurm.environment, slurm.daemons["slurmctld"].pid, login])


class RunningSlurm(cluster.Slurm):
    """A cluster that another process has started, and will stop."""

    def __init__(self, description):
        home, self.environment, controller, self.login = json.loads(description)
        self.home, self.config = Path(home), self.environment["SLURM_CONF"]
        self.daemons = {"slurmctld": psutil.Process(controller)}

    def tables(self):
        """The head, the provider and the group `borrowed`."""
        size = f'cpus = {CPUS}, memory = "1GiB", price = {PRICE}'
        return self.pool_text(self.group(size=size), cluster.AS_IF_APART, provider=self.login)

    def nodes(self):
        """Those whose batch script runs. This asks no daemon, so a frozen one does not stop it."""
        return {path.stem.removeprefix("roost-") for path in (self.home / "scratch").iterdir()}
