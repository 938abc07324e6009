"""Quotas by family, from the Cloud Quotas API."""

from roost.providers.gce import family_quotas
from roost.providers.gce.quotas import Meter
from tests.standin.families.catalog import Catalog
from tests.standin.families.family_quotas import FamilyQuotas
from tests.standin.families.quotas import Quotas

N4 = '{ type = "n4-standard-16", price = 1 }'


def by_family(provider):
    return {quota.key: (quota.limit, quota.used) for quota in provider.quotas() if "FAMILY" in quota.metric}


def test_the_limit_is_known_before_a_launch_fails_and_our_nodes_count_against_it(site, cloud):
    cloud[Quotas].limits["us-east1"]["CPUS_PER_VM_FAMILY"] = 40
    provider = site.provider(machines=N4)
    assert by_family(provider) == {"us-east1/CPUS_PER_VM_FAMILY:N4": (40, 0)}
    provider.launch(provider.offerings()[0], ["cloud-a", "cloud-b"])
    for _ in ("asked for", "running"):
        provider.instances()
        assert by_family(provider) == {"us-east1/CPUS_PER_VM_FAMILY:N4": (40, 32)}
        cloud.advance(120)


def test_without_the_api_the_limit_is_unknown(site, cloud):
    cloud[Quotas].limits["us-east1"]["CPUS_PER_VM_FAMILY"] = 40
    cloud[Catalog].disabled_apis.add("cloudquotas")
    assert by_family(site.provider(machines=N4)) == {}


def test_a_family_that_google_does_not_name_is_unknown_and_not_zero(cloud):
    cloud[FamilyQuotas].gpus = {"NVIDIA_H100": 8, "NVIDIA_H200": 0}
    h100, h200, other = (
        Meter("us-east1", f"GPUS_PER_GPU_FAMILY:{m}") for m in ("H100_80GB", "H200_141GB", "X1")
    )
    assert family_quotas.limits(cloud.api(), [h100, h200, other]) == {h100: 8, h200: 0}
