"""What every `Batch` must do. A test class inherits this and gives two fixtures.

`batch` has the empty two-core node IDLE, and BUSY with one one-core job. `drain_by_hand(node, reason)`
ends the node's drain and begins a person's.
"""

from dataclasses import replace

import pytest

from roost.model.pool_view import NodeState
from roost.model.protocols import SCALE_IN, Drain
from tests.support.waiting import wait_until

IDLE, BUSY, GONE = "workers-idle0000", "workers-busy0000", "workers-nosuch00"


def in_state(batch, name, state, reason=None):
    def found():
        nodes = [n for n in batch.observe([]).nodes if (n.id, n.state) == (name, state)]
        return [node for node in nodes if reason in (None, node.drain_reason)]

    return wait_until(found, f"{name} to be {state}")[0]


class BatchContract:
    @pytest.fixture
    def idle(self, batch):
        return in_state(batch, IDLE, NodeState.IDLE)

    @pytest.fixture
    def busy(self, batch):
        return in_state(batch, BUSY, NodeState.BUSY)

    def test_nodes_show_what_is_held_and_what_is_free(self, batch, idle, busy):
        assert (idle.name, idle.group, idle.claims, idle.free.cpus) == (IDLE, "workers", (), 2)
        assert ([claim.resources.cpus for claim in busy.claims], busy.free.cpus) == ([1], 1)
        view = batch.observe([])
        assert ([queue.running for queue in view.queues], view.silent_queues) == ([1], {})

    def test_the_queues_know_which_node_has_a_job(self, batch, busy):
        assert set(batch.occupied([IDLE, BUSY, GONE])) == {BUSY}
        assert not batch.occupied([])

    def test_only_an_empty_node_accepts_a_drain_and_it_can_be_reopened(self, batch, idle, busy):
        assert batch.drain_if_empty([busy, idle]) == {BUSY: Drain.BUSY, IDLE: Drain.ACCEPTED}
        drained = in_state(batch, IDLE, NodeState.DRAINING)
        assert (drained.drain_reason, drained.free.cpus) == (SCALE_IN, 0)
        assert batch.drain_if_empty([drained]) == {IDLE: Drain.ACCEPTED}
        assert batch.cancel_drain([drained]) == {}
        assert in_state(batch, IDLE, NodeState.IDLE).free.cpus == 2

    def test_the_node_decides_and_not_its_ad(self, batch, busy):
        stale = replace(busy, state=NodeState.IDLE, claims=(), free=busy.total)
        assert batch.drain_if_empty([stale]) == {BUSY: Drain.BUSY}

    def test_a_stale_ad_neither_cancels_nor_takes_over_a_persons_drain(self, batch, idle, drain_by_hand):
        batch.drain_if_empty([idle])
        stale = in_state(batch, IDLE, NodeState.DRAINING)
        drain_by_hand(stale, "new disk")
        assert list(batch.cancel_drain([stale])) == [IDLE]
        assert batch.drain_if_empty([idle]) == {IDLE: Drain.BUSY}
        assert batch.cancel_drain([in_state(batch, IDLE, NodeState.DRAINING, "new disk")]) == {}

    def test_a_node_that_is_gone_is_reported_and_raises_nothing(self, batch, idle):
        gone = replace(idle, name=GONE, id=GONE, slot=idle.slot.replace(IDLE, GONE), drain_id="1")
        assert batch.drain_if_empty([gone]) == {GONE: Drain.UNREACHABLE}
        assert batch.cancel_drain([gone])[GONE]
        batch.stop([gone])
        assert {node.id for node in batch.observe([]).nodes} == {IDLE, BUSY}

    def test_stop_takes_exactly_the_node_named(self, batch, idle):
        """It comes last, since IDLE does not return."""
        batch.drain_if_empty([idle])
        batch.stop([idle])
        wait_until(lambda: [node.id for node in batch.observe([]).nodes] == [BUSY], "the node to leave")
