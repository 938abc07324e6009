"""The local provider's driver."""

from roost import engine
from roost.providers.driver import Driver
from roost.providers.local.provider import LocalNodes
from roost.this_machine.node import NodeMaker


class LocalDriver(Driver):
    def provider(self, name: str) -> LocalNodes:
        return LocalNodes(name, NodeMaker(self.pool, self.state, engine.require(self.pool.htcondor.series)))


DRIVER = LocalDriver
