"""What really runs and what it costs, counted beside the controller and compared with its meter."""

import threading
import time

from roost.controller import spending_file
from roost.model.spending import BudgetPeriod
from tests.chaos import slurm

CPUS, PRICE = 4, 0.1
"""Of a local node."""
_METERED = 0.9
"""The meter may lack this little: it sees an allocation start only at its next look."""


class Census(threading.Thread):
    def __init__(self, pool, cluster):
        super().__init__(daemon=True)
        self.pool, self.cluster, self.done = pool, cluster, threading.Event()
        self.local, self.borrowed = set(), set()
        """Every node that was seen."""
        self.most_cpus, self.cost, self.reading = 0, 0.0, None
        self.problems = []

    def run(self):
        last = time.time()
        while not self.done.wait(0.1):
            masters = {node.id: process for node in self.pool.elastic_nodes() if (process := node.process())}
            borrowed = self.cluster.nodes() if self.cluster else set()
            local, now = sum(process.is_running() for process in masters.values()), time.time()
            self.local.update(masters)
            self.borrowed.update(borrowed)
            self.most_cpus = max(self.most_cpus, local * CPUS + len(borrowed) * slurm.CPUS)
            self.cost += (local * PRICE + len(borrowed) * slurm.PRICE) * (now - last) / 3600
            last = now
            self._read_meter()

    def finish(self):
        """Returns the problems."""
        if not self.is_alive():
            self.problems.append("the census broke off")
        self.done.set()
        self.join()
        if self.spent < _METERED * self.cost:
            self.problems.append(f"the nodes cost {self.cost:.5f}, and the meter says {self.spent:.5f}")
        return self.problems

    @property
    def spent(self):
        return self.reading.spent(BudgetPeriod.MONTH, time.time()) if self.reading else 0.0

    def _read_meter(self):
        before, (reading, _) = self.reading, spending_file.read(self.pool.state.database)
        if before and reading:
            if BudgetPeriod.MONTH.around(before.at) != BudgetPeriod.MONTH.around(reading.at):
                self.cost = 0.0
            elif reading.month < before.month:
                self.problems.append(f"spending went down, from {before} to {reading}")
        self.reading = reading or before
