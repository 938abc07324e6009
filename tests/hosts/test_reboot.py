"""A rolling reboot, on a pool with two workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hosts.harness import wait_for
from tests.hosts.power import restarted_on_request
from tests.hosts.site import HEAD, Site, finish_undisturbed, group, start_held_job

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]


def test_a_reboot_stops_at_a_host_that_stays_down_and_later_goes_on(network, tmp_path):
    head, idle, busy = network.add("head"), network.add("n1"), network.add("n2")
    groups = group("head", "manager submit execute", head) + group("workers", "execute", idle, busy)
    site = Site(network, tmp_path, HEAD + groups)
    site.up()
    job = start_held_job(head, busy)
    reboot = ("drain", "workers", "--reboot", "--yes")

    def reasons():
        listing = head.run("condor_status -af:t Machine RoostDrain -constraint PartitionableSlot").stdout
        return dict(line.split("\t") for line in listing.splitlines())

    assert "would stop a queue" in site.roost(*reboot, "head", check=False).stderr
    site.roost("drain", "n1", "--reason", "bad fan", "--yes")
    stopped = site.roost(*reboot, "--timeout", "2s", check=False)

    assert stopped.returncode == 1 and "n1.pool.test: not back after 2s" in stopped.stderr
    assert reasons()[busy.name] == "undefined"
    wait_for(lambda: idle.rebooting, "the first host to be down")
    idle.kill()
    idle.boot()

    with restarted_on_request(idle, busy) as rebooted, ThreadPoolExecutor() as background:
        resumed = background.submit(site.roost, *reboot)
        wait_for(lambda: resumed.done() or "reboot" in reasons()[busy.name], "the second host to close")
        finish_undisturbed(head, busy, job)
        assert "unfinished reboot" in resumed.result().stderr

    assert rebooted == [busy.name]
    wanted = {head.name: "undefined", idle.name: "bad fan", busy.name: "undefined"}
    wait_for(lambda: reasons() == wanted, "only the host that was drained before to be closed")
    for host in (idle, busy):
        host.run("! test -e /var/lib/roost/host/reboot")
