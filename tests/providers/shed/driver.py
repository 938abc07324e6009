from roost import engine
from roost.engine import master
from roost.model.supply import Instance, InstanceState
from roost.places.place import Place, Proposal
from roost.providers.driver import Driver
from roost.this_machine.node import LocalNode, NodeMaker


def nodes_in(directory):
    return [LocalNode(home) for home in directory.glob("*/*")]


class ShedNodes:
    def __init__(self, maker, name):
        self.maker, self.pool, self.name = maker, maker.pool, name
        self.spec = self.pool.providers[name]

    def offerings(self):
        return [
            self.spec.declared_offering(self.pool, name, machine, "shed")
            for name, group in self.pool.elastic_groups.items()
            if group.provider == self.name
            for machine in group.machines
        ]

    def instances(self):
        made = ((node.id, node.record()) for node in nodes_in(self.spec.directory))
        return [
            Instance(name, as_["group"], as_["machine"], "shed", InstanceState.RUNNING) for name, as_ in made
        ]

    def quotas(self):
        return ()

    def launch(self, offering, node_ids):
        group = self.pool.groups[offering.group]
        for node_id in node_ids:
            node = LocalNode(self.spec.directory / group.shed.shelf / node_id)
            self.maker.write(node, offering.group, group.machines[0])
            node.start(self.maker.engine)

    def delete(self, instances):
        doomed = {instance.id for instance in instances}
        master.remove([node for node in nodes_in(self.spec.directory) if node.id in doomed])

    def maintain(self):
        pass


class ShedPlace(Place):
    def __init__(self, directory):
        self.directory = directory

    def plan(self, request):
        return Proposal([] if self.directory.exists() else ["build the shed"])

    def apply(self, request):
        self.directory.mkdir(exist_ok=True)
        return {}

    def plan_removal(self, *, force):
        return Proposal(["pull down the shed"] if self.directory.exists() else [])

    def remove(self, *, force):
        master.remove(nodes_in(self.directory))
        for directory in (*self.directory.glob("*"), self.directory) if self.changing else ():
            directory.rmdir()
        return {}


class ShedDriver(Driver):
    def provider(self, name):
        return ShedNodes(NodeMaker(self.pool, self.state, engine.require()), name)

    def place(self, listener):
        [table] = (table for table in self.pool.providers.values() if table.type == "shed")
        return ShedPlace(table.directory)


DRIVER = ShedDriver
