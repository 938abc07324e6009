import itertools

import pytest

from roost.condor.client import Client
from roost.controller.leadership import gate, reason_to_hold
from roost.controller.store import Store
from roost.model.pool_view import PoolView, Queue
from tests.support.builders import knobs_of, pool_of

SITE = ["cm1", "cm2", "ap1"]


def site(managers=2, submit_hosts=1):
    roles = '["manager"]' if submit_hosts else '["manager", "submit"]'
    tables = f'[groups.managers]\nroles = {roles}\nhosts = ["cm[1-{managers}]"]\n'
    if submit_hosts:
        tables += f'[groups.submit]\nroles = ["submit"]\nhosts = ["ap[1-{submit_hosts}]"]\n'
    return pool_of(tables)


def view(negotiators, queues=("ap1",)):
    return PoolView(negotiators=tuple(negotiators), queues=tuple(map(Queue, queues)))


def test_only_the_controller_beside_the_negotiator_acts():
    assert reason_to_hold(SITE, view(["cm2"]), "cm2", {"cm1"}) is None
    assert "standing by: cm2" in reason_to_hold(SITE, view(["cm2"]), "cm1", {"cm2"})


@pytest.mark.parametrize("host", ["cm1", "cm2"])
def test_nobody_acts_while_two_negotiators_are_active_or_none(host):
    assert "cm1 and cm2" in reason_to_hold(SITE, view(["cm1", "cm2"]), host, {"cm1", "cm2"})
    assert "no negotiator" in reason_to_hold(SITE, view([]), host, {"cm1", "cm2"})


def test_the_survivor_acts():
    assert reason_to_hold(SITE, view(["cm2"]), "cm2", ()) is None
    assert reason_to_hold(["cm1", "cm2"], view(["cm2"], ["cm2"]), "cm2", ()) is None


def test_a_manager_that_reaches_nobody_holds_still():
    assert "does not reach cm2, ap1" in reason_to_hold(SITE, view(["cm1"], []), "cm1", ())


@pytest.mark.parametrize(("managers", "submit_hosts"), [(2, 1), (2, 2), (2, 3), (3, 0), (3, 1), (4, 0)])
def test_however_the_network_splits_in_two_one_side_acts(managers, submit_hosts):
    pool = site(managers, submit_hosts)
    hosts = [host for group in pool.groups.values() for host in group.hosts]

    def acts(side):
        leader = next(host for host in side if host.startswith("cm"))
        queues = [host for host in side if host.startswith("ap")]
        return reason_to_hold(hosts, view([leader], queues), leader, set(side) - set(queues)) is None

    for left in itertools.product([True, False], repeat=len(hosts)):
        if len(set(left[:managers])) == 2:
            sides = [[h for h, there in zip(hosts, left, strict=True) if there is s] for s in (True, False)]
            assert sum(map(acts, sides)) == 1, sides


def test_two_managers_elect_and_one_does_not():
    assert knobs_of(site(), "managers")["HAD_LIST"] == "cm1:9618, cm2:9618"
    assert "HAD_LIST" not in knobs_of(site(), "submit")
    assert "HAD_LIST" not in knobs_of(site(managers=1), "managers")


@pytest.mark.parametrize("managers", [1, 2])
def test_managers_in_a_cloud_need_a_leader_too(managers):
    pool = pool_of(
        f"""
        providers.google = {{ type = "gce", project = "my-project" }}
        [groups.head]
        roles = ["manager", "submit"]
        provider = "google"
        size = {{ min = {managers}, max = {managers} }}
        gce.zones = ["us-east1-b"]
        """
    )

    assert (gate(pool, Client(), Store(None), "0" * 8) is None) == (managers == 1)
