import os

import pytest

from tests.providers.gce.deploy.deployment import Deployment
from tests.standin import SimulatedClock, StandIn


@pytest.fixture
def cloud():
    with StandIn(clock=SimulatedClock()) as cloud:
        yield cloud


@pytest.fixture
def deployment(cloud, tmp_path, monkeypatch):
    # Records have no sshd, so `gcloud` only has to exist. It also hides any real one.
    gcloud = tmp_path / "bin/gcloud"
    gcloud.parent.mkdir()
    gcloud.write_text("#!/bin/sh\nexit 1\n")
    gcloud.chmod(0o755)
    monkeypatch.setenv("PATH", str(gcloud.parent), prepend=os.pathsep)
    monkeypatch.setenv("GCE_METADATA_HOST", cloud.url.removeprefix("http://"))
    return Deployment(cloud, tmp_path / "pool 100%")
