"""The stand-in turns down what Google's documents rule out, so that the other tests can fail."""

import pytest

from roost.errors import ProviderRefused

VM = {"name": "vm", "machineType": "n2-standard-4", "disks": [], "networkInterfaces": [{}]}
SPOT = {"provisioningModel": "SPOT", "onHostMaintenance": "TERMINATE"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"name": None}, "lacks name"),
        ({"tags": {"items": ["Web"]}}, r"tags.items\[0\] must match"),
        ({"metadata": {"items": [{"key": "a"}]}}, "lacks value"),
        ({"metadata": {"items": [{"key": "a", "value": ""}] * 2}}, "repeated"),
        ({"metadata": {"items": [{"key": key, "value": "x" * 200_000} for key in "abc"]}}, "too large"),
        ({"scheduling": {"maxRunDuration": {"seconds": "1h"}}}, "whole number"),
        ({"scheduling": {"maxRunDuration": {"seconds": "3600"}}}, "termination action"),
        ({"scheduling": SPOT | {"automaticRestart": True}}, "cannot restart"),
        ({"machineType": "h4d-standard-96"}, "live migration"),
        ({"disks": [{"boot": True}]}, "a boot disk takes"),
    ],
)
def test_a_vm_that_google_would_refuse(cloud, change, complaint):
    body = {key: value for key, value in (VM | change).items() if value is not None}
    with pytest.raises(ProviderRefused, match=complaint):
        cloud.api().rest("POST", "compute", "compute/v1/projects/my-project/zones/us-east1-b/instances", body)
    cloud.violations.clear()


def test_a_parameter_that_google_would_refuse(cloud):
    with pytest.raises(ProviderRefused, match="parameter instance must match"):
        cloud.api().get("instances.get", zone="us-east1-b", instance="Upper_Case")
    cloud.violations.clear()
