import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.pools import Pools  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell's background jobs ignore SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A developer's own pool must not leak into the tests.
for name in ("ROOST_FILE", "ROOST_STATE_DIR", "CONDOR_CONFIG"):
    os.environ.pop(name, None)


def pytest_collection_modifyitems(items):
    """Files that wait for daemons go first, so that no worker is left waiting alone at the end."""
    slow = {item.path for item in items if "pools" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    made = Pools(tmp_path_factory)
    yield made
    made.close()
