"""The [grid] tables, what is rendered from them, and what `doctor` makes of a site."""

import socket
import subprocess
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.errors import PoolFileError
from roost.grid import credential
from roost.grid.checks import Certificate, GatewayFacts, judge
from roost.hosts import certificates, controller
from roost.poolfile.grid import Mapping
from roost.providers import kinds
from roost.render.bundle import bundle
from roost.render.grid import check_in, identity, pilot_needs
from roost.render.settings import Wiring
from roost.state import StateDir
from tests.grid.pki import Authority
from tests.support.pools import roost
from tests.support.programs import need

EXAMPLE = (files("roost.poolfile") / "examples/grid.toml").read_text()
WIRING = Wiring("00000000", ("cm1.example.org",))
NOW = datetime.now(UTC)
CHECK_IN = '[[grid.mappings]]\nissuer = "https://aai.egi.eu/auth/realms/egi"\n'


def pool(more="", text=EXAMPLE, directory=Path("/site")):
    return kinds.parse(text + more, directory / "pool.toml")


def rendered(site, group):
    return {file.path: file for file in bundle(site, group, WIRING).part.files}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[[grid.mappings]]\nuser = "a"', r"mappings\[4\]: needs exactly one of"),
        ('[[grid.mappings]]\ndn = "/CN=A"\nuser = "a"', r"mappings\[4\].vo: is missing"),
        ('[[grid.mappings]]\ndn = "CN=A,DC=org"\nuser = "a"', "write it with slashes"),
        ('[[grid.mappings]]\nfqan = "/a"\nuser = "root"', "administers HTCondor"),
        ('[[grid.mappings]]\nissuer = "example.org"\nuser = "a"', "starts with https://"),
        ('[[grid.mappings]]\nfqan = "/a"\nentitlement = "urn:a"', "entitlement: applies only with `issuer`"),
        (f'{CHECK_IN}entitlement = "urn:a:res:b"\nuser = "a"', "vo: is missing"),
        (f'{CHECK_IN}entitlement = "urn:a:group:b"\nuser = "pilot003"', "give each VO an account"),
        (f'{CHECK_IN}user = "a"\nvo = "a"', "anyone who has a Check-in account"),
        ('[[grid.routes]]\nname = "single"', "name of an earlier route"),
        ('[[grid.routes]]\nname = "r"\nvos = ["phisics"]', "did you mean `physics`"),
        ('[[grid.routes]]\nname = "r"\ncpus = { default = 9, max = 8 }', "cpus.default: is above `max`"),
        ('[[grid.routes]]\nname = "r"\ngroups = ["managers"]', "managers is not an execute group"),
        ('[grid.gateway]\ncertificate = "a.pem"', "gateway.key: is missing"),
        (
            '[groups.old]\nroles = "execute"\nhosts = ["a"]\nbenchmarks = { hs06_per_cpu = 9 }',
            "shares no benchmark",
        ),
    ],
)
def test_a_fault_in_the_grid_tables_is_named(more, message):
    with pytest.raises(PoolFileError, match=message):
        pool(more)


def test_two_kinds_of_record_that_would_count_a_job_twice_are_refused():
    with pytest.raises(PoolFileError, match="each job twice"):
        pool(text=EXAMPLE.replace("apel.send = true", 'apel.kinds = ["jobs", "summary"]'))


@given(st.text(min_size=1, max_size=40), st.text(max_size=40))
def test_any_subject_is_one_line_of_the_mapfile_and_matches_only_itself(subject, other):
    mappings = [Mapping(issuer="https://a.org", subject=subject, user="a", vo="a")]

    assert len(identity.vo_map(mappings).splitlines()) == 2
    for name in (subject, other, subject + other):
        matched = identity.first_match(mappings, f"https://a.org,{name}", token=True)
        assert bool(matched) == (name == subject)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20))
@settings(max_examples=15, deadline=None)
def test_the_token_plugin_takes_any_subject_as_text(subject):
    issuer = "https://aai.egi.eu/auth/realms/egi"
    ban = Mapping(issuer=issuer, entitlement="urn:banned", refuse=True)
    plugin = identity.plugin([ban, Mapping(issuer=issuer, subject=subject, user="a", vo="a")])

    for given_subject, user in ((subject, "a@users"), (f"{subject}x", "refused@banned")):
        claims = {"BEARER_TOKEN_0_ISSUER": issuer, "BEARER_TOKEN_0_SUBJECT": given_subject}
        said = subprocess.check_output(["/bin/sh", "-c", plugin], env=claims, text=True)
        assert said == f"{user}.htcondor.org\n"


@pytest.mark.parametrize(
    ("held", "user"), [(["", "urn:pilot"], "a@users"), (["urn:pilot", "", "urn:banned"], "refused@banned")]
)
def test_an_empty_entitlement_hides_none_after_it(held, user):
    issuer = "https://a.org"
    ban = Mapping(issuer=issuer, entitlement="urn:banned", refuse=True)
    plugin = identity.plugin([ban, Mapping(issuer=issuer, entitlement="urn:pilot", user="a", vo="a")])
    claims = {f"BEARER_TOKEN_0_CLAIM_entitlements_{index}": each for index, each in enumerate(held)}

    said = subprocess.check_output(["/bin/sh", "-c", plugin], env=claims | {"BEARER_TOKEN_0_ISSUER": issuer})

    assert said.decode() == f"{user}.htcondor.org\n"


def test_check_in_stays_shut_until_a_mapping_names_an_entitlement():
    issuer = "https://aai.egi.eu/auth/realms/egi"
    mappings = [Mapping(issuer=issuer, user="a", vo="a")]
    token = credential.BearerToken(b"", {"iss": issuer, "sub": "anyone"})

    assert "PLUGIN" not in identity.mapfile(mappings, "condor") and not check_in.issuers(mappings)
    assert "`entitlement`" in token.refusal("post connection check", ["ce:9619"], mappings).reason


def test_a_job_with_no_proxy_gets_a_vo_only_where_its_account_has_one():
    shared = [Mapping(fqan="/a", user="both"), Mapping(dn="/CN=B", user="both", vo="b")]

    lines = identity.vo_map([*shared, Mapping(fqan="/c", user="own")]).splitlines()

    assert [line for line in lines if "no proxy" in line] == [r"* /^own no proxy\z/ c"]


def test_the_check_for_pilots_names_all_that_a_node_lacks(tmp_path):
    group = pool().groups["servers"].model_copy(update={"cvmfs": ("absent.example.org",)})

    done = subprocess.run(
        ["/bin/sh", "-c", pilot_needs.script(group)], env={"PATH": tmp_path}, capture_output=True, text=True
    )

    assert (
        done.returncode
        and done.stdout == "/cvmfs/absent.example.org cannot be read, apptainer does not run\n"
    )


def test_the_sites_own_machine_attributes_are_kept():
    config = rendered(pool(), "gateways")["/etc/condor/config.d/50-roost.conf"].content

    assert "SYSTEM_JOB_MACHINE_ATTRS = $(SYSTEM_JOB_MACHINE_ATTRS) ApelScaling ApelSpecs\n" in config


def test_nodes_advertise_their_speed_against_the_average_as_constants():
    more = '[groups.old]\nroles = "execute"\nhosts = ["a"]\n'
    more += "benchmarks = { hepscore23_per_cpu = 12, hs06_per_cpu = 11 }"

    config = rendered(pool(more), "old")["/etc/condor/config.d/50-roost.conf"].content

    assert "ApelSpecs = [HEPscore23 = 12.0; HEPSPEC = 11.0]\n" in config and "ApelScaling = 0.8\n" in config


def test_where_the_htcondor_ce_package_is_installed_none_of_its_files_is_replaced():
    ours = {path: file for path, file in rendered(pool(), "gateways").items() if "condor-ce" in path}

    assert {path for path in ours if "roost" not in path} == {
        path for path, file in ours.items() if file.unless
    }


def test_each_gateway_gets_its_own_key_and_a_mismatched_one_is_refused(authority):
    site = pool(
        '[grid.gateway]\ncertificate = "{host}.pem"\nkey = "{host}.key"', directory=authority.directory
    )
    _, key = authority.issue("ce1.example.org", "ce1.example.org")
    assert certificates.secrets(site, "gateways", "ce1.example.org")["host-key"] == key.read_bytes()
    assert certificates.secrets(site, "servers", "node01.example.org") == {}

    key.write_bytes(Authority(authority.directory / "other").issue("x", "x")[1].read_bytes())
    with pytest.raises(PoolFileError, match="belongs to another certificate"):
        certificates.secrets(site, "gateways", "ce1.example.org")


def found(site, **facts):
    return [finding.id for finding in judge(site, site.grid, GatewayFacts(NOW, **facts))]


@pytest.mark.parametrize(
    ("hosts", "days", "ids"),
    [
        (["ce1.example.org", "ce.example.org"], 90, []),
        (["*.example.org"], 90, []),
        (["*.org"], 90, ["gateway-certificate-invalid"]),
        (["ce1.example.org"], 90, ["gateway-certificate-invalid"]),
        (["*.example.org"], -1, ["gateway-certificate-invalid"]),
        (["*.example.org"], 10, ["gateway-certificate-expiring"]),
    ],
)
def test_doctor_checks_a_certificates_dates_and_names(authority, hosts, days, ids):
    path, _ = authority.issue("host", "ce1.example.org", hosts, days)
    certificate = Certificate(path, "ce1.example.org", x509.load_pem_x509_certificate(path.read_bytes()))

    assert found(pool('[grid.gateway]\nalias = "ce.example.org"'), certificates=(certificate,)) == ids


@pytest.mark.parametrize(
    ("facts", "ids"),
    [
        ({"may_impersonate": ".*", "oldest_unaccounted": NOW - timedelta(hours=1)}, []),
        ({"may_impersonate": ""}, ["gateway-cannot-impersonate"]),
        ({"may_impersonate": "^pilot001$"}, ["gateway-cannot-impersonate"]),
        ({"missing_accounts": ("pilot001",)}, ["gateway-account-missing"]),
        ({"down": {"ce1.example.org:9619": "Connection refused"}}, ["gateway-down"]),
        ({"expired_crls": 3}, ["gateway-crl-expired"]),
        ({"missing_crls": {"CN=A": "/1.r0"}}, ["gateway-crl-missing"]),
        ({"checks_crls": False}, ["gateway-crl-unchecked"]),
        ({"oldest_unaccounted": NOW - timedelta(hours=4)}, ["accounting-behind"]),
        ({"set_aside": (Path("set-aside/1.ad"),)}, ["accounting-set-aside"]),
    ],
)
def test_doctor_judges_a_gateway_host(facts, ids):
    assert found(pool(), **facts) == ids


def test_doctor_sees_what_would_go_wrong_from_the_pool_file_alone():
    text = EXAMPLE.replace('"owner"', '"nobody"').replace(
        'name = "single"', 'name = "single"\nvos = ["physics"]'
    )
    shares = '[scheduling.accounting_groups]\nphysics = { share = 1, users = ["someone"] }'

    assert set(found(pool(shares, text))) == {
        "gateway-jobs-run-as-nobody",
        "gateway-vo-has-no-route",
        "gateway-group-refuses",
    }


def test_a_serial_number_of_zero_as_igtf_authorities_have_brings_no_warning_from_python(tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Zero -set_serial 0"
    made = subprocess.run(
        [need("openssl"), *request.split(), "-keyout", "-"], capture_output=True, check=True
    )
    (tmp_path / "zero.pem").write_bytes(made.stdout)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = roost("gateway", "test", address, "--proxy", "zero.pem", cwd=tmp_path, check=False)

    assert "connect" in done.stdout and "Warning" not in done.stderr


@pytest.mark.parametrize("serve", [True, False])
def test_a_host_that_was_given_no_controller_does_not_miss_one(serve, tmp_path, monkeypatch):
    given_files = {file.path for file in controller.part(pool(), b"", WIRING, serve=serve).files}
    if controller.UNIT_FILE in given_files:
        (tmp_path / "unit").touch()
    monkeypatch.setattr(controller, "UNIT_FILE", str(tmp_path / "unit"))

    assert controller.is_another_hosts(controller.STATE) is not serve
    assert not controller.is_another_hosts(StateDir(tmp_path))
