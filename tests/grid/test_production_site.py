"""What a production site turns on, on one local pool: revocation, Check-in, monitoring and pilots."""

import os

import jwt
import pytest

from roost.grid import checks as doctor
from roost.grid import unfit_nodes
from roost.grid.local_trust import ISSUER, SCOPE
from roost.state import write_file
from tests.grid.apel import records, send
from tests.grid.local_site import LocalSite
from tests.grid.pki import VOMS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

GROUP = "urn:mace:egi.eu:group"
PILOT = f"{GROUP}:vo.example.org:role=pilot"
POOL = f"""
schema = 1
name = "grid"
tick = "1s"

[providers.here]
type = "local"

[groups.head]
roles = ["manager", "gateway", "execute"]
provider = "here"
machines = [{{ type = "unfit", cpus = 16, memory = "64GiB" }}]
cvmfs = ["absent.example.org"]

[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 1 }}
idle_timeout = "1h"
machines = [{{ type = "big", cpus = 12, memory = "64GiB", price = 1.0 }}]
apptainer = true

[groups.undeclared]
roles = ["execute"]
provider = "here"
size = {{ max = 1 }}
machines = [{{ type = "cheap", cpus = 14, memory = "64GiB", price = 0.01 }}]

[grid]
site = "TOWER"
benchmarks = {{ hepscore23_per_cpu = 12.0 }}
anonymous_read = true
gateway = {{ authorities = ["pki/ca.pem"] }}
routes = [{{ name = "pilots", pilots = true, memory = {{ max = "48GiB" }} }}]
mappings = [
  {{ issuer = "{ISSUER}", subject = "pilot", user = "pilot001", vo = "physics" }},
  {{ issuer = "{ISSUER}", entitlement = "{GROUP}:banned", refuse = true }},
  {{ issuer = "{ISSUER}", entitlement = "{PILOT}#aai.egi.eu", user = "pilot002" }},
  {{ fqan = "/biology", user = "pilot003" }},
  {{ dn = "/DC=test/CN=Carol", user = "carol", vo = "chemistry" }},
]
{VOMS}
"""
QUEUE = ("-name", "head-1@localhost")


@pytest.fixture(scope="module")
def site(pools):
    pool = pools.write(POOL, name="our site")
    write_file(pool.directory / "bin/apptainer", "#!/bin/sh\necho APPTAINER_SUID_INSTALL=1\n", 0o755)
    return LocalSite(pool, env={"PATH": f"{pool.directory / 'bin'}:{os.environ['PATH']}"})


def findings(site):
    return {finding.id: finding for finding in doctor.findings(site.context.pool, site.pool.state)}


def let_in(site, **credential):
    """By the collector, and by the schedd."""
    address = f"<127.0.0.1:{site.gateway.port}?alias=localhost&sock=collector>"
    queue = site.client("condor_status", "-schedd", "-af", "MyAddress").stdout.strip()
    pings = (site.client("condor_ping", "-address", to, "WRITE", **credential) for to in (address, queue))
    return ["WRITE command using" in ping.stdout and "succeeded" in ping.stdout for ping in pings]


def check_in_token(site, **claims):
    """As EGI Check-in makes them: with neither profile's version, claims of its own, and no audience."""
    usual = jwt.decode(site.trust.token(sub="4f1d@egi.eu"), options={"verify_signature": False})
    del usual["wlcg.ver"]
    usual |= {"typ": "Bearer", "azp": "dirac", "scope": f"openid eduperson_entitlement {SCOPE}"}
    return site.keep(jwt.encode(usual | claims, site.trust._key(), "ES256", headers={"kid": "roost"}))


def ending(site, job):
    """The gateway's last word on a job, and the pool's."""
    history = site.gateway.home / "spool/history"
    ours = wait_until(
        lambda: history.exists() and site.pool.ads("condor_history", "-file", history, job), "a removal"
    )
    routed = ("-constraint", f'RoutedFromJobId == "{job}"')
    [pools] = wait_until(
        lambda: site.pool.ads("condor_history", *routed), "the pool's copy to go", interval=1
    )
    return ours[0], pools


def test_a_revoked_certificate_and_its_proxy_are_refused_as_soon_as_the_list_changes(site):
    authority = site.authority
    eve, bob = authority.proxy("eve", "Eve", "/biology"), authority.proxy("bob", "Bob", "/biology")
    certificate, key = authority.issue("carol", "Carol")
    carol = {
        "SEC_CLIENT_AUTHENTICATION_METHODS": "SSL",
        "AUTH_SSL_CLIENT_CERTFILE": certificate,
        "AUTH_SSL_CLIENT_KEYFILE": key,
    }
    assert let_in(site, proxy=eve) == let_in(site, **carol) == [True, True]

    authority.revoke("eve", "carol")

    assert let_in(site, proxy=eve) == let_in(site, **carol) == [False, False]
    assert let_in(site, proxy=bob) == [True, True]
    assert "/DC=test/CN=Eve was revoked at" in site.probe("--proxy", eve)["authenticate"]["detail"]
    assert findings(site) == {}


def test_a_stale_list_still_counts_a_missing_one_stops_nobody_and_doctor_reports_both(site):
    mallory, carol = (site.authority.proxy(name, "Carol") for name in ("lost", "new"))

    crl = site.authority.revoke("lost", days=-1)
    assert (let_in(site, proxy=mallory), let_in(site, proxy=carol)) == ([False, False], [True, True])
    assert list(findings(site)) == ["gateway-crl-expired"]
    assert let_in(site, proxy=site.authority.proxy("bob", "Bob", "/biology")) == [False, False]

    for spoil in (lambda: crl.write_text("<html>Not found</html>"), crl.unlink):
        spoil()
        assert let_in(site, proxy=carol) == [True, True]
        assert findings(site)["gateway-crl-missing"].file == str(crl)
    site.authority.revoke()


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"eduperson_entitlement": [f"{GROUP}:other", f"{PILOT}#elsewhere.eu"]}, None),
        ({"entitlements": PILOT, "aud": ["https://other.example.org", "ANY"]}, None),
        ({"eduperson_entitlement": [f"{PILOT}s", "$(id) *"]}, f"entitled to {PILOT}s, $(id) *"),
        ({"eduperson_entitlement": [PILOT, f"{GROUP}:banned"]}, "a mapping refuses"),
        ({"eduperson_entitlement": [PILOT], "aud": "other.example.org:9619"}, "audience is other.example"),
        ({"eduperson_entitlement": [PILOT], "exp": 1_700_000_000}, "expired"),
        ({"eduperson_entitlement": [PILOT], "scope": "openid compute.read"}, "scope does not allow"),
    ],
)
def test_a_check_in_token_is_mapped_by_its_entitlements(site, claims, reason):
    token = check_in_token(site, **claims).rename(site.pool.directory / "check-in")

    assert let_in(site, token=token) == [not reason] * 2
    assert not reason or reason in site.probe("--token", token).popitem()[1]["detail"]


def test_monitoring_reads_the_collector_with_no_identity_but_not_the_queue(site):
    for anonymous in ({"SEC_CLIENT_AUTHENTICATION": "NEVER"}, {"SEC_CLIENT_AUTHENTICATION_METHODS": "SSL"}):
        listed = site.client("condor_status", "-schedd", "-af", "Name", **anonymous)
        assert listed.stdout == "head-1@localhost\n", listed.stderr
        assert site.client("condor_q", *QUEUE, "-allusers", **anonymous).returncode
        assert let_in(site, **anonymous) == [False, False]


def test_a_node_that_lacks_a_repository_says_so_and_still_runs_the_sites_own_jobs(site):
    [finding] = wait_until(lambda: list(unfit_nodes.findings(site.context.pool, site.context.client)))
    assert "head-1" in finding.message and "/cvmfs/absent.example.org cannot be read" in finding.message

    cluster = site.pool.submit('executable = /bin/true\nrequirements = RoostGroup == "head"\nqueue')

    assert wait_until(lambda: site.pool.ads("condor_history", cluster), "the job")[0]["ExitCode"] == 0


def test_a_whole_node_pilot_starts_a_node_that_has_what_pilots_need_and_gets_all_of_it(site):
    assert site.pool.elastic_nodes() == []
    token = check_in_token(site, eduperson_entitlement=[PILOT])

    job = site.routed(site.submit("MY.WantWholeNode = true", token=token), status=2)

    query = ("-constraint", "DynamicSlot", "-af", "Cpus", "Memory")
    assert wait_until(lambda: site.pool.tool("condor_status", *query).stdout.split()) == ["12", "49152"]
    assert job["RoostVO"] == "vo.example.org"
    assert [node.record()["group"] for node in site.pool.elastic_nodes()] == ["workers"]
    site.remove_all()
    accounting = site.pool.state.root / "accounting"
    record = accounting / f"finished/history.{job['ClusterId']}.0"
    wait_until(record.exists, "the job's record")
    site.pool.roost("report", "apel")
    assert [job["Processors"] for job in records(send(accounting / "outgoing")[0])] == ["12"]


def test_a_certificates_job_with_no_proxy_is_routed_under_its_mappings_vo(site):
    certificate, key = site.authority.issue("again", "Carol")
    job = site.routed(
        site.submit(
            SEC_CLIENT_AUTHENTICATION_METHODS="SSL",
            AUTH_SSL_CLIENT_CERTFILE=certificate,
            AUTH_SSL_CLIENT_KEYFILE=key,
        )
    )

    assert job["RoostVO"] == "chemistry" and "x509userproxy" not in job
    site.remove_all()


def test_a_pilot_is_removed_past_its_wall_time_and_when_evicted(site):
    slow, evicted = site.submit("MY.BatchRuntime = 2"), site.submit()
    started = f'RoutedFromJobId == "{evicted}" && NumJobStarts == 1'
    [routed] = wait_until(lambda: site.queue(started), "the pilot to start")
    site.pool.tool("condor_vacate_job", "-fast", routed["ClusterId"])

    for job, reason in ((slow, "ran past its wall time"), (evicted, "was evicted")):
        gateways, pools = ending(site, job)
        assert gateways["JobStatus"] == 3 and reason in gateways["RemoveReason"]
        assert pools["NumShadowStarts"] == 1 and gateways["LastHoldReason"] == "Spooling input data files"
