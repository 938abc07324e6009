from pathlib import Path

import pytest

from roost.providers import kinds
from roost.render.knob import config_text
from roost.render.settings import Wiring, settings
from tests.support.golden import assert_as_reviewed

HERE = Path(__file__).parent
POOL = kinds.load(HERE.parents[1] / "examples/pool.toml")
WIRING = Wiring("0123abcd", ("127.0.0.1:24618",))


@pytest.mark.parametrize("group", ["head", "workers"])
def test_rendered_text_is_as_reviewed(group):
    assert_as_reviewed(config_text(settings(POOL, group, WIRING)), HERE / f"golden/{group}.conf")


def test_a_groups_knobs_come_last_and_the_pools_just_before():
    text = (HERE.parents[1] / "examples/pool.toml").read_text()
    text += '\nknobs = { MAIL = "group" }\n[htcondor]\nknobs = { MAIL = "pool" }\n'
    knobs = list(settings(kinds.parse(text, HERE / "pool.toml"), "gpu", WIRING))
    assert [knob[:2] for knob in knobs[-2:]] == [("MAIL", "pool"), ("MAIL", "group")]
