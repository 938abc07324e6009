"""Cloud workers of a pool on site: a baked image, CCB, a renewed token, and the node's own end.

Only the last test has a controller. The others launch nodes through the provider, and nobody deletes them.
"""

import pytest

from roost.providers import kinds
from roost.providers.gce.secrets import WorkerTokens, token_id
from roost.state import StateDir
from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.providers.gce.deploy.hosted import HostedPool
from tests.standin.families.buckets import Buckets
from tests.standin.families.iam import Iam
from tests.standin.families.instances import Instances
from tests.standin.families.secrets import Secrets
from tests.standin.guests import Guests

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1200)]

GROUPS = """
[groups.head]
roles = ["manager", "submit"]
hosts = ["cm.pool.test"]

[groups.workers]
roles = ["execute"]
provider = "google"
size = { max = 5 }
idle_timeout = "5s"
machines = [{ type = "n2-standard-2", price = 0.03 }]
gce = { zones = ["us-east1-b"], setup = "setup.sh", buckets = { data = "write" } }
"""
# It reboots once, as a driver's installer does. Afterwards a node that tried to install anything would fail.
SETUP = (
    "[ -e /opt/software ] || { echo -n baked > /opt/software; reboot; exit; }\r\n"
    "echo ' in' >> /opt/software\r\nrm /etc/apt/sources.list\r\n"
)
JOB = "#!/bin/sh\nuntil [ -e /run/finish ]; do sleep 0.5; done\ncat /opt/software\ntr a-z A-Z <given >made\n"
SUBMIT = """
executable = job.sh
output = out
log = log
transfer_input_files = gs://data/in/given
transfer_output_remaps = "made = gs://data/out/made"
queue
"""
SITE_FIREWALL = """
table inet site {
    chain inward {
        type filter hook input priority filter; policy drop;
        iif lo accept
        ct state established,related accept
        tcp dport { 22, 9618 } accept
    }
}
"""
TOKEN_FILE = "/etc/condor/tokens.d/roost"


class Hybrid(HostedPool):
    def __init__(self, guests, head, directory):
        super().__init__(guests, directory, "hybrid", GROUPS)
        self.head = head
        (directory / "setup.sh").write_text(SETUP)
        self.pool, self.state = kinds.load(directory / "pool.toml"), StateDir(directory / ".roost")

    def provider(self, machine="n2-standard-2"):
        file = self.directory / "variant.toml"
        file.write_text((self.directory / "pool.toml").read_text().replace("n2-standard-2", machine))
        return kinds.drivers(kinds.load(file), self.state)["gce"].provider("google")

    def last_lines(self, name):
        return next(each.boot_failure for each in self.provider().instances() if each.id == name)

    def launch(self, name, **machine):
        provider = self.provider(**machine)
        provider.launch(provider.offerings()[0], [name])

        def made():
            provider.maintain()
            provider.instances()
            return self.cloud[Instances].vms.get(self.cloud[Instances].path("us-east1-b", name))

        return wait_for(made, f"{name} to be made")

    def joined(self, name):
        vm = self.launch(name)
        wait_for(lambda: "member: " in self.guests.console(vm), f"{name} to join", timeout_s=180)
        return vm, self.guests.host(vm)


@pytest.fixture(scope="module")
def hybrid(module_network, tmp_path_factory):
    images.stock_wheels()
    head = module_network.add("cm")
    with Guests(module_network, image="bare") as guests:
        hybrid = Hybrid(guests, head, tmp_path_factory.mktemp("hybrid"))
        hybrid.cloud[Buckets].items["data"] = {"in/given": b"stressed\n"}
        hybrid.roost("up", "--yes", "--no-controller")
        hybrid.roost("image", "build", "workers", "--yes")
        yield hybrid
        print(*(f"{name}:\n{text}" for name, text in guests.consoles.items()), sep="\n")
        hybrid.roost("down", "--yes", "--force")
        assert guests.cloud.leftovers() == []


def test_a_node_renews_its_token_outlives_a_restart_and_ends_when_nobody_wants_it(hybrid):
    vm, node = hybrid.joined("workers-idle")
    [secret] = hybrid.cloud[Secrets].items.values()
    old = node.read(TOKEN_FILE)
    assert node.run(
        "systemctl is-active roost-renew.timer roost-give-up.timer", check=False
    ).stdout.split() == [
        "active",
        "inactive",
    ]

    due = [token_id(old.strip())]
    WorkerTokens(hybrid.cloud.api(), hybrid.pool, "google", hybrid.state).publish("workers", due)
    node.run("systemctl start roost-renew.service")
    assert old != node.read(TOKEN_FILE) == secret.versions[-1].decode()
    assert node.run(f"stat -c %a {TOKEN_FILE}").stdout == "600\n"

    # A firewall service flushes every rule as it starts.
    node.run("systemctl restart nftables")
    url = f"http://{hybrid.guests.metadata.address}/computeMetadata/v1/instance/name"
    ask = f"curl -fsS -H 'Metadata-Flavor: Google' {url}"
    wait_for(lambda: node.run(ask, user="alice", check=False).returncode == 7, "the guard")
    assert node.run(ask).stdout == "workers-idle"

    node.run("systemctl restart condor")
    wait_for(
        lambda: node.run("condor_status -af RoostNodeId", check=False).stdout.count("workers-idle"), "its ad"
    )
    assert vm.status == "RUNNING"

    node.write("/etc/condor/config.d/99-roost-test.conf", "STARTD_NOCLAIM_SHUTDOWN = 1\n")
    node.run("systemctl reload condor")
    wait_for(lambda: vm.status == "TERMINATED", "the VM to power off", timeout_s=300)


def test_a_node_that_may_not_read_its_token_says_so_and_joins_once_it_may(hybrid):
    policies = hybrid.cloud[Iam].policies
    [path] = [path for path in policies if "/secrets/" in path]
    granted = policies.pop(path)
    vm, unlucky = hybrid.launch("workers-early"), hybrid.launch("workers-unlucky")
    try:
        wait_for(lambda: "secretmanager.versions.access" in hybrid.guests.console(vm), "the complaint")
        wait_for(lambda: "Secret Manager" in hybrid.guests.console(unlucky), "the other node to start")
        # What the timer will do, without waiting minutes for it.
        other = hybrid.guests.host(unlucky)
        assert other.run("systemctl is-active roost-give-up.timer").stdout == "active\n"
        other.run("systemctl start --no-block roost-give-up.service", check=False)
        wait_for(lambda: unlucky.status == "TERMINATED", "the other node to power off")
        said = hybrid.last_lines(unlucky.name)
        assert "secretmanager.versions.access" in said and said.endswith("it had not joined in time")
    finally:
        policies[path] = granted

    wait_for(lambda: "member: " in hybrid.guests.console(vm), "the node to join", timeout_s=180)
    assert "eyJ" not in hybrid.guests.console(vm) + hybrid.guests.host(vm).run("journalctl -q").stdout


def test_a_gpu_node_with_no_driver_says_so_and_powers_off_at_once(hybrid):
    vm = hybrid.launch("workers-gpu", machine="g2-standard-4")
    wait_for(lambda: vm.status == "TERMINATED", "the VM to power off")
    assert "no working GPU driver" in hybrid.last_lines(vm.name)


def test_a_set_up_script_that_fails_is_quoted_and_leaves_nothing(hybrid):
    before = hybrid.cloud.leftovers()
    hybrid.guests.image = "condor"
    (hybrid.directory / "setup.sh").write_text("echo 'no licence for this'\nfalse\necho unreachable\n")

    done = hybrid.roost("image", "build", "workers", "--yes", check=False)

    assert done.returncode == 1
    assert "failed while running the set-up script" in done.stderr
    assert "no licence for this" in done.stderr and "unreachable" not in done.stderr
    assert hybrid.cloud.leftovers() == before


def test_the_controller_grows_and_shrinks_a_group_of_baked_nodes_that_nobody_can_call(hybrid):
    head, vms = hybrid.head, hybrid.cloud[Instances].vms
    for vm in list(vms.values()):
        hybrid.cloud[Instances].power_off(vm)
    head.install("nftables")
    head.run("nft -f -", input=SITE_FIREWALL)
    hybrid.roost("up", "--yes")
    wait_for(lambda: not vms, "the stopped VMs to be deleted")

    head.write("/home/alice/job.sh", JOB, mode=0o755, user="alice")
    head.run("condor_submit -", input=SUBMIT, user="alice")
    busy = "condor_status -constraint 'Activity == \"Busy\"' -af RoostNodeId"
    name = wait_for(lambda: head.run(busy).stdout.strip(), "the job to start", timeout_s=300)
    vm = vms[hybrid.cloud[Instances].path("us-east1-b", name)]
    node = hybrid.guests.host(vm)
    assert "TARGET.RoostBuckets" in head.run("condor_q -allusers -af:r Requirements").stdout
    assert "change: install " not in hybrid.guests.console(vm)
    assert head.run(f"timeout 2 bash -c ': </dev/tcp/{node.address}/9618'", check=False).returncode

    node.run("touch /run/finish")
    head.run("condor_wait -wait 120 log", user="alice")
    assert head.read("/home/alice/out") == "baked in\n"
    assert hybrid.cloud[Buckets].items["data"]["out/made"] == b"STRESSED\n"
    wait_for(lambda: not vms, "the node to be drained and deleted", timeout_s=180)
    assert f"remove {name}: it has been idle" in head.run("journalctl -q -u roost-controller").stdout
