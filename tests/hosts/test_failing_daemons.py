"""A listed host whose startd crashes is shown with its cause, which comes through HTCondor alone."""

import json

import pytest

from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, group

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]


def test_a_host_whose_startd_crashes_shows_in_status_and_doctor(network, tmp_path):
    head, node = network.add("head"), network.add("node")
    # By its address, since the names of test hosts do not resolve out here.
    text = HEAD + group("head", "manager submit", head.address)
    site = Site(network, tmp_path, text + group("w", "execute", node))
    site.up()
    node.write("/etc/condor/config.d/zz-local.conf", "NUM_CPUS = 4 # four\n")
    node.run("systemctl restart condor")

    def explained():
        nodes = json.loads(site.roost("status", "--json").stdout)["nodes"]
        return [each for each in nodes if "# four" in each["note"]]

    (shown,) = wait_for(explained, "the startd's own error", timeout_s=120)
    assert (shown["name"], shown["group"], shown["state"]) == (node.name, "w", "missing")
    findings = json.loads(site.roost("doctor", "--json", check=False).stdout)["findings"]
    message = " ".join(finding["message"] for finding in findings if finding["id"] == "daemon-failing")
    assert node.name in message and "# four" in message, json.dumps(findings, indent=1)
