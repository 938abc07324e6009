import pytest

from roost.model.resources import Resources
from roost.simulator.batch import Habits, SimulatedBatch
from roost.simulator.clock import SimulatedClock
from roost.simulator.job import LoggedJob
from tests.planner.situations import offering
from tests.support.batch_contract import BUSY, IDLE, BatchContract


class TestSimulatedBatch(BatchContract):
    @pytest.fixture
    def batch(self):
        clock, small = SimulatedClock(), offering("small", 2, 4, 0.1, group="workers")
        batch = SimulatedBatch(clock, Habits())
        batch.join(BUSY, small)
        batch.submit(LoggedJob(0, 900, Resources(1)))
        clock.advance(clock.now + 30)
        batch.join(IDLE, small)
        return batch

    @pytest.fixture
    def drain_by_hand(self, batch):
        return lambda node, reason: batch.set_drain(batch.nodes[node.name], reason)
