"""`doctor` on files: configurations, mapfiles, hosts files, certificates, and what an old install leaves."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from roost import poolfile
from roost.condor.bindings import Bindings
from roost.doctor.host import examine, machine, settings
from roost.doctor.source import Source
from roost.providers import kinds
from roost.render import settings as render
from roost.render.knob import config_text
from tests.support.pools import pool_text, roost

TOKENS_ONLY = "SEC_DEFAULT_AUTHENTICATION = REQUIRED\nSEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS"
FAULTS = [
    ("NEGOTIATOR_INTERVL = 5", "misspelt-setting", "NEGOTIATOR_INTERVAL"),
    ("schedd.max_job_running=5", "misspelt-setting", "MAX_JOBS_RUNNING"),
    ("ALLOW_DEAMON = condor@x", "misspelt-setting", "ALLOW_DAEMON"),
    ("START = (KeyboardIdle >", "broken-expression", "refuses every job"),
    ('rank = Owner = "ada"', "broken-expression", "compare with =="),
    ("START = $(Idel_Machine) && true\nIdle_Machine = LoadAvg < 0.3", "broken-expression", "$(IDLE_MACHINE)"),
    ("Room = B 12\nSTARTD_ATTRS = Room", "broken-expression", "quote text"),
    ("Site = cern\nSTARTD_ATTRS = $(STARTD_ATTRS) Site", "bare-word", 'Site = "cern"'),
    ("NUM_CPUS = 4 # four", "comment-in-value", "`# four` is part of the value"),
    ("CONDOR_HOST = cm.example.org\t#the manager", "comment-in-value", "part of the value"),
    ("NUM_CPUS = four", "bad-value", "a number"),
    ("MEMORY = 4GB", "bad-value", "MiB"),
    ("NEGOTIATOR_INTERVAL = 5 minutes", "bad-value", "a number"),
    ("USE_SHARED_PORT = on", "bad-value", "true or false"),
    ("DAEMON_LIST = MASTER, SCHED", "bad-value", "SCHEDD"),
    ("ALLOW_DAEMON = *", "open-to-anyone", "may join"),
    ("allow_administrator = root@x, */*", "open-to-anyone", "stop daemons"),
    ("ALLOW_ADVERTISE_STARTD = $(ALL)\nALL = *@*", "open-to-anyone", "may join"),
    ("ALLOW_WRITE = *", "open-to-anyone", "submit jobs"),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS = FS, CLAIMTOBE", "open-to-anyone", "CLAIMTOBE"),
    (f"ALLOW_DAEMON = *\n{TOKENS_ONLY}", "open-to-all-users", "any user of the pool may join"),
    (f"ALLOW_DAEMON = *\n{TOKENS_ONLY}, SSL", "open-to-anyone", "may join"),
    ("SLOT_TYPE_1 = cpus=16 disk=50%, memory=100%", "slot-type-comma", "cpus=16, disk=50%, memory=100%"),
    ("slot_type_2 = cpus = 2; ram = 25%", "slot-type-comma", "cpus = 2, ram = 25%"),
    ("ALLOW_WRITE = 10.196.*", "host-based-security", "not enough"),
    ("HOSTALLOW_WRITE = *.example.org", "removed-setting", "ALLOW_"),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS = GSI, FS", "removed-setting", "GSI has been removed"),
    (
        "NEGOTIATOR_PRE_JOB_RANK = ($(NEGOTIATOR_PRE_JOB_RANK)) * (SlotID / TotalSlots)",
        "slot-id-rank",
        "spread",
    ),
    ("NEGOTIATOR_POST_JOB_RANK = KFlops - SlotId", "slot-id-rank", "partitionable"),
    ("DETECTED_MEMORY = 4096\nDAEMON_LIST = MASTER SCHEDD", "submit-host-memory", "4 GiB"),
    ("Site = \u201ccern\u201d", "typographic-character", "U+201C"),
    ("just some words", "config-syntax", "NAME = value"),
    ("use role : nope", "config-syntax", "nope"),
    ("if true\nA = 1", "config-syntax", "endif"),
    ("A = $(B)\nB = $(A)", "macro-loop", "A -> B -> A"),
    ("STRAT = True", "misspelt-setting", "START?"),
    ("SHEDD.MAX_JOBS_RUNNING = 5", "misspelt-setting", "SCHEDD.MAX_JOBS_RUNNING"),
    ("SLOT_TYPE_1_PARTITIONALBE = true", "misspelt-setting", "PARTITIONABLE"),
    ("CONDOR_HOST = $(FULL_HOSTNME)", "misspelt-macro", "$(FULL_HOSTNAME)"),
    ("START = Owner == alice", "bare-word", "double quotes"),
    ("START = yes", "bare-word", "True or False"),
    ('START = "True"', "bad-value", "Remove the quotes"),
    ("SLOT_TYPE_1_START = (KeyboardIdle >", "broken-expression", "Balance"),
    ("MAX_JOBS_RUNNING = (5", "bad-value", "a number"),
    ("TRUST_UID_DOMAIN = Ture", "bad-value", "true or false"),
    ('UID_DOMAIN = "example.org"', "bad-value", "no quotes"),
    ("SEC_DEFAULT_AUTHENTICATION = always", "bad-value", "REQUIRED"),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKN", "bad-value", "IDTOKENS"),
    ("ALLOW_DAEMON = unauthenticated@unmapped", "open-to-anyone", "may join"),
    ("ALLOW_ADVERTISE_MASTER = ::/0", "open-to-anyone", "pose as"),
]
CORRECT = """\
use role : Execute
use policy : Desktop
CONDOR_HOST = cm.example.org
NETWORK_INTERFACE = 192.0.2.7
Idle = KeyboardIdle > 15 * $(MINUTE)
START = $(Idle) && \\
  # owners come first \\
  regexp("^lab\\d+#", Machine)
NUM_CPUS = $(DETECTED_CPUS) - 1
MEMORY = 0.9 * $(DETECTED_MEMORY)
MAX_SCHEDD_LOG = 100 Mb
TRUST_UID_DOMAIN = True
HasMatlab = true
Cores = TotalCpus
STARTD_ATTRS = $(STARTD_ATTRS), HasMatlab, Cores
SLOT_TYPE_2 = cpus=1
GROUP_QUOTA_physics = 10
SCHEDD_HOST = ap.example.org
MASTER_LOCK = /run/condor/master
COLLECTOR_NAME = Pool #1
GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE = 200, ce.example.org, 50
ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = none
ALLOW_READ = *
ALLOW_WRITE = *.example.org
ALLOW_DAEMON = condor@example.org
NEGOTIATOR_PRE_JOB_RANK = real(Cpus) / TotalSlotCpus
JOB_TRANSFORM_Tag @=end
  SET Tag "x"
@end
"""


@pytest.fixture(scope="module")
def config(checker):
    with Bindings(checker.client) as bindings:

        def run(text):
            given, trouble = settings.of_files([Source("50.conf", text)], checker.client, bindings)
            return [*trouble, *examine.judge_settings(given)]

        yield run


@pytest.mark.parametrize(("lines", "rule", "words"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_faulty_setting_is_named_on_its_line(config, lines, rule, words):
    findings = config(f"# Local settings\n{lines}\n")
    assert [(finding.id, finding.line) for finding in findings] == [(rule, 2)]
    assert words in f"{findings[0].message} {findings[0].fix}"


@pytest.mark.parametrize(
    "text",
    [
        CORRECT,
        f"ALLOW_WRITE = *\n{TOKENS_ONLY}",
        "SCHEDD.ALLOW_WRITE = */*\nSCHEDD.SEC_DEFAULT_AUTHENTICATION = True",
        "GSI_DAEMON_DIRECTORY = /etc/grid\nAUTH_SSL_SERVER_CADIR = $(gsi_daemon_directory)/certificates",
        "SLOT_TYPE_1 @=end\ncpus = 2\nmemory = 50%\n@end\nEXECUTE = /on/another/machine",
    ],
    ids=lambda text: text[:12],
)
def test_a_correct_configuration_is_clean(config, text):
    assert config(text) == []


@pytest.mark.parametrize(
    "example", sorted((Path(poolfile.__file__).parent / "examples").glob("*.toml")), ids=lambda p: p.stem
)
def test_what_roost_renders_is_clean(config, example):
    pool = kinds.load(example)
    for group in pool.groups:
        assert config(config_text(render.settings(pool, group, render.Wiring("0" * 8, ("cm:9618",))))) == []


def test_how_a_configuration_was_saved_changes_nothing(config):
    text = "NEGOTIATOR_INTERVL = 5\nnot a setting\nSTART = (KeyboardIdle >\nALLOW_DAEMON = *\n"
    clean = config(text)
    assert sorted(finding.line for finding in clean) == [1, 2, 3, 4]
    assert config(text.replace(" = ", "\t=\t").replace("\n", " \r\n").rstrip()) == clean


def test_nothing_that_another_machines_file_names_is_run(config, tmp_path):
    touch = f"/usr/bin/touch {tmp_path}/ran"
    findings = config(
        f"include command : {touch}\nLOCAL_CONFIG_FILE = {touch} |\nTOOL.LOCAL_CONFIG_FILE = {touch} |\n"
    )
    assert [finding.id for finding in findings] == ["command-not-run"]
    assert not (tmp_path / "ran").exists()


def test_another_machines_mapfile_is_not_looked_for_on_this_one(config, tmp_path):
    (tmp_path / "map").write_text("GSI (.*) anonymous\n")
    assert config(f"CERTIFICATE_MAPFILE = {tmp_path}/map\n") == []


def test_a_mapfile_that_mostly_includes_others_is_still_a_mapfile(checker, tmp_path):
    (tmp_path / "map").write_text("@include /etc/condor-ce/mapfiles.d/\nGSI (.*) anonymous\n")
    findings = examine.config_files([tmp_path / "map"], checker.client)
    assert [(finding.id, finding.line) for finding in findings] == [("removed-setting", 2)]


@pytest.mark.parametrize(
    ("text", "rule", "fix"),
    [
        (
            "127.0.0.1 localhost node1",
            "hostname-on-loopback",
            "`127.0.0.1 localhost`, and add `ADDRESS node1`",
        ),
        (
            "127.0.0.1\tLOCALHOST.localdomain localhost n1 n1.x.org # me\r\n",
            "hostname-on-loopback",
            "n1.x.org n1`",
        ),
        ("::1 localhost ip6-loopback node1", "hostname-on-loopback", "`::1 localhost ip6-loopback`"),
        ("10.0.0.5 node1 node1.x.org", "short-name-first", "`10.0.0.5 node1.x.org node1`"),
    ],
)
def test_a_hosts_file_that_misnames_the_node(tmp_path, text, rule, fix):
    (tmp_path / "hosts").write_text(f"# Names\n{text}")
    (finding,) = examine.hosts_file(tmp_path / "hosts")
    assert (finding.id, finding.line) == (rule, 2)
    assert fix in finding.fix


def test_a_correct_hosts_file_is_clean(tmp_path):
    (tmp_path / "hosts").write_text(
        "127.0.0.1 localhost localhost.localdomain localhost4 localhost4.localdomain4 # node1\n"
        "::1 localhost ip6-localhost ip6-loopback\nff02::1 ip6-allnodes\n\n127.0.1.1 node1.x.org node1\n"
    )
    assert examine.hosts_file(tmp_path / "hosts") == []


def test_the_command_takes_files_from_another_machine(tmp_path):
    (tmp_path / "a.conf").write_text(
        "\ufeffNUM_CPUS = 4 # four\n# roost: ignore open-to-anyone\nALLOW_DAEMON = *\n"
    )
    (tmp_path / "mapfile").write_text(
        '# Users\nGSI "/DC=org/CN=Ada" ada\nGSI (.*) GSS_ASSIST_GRIDMAP\nFS (.*) \\1\n'
    )
    (tmp_path / "hosts").write_text("127.0.0.1 localhost node1\n")
    files = ["--config", "a.conf", "--config", "mapfile", "--config", "gone", "--hosts-file", "hosts"]
    done = roost("doctor", *files, "--json", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert [(f["file"], f["line"], f["id"]) for f in json.loads(done.stdout)["findings"]] == [
        ("a.conf", 1, "byte-order-mark"),
        ("a.conf", 1, "comment-in-value"),
        ("gone", None, "file-unreadable"),
        ("mapfile", 2, "removed-setting"),
        ("hosts", 1, "hostname-on-loopback"),
    ]
    typo = roost(
        "doctor", "--hosts-file", "hosts", "--ignore", "hostname-on-lopback", cwd=tmp_path, check=False
    )
    assert (typo.returncode, "`hostname-on-loopback`" in typo.stderr) == (2, True)


def test_a_pool_files_knobs_are_checked_before_it_is_up(tmp_path):
    text = pool_text(more='knobs = { START = "(KeyboardIdle >" }\n[htcondor.knobs]\nNEGOTIATOR_INTERVL = "5"')
    (tmp_path / "pool.toml").write_text(text)
    findings = json.loads(roost("doctor", "--json", cwd=tmp_path, check=False).stdout)["findings"]
    lines = {f["id"]: text.split("\n")[f["line"] - 1] if f["line"] else None for f in findings}
    assert lines == {
        "misspelt-setting": 'NEGOTIATOR_INTERVL = "5"',
        "broken-expression": 'knobs = { START = "(KeyboardIdle >" }',
        "pool-down": None,
    }
    assert not (tmp_path / ".roost").exists()


def findings_under(root):
    return list(machine.judge(machine.gather(settings.Settings(), root)))


def place(root, name, content=b""):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content)


def test_what_an_old_install_left_behind(tmp_path):
    assert findings_under(tmp_path) == []
    place(tmp_path, "etc/condor/condor_config")
    place(tmp_path, "etc/systemd/system/condor.service")
    place(tmp_path, "etc/passwd", b"root:x:0:0::/root:/bin/sh\ncondor:x:64:64::/var/lib/condor:/bin/false\n")
    (finding,) = findings_under(tmp_path)
    assert "the account condor" in finding.message
    assert finding.fix.splitlines()[1:] == [
        "systemctl disable --now condor",
        f"rm -r {tmp_path}/etc/condor {tmp_path}/etc/systemd/system/condor.service",
        "systemctl daemon-reload",
        "userdel condor",
    ]
    place(tmp_path, "usr/sbin/condor_master")
    assert findings_under(tmp_path) == []


@pytest.mark.parametrize(
    ("days_left", "rules"),
    [(-1, ["certificate-expired", "crl-expired"]), (10, ["certificate-expiring"]), (100, [])],
)
def test_a_host_certificate_and_a_revocation_list(tmp_path, days_left, rules):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=node1")
    start, end = (datetime.now(UTC) + timedelta(days=days) for days in (-30, days_left))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).sign(
        key, hashes.SHA256()
    )
    crl = x509.CertificateRevocationListBuilder(name, start, end).sign(key, hashes.SHA256())
    place(tmp_path, "etc/grid-security/hostcert.pem", certificate.public_bytes(Encoding.PEM))
    place(tmp_path, "etc/grid-security/certificates/0a1b2c3d.r0", crl.public_bytes(Encoding.PEM))
    assert [finding.id for finding in findings_under(tmp_path)] == rules


def test_execute_below_a_private_directory_is_closed_to_other_users(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "execute").mkdir()
    assert tmp_path.is_relative_to(machine.barrier(tmp_path / "execute", personal=False) or "nowhere")
    assert machine.barrier(tmp_path / "execute", personal=True) == ""
