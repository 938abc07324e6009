"""A pool that roost did not deploy: plain HTCondor, configured by hand, with its own key and tokens."""

import json
import os
import random
import time

import jwt
import pytest

from roost import engine
from roost.condor.client import Client
from roost.engine import account, master, ports
from tests.support.builders import held_open
from tests.support.waiting import wait_until

CONFIG = """
RELEASE_DIR = {engine.prefix}
LIBEXEC = {engine.libexec}
LOCAL_DIR = {home}
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/run
LOCAL_CONFIG_DIR =
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
COLLECTOR_HOST = 127.0.0.1:{port}
SHARED_PORT_PORT = {port}
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = False
NETWORK_HOSTNAME = cm.old.test
UID_DOMAIN = old.test
TRUST_DOMAIN = old.test
use security:strong
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_USE_FAMILY_SESSION = False
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/keys
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/keys/POOL
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_KNOWN_HOSTS = $(LOCAL_DIR)/known_hosts
ALLOW_READ = *@old.test
ALLOW_WRITE = *@old.test
ALLOW_DAEMON = condor@old.test, {user}@old.test
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON), scaler@old.test
ALLOW_ADVERTISE_STARTD = worker@old.test
ALLOW_ADVERTISE_MASTER = $(ALLOW_DAEMON), worker@old.test
ENABLE_KERNEL_TUNING = False
MAIL = /bin/true
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 5
# Or the schedd and the negotiator may call each other at once, and both hang for half a minute.
SCHEDD_SEND_RESCHEDULE = False
"""
POOL = """
schema = 1
name = "burst"
tick = "1s"
users.domain = "old.test"
providers.here.type = "local"

[htcondor]
collectors = ["127.0.0.1:{port}"]
token_file = "admin.token"
worker_token_file = "worker.token"

[groups.extra]
roles = ["execute"]
provider = "here"
size = {{ max = 1 }}
idle_timeout = "1s"
machines = [{{ type = "small", cpus = 2, memory = "2GiB" }}]
"""


class OldPool(master.Master):
    @property
    def client(self):
        return Client(self.config, engine.ensure(), account.wrapper())

    @property
    def port(self):
        return int(self.client.output("condor_config_val", "SHARED_PORT_PORT"))

    def token(self, user, *rights):
        limits = [word for right in rights for word in ("-authz", right)]
        return self.client.output("condor_token_create", "-identity", f"{user}@old.test", *limits)

    def fingerprint(self):
        """Changes if its files are edited, or a daemon is restarted or told to read them again."""
        files = [self.config, *self.home.glob("keys/*"), *self.home.glob("tokens/*")]
        ours = 'RoostPool is undefined && member(MyType, {"DaemonMaster", "Negotiator", "Scheduler"})'
        times = ("MyType", "DaemonStartTime", "DaemonLastReconfigTime")
        daemons = self.client.run("condor_status", "-any", "-constraint", ours, "-af", *times).stdout
        return {file: file.read_bytes() for file in files}, sorted(daemons.splitlines())


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    pool = OldPool(tmp_path_factory.mktemp("old"))
    port = next(filter(ports.is_free, random.SystemRandom().sample(range(20_000, 32_000), 100)))
    pool.config.write_text(
        CONFIG.format(engine=engine.ensure(), home=pool.home, port=port, user=account.name())
    )
    private(pool.home / "keys/POOL", os.urandom(24).hex())
    private(pool.home / "tokens/own", pool.token(account.name()))
    pool.start(engine.ensure())
    try:
        wait_until(lambda: len(pool.fingerprint()[1]) == 3, "the old pool's master, negotiator and schedd")
        yield pool
    finally:
        master.stop([pool])


def private(path, text):
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_text(text)
    path.chmod(0o600)


@pytest.fixture
def pool(pools, old):
    pool = pools.write(POOL.format(port=old.port))
    # As they come from a mail: readable by all, with a byte-order mark and Windows line ends.
    (pool.directory / "admin.token").write_text(old.token("scaler"), encoding="utf-8-sig", newline="\r\n")
    worker = old.token("worker", "ADVERTISE_STARTD", "ADVERTISE_MASTER", "READ")
    (pool.directory / "worker.token").write_text(f"# from the admin\n\n{worker}", newline="\r\n")
    return pool


@pytest.mark.scenarios
def test_it_is_read_and_then_grown_and_shrunk_with_its_own_host_unchanged(pool, old):
    before = old.fingerprint()
    done, log = pool.directory / "done", pool.directory / "jobs.log"
    submitted = old.client.run("condor_submit", stdin=held_open(done, 2), cwd=pool.directory)
    assert submitted.returncode == 0, submitted.stderr

    assert pool.json("status")["jobs"]["idle"] == 2
    wait_until(
        lambda: [launch["count"] for launch in pool.json("plan")["launch"]] == [1], "a plan", interval=1
    )
    assert "findings" in json.loads(pool.roost("doctor", "--json", check=False).stdout)
    assert not pool.state.root.exists()

    pool.roost("up")
    wait_until(lambda: log.read_text().count("Job executing") == 2, "both jobs to run on a new node")
    assert "2 jobs still running" in pool.roost("down", check=False).stderr
    done.touch()
    wait_until(lambda: not pool.elastic_nodes(), "the node to be removed")
    pool.roost("down")

    assert log.read_text().count("Normal termination") == 2
    assert old.fingerprint() == before


def test_down_stops_local_nodes_beside_a_group_of_hosts(pool):
    pool.file.write_text(pool.file.read_text().replace("{ max = 1 }", "{ min = 1, max = 1 }"))
    pool.roost("up")
    wait_until(lambda: any(node.process() for node in pool.elastic_nodes()), "a local node")
    pool.file.write_text(pool.file.read_text() + '[groups.lab]\nroles = ["execute"]\nhosts = []\n')

    pool.roost("down", "--yes")

    assert (pool.processes(), pool.elastic_nodes()) == ([], [])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read"),
        ("", "does not hold exactly one IDTOKEN"),
        ("a-secret-that-is-no-token", "does not hold exactly one IDTOKEN"),
        (jwt.encode({"exp": time.time() - 60}, "k" * 32), "has expired"),
    ],
    ids=["missing", "empty", "garbled", "expired"],
)
def test_a_bad_token_file_is_named(pool, content, complaint):
    file = pool.directory / "worker.token"
    file.unlink() if content is None else file.write_text(content)

    done = pool.roost("up", check=False)

    assert done.returncode == 2
    assert "htcondor.worker_token_file" in done.stderr
    assert complaint in done.stderr
    assert "a-secret" not in done.stderr


def test_a_token_of_another_pool_is_refused_before_anything_starts(pool):
    (pool.directory / "admin.token").write_text(jwt.encode({"iss": "other", "sub": "me"}, "k" * 32))

    done = pool.roost("up", check=False)

    assert done.returncode == 1
    assert "cannot read the pool at 127.0.0.1" in done.stderr
