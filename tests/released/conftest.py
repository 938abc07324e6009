from tests.hosts.conftest import network  # noqa: F401
