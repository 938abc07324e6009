"""The adapter, through Google's real client, against the stand-in."""

import math
import subprocess
import sys
from datetime import timedelta

import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError

from roost.errors import OutOfCapacity, OutOfQuota, ProviderUnavailable
from roost.providers.gce import failures
from roost.providers.gce.api import Api
from tests.standin import Reply, SimulatedClock, StandIn, errors
from tests.standin.families.catalog import Catalog
from tests.standin.families.instances import Instances
from tests.standin.families.quotas import Quotas

ZONE = "us-east1-b"
PROPERTIES = {
    "machineType": "n2-standard-4",
    "disks": [{"boot": True, "autoDelete": True, "initializeParams": {"diskSizeGb": "10"}}],
    "networkInterfaces": [{}],
}


def insert_vm(api, name="vm"):
    api.wait(api.write("instances.insert", {"name": name, **PROPERTIES}, zone=ZONE))


def test_importing_the_adapter_leaves_googles_libraries_alone():
    code = "import sys, roost.providers.gce.preflight; sys.exit('google.auth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("call", ["get('projects.get')", "rest('GET', 'iam', 'v1/roles')"])
def test_without_googles_libraries_every_call_names_the_extra(cloud, call):
    code = f"""
import sys
sys.modules["google"] = sys.modules["google.cloud"] = None
from roost.errors import ProviderError
from roost.providers.gce.api import Api
try:
    Api("my-project", "{cloud.url}").{call}
except ProviderError as error:
    print(error.fix)
"""
    assert "`gce` extra" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_vm_is_made_boots_and_is_deleted(cloud):
    api = cloud.api()
    insert_vm(api)
    cloud.advance(30)
    assert api.get("instances.get", zone=ZONE, instance="vm")["status"] == "RUNNING"
    api.wait(api.write("instances.delete", zone=ZONE, instance="vm"))
    assert api.find("instances.get", zone=ZONE, instance="vm") is None
    assert cloud.leftovers() == []


@pytest.mark.parametrize("method, scope", [("list", {"zone": ZONE}), ("aggregatedList", {})])
def test_every_page_is_read_and_each_is_retried(cloud, method, scope):
    for n in range(5):
        cloud[Instances].create(ZONE, f"vm-{n}", PROPERTIES)

    def fail_second_page(call):
        if call.params.get("pageToken") == "2":
            cloud.guards.remove(fail_second_page)
            raise errors.unavailable(500)

    cloud.guards.append(fail_second_page)
    assert len(cloud.api().items(f"instances.{method}", max_results=2, **scope)) == 5


@pytest.mark.parametrize(
    "error", [errors.unavailable(), errors.unavailable(504), errors.rate_limited(), errors.Hangup()], ids=repr
)
@pytest.mark.parametrize("applied", [False, True])
def test_a_write_is_retried_and_happens_once(cloud, error, applied):
    cloud.fail("*.insert", error, times=2, applied=applied)
    insert_vm(cloud.api())
    assert len(cloud.writes) == 3
    assert len({call.params["requestId"] for call in cloud.writes}) == 1
    assert len(cloud[Instances].vms) == 1


def test_retries_stop_at_the_deadline(cloud):
    api, started = cloud.api(), cloud.now()
    cloud.fail("*", errors.unavailable(), times=math.inf)
    with api.within(timedelta(seconds=8)), pytest.raises(ProviderUnavailable, match="503"):
        api.get("regions.get", region="us-east1")
    assert 3 < cloud.now() - started <= 8


def test_an_endpoint_that_is_down_is_named():
    with StandIn(clock=SimulatedClock()) as cloud:
        api = cloud.api()
    with pytest.raises(ProviderUnavailable, match=f"{cloud.url}.*refused"):
        api.get("regions.get", region="us-east1")


def test_expired_credentials_are_not_retried(cloud):
    cloud.fail("*", errors.expired_credentials(), times=math.inf)
    with pytest.raises(failures.BadCredentials) as caught:
        cloud.api().get("projects.get")
    assert "gcloud auth" in caught.value.fix
    assert len(cloud.calls) == 1


def test_a_login_that_google_will_not_renew_is_named(cloud):
    class Revoked(Credentials):
        def refresh(self, request):
            raise RefreshError("invalid_grant: Token has been expired or revoked.")

    api = Api(cloud.project, cloud.url, Revoked(), cloud.clock)
    with pytest.raises(failures.BadCredentials, match="expired or revoked"):
        api.get("projects.get")


def test_a_proxys_page_in_place_of_json_is_no_answer(cloud):
    cloud.raw_route(".*", lambda _: Reply(b"<html>Please log in</html>"))
    with pytest.raises(ProviderUnavailable):
        cloud.api().items("instanceGroupManagers.aggregatedList")
    with pytest.raises(ProviderUnavailable):
        cloud.api().rest("GET", "iam", "v1/roles")


def test_a_disabled_api_comes_with_the_command_that_enables_it(cloud):
    cloud[Catalog].disabled_apis.add("compute")
    with pytest.raises(failures.ApiDisabled) as caught:
        cloud.api().get("projects.get")
    assert "gcloud services enable compute.googleapis.com --project my-project" in caught.value.fix
    assert "set-quota-project my-project" in caught.value.fix


def test_failures_inside_an_operation_are_raised(cloud):
    cloud[Quotas].limits["us-east1"]["N2_CPUS"] = 2
    with pytest.raises(OutOfQuota, match="N2_CPUS"):
        insert_vm(cloud.api())
    cloud[Instances].stocked_out.add(ZONE)
    with pytest.raises(OutOfCapacity, match=ZONE):
        insert_vm(cloud.api())


def test_plain_rest_calls_share_the_retries_and_the_translation(cloud):
    api, region = cloud.api(), "compute/v1/projects/my-project/regions/us-east1"
    cloud.fail("*", errors.rate_limited())
    assert api.rest("GET", "compute", region)["name"] == "us-east1"
    with pytest.raises(failures.NotFound):
        api.rest("GET", "compute", f"{region}/subnetworks/none")


def test_the_stand_in_fails_a_test_that_strays_from_the_discovery_document():
    with pytest.raises(AssertionError, match="no field nmae"), StandIn() as cloud:
        cloud.api().rest("POST", "compute", "compute/v1/projects/my-project/global/networks", {"nmae": "x"})
