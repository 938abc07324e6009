"""How long the controller pauses between ticks."""

from pathlib import Path

import pytest

from roost.controller.loop import pause_s
from roost.providers import kinds
from tests.support.pools import pool_text


@pytest.mark.parametrize(
    ("tick_s", "observing_s", "pause"),
    [(0.5, 0.25, 1.5), (3, 2.5, 5), (30, 25, 10), (30, 0.25, 0.5)],
    ids=["quick", "long queue", "at most one tick", "slow to act"],
)
def test_a_schedd_that_was_slow_to_answer_is_left_alone_for_longer(tick_s, observing_s, pause):
    pool = kinds.parse(pool_text().replace('tick = "1s"', 'tick = "10s"'), Path("pool.toml"))
    assert pause_s(pool, tick_s, observing_s) == pause
