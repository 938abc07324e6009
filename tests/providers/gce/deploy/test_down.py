"""`down` removes all that is the pool's, and nothing else."""

import math
import shutil

import pytest

from roost.errors import RoostError
from tests.providers.gce.deploy.deployment import ON_SITE, Deployment
from tests.standin import errors
from tests.standin.families.groups import Groups
from tests.standin.families.images import Disks
from tests.standin.families.instances import Instances
from tests.standin.families.networks import Subnets
from tests.standin.families.routing import Addresses
from tests.support.pools import roost

DEFAULT_SUBNET = "projects/my-project/regions/us-east1/subnetworks/default"
STRANGER = {"machineType": "n2-standard-4", "disks": [{"boot": True}], "networkInterfaces": [{}]}


def test_down_leaves_the_project_empty_and_the_pool_can_come_up_again(cloud, deployment):
    deployment.up()
    deployment.launch("workers-a", "workers-b")
    cloud[Disks].loose["projects/my-project/zones/us-east1-b/disks/kept"] = {
        "roost-pool": deployment.state.pool_id
    }
    cloud.writes.clear()
    deployment.said.clear()

    foretold = deployment.site.removals()
    assert cloud.writes == []
    assert deployment.site.down() == []

    assert deployment.said == foretold
    assert cloud.leftovers() == [] and cloud[Disks].loose == {}
    assert deployment.site.removals() == []
    deployment.up()
    assert deployment.site.changes() == []


def test_other_pools_and_other_people_keep_what_is_theirs_and_it_is_listed(cloud, deployment, tmp_path):
    neighbour = Deployment(cloud, tmp_path / "neighbour")
    neighbour.up()
    neighbour.launch("workers-n")
    cloud[Instances].create("us-east1-b", "database", STRANGER)
    cloud[Addresses].seed("projects/my-project/regions/us-east1/addresses/website")
    before = cloud.leftovers()
    deployment.up()
    deployment.launch("workers-a")

    billed = "\n".join(deployment.site.down())

    assert cloud.leftovers() == before
    assert "VM that roost did not make: database" in billed
    assert "reserved address that roost did not make: website" in billed
    assert f"VM of the roost pool with id {neighbour.state.pool_id}: manager" in billed


def test_what_the_pool_file_no_longer_mentions_goes_too(cloud, deployment):
    deployment.up()
    deployment.launch("workers-a")
    # As after `gcloud compute instance-groups managed abandon-instances`.
    next(iter(cloud[Groups].items.values())).members.clear()

    deployment.edit(heads=ON_SITE, zones=["us-west1-a"]).site.down()

    assert cloud.leftovers() == []


@pytest.mark.parametrize("others_came", [False, True])
def test_private_google_access_is_put_back_unless_others_may_need_it(cloud, deployment, others_came):
    deployment.edit(everywhere='network = "default"').up()
    assert cloud[Subnets].items[DEFAULT_SUBNET]["privateIpGoogleAccess"]
    if others_came:
        cloud[Instances].create("us-east1-b", "database", STRANGER)

    deployment.site.down()

    assert cloud[Subnets].items[DEFAULT_SUBNET]["privateIpGoogleAccess"] == others_came


def test_what_cannot_be_deleted_is_listed_with_its_cause_and_the_rest_still_goes(cloud, deployment):
    deployment.up()
    cloud.fail("compute.routers.delete", errors.denied("compute.routers.delete", "nat"), times=math.inf)

    with pytest.raises(RoostError, match=r"delete the router .* Required 'compute.routers.delete'"):
        deployment.site.down()

    assert {path.split("/")[-2] for path in cloud.leftovers()} == {"routers", "subnetworks", "networks"}
    cloud.faults.clear()
    deployment.site.down()
    assert cloud.leftovers() == []


def test_a_project_that_cannot_be_reached_does_not_keep_anothers_machines_running(cloud, deployment):
    deployment.up()
    closed = f'[providers.old]\ntype = "gce"\nproject = "closed-project"\nendpoint = "{cloud.url}"'
    with pytest.raises(RoostError, match="closed-project"):
        deployment.edit(top=closed).site.down()
    assert cloud.leftovers() == []


def test_a_list_that_fails_is_never_taken_for_an_empty_one(cloud, deployment):
    deployment.up()
    cloud.fail("secretmanager.projects.secrets.list", errors.denied("secrets.list", "p"), times=math.inf)
    with pytest.raises(RoostError, match=r"secrets\.list"):
        deployment.site.down()


@pytest.mark.parametrize(
    ("unlisted", "gone", "kept"),
    [
        ("compute.images.list", {"instances", "instanceGroupManagers", "networks"}, set()),
        ("compute.instanceGroupManagers.aggregatedList", set(), {"routers", "firewalls", "networks"}),
    ],
)
def test_one_failed_listing_leaves_only_what_is_in_doubt(cloud, deployment, unlisted, gone, kept):
    deployment.up()
    deployment.launch("workers-a")
    cloud.fail(unlisted, errors.denied(unlisted, "p"), times=math.inf)
    cloud.pace = 0  # The command runs on the wall clock.

    dry, done = (
        roost("down", "--force", flag, cwd=deployment.directory, check=False)
        for flag in ("--dry-run", "--yes")
    )

    assert (dry.returncode, done.returncode, unlisted in dry.stderr, unlisted in done.stderr) == (
        1,
        1,
        True,
        True,
    )
    left = {path.split("/")[-2] for path in cloud.leftovers()}
    assert kept <= left and not gone & left
    assert not [vm for vm in cloud[Instances].vms.values() if vm.name.startswith(("manager", "submit"))]
    cloud.faults.clear()
    roost("down", "--force", "--yes", cwd=deployment.directory)
    assert cloud.leftovers() == []


def test_without_its_state_directory_a_pool_is_left_alone_and_its_id_is_shown(cloud, deployment):
    deployment.up()
    pool_id, before = deployment.state.pool_id, cloud.leftovers()
    shutil.rmtree(deployment.state.root)

    assert any(pool_id in line for line in deployment.site.down())
    assert cloud.leftovers() == before
