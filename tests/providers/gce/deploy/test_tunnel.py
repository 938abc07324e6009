"""What a failed IAP tunnel comes to, through the real ssh and a `gcloud` that only complains."""

import pytest

from roost.hosts.fleet import HostSet
from roost.hosts.kit import BundleMaker
from roost.places.listener import SILENT
from roost.providers.gce.deploy.place import CloudProjects

BOOTING = "Error while connecting [4003: 'failed to connect to backend']."


@pytest.mark.parametrize(
    ("complaint", "fix"),
    [
        ("Error while connecting [4033: 'not authorized'].", "roles/iap.tunnelResourceAccessor"),
        (
            "You do not currently have an active account selected.\nPlease run:\n  $ gcloud auth login",
            "login",
        ),
    ],
)
def test_up_waits_for_a_vm_that_boots_and_not_for_a_tunnel_that_is_refused(
    deployment, tmp_path, complaint, fix
):
    [target, _] = deployment.up()
    (tmp_path / "bin/first").write_text(f"ERROR: (gcloud.compute.start-iap-tunnel) {BOOTING}\n")
    (tmp_path / "bin/then").write_text(f"ERROR: (gcloud.compute.start-iap-tunnel) {complaint}\n")
    (tmp_path / "bin/gcloud").write_text(
        '#!/bin/sh\ncd "${0%/*}"\necho >>calls\ncat first >&2\ncp then first\n'
    )
    kit = BundleMaker.of(deployment.pool, deployment.write(), deployment.state)
    hosts = HostSet(kit, [target], makers=[CloudProjects(deployment.pool, deployment.state, SILENT)])

    error = hosts.plan([target], patient=True)[target].error

    assert complaint.splitlines()[0] in error.message and fix in error.fix
    assert (tmp_path / "bin/calls").read_text() == "\n\n"
