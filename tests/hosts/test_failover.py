"""Two managers, two submit hosts and a worker, with a controller on each manager.

The elastic group's provider is the stand-in, whose machines never boot.
"""

import json

import pytest

from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, finish_undisturbed, group, output_of, start_held_job
from tests.standin import StandIn
from tests.standin.families.instances import Instances

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1500)]

CLOUD = """
[scheduling]
priority_factors = {{ alice = 250 }}

[providers.google]
type = "gce"
project = "my-project"
endpoint = "{endpoint}"

[groups.cloud]
roles = ["execute"]
provider = "google"
size = {{ max = 5 }}
machines = [{{ type = "n2-standard-2", price = 0.03 }}]
gce = {{ zones = ["us-east1-b"] }}
"""


def negotiating(managers):
    return [m for m in managers if m.running and m.run("pgrep -f ^condor_negotiator", check=False).stdout]


def controller_log(manager):
    return manager.run("journalctl -b -q -o cat -u roost-controller").stdout


def factor(manager):
    rows = manager.run("condor_userprio -allusers -af Name PriorityFactor", check=False).stdout
    return next((float(row.split()[1]) for row in rows.splitlines() if row.startswith("alice@")), None)


def test_the_pool_and_its_overrides_outlive_the_active_manager(network, tmp_path):
    images.stock_wheels()
    *managers, first, second, node = map(network.add, ("cm1", "cm2", "ap1", "ap2", "node"))
    with StandIn(host=network.gateway) as cloud:
        hosts = (
            group("managers", "manager", *managers)
            + group("submit", "submit", first, second)
            + group("servers", "execute", node, more="knobs.NUM_CPUS = 4")
        )
        site = Site(network, tmp_path, HEAD + hosts + CLOUD.format(endpoint=cloud.url))
        site.roost("up", "--yes")
        site.roost("scale", "cloud", "1", "--yes")
        wait_for(lambda: cloud[Instances].vms, "the acting controller to launch", timeout_s=180)
        (active,) = wait_for(lambda: len(negotiating(managers)) == 1 and negotiating(managers), "one leader")
        (standby,) = set(managers) - {active}
        wait_for(lambda: f"standing by: {active.name}" in controller_log(standby), "the other to stand by")
        replica = "grep -qs 'alice.*PriorityFactor 250' /var/spool/condor/Accountantnew.log"
        wait_for(lambda: standby.run(replica, check=False).returncode == 0, "priorities to be replicated")
        job = start_held_job(first, node)
        assert len(cloud[Instances].vms) == 1

        site.roost("scale", "cloud", "pause", "--yes")
        active.kill()

        assert output_of(second, "hostname", node, user="bob") == node.name
        assert negotiating(managers) == [standby]
        faults = json.loads(site.roost("status", "--json").stdout)["faults"]
        assert [fault["node"] for fault in faults if fault["daemon"] == "collector"] == [active.name]
        finish_undisturbed(first, node, job)
        wait_for(lambda: factor(standby) == 250, "the new negotiator to have alice's factor", timeout_s=180)
        assert "cloud: pause -> 2" in site.roost("scale", "cloud", "2", "--yes").stdout
        wait_for(lambda: len(cloud[Instances].vms) == 2, "the survivor's controller to act", timeout_s=180)

        active.boot()
        wait_for(
            lambda: f"standing by: {standby.name}" in controller_log(active), "its return", timeout_s=180
        )
        preview = "sh /opt/roost/bin/roost scale cloud auto --dry-run"
        wait_for(lambda: "cloud: 2 -> auto" in active.run(preview).stdout, "it to learn the new override")
        assert negotiating(managers) == [standby]
        assert len(cloud[Instances].vms) == 2
        assert json.loads(site.roost("status", "--json").stdout)["jobs"]["idle"] == 0
