import pytest

from roost.state.tokens import Issuer
from roost.state.wiring import record
from tests.support.pools import pool_text
from tests.support.provider_contract import ProviderContract


def make(pools):
    context = pools.write(pool_text()).context
    context.state.create()
    Issuer(context.state, context.pool.domain).create_key()
    record(context.state, ["127.0.0.1:1"])
    return context.providers["here"]


class TestLocalProvider(ProviderContract):
    @pytest.fixture
    def provider(self, pools):
        return make(pools)

    @pytest.fixture
    def stranger(self, pools):
        return make(pools)
