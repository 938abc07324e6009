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

# Run in the background or under nohup, we ignore these, and so would the commands that tests send them to.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)

# A developer's own pool must not leak into the tests.
for name in ("ROOST_FILE", "ROOST_STATE_DIR", "CONDOR_CONFIG"):
    os.environ.pop(name, None)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left waiting alone at the end.

    Those are the ones with a longer time limit, and then those that wait for daemons.
    """
    slowness = {}
    for item in items:
        limit = item.get_closest_marker("timeout")
        own = (limit.args[0] if limit else 0, "pools" in item.fixturenames)
        slowness[item.path] = max(own, slowness.get(item.path, own))
    items.sort(key=lambda item: slowness[item.path], reverse=True)


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    made = Pools(tmp_path_factory)
    yield made
    made.close()
