"""A node that cannot boot leaves its last lines, and the provider passes them on."""

import math

from roost.model.supply import InstanceState
from tests.providers.gce.nodes import ids, launch, vms
from tests.standin import errors
from tests.standin.families.instances import Instances

READ = "compute.instances.getGuestAttributes"


def stop_nodes(cloud, provider, count, last_lines=None):
    launch(provider, ids(count))
    cloud.advance(120)
    for vm in vms(cloud).values():
        if last_lines:
            vm.guest_attributes["roost/boot-failure"] = last_lines
        cloud[Instances].power_off(vm)


def test_the_last_lines_come_with_the_stopped_node_as_one_printable_line(cloud, site):
    provider = site.provider()
    stop_nodes(
        cloud, provider, 1, "noise\n" * 500 + "    E: No space\x1b\r\n\nerror: cannot install condor\n"
    )
    for _ in range(2):
        [instance] = provider.instances()
        assert instance.state is InstanceState.STOPPED
        assert instance.boot_failure == "noise | " * 6 + "E: No space | error: cannot install condor"
    assert [call.method for call in cloud.calls].count(READ) == 1


def test_a_wave_of_preemptions_costs_a_few_calls_and_is_no_failure(cloud, site):
    provider = site.provider()
    stop_nodes(cloud, provider, 40)
    assert [instance.failure for instance in provider.instances()] == [None] * 40
    assert [call.method for call in cloud.calls].count(READ) == 4


def test_the_listing_does_not_wait_for_a_cause_that_cannot_be_read(cloud, site):
    provider = site.provider()
    stop_nodes(cloud, provider, 1, "error")
    cloud.fail(READ, errors.unavailable(), times=math.inf)
    began = cloud.now()
    assert [instance.state for instance in provider.instances()] == [InstanceState.STOPPED]
    assert cloud.now() == began
