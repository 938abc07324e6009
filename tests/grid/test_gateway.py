"""Gateways in a local pool, on real daemons, with HTCondor's own client tools."""

import io
import shutil
import socket
import subprocess

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from ldif import LDIFParser

from roost.engine import account, ports
from roost.grid import checks as doctor
from roost.grid.local_trust import ISSUER
from tests.grid.apel import records, send
from tests.grid.local_site import ODD_SUBJECT, POOL, TWO_LINES, LocalSite
from tests.grid.pki import Authority
from tests.support.programs import need
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def running(pools):
    return LocalSite(pools.write(POOL))


@pytest.fixture
def site(running):
    yield running
    running.remove_all()


def test_a_token_job_and_a_voms_job_start_a_node_and_come_out_as_apel_records(site):
    assert site.pool.elastic_nodes() == []
    proxy = site.authority.proxy("alice", "Alice", "/biology/Role=pilot/Capability=NULL", "/biology")

    for options in (("--token", site.token()), ("--proxy", proxy)):
        stages = site.probe(*options)
        assert [name for name in stages if stages[name]["ok"]] == [
            "connect",
            "authenticate",
            "map",
            "route",
            "run",
            "fetch",
        ], stages
    assert len(site.pool.elastic_nodes()) == 1

    finished = site.pool.state.root / "accounting/finished"
    wait_until(lambda: len(list(finished.glob("history.*"))) == 2, "both jobs to leave the queue")
    site.pool.roost("report", "apel")
    jobs, sync = map(records, send(finished.parent / "outgoing"))
    keys = ("VO", "GlobalUserName", "FQAN", "Queue", "Processors", "ServiceLevel")
    assert sorted(tuple(map(job.get, keys)) for job in jobs) == [
        (
            "biology",
            "/DC=test/CN=Alice",
            "/biology/Role=pilot/Capability=NULL",
            "single",
            "1",
            "{HEPscore23: 15.0}",
        ),
        ("physics", "pilot", None, "multi_core", "8", "{HEPscore23: 15.0}"),
    ]
    assert sum(int(record["NumberOfJobs"]) for record in sync) == 2
    assert list(finished.iterdir()) == []


def test_the_route_sets_defaults_and_the_accounting_group_whatever_the_job_claims(site):
    job = site.routed(site.submit("""
        accounting_group = vip
        MY.RoostVO = "biology"
        MY.orig_AuthTokenSubject = "someone else"
        MY.orig_x509UserProxyFirstFQAN = "/biology"
    """))  # fmt: skip

    assert (job["RequestCpus"], job["RequestMemory"], job["AllowedJobDuration"]) == (8, 16_000, 2 * 86_400)
    assert job["AccountingGroup"] == f"physics.{account.name()}"
    assert (job["RoostVO"], job["orig_AuthTokenSubject"]) == ("physics", "pilot")
    assert "orig_x509UserProxyFirstFQAN" not in job


def test_a_pilot_gets_what_it_asks_for_from_the_first_route_that_fits(site):
    cores = site.submit("MY.xcount = 4\nMY.maxMemory = 6000\nMY.maxWallTime = 90")
    gpu = site.submit("request_gpus = 1")

    keys = ("RouteName", "RequestCpus", "RequestMemory", "RequestGPUs", "AllowedJobDuration")
    assert [[site.routed(job, status=2)[key] for key in keys] for job in (cores, gpu)] == [
        ["multi_core", 4, 6000, 0, 5400],
        ["single", 1, 1024, 1, 3 * 86_400],
    ]


def test_a_job_that_no_route_takes_or_that_overruns_is_held_with_the_reason(site):
    big, odd, slow = map(site.submit, ("MY.xcount = 9", 'MY.xcount = "many"', "MY.BatchRuntime = 1"))

    assert site.hold_reason(big) == (
        "No route takes this job (VO physics, 9 cores). The routes are "
        "multi-core: physics, up to 8 cores, 0 GPUs, 2d; single: any VO, up to 1 core, 4 GiB."
    )
    assert "unreadable cores" in site.hold_reason(odd)
    assert "exceeded allowed job duration" in site.hold_reason(slow)
    assert "9 cores" in site.probe("--cpus", 9)["route"]["detail"]


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_nothing_runs_on_the_gateway_itself(running, universe):
    job = f"universe = {universe}\nexecutable = /bin/true\nqueue\n"

    assert (
        "vanilla universe jobs only"
        in running.client("condor_submit", "-remote", "head-1@localhost", "-", stdin=job).stderr
    )


@pytest.mark.parametrize(
    ("claims", "stage", "reason"),
    [
        ({"exp": 1_700_000_000}, "authenticate", "expired at 2023-11-14 22:13 UTC"),
        ({"aud": "elsewhere.example.org:9619"}, "authenticate", "audience is elsewhere.example.org:9619"),
        ({"scope": "compute.read"}, "authenticate", "scope does not allow"),
        ({"sub": "pilot2"}, "map", "no mapping matches the token of pilot2"),
        ({"sub": ODD_SUBJECT.replace(".*", "xx", 1)}, "map", "no mapping matches"),
        ({"sub": TWO_LINES}, "map", "holds a control character"),
        ({"sub": "banned"}, "map", "a mapping refuses"),
    ],
)
def test_a_bad_token_is_refused_with_the_reason(running, claims, stage, reason):
    last = running.probe("--token", running.token(**claims)).popitem()[1]

    assert (last["stage"], last["ok"]) == (stage, False) and reason in last["detail"]


def test_the_collector_tells_nothing_to_a_client_with_no_identity(running):
    done = running.client("condor_status", "-schedd", SEC_CLIENT_AUTHENTICATION_METHODS="SSL")

    assert done.returncode and "head-1" not in done.stdout


def test_a_token_signed_by_another_key_is_refused(running):
    claims = jwt.decode(running.token().read_text().strip(), options={"verify_signature": False})
    forged = jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), "ES256", headers={"kid": "roost"})

    last = running.probe("--token", running.keep(forged))["authenticate"]

    assert not last["ok"] and "cannot verify the token's signature" in last["detail"]


@pytest.mark.parametrize(
    ("name", "fqans", "options", "stage", "reason"),
    [
        (
            "Bob",
            ["/biology/Role=NULL/Capability=NULL"],
            {},
            "map",
            "no mapping matches the proxy of /DC=test/CN=Bob",
        ),
        ("Bob", ["/biology/Role=pilot"], {"server": "impostor.example.org"}, "map", "no mapping matches"),
        ("Mallory", ["/biology/Role=pilot"], {}, "map", "a mapping refuses"),
        (
            "Bob",
            ["/biology/Role=pilot"],
            {"options": ["-hours", "1", "-pastproxy", "7200"]},
            "authenticate",
            "expired",
        ),
    ],
)
def test_a_bad_proxy_is_refused_with_the_reason(running, name, fqans, options, stage, reason):
    last = running.probe("--proxy", running.authority.proxy("user", name, *fqans, **options)).popitem()[1]

    assert (last["stage"], last["ok"]) == (stage, False) and reason in last["detail"], last


def test_a_proxy_from_an_unknown_authority_is_refused(running, tmp_path):
    proxy = Authority(tmp_path, "Other CA").proxy("user", "Renée (a.b), x&y")

    assert "does not trust the proxy" in running.probe("--proxy", proxy)["authenticate"]["detail"]


def test_names_full_of_marks_are_matched_as_text(site):
    job = site.routed(site.submit(token=site.token(sub=ODD_SUBJECT)))
    assert (job["RoostVO"], job["AcctGroup"]) == ("odd.example.org", "odd_example_org")

    for fqans in ((), ("/biology",)):
        stages = site.probe("--proxy", site.authority.proxy("renee", "Renée (a.b), x&y", *fqans), "--cpus", 2)
        assert "(VO odd.example.org, 2 cores" in stages["route"]["detail"], stages


def test_each_gateway_takes_the_aliass_audience_and_gives_job_ids_under_its_own_name(running):
    for gateway, name in ((running.gateway, "head-1"), (running.second, "second-1")):
        token = running.token(
            aud=f"ce.example.org:{gateway.port}", ver="scitoken:2.0", scope="condor:/READ condor:/WRITE"
        )
        assert (
            running.client("condor_status", "-schedd", "-af", "Name", token=token, gateway=gateway).stdout
            == f"{name}@localhost\n"
        )

    stages = running.probe("--vo", "biology", gateway=running.second)
    assert "job 1.0 of second-1@localhost" in stages["route"]["detail"] and stages["fetch"]["ok"]
    assert doctor.findings(running.context.pool, running.pool.state) == []


def test_a_gateway_that_is_not_there_or_not_trusted_is_named_as_such(running, tmp_path):
    token = ("--token", running.token())
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        closed = running.probe(*token, gateway=f"127.0.0.1:{silent.getsockname()[1]}")

    assert "Connection refused" in closed["connect"]["detail"]
    # By its address it is not known as this pool's, so the pool's own authority is not consulted.
    assert (
        "is not trusted here"
        in running.probe(*token, gateway=f"127.0.0.1:{running.gateway.port}")["authenticate"]["detail"]
    )


def test_a_certificate_that_lacks_the_name_is_named_as_such(running, tmp_path):
    shutil.copy(running.trust.authority, tmp_path)
    subprocess.run([need("openssl"), "rehash", tmp_path], check=True)
    address, trusting = f"127.0.0.1:{running.gateway.port}", {"X509_CERT_DIR": str(tmp_path)}

    stages = running.probe("--token", running.token(), gateway=address, env=trusting)

    assert stages["authenticate"]["detail"] == "the gateway's certificate does not carry the name 127.0.0.1"


def test_a_second_up_changes_nothing_and_a_new_mapping_takes_effect(running):
    assert "gateway" not in running.pool.roost("up", "--allow-undersized").stderr

    entry = f'mappings = [\n  {{ issuer = "{ISSUER}", subject = "new", user = "new", vo = "physics" }},'
    running.pool.file.write_text(POOL.replace("mappings = [", entry))
    assert "Reconfigured the gateway head-1" in running.pool.roost("up", "--allow-undersized").stderr

    token = running.token(sub="new")
    wait_until(
        lambda: running.client("condor_q", "-name", "head-1@localhost", token=token).returncode == 0,
        interval=1,
    )
    assert running.routed(running.submit(token=token))["RoostVO"] == "physics"
    running.remove_all()


def test_a_real_slapd_loads_the_glue2_description_and_answers_for_it(site, tmp_path):
    site.routed(site.submit(), status=2)
    site.submit()
    wait_until(lambda: len(site.queue()) == 2, "both jobs to be routed", interval=1)
    site.pool.roost("report", "glue2", "--with-base", "--out", tmp_path / "site.ldif")

    entries = _through_slapd(tmp_path)

    def of(kind):
        return [entry for entry in entries if f"GLUE2{kind}" in entry["objectClass"]]

    [environment], [manager] = of("ExecutionEnvironment"), of("ComputingManager")
    assert (
        environment["GLUE2ExecutionEnvironmentLogicalCPUs"]
        == manager["GLUE2ComputingManagerTotalLogicalCPUs"]
        == ["12"]
    )
    assert environment["GLUE2ExecutionEnvironmentTotalInstances"] == ["1"]
    assert {(*b["GLUE2BenchmarkType"], *b["GLUE2BenchmarkValue"]) for b in of("Benchmark")} == {
        ("hepscore23", "15.0"),
        ("hep-spec06", "14.0"),
    }
    assert [e["GLUE2EndpointHealthState"] for e in of("ComputingEndpoint")] == [["ok"], ["ok"]]
    assert len(of("ComputingShare")) == len(of("MappingPolicy")) == 6 and len(of("AccessPolicy")) == 2
    [busy] = [share for share in of("ComputingShare") if share["GLUE2ComputingShareTotalJobs"] != ["0"]]
    assert busy["GLUE2ShareID"][0].endswith(f"{site.gateway.port}_physics")
    assert [busy[f"GLUE2ComputingShare{key}"] for key in ("RunningJobs", "WaitingJobs", "UsedSlots")] == [
        ["1"],
        ["1"],
        ["8"],
    ]
    # slapd does not check these two things.
    ids = [value for entry in entries for key in entry if key.endswith("ID") for value in entry[key]]
    keys = {
        value
        for e in entries
        for key in e
        if key.endswith("ForeignKey") and "Domain" not in key
        for value in e[key]
    }
    assert len(ids) == len(set(ids)) and keys <= set(ids)


def _through_slapd(directory):
    slapd, search = need("slapd", "slapd glue-schema"), need("ldapsearch", "ldap-utils")
    (directory / "db").mkdir()
    (directory / "slapd.conf").write_text(
        "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/GLUE20.schema\n"
        "modulepath /usr/lib/ldap\nmoduleload back_mdb\n"
        f'database mdb\nsuffix "o=glue"\ndirectory "{directory}/db"\n'
    )
    load = [slapd, "-T", "add", "-f", "slapd.conf", "-o", "value-check=yes", "-l", "site.ldif"]
    loaded = subprocess.run(load, cwd=directory, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
    url = f"ldap://127.0.0.1:{next(ports.free())}"
    query = [search, "-x", "-LLL", "-H", url, "-b", "o=glue"]
    with subprocess.Popen([slapd, "-f", "slapd.conf", "-h", url, "-d", "0"], cwd=directory) as server:
        try:
            answer = wait_until(lambda: subprocess.run(query, capture_output=True).stdout, "slapd to answer")
        finally:
            server.terminate()
    return [entry for _, entry in LDIFParser(io.BytesIO(answer)).parse()]
