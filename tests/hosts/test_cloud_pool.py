"""The example pool on the stand-in for Google, from `roost up` to an empty project.

The daemons, the controller, its wheel and the start-up scripts are all real; each VM is a test host.
"""

import json
import time
from importlib import resources

import pytest

from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.providers.gce.deploy.hosted import HostedPool
from tests.standin.families.groups import Groups
from tests.standin.families.instances import Instances
from tests.standin.guests import Guests

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1200)]

EXAMPLE = (resources.files("roost.poolfile") / "examples/gce.toml").read_text()
# Each job runs until the test lets its node finish, and says what it could get at.
JOB = """#!/bin/sh
until [ -e /run/finish ]; do sleep 0.5; done
echo "job $1 as $(id -un)"
curl -sS -H 'Metadata-Flavor: Google' "http://$2/computeMetadata/v1/instance/name" 2>/dev/null
echo "metadata $?"
cat /etc/condor/tokens.d/roost 2>/dev/null
echo "token $?"
"""
SUBMIT = """
executable = job.sh
arguments = $(Process) {metadata}
output = $(Process).out
request_cpus = 2
queue 4
"""
CURL_REFUSED = 7


class CloudPool(HostedPool):
    def vms(self, group):
        with self.guests.cloud.lock:
            vms = list(self.guests.cloud[Instances].vms.values())
        return {vm.name: vm for vm in vms if vm.name.startswith(f"{group}-")}

    def head(self, group):
        [vm] = self.vms(group).values()
        return self.guests.host(vm)

    def running(self):
        """The node of each job that both the queue and the node itself say is running."""
        submit = self.head("submit")
        busy = submit.run("condor_status -constraint 'Activity == \"Busy\"' -af Name", user="alice").stdout
        jobs = submit.run("condor_q -constraint 'JobStatus == 2' -af ProcId RemoteHost", user="alice").stdout
        rows = (row for row in map(str.split, jobs.splitlines()) if row[1] in busy.split())
        return {int(job): slot.partition("@")[2].partition(".")[0] for job, slot in rows}

    def all_running(self):
        return wait_for(lambda: len(jobs := self.running()) == 4 and jobs, "four jobs to run", timeout_s=300)

    def lose(self, node, how):
        """Its jobs must come free long before their lease of 40 minutes runs out."""
        started = time.monotonic()
        how(self.vms("workers")[node])
        query = f"condor_q -constraint 'JobStatus == 2 && regexp(\"{node}\", RemoteHost)' -af ProcId"
        wait_for(lambda: not self.head("submit").run(query, user="alice").stdout, "a requeue", timeout_s=300)
        print(f"{how.__name__}: the node's jobs were requeued after {time.monotonic() - started:.1f} s")
        return self.all_running()

    def power_cut(self, vm):
        self.guests.host(vm).kill()

    def show_logs(self):
        for vm in self.vms("manager").values():
            print(self.guests.host(vm).run("journalctl -q -n 60 -u roost-controller", check=False).stdout)
        for name, vm in self.vms("workers").items():
            print(name, vm.status, self.guests.console(vm))


@pytest.fixture
def pool(network, tmp_path):
    images.stock_wheels()
    with Guests(network) as guests:
        pool = CloudPool(guests, tmp_path, "burst", "")
        pool.write(EXAMPLE.replace('idle_timeout = "2m"', 'idle_timeout = "5s"'))
        yield pool
        pool.show_logs()


def test_jobs_wait_nodes_boot_one_is_preempted_all_finish_and_down_leaves_nothing(pool):
    cloud = pool.guests.cloud
    assert "create a VPC network" in pool.roost("up", "--dry-run").stdout
    prices = json.loads(pool.roost("prices", "--json").stdout)["prices"]
    assert {row["source"] for row in prices} == {"catalog"}
    assert cloud.writes == []

    assert "--tunnel-through-iap" in pool.roost("up", "--yes").stderr
    assert pool.vms("workers") == {}
    submit = pool.head("submit")
    submit.write("/home/alice/job.sh", JOB, mode=0o755, user="alice")
    submit.run("condor_submit -", input=SUBMIT.format(metadata=pool.guests.metadata.address), user="alice")
    first = pool.all_running()
    assert set(first.values()) == set(pool.vms("workers"))
    status = json.loads(pool.roost("status", "--json").stdout)
    assert sum(node["cpus"] for node in status["nodes"] if node["group"] == "workers") == 8
    # The controller on the manager has looked up the same prices for itself.
    assert status["cost_per_hour"] == pytest.approx(2 * min(row["price"] for row in prices))

    second = pool.lose(first[0], cloud[Instances].preempt)
    untouched = {job for job, node in first.items() if node != first[0]}
    assert {job for job in first if second[job] == first[job]} == untouched
    third = pool.lose(second[0], pool.power_cut)

    refused = pool.roost("down", "--yes", check=False)
    assert refused.returncode == 1 and "running" in refused.stderr
    assert pool.running() == third

    for node in set(third.values()):
        pool.guests.host(pool.vms("workers")[node]).run("touch /run/finish")
    wait_for(lambda: not submit.run("condor_q -af ProcId", user="alice").stdout, "the jobs to end")
    for job in range(4):
        assert (
            submit.read(f"/home/alice/{job}.out")
            == f"job {job} as nobody\nmetadata {CURL_REFUSED}\ntoken 1\n"
        )
    history = "condor_history -af ProcId NumShadowStarts"
    rows = wait_for(lambda: len(rows := submit.run(history).stdout.splitlines()) == 4 and rows, "the history")
    assert {int(job) for job, starts in map(str.split, rows) if starts == "1"} == untouched

    wait_for(lambda: not pool.vms("workers"), "the workers to go", timeout_s=300)
    assert not any(group.members for group in cloud[Groups].items.values())
    pool.roost("down", "--yes")
    assert cloud.leftovers() == []
