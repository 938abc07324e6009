import os

import pytest

from tests.providers.slurm import cluster
from tests.support.pools import Pools


@pytest.fixture(scope="module")
def slurm():
    if not cluster.is_installed() and not os.environ.get("CI"):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client, munge and openssh-server")
    with cluster.Slurm() as running:
        yield running


@pytest.fixture(scope="module")
def pools(slurm, tmp_path_factory):
    """They go down while their cluster is still there."""
    made = Pools(tmp_path_factory)
    yield made
    made.close()
