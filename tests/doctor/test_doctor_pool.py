"""`doctor` against real daemons: tokens, reachability, and agreement between machines."""

import json
import socket
import time
from dataclasses import asdict, replace
from datetime import timedelta

import pytest

from roost.condor.inquiry import PlainAd
from roost.condor.survey import Survey
from roost.doctor.host import examine
from roost.doctor.host import pool as pool_checks
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.state import StateDir, write_file
from roost.state.tokens import Issuer
from tests.support.pools import HEAD, roost
from tests.support.waiting import wait_until

DOMAIN = "test.roost.internal"
WORKER = worker_identity("nodes", DOMAIN)


def group(name, knobs=""):
    return f"""
[groups.{name}]
roles = ["execute"]
provider = "here"
size = {{ min = 1, max = 1 }}
machines = [{{ type = "small", cpus = 4, memory = "4GiB" }}]
knobs = {{ {knobs} }}
"""


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.up(HEAD + group("nodes"))
    wait_until(lambda: pool.ads("condor_status"), "the node")
    return pool


@pytest.fixture
def worker(pool, tmp_path):
    """Runs `doctor` as on another execute host: with the node's settings, its own tokens, and no key."""

    def run(token=None, mode=0o600, more=""):
        (tmp_path / "tokens").mkdir(exist_ok=True)
        if token:
            write_file(tmp_path / "tokens/node", token + "\n", mode)
        directories = "".join(f"SEC_TOKEN_{kind}DIRECTORY = {tmp_path}/tokens\n" for kind in ("", "SYSTEM_"))
        (tmp_path / "config").write_text(pool.elastic_nodes()[0].config.read_text() + directories + more)
        client = replace(pool.context.client, config=tmp_path / "config")
        return [asdict(f) for f in examine.host(client, client.config, {}, whole_machine=False).findings]

    return run


def test_a_sound_pool_is_clean_and_is_left_as_it_is(pool):
    before = {
        path: path.read_bytes()
        for path in (pool.state.client_config, *pool.state.secrets.glob("*"))
        if path.is_file()
    }
    assert pool.json("doctor")["findings"] == []
    assert {path: path.read_bytes() for path in before} == before


def stranger(tmp_path, domain):
    state = StateDir(tmp_path / "other")
    state.create()
    Issuer(state, domain).create_key()
    return Issuer(state, domain)


TOKENS = {
    "sound": (lambda ours, tmp: ours.issue(WORKER, WORKER_RIGHTS), None),
    "missing": (lambda ours, tmp: None, "token-missing"),
    "cut short": (lambda ours, tmp: ours.issue(WORKER)[:30], "token-unreadable"),
    "expired": (
        lambda ours, tmp: ours.issue(WORKER, WORKER_RIGHTS, timedelta(seconds=-100)),
        "token-expired",
    ),
    "expiring": (lambda ours, tmp: ours.issue(WORKER, WORKER_RIGHTS, timedelta(days=2)), "token-expiring"),
    "another key": (lambda ours, tmp: stranger(tmp, DOMAIN).issue(WORKER), "token-wrong-key"),
    "another domain": (lambda ours, tmp: Issuer(ours.state, "other.org").issue(WORKER), "token-wrong-domain"),
    "limited": (lambda ours, tmp: ours.issue(WORKER, ["READ"]), "token-lacks-right"),
    "a user's": (lambda ours, tmp: ours.issue(f"ada@{DOMAIN}"), "token-lacks-right"),
}


@pytest.mark.parametrize("name", TOKENS)
def test_each_fault_of_a_token_is_told_apart(pool, worker, tmp_path, name):
    make, rule = TOKENS[name]
    token = make(Issuer(pool.state, DOMAIN), tmp_path)
    findings = worker(token)
    assert [finding["id"] for finding in findings] == ([rule] if rule else [])
    assert not token or token not in json.dumps(findings)


def test_a_token_that_others_can_read(pool, worker):
    (finding,) = worker(Issuer(pool.state, DOMAIN).issue(WORKER), mode=0o644)
    assert (finding["id"], "0644" in finding["message"]) == ("token-unreadable", True)


def test_a_collector_port_that_nothing_listens_on(pool, worker):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        (finding,) = worker(Issuer(pool.state, DOMAIN).issue(WORKER), more=f"COLLECTOR_HOST = {address}\n")
    assert finding["id"] == "collector-unreachable"
    assert f"{address} is unreachable: Connection refused" in finding["message"]


def test_a_configuration_that_htcondor_cannot_read(pool, worker, tmp_path):
    (finding,) = worker(more="two words\n")
    lines = (tmp_path / "config").read_text().count("\n")
    assert (finding["id"], finding["line"]) == ("config-syntax", lines)


def test_machines_that_disagree(pools):
    head = (
        HEAD + 'knobs = { DETECTED_MEMORY = "4096", MAX_JOBS_RUNNING = "4096", UID_DOMAIN = "users.test" }\n'
    )
    wary = 'UID_DOMAIN = "users.test", TRUST_LOCAL_UID_DOMAIN = "false"'
    trusting = f'{wary}, TRUST_UID_DOMAIN = "true"'
    broken = 'NUM_CPUS = "Cores + 1", SLOT_TYPE_1 = "100% # all"'
    pool = pools.up(
        head + group("apart") + group("wary", wary) + group("trusting", trusting) + group("broken", broken)
    )
    wait_until(lambda: len(pool.ads("condor_status")) == 3, "the nodes")
    own = {"CONDOR_CONFIG": str(pool.state.client_config)}
    done = roost("doctor", "--json", cwd=pool.directory.parent, env=own, check=False)
    findings = json.loads(done.stdout)["findings"]
    described = pool.json("doctor", check=False)["findings"]
    differs, distrusted = (finding["message"] for finding in described if finding["id"] == "uid-domain")
    assert differs in [finding["message"] for finding in findings]
    assert "run as nobody on apart-" in differs
    assert "run as nobody on wary-" in distrusted
    assert "trusting-" not in differs + distrusted
    (memory,) = (finding["message"] for finding in findings if finding["id"] == "submit-host-memory")
    assert "4 GiB of memory" in memory

    def diagnosis():
        names = [node.id for node in pool.elastic_nodes() if node.id.startswith("broken")]
        found = pool.json("why", *names, check=False)["findings"] if names else []
        return {"node-not-joined", "comment-in-value"} <= {finding["id"] for finding in found}

    wait_until(diagnosis, "`why` to blame the comment", interval=2)


def ad(machine, **values):
    return PlainAd(
        {"machine": machine, "name": f"slot1@{machine}", "myaddress": "<10.0.0.5:9618>", "start": True}
        | values
    )


@pytest.mark.parametrize(
    ("survey", "rule", "words"),
    [
        (
            Survey(masters=(ad("n1", mycurrenttime=1000, lastheardfrom=1400),)),
            "clocks-differ",
            "6m 40s behind",
        ),
        (Survey(our_clock_ahead_s=3600), "clocks-differ", "This host has a clock that is 1h ahead"),
        (Survey(startds=(ad("localhost"),)), "node-named-localhost", "10.0.0.5 calls itself slot1@localhost"),
        (Survey(startds=(ad("n1", start=False),)), "start-never-true", "n1"),
        (
            Survey(
                masters=(
                    ad("n1", condorversion="$CondorVersion: 8.8.1"),
                    ad("cm", condorversion="$CondorVersion: 25.0.1"),
                )
            ),
            "versions-differ",
            "n1 run HTCondor 8",
        ),
        (
            Survey(
                startds=(ad("n1", condorversion="$CondorVersion: 25.14.1"),),
                negotiators=(ad("cm", condorversion="$CondorVersion: 23.9.6"),),
            ),
            "manager-older",
            "n1 run HTCondor 25, and the negotiator 23",
        ),
    ],
)
def test_what_the_ads_give_away(survey, rule, words):
    (finding,) = (finding for finding in pool_checks.judge(survey, None) if finding.id != "no-schedd")
    assert (finding.id, words in finding.message) == (rule, True)


def test_a_node_whose_clock_is_wrong(pool):
    """The collector stamps an ad with its own time, and keeps the time that the ad states."""
    stated = int(time.time()) - 7200
    text = f'MyType = "DaemonMaster"\nName = "late"\nMachine = "late"\nMyCurrentTime = {stated}\n'
    text += 'MyAddress = "<127.0.0.1:9>"\n'
    (pool.directory / "ad").write_text(text)
    head = replace(pool.context.client, config=pool.state.nodes / "head-1/condor_config")
    head.output("condor_advertise", "UPDATE_MASTER_AD", str(pool.directory / "ad"))
    wait_until(lambda: pool.ads("condor_status", "-master", "-constraint", 'Name == "late"'), "the ad")
    (finding,) = pool.json("doctor")["findings"]
    assert (finding["id"], "late has a clock that is 2h" in finding["message"]) == ("clocks-differ", True)
