"""Slurm's driver."""

from roost.model.finding import Finding
from roost.places.listener import Listener
from roost.providers.driver import Driver
from roost.providers.slurm import preflight
from roost.providers.slurm.cluster import Cluster
from roost.providers.slurm.place import Clusters
from roost.providers.slurm.provider import SlurmAllocations
from roost.providers.slurm.spec import SlurmProvider


class SlurmDriver(Driver):
    def provider(self, name: str) -> SlurmAllocations:
        return SlurmAllocations(Cluster(self.pool, self.state, name))

    def findings(self, name: str) -> list[Finding]:
        return preflight.findings(Cluster(self.pool, self.state, name))

    def place(self, listener: Listener) -> Clusters:
        names = (name for name, table in self.pool.providers.items() if isinstance(table, SlurmProvider))
        return Clusters([Cluster(self.pool, self.state, name) for name in names], listener)


DRIVER = SlurmDriver
