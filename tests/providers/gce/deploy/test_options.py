"""What a site asks of its VMs: tags, metadata, Secure Boot, reservations, time limits and kept disks."""

import pytest

from roost.errors import PoolFileError, ProviderError
from tests.standin import OperationFailed
from tests.standin.families.constraints import Constraints
from tests.standin.families.images import Disks
from tests.standin.families.instances import Instances
from tests.standin.families.operations import Operations

EAST = ["us-east1-b"]
KEEP = "keep_disk = true"


def advice(deployment, rule):
    return "\n".join(f"{each.message} {each.fix}" for each in deployment.site.check() if each.id == rule)


def test_tags_and_metadata_reach_every_vm_and_project_keys_reach_none(deployment):
    deployment.edit(everywhere='tags = ["Proxy "]\nmetadata = { enable-oslogin = true, Owner = "a,b" }').up()
    deployment.launch("workers-a")
    for vm in map(deployment.vm, ("manager", "submit", "workers")):
        assert vm.properties["tags"]["items"] == [f"roost-{deployment.state.pool_id}", "proxy"]
        wanted = {"enable-oslogin": "TRUE", "Owner": "a,b", "block-project-ssh-keys": "TRUE"}
        assert vm.metadata.items() >= wanted.items()
    assert advice(deployment, "gce-vm-differs") == ""


def test_a_fixed_vm_that_lacks_them_is_left_alone_with_the_commands_that_add_them(cloud, deployment):
    deployment.edit(submit="metadata = { block-project-ssh-keys = false }").up()
    deployment.edit(submit='tags = ["nfs"]\nsecure_boot = true')
    said = advice(deployment, "gce-vm-differs")
    assert deployment.site.changes() == []
    for command in ("--tags nfs", "--metadata block-project-ssh-keys=TRUE", "--shielded-secure-boot"):
        assert command in said


@pytest.mark.parametrize(
    ("rule", "wrong", "right", "key"),
    [
        ("requires_secure_boot", "", "secure_boot = true", "gce.secure_boot = true"),
        ("forbids_external_ips", "external_ip = true", "", "gce.external_ip"),
    ],
)
def test_an_organisation_policy_is_found_before_it_refuses_a_vm(cloud, deployment, rule, wrong, right, key):
    setattr(cloud[Constraints], rule, True)
    assert key in advice(deployment.edit(everywhere=wrong), "gce-org-policy")
    with pytest.raises(ProviderError, match="violated"):
        deployment.up()

    deployment.edit(everywhere=right).up()
    deployment.launch("workers-a")
    assert deployment.vm("workers").status == "RUNNING" and deployment.errors() == []


def test_nodes_come_from_a_reservation_that_fits(cloud, deployment):
    deployment.edit(zones=EAST, workers='reservation = "paid"')
    assert "is not in us-east1-b" in advice(deployment, "gce-reservation")
    cloud[Constraints].reservations["us-east1-b", "paid"] = "n2-standard-8"
    assert "holds n2-standard-8, not n2-standard-16" in advice(deployment, "gce-reservation")
    cloud[Constraints].reservations["us-east1-b", "paid"] = "n2-standard-16"
    assert advice(deployment, "gce-reservation") == ""
    deployment.up()
    deployment.launch("workers-a")
    assert deployment.vm("workers").properties["reservationAffinity"]["values"] == ["paid"]


def test_google_ends_a_node_at_its_time_limit_and_a_spot_node_is_told_to_end_itself(cloud, deployment):
    deployment.edit(workers='max_run_duration = "1h"').up()
    provider = deployment.launch("workers-a")
    cloud.advance(3000)
    assert deployment.vm("workers").status == "RUNNING"
    cloud.advance(700)
    assert provider.instances() == []

    deployment.edit(workers='max_run_duration = "1h"\npurchase = "spot"').launch("workers-b")
    assert "\nLIFE_SECONDS=3600\n" in deployment.vm("workers").metadata["startup-script"]


@pytest.mark.parametrize("machine", ["h4d-standard-96", "c3-standard-96-metal"])
def test_machines_that_cannot_migrate_are_made(deployment, machine):
    deployment.edit(machines=f'{{ type = "{machine}", price = 5.0 }}').up()
    deployment.launch("workers-a")
    assert deployment.vm("workers").status == "RUNNING"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"workers": 'tags = ["web server"]'}, r"gce.tags\[0\]"),
        ({"workers": 'metadata = { startup-script = "x" }'}, "use `setup`"),
        ({"workers": f'metadata = {{ big = "{"x" * 210_000}" }}'}, "larger than 200 KiB"),
        ({"workers": 'reservation = "r"\npurchase = "spot"'}, "cannot supply Spot"),
        ({"workers": 'max_run_duration = "0s"'}, "max_run_duration"),
        ({"workers": 'buckets = { "gs://data/2026" = "read" }'}, "with no path"),
        ({"workers": KEEP}, "only for manager and submit"),
        ({"submit": 'max_run_duration = "1d"'}, "only role is execute"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_google_would_refuse_or_a_site_regret_is_refused_in_the_file(deployment, settings, complaint):
    with pytest.raises(PoolFileError, match=complaint):
        _ = deployment.edit(**settings).pool


def test_a_kept_disk_outlives_its_vm_and_down_and_is_booted_again(cloud, deployment):
    deployment.up()
    first = deployment.vm("submit")
    disk = first.path.replace("/instances/", "/disks/")
    deployment.edit(submit=KEEP).up()
    assert deployment.vm("submit") is first and deployment.site.changes() == []
    with pytest.raises(ProviderError, match="protected"):
        cloud.api().write("instances.delete", zone=first.zone, instance=first.name)

    assert any(line.endswith("and keep its disk") for line in deployment.site.removals())
    [billed] = deployment.site.down()
    assert cloud.leftovers() == [disk] and f"gcloud compute disks delete {first.name}" in billed

    with pytest.raises(ProviderError, match="is in us-east1-b"):
        deployment.edit(submit_zones=["us-east1-c"]).up()
    deployment.edit(submit_zones=EAST).up()
    again = deployment.vm("submit").properties
    assert again["disks"][0]["source"].endswith(disk) and again["deletionProtection"]

    deployment.edit(submit="keep_disk = false").up()
    deployment.site.down()
    assert cloud.leftovers() == []


@pytest.mark.parametrize("had_disk", [False, True])
def test_a_failed_up_takes_back_a_new_disk_and_never_a_kept_one(cloud, deployment, had_disk):
    deployment.edit(manager=KEEP)
    if had_disk:
        deployment.up()
        deployment.site.down()
    before = cloud.leftovers()

    def fail_the_next_vm(_):
        cloud[Operations].fail("compute.instances.insert", OperationFailed("INVALID_USAGE", "No."))

    cloud[Instances].on_create.append(fail_the_next_vm)
    with pytest.raises(ProviderError, match=r"group submit.*No\."):
        deployment.up()
    assert cloud.leftovers() == before and len(cloud[Disks].loose) == had_disk
