"""Each way in which a project can be unready gives one finding, with the step that mends it."""

import math

import pytest

from roost.model.finding import Severity
from roost.providers.gce import preflight
from tests.standin import errors
from tests.standin.compute import LINK
from tests.standin.families.catalog import Catalog
from tests.standin.families.iam import Iam
from tests.standin.families.images import Images
from tests.standin.families.networks import Subnets
from tests.standin.families.permissions import Permissions
from tests.standin.families.quotas import Quotas
from tests.standin.families.routing import Routers

EAST = ["us-east1-b"]
OWN_NETWORK = {"network": ""}
WITH_DRIVER = "ubuntu-os-accelerator-images/ubuntu-accelerator-2404-amd64-with-nvidia-580"
N1_T4 = {
    "machines": '{ type = "n1-standard-8", gpus = 2, price = 1.0 }',
    "gce": f'accelerator = "nvidia-tesla-t4"\nimage = "{WITH_DRIVER}"',
}
ACCOUNT = "nodes@my-project.iam.gserviceaccount.com"


def check(site, **changes):
    pool, api = site.pool(**changes), site.cloud.api()
    api.project = pool.providers["google"].project
    writes = len(site.cloud.writes)
    found = preflight.findings(pool, "google", site.state, api)
    assert len(site.cloud.writes) == writes
    return [finding for finding in found if finding.id != "gce-nat-pending"]


def only(site, rule, **changes):
    """The text of the one finding."""
    [finding] = check(site, **changes)
    assert finding.id == rule
    return f"{finding.message} {finding.fix}"


def add_nat(cloud, **nat):
    cloud[Routers].seed(
        "projects/my-project/regions/us-east1/routers/edge",
        network=f"{LINK}projects/my-project/global/networks/default",
        nats=[{"name": "out", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES", **nat}],
    )


@pytest.mark.parametrize("changes", [{}, OWN_NETWORK, N1_T4, {"gce": 'purchase = "spot"'}])
def test_a_sound_project_has_no_findings_before_up(site, changes):
    assert check(site, **changes) == []


@pytest.mark.parametrize(
    "changes, rule, text",
    [
        ({"machines": '{ type = "g2-standard-4", price = 1.0 }'}, "gce-gpu-driver", "roost image build"),
        ({"gce": 'disk_type = "pd-balance"', "zones": EAST}, "gce-disk-type", "disk-types list"),
        (
            {
                "gce": 'disk_type = "pd-ssd"',
                "machines": '{ type = "c3-standard-96-metal", price = 1.0 }',
                "size": "{ max = 1 }",
            },
            "gce-disk-type",
            "cannot boot from pd-ssd",
        ),
        ({"project": "my-porject"}, "gce-project", "gcloud projects list"),
        ({"zones": ["us-east1-a", "us-east1-b"]}, "gce-zone", "us-east1-b, us-east1-c, us-east1-d"),
        (
            {"machines": '{ type = "n2-standard-17" }'},
            "gce-machine-type",
            "gcloud compute machine-types list",
        ),
        (
            {"machines": '{ type = "n2-standard-4", memory = "32GiB", price = 1.0 }'},
            "gce-machine-size",
            "16 GiB",
        ),
        ({"machines": '{ type = "n2-standard-4", gpus = 1, price = 1.0 }'}, "gce-gpu", "comes with none"),
        ({**N1_T4, "machines": '{ type = "n2-standard-4", gpus = 1, price = 1.0 }'}, "gce-gpu", "N1"),
        ({**N1_T4, "machines": '{ type = "n1-standard-4", gpus = 8, price = 1.0 }'}, "gce-gpu", "takes 4"),
        ({"machines": '{ type = "t2d-standard-4" }', "zones": EAST}, "gce-price", "max_cost_per_hour"),
        ({"machines": '{ type = "n2-standard-4", price = { us-east1 = 1.0 } }'}, "gce-price", "us-central1"),
        ({"gce": 'image = "centos-cloud/centos-7"'}, "gce-image", "gcloud compute images list"),
        ({"gce": 'image = "debian-cloud/debian-13-arm64"'}, "gce-image", "is for ARM64"),
        ({"gce": 'subnet = "batch"', "zones": EAST}, "gce-subnet", "no subnet batch in us-east1"),
        ({"gce": 'subnet = "default"', "network": 'network = "lab"', "zones": EAST}, "gce-subnet", "not lab"),
        ({"gce": f'service_account = "{ACCOUNT}"'}, "gce-service-account", ACCOUNT),
        ({"gce": "nat = false", "zones": EAST}, "gce-egress", "--enable-private-ip-google-access"),
        ({"size": "{ max = 5000 }", "zones": EAST}, "gce-subnet-size", "--prefix-length 19"),
        (
            {"machines": '{ type = "n4-standard-4", price = 1.0 }'},
            "gce-quota-unknown",
            "CPUS_PER_VM_FAMILY:N4",
        ),
    ],
)
def test_a_mistake_in_the_pool_file(site, changes, rule, text):
    assert text in only(site, rule, **changes)


@pytest.mark.parametrize(
    "error, rule, text",
    [
        (errors.expired_credentials(), "gce-credentials", "gcloud auth application-default login"),
        (errors.unavailable(), "gce-unavailable", "503"),
        (errors.denied("compute.zones.list", "projects/my-project"), "gce-project", "add-iam-policy-binding"),
    ],
)
def test_a_closed_door_is_reported_once(site, cloud, error, rule, text):
    cloud.fail("*", error, times=math.inf)
    assert text in only(site, rule)


@pytest.mark.parametrize("service", ["compute", "secretmanager", "iam", "cloudresourcemanager"])
def test_a_disabled_api(site, cloud, service):
    cloud[Catalog].disabled_apis.add(service)
    assert f"gcloud services enable {service}.googleapis.com" in only(site, "gce-api-disabled")


def test_missing_permissions_are_listed(site, cloud):
    cloud[Permissions].withheld |= {"compute.instanceGroupManagers.update", "compute.disks.create"}
    assert "compute.instanceGroupManagers.update, compute.disks.create" in only(site, "gce-permission")


def test_a_compute_admin_still_needs_to_act_as_the_nodes_account(site, cloud):
    cloud[Permissions].withheld.add("iam.serviceAccounts.actAs")
    assert "gcloud projects add-iam-policy-binding my-project" in only(site, "gce-act-as")
    cloud[Iam].seed_account("nodes")
    text = only(site, "gce-act-as", gce=f'service_account = "{ACCOUNT}"')
    assert f"service-accounts add-iam-policy-binding {ACCOUNT}" in text
    assert "--role roles/iam.serviceAccountUser" in text


def test_a_shared_vpc_is_checked_in_the_project_that_lends_it(site, cloud):
    cloud[Catalog].other_projects.add("host-project")
    network = f"{LINK}projects/host-project/global/networks/shared"
    path = "projects/host-project/regions/us-east1/subnetworks/shared"
    cloud[Subnets].seed(path, network=network, ipCidrRange="10.0.0.0/16")
    shared = {"network": 'network = "host-project/shared"', "zones": EAST}
    assert "network's owner" in only(site, "gce-egress", **shared)
    shared["gce"] = "external_ip = true"
    assert check(site, **shared) == []
    cloud[Permissions].withheld.add("compute.subnetworks.use")
    [finding] = check(site, **shared)
    assert "--project host-project" in finding.fix


def test_a_check_that_is_refused_does_not_hide_the_others(site, cloud):
    cloud[Permissions].withheld.add("compute.routers.list")
    found = check(site, size="{ max = 9000 }")
    assert [finding.id for finding in found] == ["gce-permission", "gce-unchecked", "gce-subnet-size"]


def test_hardware_that_a_zone_does_not_sell(site, cloud):
    cloud[Catalog].not_sold |= {("us-east1-b", "n2-standard-16"), ("us-east1-b", "nvidia-tesla-t4")}
    assert "us-east1-b" in only(site, "gce-machine-type-zones")
    assert "us-east1-b" in only(site, "gce-gpu", **N1_T4)


def test_an_image_that_outgrows_the_disk(site, cloud):
    cloud[Images].seed("projects/my-project/global/images/big", status="READY", diskSizeGb="200")
    assert '"200GiB"' in only(site, "gce-image", gce='image = "big"')


def test_any_way_out_will_do(site, cloud):
    closed = {"gce": "nat = false", "zones": EAST}
    assert check(site, zones=EAST, gce="nat = false\nexternal_ip = true") == []
    cloud[Subnets].find("regions/us-east1/subnetworks/default")["privateIpGoogleAccess"] = True
    assert "roost image build cloud" in only(site, "gce-egress", **closed)
    family = f"roost-{site.state.pool_id}-cloud"
    cloud[Images].seed("projects/my-project/global/images/baked", status="READY", family=family)
    assert check(site, **closed) == []


def test_one_nat_address_serves_1008_machines(site, cloud):
    add_nat(cloud, natIpAllocateOption="MANUAL_ONLY", natIps=["one"])
    assert check(site, zones=EAST, gce="nat = false", size="{ max = 1008 }") == []
    assert "1,008 machines" in only(site, "gce-nat-ports", zones=EAST, size="{ max = 1009 }")


@pytest.mark.parametrize(
    "region, metric, limit, changes, needed",
    [
        ("us-east1", "N2_CPUS", 160, {}, "1,600"),
        ("us-east1", "PREEMPTIBLE_CPUS", 160, {"gce": 'purchase = "spot"'}, "1,600"),
        ("us-east1", "N2_CPUS", 160, {"gce": 'purchase = "spot"'}, "1,600"),
        ("us-east1", "INSTANCES", 10, {}, "100"),
        ("us-east1", "SSD_TOTAL_GB", 500, {}, "5,000"),
        ("us-east1", "IN_USE_ADDRESSES", 10, {"gce": "external_ip = true"}, "100"),
        ("us-east1", "NVIDIA_T4_GPUS", 20, N1_T4, "200"),
        ("global", "GPUS_ALL_REGIONS", 20, N1_T4, "200"),
        ("global", "CPUS_ALL_REGIONS", 160, {}, "1,600"),
    ],
)
def test_each_quota_that_the_maximum_needs(site, cloud, region, metric, limit, changes, needed):
    cloud[Quotas].limits[region][metric] = limit
    text = only(site, "gce-quota", zones=EAST, **changes)
    assert "room for 10 of its 100 nodes" in text
    assert f"Raise {metric}" in text
    assert f" to {needed} at https://console.cloud.google.com/" in text


def test_the_fix_names_the_quotas_that_hide_behind_the_first(site, cloud):
    cloud[Quotas].limits["us-east1"].update(N2_CPUS=160, SSD_TOTAL_GB=2000)
    cloud[Quotas].limits["us-central1"].update(N2_CPUS=320)
    cloud[Quotas].limits["global"].update(CPUS_ALL_REGIONS=1000)
    text = only(site, "gce-quota")
    assert "room for 30 of" in text
    assert (
        "N2_CPUS in us-east1 to 1,280 and CPUS_ALL_REGIONS to 1,600 and SSD_TOTAL_GB in us-east1 to 4,000"
        in text
    )


def test_regions_add_up_and_the_pools_limits_lower_the_need(site, cloud):
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = cloud[Quotas].limits["us-central1"]["N2_CPUS"] = 800
    assert check(site) == []
    assert check(site, zones=EAST, top="limits = { max_cpus = 800 }") == []
    assert check(site, zones=EAST, top="limits = { max_cost_per_hour = 10.0 }") == []


def test_the_pools_own_nodes_do_not_count_against_it_and_others_do(site, cloud):
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = 1600
    provider = site.provider(zones=EAST)
    provider.launch(provider.offerings()[0], ["cloud-a", "cloud-b"])
    cloud.advance(60)
    assert check(site, zones=EAST) == []
    cloud[Quotas].usage["us-east1", "N2_CPUS"] += 32
    assert "to 1,632 at" in only(site, "gce-quota", zones=EAST)


def test_a_group_that_cannot_start_one_node_is_an_error(site, cloud):
    cloud[Quotas].limits["global"]["GPUS_ALL_REGIONS"] = 0
    [finding] = check(site, **N1_T4)
    assert (finding.id, finding.severity) == ("gce-quota-exhausted", Severity.ERROR)


def other_group(roles, size):
    return f"""
[groups.more]
roles = {roles}
provider = "google"
size = {size}
machines = [{{ type = "n2-standard-16", price = 1.0 }}]
gce = {{ zones = {EAST}, network = "default" }}
"""


def test_fixed_machines_come_first(site, cloud):
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = 1600
    submit = other_group(["submit"], "{ min = 2, max = 2 }")
    assert "room for 98 of" in only(site, "gce-quota", zones=EAST, top=submit)
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = 24
    assert "Fixed machines need 32 of N2_CPUS" in only(site, "gce-quota-exhausted", top=submit)


def test_a_fixed_group_that_names_no_machine_is_counted_as_the_one_it_gets(site, cloud):
    cloud[Quotas].limits["us-east1"]["CPUS"] = 1
    submit = f'[groups.login]\nroles = ["submit"]\nprovider = "google"\ngce = {{ zones = {EAST} }}'
    assert "of CPUS in us-east1" in only(site, "gce-quota-exhausted", top=submit)


def test_groups_that_fit_alone_and_not_together(site, cloud):
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = 1600
    text = only(site, "gce-quota-shared", zones=EAST, top=other_group(["execute"], "{ max = 10 }"))
    assert "together need 1,760" in text


def test_an_accelerator_that_no_machine_would_get_is_an_error(site):
    [finding] = check(site, gce=N1_T4["gce"])
    assert finding.id == "gce-gpu" and "`gpus`" in finding.fix
