"""Today's code takes up a pool that the first release deployed, while its jobs run."""

import pytest

from tests.hosts import images, site
from tests.hosts.harness import wait_for
from tests.providers.gce.deploy.hosted import HostedPool
from tests.standin.families.instances import Instances
from tests.standin.guests import Guests
from tests.support.pools import pool_text, roost
from tests.support.release import released_environment
from tests.support.waiting import wait_until

IN_THE_CLOUD = """
[users]
run_as = "owner"

[groups.head]
roles = ["manager", "submit"]
provider = "google"
gce = { zones = ["us-east1-b"] }

[groups.workers]
roles = ["execute"]
provider = "google"
size = { min = 1, max = 2 }
machines = [{ type = "n2-standard-2", price = 0.03 }]
gce = { zones = ["us-east1-b"] }
"""
# What Google's agent does for two-factor login, and then the first login of a user who is in no cache.
WITH_OS_LOGIN = """
sed -i -e '1i AuthenticationMethods publickey,keyboard-interactive' \\
    -e '1i KbdInteractiveAuthentication yes' /etc/ssh/sshd_config
systemctl try-reload-or-restart ssh
printf '[Service]\\nType=oneshot\\nExecStart=touch /run/cache-filled\\n' \\
    >/etc/systemd/system/google-oslogin-cache.service
# Test hosts have no logind, which the unit's own commands need.
printf '[Service]\\nExecStart=\\nExecStart=true\\nExecStop=\\n' \\
    >/etc/systemd/system/user-runtime-dir@.service.d/test.conf
systemctl daemon-reload
systemctl start user-runtime-dir@4242
"""


@pytest.fixture
def release(tmp_path_factory):
    return released_environment(tmp_path_factory.mktemp("release"))


@pytest.mark.scenarios
def test_a_local_pool(pools, release):
    pool = pools.write(pool_text())
    pool.roost("up", env=release)
    gate = pool.directory / "gate"
    waits = f"executable = /bin/sh\narguments = \"-c 'until test -e {gate}; do sleep 0.2; done'\"\nqueue 2"
    pool.submit(waits)
    wait_until(lambda: len(pool.ads("condor_status", "-constraint", 'Activity == "Busy"')) == 2, "both jobs")

    pool.roost("up")
    pool.submit("executable = /bin/true\nqueue")
    wait_until(lambda: pool.ads("condor_history"), "a job to run beside the old ones")
    gate.touch()

    ended = wait_until(lambda: len(ads := pool.ads("condor_history")) == 3 and ads, "all jobs to end")
    assert [(job["ExitCode"], job["NumShadowStarts"]) for job in ended] == [(0, 1)] * 3
    assert "nothing to change" in pool.roost("up").stderr
    pool.roost("down")
    assert pool.processes() == []


@pytest.mark.hosts
def test_listed_hosts(network, release, tmp_path):
    head, node = network.add("cm"), network.add("node")
    text = site.HEAD + site.group("head", "manager submit", head) + site.group("nodes", "execute", node)
    campus = site.Site(network, tmp_path, text)
    roost("up", "--yes", "--no-controller", cwd=tmp_path, env=network.environment | release, timeout=600)
    job = site.start_held_job(head, node)

    campus.up()

    site.finish_undisturbed(head, node, job)
    assert site.output_of(head, "echo again", node) == "again"
    assert "nothing to change" in campus.up().stderr


@pytest.mark.hosts
@pytest.mark.timeout(1200)
def test_a_pool_on_the_stand_in(network, release, tmp_path):
    images.stock_wheels()
    with Guests(network) as guests:
        pool, vms = HostedPool(guests, tmp_path, "burst", IN_THE_CLOUD), guests.cloud[Instances].vms
        roost("up", "--yes", cwd=tmp_path, env=guests.environment | release, timeout=900)
        [head_vm] = [vm for vm in vms.values() if vm.name.startswith("head-")]
        head = guests.host(head_vm)
        wait_for(lambda: site.machines(head), "the first node", timeout_s=300)
        [node] = [guests.host(vm) for vm in vms.values() if vm is not head_vm]
        job = site.start_held_job(head, node, anywhere=True)
        guests.cloud.writes.clear()

        pool.roost("up", "--yes")

        site.finish_undisturbed(head, node, job)
        assert site.output_of(head, "echo again") == "again"
        assert not [call for call in guests.cloud.writes if call.method.startswith("compute.instances.")]
        assert head_vm in vms.values()

        def accounts_of_nodes():
            nodes = [vm for vm in list(vms.values()) if vm is not head_vm]
            return {vm.properties["serviceAccounts"][0]["email"].split("-")[2] for vm in nodes}

        # The release ran every group as `roost-ID-worker`.
        wait_for(lambda: accounts_of_nodes() == {"workers"}, "the old node to be replaced", timeout_s=300)
        head.run(WITH_OS_LOGIN)
        assert head.run("test -e /run/cache-filled", check=False).returncode == 0
        pool.roost("down", "--yes")
        assert guests.cloud.leftovers() == []
