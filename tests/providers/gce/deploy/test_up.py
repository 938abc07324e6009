"""What `up` makes in a project, and what it does when Google says no."""

import json
import math
import subprocess

import pytest
from google.oauth2.credentials import Credentials

from roost.errors import OutOfCapacity, PoolFileError, ProviderError, RoostError
from roost.providers.gce.api import Api
from roost.state.wiring import wiring
from tests.providers.gce.deploy.deployment import ON_SITE
from tests.standin import HttpError, errors
from tests.standin.families.catalog import Catalog
from tests.standin.families.iam import Iam
from tests.standin.families.instances import Instances
from tests.standin.families.networks import Subnets
from tests.standin.families.permissions import Permissions
from tests.standin.families.routing import Firewalls, Routers
from tests.standin.families.secrets import Secrets

PROJECT = "projects/my-project"


def test_a_dry_run_writes_nothing_here_or_there_and_foretells_the_real_one(cloud, deployment):
    assert deployment.errors() == []
    foretold = deployment.site.changes()
    assert cloud.writes == []
    assert not deployment.state.root.exists()

    deployment.up()

    assert deployment.said == foretold
    cloud.writes.clear()
    assert deployment.site.changes() == []
    deployment.up()
    assert cloud.writes == []


def test_machines_are_private_and_open_only_to_each_other_and_to_iap(cloud, deployment):
    targets = deployment.up()
    deployment.launch("workers-a")
    manager, submit, worker = map(deployment.vm, ("manager", "submit", "workers"))

    assert wiring(deployment.pool, deployment.state).collectors == (targets[0].name,)
    assert targets[0].name == f"{manager.name}.us-east1-b.c.my-project.internal"
    for vm in (manager, submit, worker):
        assert "accessConfigs" not in vm.properties["networkInterfaces"][0]
        assert vm.subnet["privateIpGoogleAccess"] and cloud[Routers].translates(vm.subnet)
        assert cloud[Firewalls].lets_in(vm, 9618, worker) and cloud[Firewalls].lets_in(vm, 22, "35.235.241.7")
        assert not cloud[Firewalls].lets_in(vm, 22, worker)
        assert not any(cloud[Firewalls].lets_in(vm, port, "203.0.113.9") for port in (22, 9618))


def test_each_account_can_do_its_job_and_no_more(cloud, deployment):
    deployment.up()
    iam, [name] = cloud[Iam], cloud[Secrets].items
    secret, worker = f"{PROJECT}/secrets/{name}", deployment.account("worker")

    assert iam.permissions(deployment.account("submit"), secret) == set()
    assert iam.permissions(worker, secret) == {"secretmanager.versions.access", "logging.logEntries.create"}
    assert iam.permissions(worker, f"{PROJECT}/secrets/other") == {"logging.logEntries.create"}
    manager = deployment.account("manager")
    beyond = {each for each in iam.permissions(manager, PROJECT) if not each.startswith("compute.")}
    assert beyond == {"cloudquotas.quotas.get"}
    assert "compute.instances.delete" not in iam.permissions(manager, PROJECT)
    assert "iam.serviceAccounts.actAs" in iam.permissions(manager, f"{PROJECT}/serviceAccounts/{worker}")

    # The controller, with the manager's credentials and a token that is due to be published.
    cloud[Secrets].items[name].versions.append(b"stale")
    api = Api(cloud.project, cloud.url, Credentials(iam.token(manager)), cloud.clock)
    provider = deployment.launch("workers-a", api=api)
    assert provider.quotas() and deployment.vm("workers").status == "RUNNING"
    provider.delete(provider.instances())
    cloud.advance(120)
    assert provider.instances() == []
    assert cloud[Secrets].items[name].versions[-1].startswith(b"eyJ")


def test_no_secret_is_sent_anywhere_but_to_secret_manager(cloud, deployment):
    deployment.up()
    deployment.launch("workers-a")
    sent = json.dumps([call.body for call in cloud.writes if not call.method.startswith("secretmanager")])
    secrets = deployment.state.secrets

    assert "roost-node" in sent and "ssh-ed25519 " in sent
    assert (secrets / "POOL").read_bytes().hex() not in sent.encode().hex()
    assert (secrets / "gce-ssh-key").read_text().splitlines()[3] not in sent
    assert "eyJhbGci" not in sent


def test_ssh_reads_the_options_whatever_the_state_directory_is_called(deployment):
    target = deployment.up()[0]
    command = ["ssh", "-G", "-F", "/dev/null", *target.ssh_options, target.address]
    shown = dict(line.split(" ", 1) for line in subprocess.check_output(command, text=True).splitlines())

    assert shown["userknownhostsfile"].startswith(str(deployment.state.secrets))
    assert shown["proxycommand"].startswith(
        f"gcloud compute start-iap-tunnel {deployment.vm('manager').name}"
    )


def test_what_the_pool_file_names_is_used_and_not_made(cloud, deployment):
    account = cloud[Iam].seed_account("site-nodes")
    secret = cloud[Secrets].seed("site-token")
    nat = {"name": "n", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"}
    cloud[Routers].seed(f"{PROJECT}/regions/us-east1/routers/r", network="networks/default", nats=[nat])
    named = f'network = "default"\nservice_account = "{account}"\nsecret = "site-token"'
    cloud[Catalog].disabled_apis.add("iam")

    deployment.edit(heads=ON_SITE, zones=["us-east1-b"], workers=named).up()

    assert {call.method.split(".", 1)[1] for call in cloud.writes} == {
        "projects.secrets.addVersion",
        "subnetworks.setPrivateIpGoogleAccess",
        "firewalls.insert",
    }
    assert len(secret.versions) == 1
    assert any("site-token" in line for line in deployment.site.down())
    assert cloud.leftovers() == []


def test_a_shared_vpc_is_left_alone(cloud, deployment):
    deployment.edit(heads=ON_SITE, workers='network = "host-project/campus"').up()
    assert [call.method for call in cloud.writes if call.method.startswith("compute")] == []


def test_a_new_region_gets_a_subnet_that_overlaps_no_other(cloud, deployment):
    deployment.edit(zones=["us-east1-b"]).up()
    deployment.edit(zones=["us-west1-a", "us-east1-b"]).up()
    own = [subnet for subnet in cloud[Subnets].items.values() if subnet["name"] != "default"]
    assert sorted(subnet["ipCidrRange"] for subnet in own) == ["10.64.0.0/16", "10.65.0.0/16"]


def test_a_failure_at_any_write_leaves_the_project_as_it_was(cloud, deployment):
    deployment.edit(zones=["us-east1-b"], submit='network = "default"')
    before = json.dumps([cloud[Iam].policies[PROJECT]["bindings"], cloud[Subnets].items])
    methods = [
        "serviceAccounts.create",
        "roles.create",
        "secrets.create",
        "addVersion",
        "cloudresourcemanager.projects.setIamPolicy",
        "serviceAccounts.setIamPolicy",
        "subnetworks.insert",
        "setPrivateIpGoogleAccess",
        "routers.insert",
        "firewalls.insert",
        "instances.insert",
    ]
    for index, method in enumerate(methods):
        # Every other time Google has acted, and only its answer is an error.
        cloud.fail(f"*{method}", HttpError(412, "conditionNotMet", "A policy forbids it"), applied=index % 2)
        with pytest.raises(ProviderError, match=r"^cannot .*A policy forbids it"):
            deployment.up()
        assert cloud.leftovers() == [], method
        assert json.dumps([cloud[Iam].policies[PROJECT]["bindings"], cloud[Subnets].items]) == before, method


def test_a_failed_second_up_takes_back_only_its_own_steps(cloud, deployment):
    deployment.up()
    deployment.launch("workers-a")
    before = cloud.leftovers()
    cloud[Instances].stocked_out.add("us-west1-a")

    with pytest.raises(OutOfCapacity, match=r"create a VM for group submit.*us-west1-a"):
        deployment.edit(submit_zones=["us-east1-b", "us-west1-a"], submit_group="size = { max = 2 }").up()

    assert cloud.leftovers() == before
    assert {vm.status for vm in cloud[Instances].vms.values()} == {"RUNNING"}


def test_an_outage_midway_says_what_is_left_and_the_next_up_finishes(cloud, deployment):
    def go_down(call):
        if call.method == "compute.routers.insert":
            cloud.fail("*", errors.unavailable(), times=math.inf)
            raise errors.unavailable()

    cloud.guards.append(go_down)
    with pytest.raises(RoostError, match=r"(?s)503.*could not be taken back.*create a VPC network") as caught:
        deployment.up()
    assert "roost down" in caught.value.fix

    cloud.guards.remove(go_down)
    cloud.faults.clear()
    deployment.up()
    assert deployment.site.changes() == []


def test_a_role_from_an_older_roost_is_brought_up_to_date(cloud, deployment):
    deployment.up()
    [role] = cloud[Iam].roles.values()
    role["includedPermissions"].pop()
    assert deployment.site.changes() == ["update the permissions of the controller's role"]
    deployment.up()
    assert deployment.site.changes() == []


def test_a_grant_made_meanwhile_by_somebody_else_is_kept(cloud, deployment):
    theirs = {"role": "roles/viewer", "members": ["user:a@example.org"], "condition": {"expression": "true"}}

    def meanwhile(call):
        if call.method == "cloudresourcemanager.projects.setIamPolicy":
            cloud.guards.remove(meanwhile)
            policy = cloud[Iam].policies[PROJECT]
            policy.update(etag="bmV3", bindings=[*policy["bindings"], theirs])

    cloud.guards.append(meanwhile)
    deployment.up()
    deployment.site.down()
    assert cloud[Iam].policies[PROJECT]["bindings"][1:] == [theirs]


def test_a_stopped_vm_is_started_and_a_changed_one_is_only_reported(cloud, deployment):
    deployment.up()
    submit = deployment.vm("submit")
    cloud[Instances].power_off(submit)
    deployment.edit(submit_group='machines = [{ type = "n2-highmem-8" }]')

    [warning] = [finding for finding in deployment.site.check() if finding.id == "gce-vm-differs"]
    deployment.up()

    assert "set-machine-type" in warning.fix
    assert deployment.vm("submit") is submit and submit.status == "RUNNING"


def test_a_vm_is_not_made_twice_when_its_zone_changes(deployment):
    deployment.up()
    with pytest.raises(ProviderError, match="is in us-east1-b, and the pool file now puts it in us-east1-c"):
        deployment.edit(submit_zones=["us-east1-c"]).up()


def test_head_machines_are_sized_for_the_pool_or_refused_before_they_are_bought(cloud, deployment):
    deployment.edit(most=600)
    assert any("submit: e2-standard-8 " in change for change in deployment.site.changes())
    deployment.edit(submit_group='machines = [{ type = "n1-standard-1" }]')
    with pytest.raises(RoostError, match=r"too small for 9,?600 running jobs"):
        deployment.site.check()
    deployment.site.check(allow_undersized=True)
    assert cloud.writes == []


@pytest.mark.parametrize(
    "mistake, named",
    [
        ({"project": "not-my-project"}, "not-my-project"),
        ({"submit_zones": ["us-east1-z"]}, "us-east1-z"),
        ({"submit_group": 'machines = [{ type = "n2-standrad-4" }]'}, "n2-standrad-4"),
        ({"manager": 'image = "centos-cloud/centos-7"'}, "centos-7"),
        ({"everywhere": 'network = "nowhere"'}, "nowhere"),
        ({"workers": 'secret = "absent"'}, "absent"),
        ({"workers": 'network = "default"'}, "another project or network"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_pool_file_is_named_with_a_fix_before_any_write(cloud, deployment, mistake, named):
    [first, *_] = deployment.edit(**mistake).errors()
    assert named in first.message and first.fix
    assert cloud.writes == []


def test_a_missing_permission_comes_with_the_role_that_has_it(cloud, deployment):
    cloud[Permissions].withheld |= {"compute.firewalls.create", "iam.roles.create"}
    roles = {finding.fix.rpartition(" ")[2] for finding in deployment.errors()}
    assert roles == {"roles/compute.securityAdmin", "roles/iam.roleAdmin"}


def test_a_compute_admin_who_may_not_even_list_accounts_is_told_the_roles(cloud, deployment):
    cloud[Permissions].withheld |= {"iam.serviceAccounts.list", "iam.roles.list"}
    roles = {finding.fix.rpartition(" ")[2] for finding in deployment.errors()}
    assert roles == {"roles/iam.serviceAccountAdmin", "roles/iam.roleAdmin"}


@pytest.mark.parametrize("service", ["compute", "iam", "secretmanager", "cloudresourcemanager"])
def test_a_disabled_api_comes_with_the_command_that_enables_it(cloud, deployment, service):
    cloud[Catalog].disabled_apis.add(service)
    assert any(
        f"gcloud services enable {service}.googleapis.com" in error.fix for error in deployment.errors()
    )


def test_expired_credentials_are_named(cloud, deployment):
    cloud.fail("*", errors.expired_credentials(), times=math.inf)
    [error] = deployment.errors()
    assert "gcloud auth" in error.fix


def test_gcloud_is_needed_only_for_vms_that_are_reached_by_ssh(deployment, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert [error.id for error in deployment.errors()] == ["gce-no-gcloud"]
    assert deployment.edit(heads=ON_SITE).errors() == []


def test_an_existing_pool_needs_a_token_for_its_workers(deployment):
    with pytest.raises(PoolFileError, match="worker_token_file"):
        deployment.edit(heads="", top='[htcondor]\ncollectors = ["cm.example.org"]').site.check()
