"""The fixture `roost_pool`. pytest loads this in every project that has roost installed, so it is light."""

from collections.abc import Iterator

import pytest

import roost


@pytest.fixture(scope="session")
def roost_pool() -> Iterator["roost.PoolHandle"]:
    """A real HTCondor pool the size of this machine, shared by the session's tests."""
    with roost.local_pool() as pool:
        yield pool
