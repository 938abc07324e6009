"""The policies for nodes, on hosts with HTCondor 23.9 and 25, under the controller that `up` installs."""

import json

import pytest

from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.site import Site, finished, group, shell_job, submit

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

GRACE_S = 12
POOL = """
schema = 1
name = "campus"
tick = "1s"
users.run_as = "owner"
scheduling.accounting_groups.biology = { share = 1, users = ["alice"] }
jobs = { close_black_holes = true, drain_for_wide_jobs = true }

[htcondor.knobs]
NUM_CPUS = 2
UPDATE_INTERVAL = 1
POLLING_INTERVAL = 1
SCHEDD_INTERVAL = 1
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
START = true
"""
HEAD = """gpu_jobs_only = true
[groups.head.knobs]
MACHINE_RESOURCE_GPUs = "CUDA0"
DAEMON_LIST = "$(DAEMON_LIST) DEFRAG"
DEFRAG_INTERVAL = 1
DEFRAG_DRAINING_MACHINES_PER_HOUR = 3600
DEFRAG_MAX_WHOLE_MACHINES = 9
DEFRAG_RANK = "Cpus"
DEFRAG_REQUIREMENTS = "member(384, ChildMemory)"
"""
LAB = f"""owners = ["biology"]
guest_grace = "{GRACE_S}s"
scratch = "/srv/scratch"
health_check = "check.sh"
health_check_every = "1s"
health_check_timeout = "3s"
# The head has 23.9, which misreads the expression that 25.14 makes for this.
knobs.WithinResourceLimits = "TARGET.RequestCpus <= MY.Cpus"
"""
CHECK = """#!/bin/bash
[[ ! -e /run/hang ]] || sleep 900
[[ ! -e /run/sick ]] || { echo '"/data" is $(gone)'; exit 1; }
"""


@pytest.fixture(scope="module")
def site(module_network, tmp_path_factory):
    head, old, new = map(module_network.add, ("head", "old", "new"))
    new.write("/etc/apt/sources.list.d/next.list", images.stock_newer_condor() + "\n")
    new.run("apt-get update -q; apt-get install -qy --no-install-recommends condor")
    assert [host.run("condor_version").stdout.split()[1][:3] for host in (old, new)] == ["23.", "25."]
    for node in (old, new):
        node.run("mkdir /srv/scratch; echo kept >/srv/scratch/data")
    directory = tmp_path_factory.mktemp("shared")
    (directory / "check.sh").write_bytes(CHECK.replace("\n", "\r\n").encode())
    groups = group("head", "manager submit execute", head, more=HEAD) + group(
        "lab", "execute", old, new, more=LAB
    )
    site = Site(module_network, directory, POOL + groups)
    old.run("touch /run/sick")
    site.said = site.roost("up", "--yes")
    return site


@pytest.fixture
def hosts(site):
    head, old, new = site.network.hosts.values()
    yield head, old, new
    head.run("condor_rm -all", check=False)
    wait_for(lambda: not slots(head, "DynamicSlot || Draining"), "the nodes to empty", timeout_s=60)


def slots(head, constraint, attributes="Machine"):
    return head.run(f"condor_status -constraint '{constraint}' -af {attributes}").stdout.splitlines()


def jobs(head, constraint, attributes="ClusterId"):
    return head.run(f"condor_q -allusers -constraint '{constraint}' -af {attributes}").stdout.splitlines()


def sweep(head, count, script, node=None, more="", user="bob"):
    text = f"{shell_job(script, node, '/dev/null')}\n{more}\nqueue {count}\n"
    return head.run("condor_submit -terse -", user=user, input=text).stdout.partition(".")[0]


def ask(head, command):
    return json.loads(head.run(f"/opt/roost/bin/roost {command} --json", check=False).stdout)


def test_a_node_that_fails_its_check_or_hangs_in_it_takes_no_job_until_it_passes(site, hosts):
    head, old, new = hosts
    assert "it takes no jobs: its health check failed" in site.said.stdout + site.said.stderr
    new.run("touch /run/hang")
    wait_for(lambda: len(slots(head, 'RoostClosed != ""')) == 2, "the nodes to close")
    waiting = [submit(head, shell_job("pwd; cat /srv/scratch/data", node, node.name)) for node in (old, new)]
    # The head is open and has cores, so this shows that the negotiator has come to those jobs and passed.
    plain, gpu = (submit(head, f"{shell_job('true', head)}\nrequest_gpus = {count}") for count in (0, 1))
    assert finished(head, gpu) == ["0"]

    assert {each["node"]: each["cause"] for each in ask(head, "status")["closed"]} == {
        old.name: "its health check failed: '/data' is $(gone)",
        new.name: "its health check did not end within 3 s",
    }
    said = json.dumps(ask(head, "why --all"))
    assert "is $(gone)" in said and "gpu_jobs_only" in said
    assert len(jobs(head, "JobStatus == 1 && NumJobStarts == 0")) == len([*waiting, plain])

    for node, job in zip((old, new), waiting, strict=True):
        node.run("rm -f /run/sick /run/hang")
        assert finished(head, job) == ["0"]
        where, data = head.read(f"/home/alice/{node.name}").split()
        assert where.startswith("/srv/scratch/roost-execute/") and data == "kept"


def test_a_black_hole_is_closed_until_the_admin_reopens_it(site, hosts):
    head, old, _ = hosts
    old.run("touch /run/broken")
    sweep(head, 500, "test ! -e /run/broken && sleep 1")
    wait_for(lambda: slots(head, 'regexp("^roost black hole:", DrainReason)'), "a node to close")
    head.run("condor_rm -all")
    (closed,) = wait_for(lambda: ask(head, "status")["closed"], "status to show it")
    assert closed["node"] == old.name and f"roost drain {old.name} --cancel" in closed["fix"]

    old.run("rm /run/broken")
    site.roost("drain", old.name, "--cancel", "--yes")
    assert finished(head, submit(head, shell_job("true", old))) == ["0"]


def test_condor_defrag_may_drain_nodes_that_have_no_key(hosts):
    head, *nodes = hosts
    for node in nodes:
        sweep(head, 1, "sleep 900", node, "request_memory = 384")
    wait_for(
        lambda: len(slots(head, 'PartitionableSlot && regexp("^Defrag", DrainReason)')) == 2, "the drains"
    )


def test_an_owner_takes_the_place_of_one_guest_when_its_grace_is_over(hosts):
    head, *nodes = hosts
    forged = '+RoostOwnersJob = true\n+AcctGroupUser = "alice"\n+Rank = 100\n+CurrentRank = 100'
    for node in nodes:
        sweep(head, 3, "sleep 900", node, forged)
        rewrite = f"echo RoostOwnersJob = true >ad; condor_update_machine_ad -name {node.name} ad"
        assert node.run(rewrite, user="bob", check=False).returncode
    wait_for(lambda: len(jobs(head, "JobStatus == 2")) == 4, "guests to fill the nodes")
    guests_began = min(map(int, jobs(head, "JobStatus == 2", "JobCurrentStartDate")))
    for node in nodes:
        sweep(head, 1, "sleep 900", node, user="alice")

    owners = 'Owner == "alice" && JobStatus == 2'
    wait_for(lambda: len(jobs(head, owners)) == 2, "the owner's jobs to start")
    assert min(map(int, jobs(head, owners, "JobCurrentStartDate"))) >= guests_began + GRACE_S - 1
    wait_for(lambda: len(jobs(head, 'Owner == "bob" && JobStatus == 2')) == 2, "one guest to leave each node")
    assert jobs(head, 'Owner == "bob" && JobStatus == 2', "NumShadowStarts") == ["1", "1"]


def test_a_wide_job_gets_a_node_that_small_jobs_would_refill(hosts):
    head, *nodes = hosts
    for node in nodes:
        # They come first in every order, and never end together.
        sweep(head, 100, "sleep $INT(pace)", node, "priority = 9\npace = 3 + $(Process) % 3", user="alice")
    wait_for(lambda: len(jobs(head, "JobStatus == 2")) == 4, "small jobs to fill the nodes")
    wide = [submit(head, f"{shell_job('true', node)}\nrequest_cpus = 2") for node in nodes]

    drained = set()  # One drain may be over before the other begins.

    def both_drained():
        drained.update(slots(head, "PartitionableSlot && RoostRoomCpusValue == 2"))
        return len(drained) == 2

    wait_for(both_drained, "the drains")
    assert [finished(head, job) for job in wide] == [["0"], ["0"]]
    assert len(jobs(head, "JobStatus == 1")) > 100
    assert not head.run("grep -l evicted $(ls -t /home/alice/*.log | head -4)", check=False).stdout
