"""A grid site that Puppet builds, under systemd, with real accounts. The tests run in order and share it."""

import io
import json
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from ldif import LDIFParser

from tests.grid import issuer
from tests.grid.apel import records
from tests.grid.pki import VOMS, Authority
from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, finished, group, output_of, submit
from tests.hosts.test_salt import copy

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1500)]

ROOST = "/opt/roost/bin/roost"
ALIAS = "grid.pool.test"
GRID = """
[grid]
site = "TOWER"
bdii = true
anonymous_read = true
apel.send = true
benchmarks = {{ hepscore23_per_cpu = 12.0 }}
mappings = [
  {{ issuer = "{issuer}", subject = "pilot", user = "alice", vo = "physics" }},
  {{ issuer = "{issuer}", entitlement = "urn:mace:egi.eu:group:ops:role=member", user = "admin" }},
  {{ fqan = "/biology/Role=pilot", user = "bob" }},
  {{ dn = "/DC=test/CN=Carol", user = "carol", vo = "biology" }},
]
routes = [{{ name = "small", pilots = true, memory = {{ default = "200MiB" }} }}]

[grid.gateway]
alias = "{alias}"
certificate = "pki/{{host}}.pem"
key = "pki/{{host}}.key"
authorities = ["pki/ca.pem"]
"""
# Debian 13's HTCondor cannot receive a delegated proxy, so this client copies it.
VOMS_CLIENT = (
    "X509_USER_PROXY=$HOME/proxy _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=SSL "
    "_CONDOR_TOOL.SEC_CLIENT_AUTHENTICATION_METHODS=SSL "
    "_CONDOR_AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR=True _CONDOR_DELEGATE_JOB_GSI_CREDENTIALS=False"
)
TRICKY = "${facts} %{x} <%= 1 %> $(y) it's"
WORKER = """
benchmarks = { hepscore23_per_cpu = 9.0 }
cvmfs = ["grid.example.org"]
health_check_every = "2s"
overrides."node.pool.test" = { benchmarks = { hepscore23_per_cpu = 18.0 }, attributes = { Note = "TRICKY" } }
""".replace("TRICKY", TRICKY)
# The manager also plays a pilot factory, whose own HTCondor submits to the gateway.
FACTORY = """
[groups.head.knobs]
"C_GAHP_WORKER_THREAD.SEC_CLIENT_AUTHENTICATION_METHODS" = "SCITOKENS"
AUTH_SSL_CLIENT_CAFILE = "/usr/local/share/ca-certificates/test.crt"
GRIDMANAGER_JOB_PROBE_INTERVAL = 3
GRIDMANAGER_CONTACT_SCHEDD_DELAY = 1
C_GAHP_CONTACT_SCHEDD_DELAY = 1
"""
# Stands in for APEL's sender, which Debian does not package.
SENDER = """#!/bin/sh
[ ! -e /run/broker-down ] || { echo "the broker is down"; exit 1; }
mkdir -p /root/sent
find /var/spool/apel/outgoing -type f ! -path '*/.*' -exec mv --backup=numbered -t /root/sent {} +
"""
PUPPET = "puppet apply --detailed-exitcodes --color=false --modulepath /srv/modules -e 'include roost'"
UNCHANGED, CHANGED = 0, 2


@pytest.fixture(scope="module")
def grid(module_network, tmp_path_factory):
    images.stock_wheels()
    images.stock_packages("fetch-crl", "openssl", *(f"igtf-policy-{p}" for p in ("classic", "mics", "slcs")))
    images.stock_packages("bdii", "slapd", "tcc")
    # The module names this directory, in which Puppet must expand nothing.
    (directory := tmp_path_factory.mktemp("grid") / "it's ${odd}").mkdir()
    authority = Authority(directory / "pki")
    head, node, gateway = (module_network.add(name, image="puppet") for name in ("head", "node", "ce1"))
    authority.issue(gateway.name, gateway.name, [gateway.name, ALIAS])
    for host in (head, gateway):
        host.write("/usr/local/share/ca-certificates/test.crt", authority.file.read_text())
        names = f"{module_network.gateway} issuer.pool.test\n{gateway.address} {ALIAS}\n"
        host.run("cat >> /etc/hosts; update-ca-certificates", input=names)
    # The IGTF's revocation lists are on the internet.
    gateway.write(
        "/etc/systemd/system/fetch-crl.service.d/test.conf", "[Service]\nExecStart=\nExecStart=/bin/true\n"
    )
    node.write("/cvmfs/grid.example.org/README", "")
    gateway.write("/usr/local/bin/ssmsend", SENDER, mode=0o755)
    with issuer.serving(module_network.gateway, "issuer.pool.test", authority) as tokens:
        text = (
            HEAD + GRID.format(issuer=tokens.url, alias=ALIAS) + VOMS + group("gateways", "gateway", gateway)
        )
        text += group("head", "manager submit", head, more=FACTORY)
        site = Site(module_network, directory, text + group("workers", "execute", node, more=WORKER))
        _deploy(site, {head: "head", node: "workers", gateway: "gateways"})
        wait_for(lambda: "ce1" in _ce(gateway, "condor_status -schedd -af Name"), "the gateway to answer")
        yield SimpleNamespace(
            site=site, head=head, node=node, gateway=gateway, authority=authority, tokens=tokens
        )


def _deploy(site, groups):
    site.roost("render", "--format", "puppet", "--out", "modules", "--no-controller")
    for host, name in groups.items():
        secrets = site.directory / ".roost/secrets/groups" / name
        copy(site.directory / "modules", host, "/srv/modules")
        copy(secrets, host, shlex.quote(str(secrets)))
    # All at once, as agents would run: each host waits for the manager.
    with ThreadPoolExecutor() as threads:
        for done in threads.map(_puppet, groups):
            assert done.returncode == CHANGED, done.stdout + done.stderr


def _puppet(host):
    return host.run(f"{PUPPET} --certname {host.name}", check=False, timeout_s=900)


def _ce(host, command):
    return host.run(f"CONDOR_CONFIG=/etc/condor-ce/condor_config {command}", check=False).stdout


def _probe(grid, arguments, credential):
    grid.gateway.write("/root/credential", credential, mode=0o600)
    done = grid.gateway.run(
        f"{ROOST} gateway test {arguments} /root/credential --json", check=False, timeout_s=700
    )
    assert done.stdout, done.stderr
    return {stage["stage"]: stage["detail"] for stage in json.loads(done.stdout)["gateways"][0]["stages"]}


def test_a_second_puppet_run_changes_nothing_and_a_worker_has_only_its_token(grid):
    with ThreadPoolExecutor() as threads:
        for done in threads.map(_puppet, (grid.head, grid.node, grid.gateway)):
            assert done.returncode == UNCHANGED, done.stdout + done.stderr

    assert grid.node.run("ls /var/lib/roost/puppet/secrets").stdout == "token\n"
    assert grid.head.run("condor_status -af Note -constraint PartitionableSlot").stdout == TRICKY + "\n"


def test_a_token_job_through_the_alias_runs_as_its_mapped_account(grid):
    stages = _probe(grid, f"{ALIAS} --token", grid.tokens.token("pilot", f"{ALIAS}:9619"))

    assert stages.get("fetch") == "ran as alice on node.pool.test", stages
    assert "of ce1.pool.test is" in stages["route"]


def _with_proxy(grid, tool, arguments, **options):
    command = f"env {VOMS_CLIENT} {tool} -pool ce1.pool.test:9619 {arguments}"
    return grid.head.run(command, user="alice", **options)


def _submit_with_proxy(grid, **options):
    job = "executable = /usr/bin/id\narguments = -un\noutput = voms.out\nx509userproxy = proxy\nqueue\n"
    return _with_proxy(grid, "condor_submit", "-remote ce1.pool.test -terse -", input=job, **options)


def test_a_voms_job_runs_as_its_mapped_account(grid):
    proxy = grid.authority.proxy("user", "Bob", "/biology/Role=pilot").read_text()
    grid.head.write("/home/alice/proxy", proxy, mode=0o600, user="alice")

    job = f"-name ce1.pool.test {_submit_with_proxy(grid).stdout.split()[0]}"
    wait_for(lambda: _with_proxy(grid, "condor_q", f"{job} -af JobStatus").stdout == "4\n", "the job", 300, 2)
    _with_proxy(grid, "condor_transfer_data", job)

    assert grid.head.read("/home/alice/voms.out") == "bob\n"


def test_that_proxy_is_refused_once_its_certificate_is_revoked(grid):
    def reads_queue():
        return _with_proxy(grid, "condor_q", "-name ce1.pool.test", check=False).returncode == 0

    crl = grid.authority.revoke()
    grid.gateway.write(f"/etc/grid-security/certificates/{crl.name}", crl.read_text())
    assert reads_queue()

    grid.gateway.write(
        f"/etc/grid-security/certificates/{crl.name}", grid.authority.revoke("user").read_text()
    )

    assert not reads_queue() and _submit_with_proxy(grid, check=False).returncode


def test_a_pilot_factorys_job_outlives_a_restart_of_the_gateway_and_comes_back(grid):
    token = grid.tokens.token("pilot", "condor://ce1.pool.test:9619")
    grid.head.write("/home/bob/token", token, mode=0o600, user="bob")
    script = "#!/bin/sh\nuntil test -e /run/released; do sleep 0.2; done\necho $(id -un) $$\n"
    grid.head.write("/home/bob/pilot", script, mode=0o755, user="bob")
    pilot = """
        universe = grid
        grid_resource = condor ce1.pool.test ce1.pool.test:9619
        scitokens_file = token
        executable = pilot
        output = pilot.out
        should_transfer_files = YES
        when_to_transfer_output = ON_EXIT
    """
    job = submit(grid.head, pilot, user="bob")
    process = wait_for(
        lambda: grid.node.run("pgrep -o -u alice -x pilot", check=False).stdout, "the pilot", 300
    )

    grid.gateway.run("systemctl restart condor-ce")
    grid.node.run("touch /run/released")

    assert finished(grid.head, job) == ["0"]
    assert grid.head.read("/home/bob/pilot.out") == f"alice {process}"


def test_a_local_user_of_the_gateway_host_submits_to_the_pool_but_not_to_the_gateway(grid):
    refused = grid.gateway.run(
        "CONDOR_CONFIG=/etc/condor-ce/condor_config condor_submit -",
        input="executable = /bin/true\nqueue\n", user="admin", check=False,
    )  # fmt: skip

    assert refused.returncode and "DENIED" in refused.stderr
    assert output_of(grid.gateway, "id -un", user="admin") == "admin"


def _sent_jobs(grid):
    files = grid.gateway.run("find /root/sent -type f", check=False).stdout.split()
    return [record for record in records(*map(grid.gateway.read, files)) if "LocalJobId" in record]


def _standing(grid):
    told = json.loads(grid.gateway.run(f"{ROOST} status --json").stdout)["accounting"]
    return told[0] if told else {}


def _findings(grid):
    findings = json.loads(grid.gateway.run(f"{ROOST} doctor --json", check=False).stdout)["findings"]
    return {f["id"]: f["message"] for f in findings if f["id"].startswith(("gateway", "accounting"))}


def test_the_timer_hands_each_of_those_jobs_to_apels_sender_once(grid):
    sooner = "/run/systemd/system/roost-apel.timer.d/test.conf"
    grid.gateway.write(sooner, "[Timer]\nOnActiveSec=1\nOnUnitInactiveSec=3\nAccuracySec=1\n")
    grid.gateway.run("systemctl daemon-reload; systemctl restart roost-apel.timer")
    wait_for(lambda: len(_sent_jobs(grid)) >= 3, "three records", every_s=1)
    grid.gateway.run(f"rm {sooner}; systemctl daemon-reload; systemctl start roost-apel.service")
    grid.gateway.run("systemctl start roost-apel.service")

    jobs = _sent_jobs(grid)
    assert sorted((job["LocalUserId"], job["VO"], job["GlobalUserName"]) for job in jobs) == [
        ("alice", "physics", "pilot"),
        ("alice", "physics", "pilot"),
        ("bob", "biology", "/DC=test/CN=Bob"),
    ]
    assert {(job["SubmitHost"], job["ServiceLevel"]) for job in jobs} == {
        ("ce1.pool.test:9619/ce1.pool.test-condor", "{HEPscore23: 18.0}")
    }
    grid.gateway.run("systemctl is-active roost-apel.timer && systemctl is-active fetch-crl.timer")
    assert int(grid.gateway.run("ls /etc/grid-security/certificates/*.0 | wc -l").stdout) > 20


def test_a_lost_ledger_is_rebuilt_and_a_failing_sender_shows_in_status_and_doctor(grid):
    grid.gateway.run("rm -r /var/lib/roost/state/accounting; touch /run/broker-down")

    assert grid.gateway.run("systemctl start roost-apel.service", check=False).returncode

    queued = grid.gateway.run("cat /var/spool/apel/outgoing/*/*").stdout
    assert queued.count("LocalJobId") == sum(map(int, re.findall(r"NumberOfJobs: (\d+)", queued))) == 3
    standing = wait_for(
        lambda: (told := _standing(grid)).get("failure") and told, "the schedd's ad", every_s=3
    )
    assert standing["failure"] == "ssmsend exited with 1: the broker is down"
    assert (standing["gateway"], standing["waiting_jobs"]) == ("ce1.pool.test", 0)
    assert standing["waiting_messages"] == 2 and standing["last_success"]


def test_doctor_names_what_is_wrong_on_the_gateway(grid):
    grid.gateway.write(
        "/etc/condor/config.d/99-site.conf", "QUEUE_SUPER_USER_MAY_IMPERSONATE = alice|carol\n"
    )
    grid.gateway.write("/usr/share/condor-ce/condor_ce_apel.sh", "")
    grid.gateway.run("systemd-run --unit condor-ce-apel --on-active 1d true")

    found = _findings(grid)

    grid.gateway.run("rm -r /etc/condor/config.d/99-site.conf /usr/share/condor-ce")
    assert set(found) == {
        *("gateway-account-missing", "gateway-cannot-impersonate", "gateway-crl-missing"),
        *("accounting-not-sent", "accounting-second-reporter"),
    }
    assert "may not submit as admin, bob," in found["gateway-cannot-impersonate"]


def test_the_bdii_tells_anyone_of_the_site_and_has_a_password_of_its_own(grid):
    def search(base):
        query = f"ldapsearch -x -LLL -H ldap://ce1.pool.test:2170 -b {base}"
        found = grid.gateway.run(query, user="bob", check=False).stdout
        return found if "GLUE2BenchmarkValue" in found and "GLUE2MappingPolicyShare" in found else ""

    # Neither need wait for its next round.
    grid.gateway.run("systemctl start roost-glue2.service; systemctl restart bdii")

    for base in ("GLUE2DomainID=TOWER,o=glue", "GLUE2GroupID=resource,o=glue"):
        ldif = wait_for(lambda: search(base), "the BDII to be filled")  # noqa: B023
        entries = {dn.partition(",")[0]: entry for dn, entry in LDIFParser(io.BytesIO(ldif.encode())).parse()}
        endpoint = entries["GLUE2EndpointID=ce1.pool.test_HTCondorCE"]
        assert endpoint["GLUE2EndpointURL"] == ["condor://ce1.pool.test:9619"]
        assert endpoint["GLUE2EndpointHealthState"] == ["ok"] and "GLUE2BenchmarkValue: 18.0\n" in ldif
    listening = grid.gateway.run("ss -Hltn").stdout
    assert "0.0.0.0:2170 " in listening and ":389 " not in listening
    ours, packaged = (
        set(re.findall(r"(?m)^rootpw\s+(\S+)", grid.gateway.read(f"/etc/bdii/{name}-slapd.conf")))
        for name in ("roost", "bdii")
    )
    assert [len(password) for password in ours] == [48] and ours.isdisjoint(packaged)
    assert grid.gateway.run("stat -c %a /etc/bdii/roost-slapd.conf").stdout == "600\n"


def test_a_check_in_pilot_waits_for_cvmfs_and_is_removed_past_its_wall_time(grid):
    entitled = {"eduperson_entitlement": ["urn:mace:egi.eu:group:ops:role=member#aai.egi.eu"], "azp": "dirac"}
    grid.head.write("/home/bob/token", grid.tokens.sign("4f1d@egi.eu", entitled), mode=0o600, user="bob")
    grid.node.run("rm /cvmfs/grid.example.org/README")
    wait_for(lambda: grid.head.run("condor_status -af RoostCheckPilots").stdout.strip(), "the verdict")

    client = "BEARER_TOKEN_FILE=token _CONDOR_TOOL.SEC_CLIENT_AUTHENTICATION_METHODS=SCITOKENS"
    client += " _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=SCITOKENS"
    submitted = grid.head.run(
        f"env {client} condor_submit -pool ce1.pool.test:9619 -remote ce1.pool.test -terse -",
        input="executable = /bin/sleep\narguments = 600\nMY.BatchRuntime = 1\nqueue\n", user="bob",
    )  # fmt: skip
    waiting = "condor_q -allusers -constraint 'LastRejMatchTime > 0' -af Owner RoostVO NumJobStarts"
    assert wait_for(lambda: grid.gateway.run(waiting).stdout, "no match") == "admin ops 0\n"
    grid.node.write("/cvmfs/grid.example.org/README", "")

    ended = f"condor_history {submitted.stdout.split()[0]} -af RemoveReason"
    assert wait_for(lambda: _ce(grid.gateway, ended), "its end", 120) == "The pilot ran past its wall time.\n"
    anonymous = "env _CONDOR_TOOL.SEC_CLIENT_AUTHENTICATION=NEVER CONDOR_CONFIG=ONLY_ENV"
    listed = grid.node.run(f"{anonymous} condor_status -pool ce1.pool.test:9619 -schedd -af Name", user="bob")
    assert listed.stdout == "ce1.pool.test\n"


def test_up_takes_the_site_over_and_a_month_can_be_shown_from_the_admins_own_machine(grid):
    assert "ce1.pool.test: this gateway's HTCondor, 23.9" in grid.site.up("--allow-undersized").stderr
    job = _sent_jobs(grid)[0]
    month = time.strftime("%Y-%m", time.gmtime(int(job["EndTime"])))

    shown = grid.site.roost("report", "apel", "--kind", "jobs", "--month", month, "--out", "-").stdout

    assert job in records(shown)


def test_down_stops_the_gateway_and_its_bdii_and_keeps_the_ledger(grid):
    grid.site.roost("down", "--yes", "--force")

    wait_for(
        lambda: not grid.gateway.run("pgrep 'condor_|slapd|bdii'", check=False).stdout, "the daemons", 30
    )
    grid.gateway.run("test -s /var/lib/roost/state/accounting/ledger.db")
    grid.gateway.run("! test -e /etc/grid-security/hostkey.pem && ! test -e /var/lib/roost/puppet")
