"""The lock that admins' machines take on the hosts. Its script runs here, with a file for each host."""

import threading

import pytest

from roost.errors import RoostError
from roost.hosts import lease, ssh
from roost.hosts.lease import AdminLease
from roost.places.place import Target
from roost.state import StateDir

HOSTS = [Target(name, "head", name) for name in ("ap", "cm", "off")]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in ("ap", "cm"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(lease, "_SCRIPT", lease._SCRIPT.replace(lease.LEASE_FILE, "lease"))
    monkeypatch.setattr(ssh, "command", lambda host, argv: ["env", "-C", tmp_path / host.name, *argv])
    return lambda name, hosts=HOSTS: AdminLease(StateDir(tmp_path / "admins" / name), lambda: hosts)


def test_one_machine_at_a_time_even_if_they_reach_different_hosts(machine):
    with (
        machine("first", HOSTS[:1]),
        pytest.raises(RoostError, match="is changing this pool"),
        machine("second"),
    ):
        pass

    with machine("third") as held:
        assert held.hosts == HOSTS[:2]


def test_a_command_that_was_killed_does_not_hold_up_its_own_machine(machine):
    killed = machine("first").__enter__()
    killed._ending.set()

    with machine("first") as held:
        assert held.hosts == HOSTS[:2]


def test_a_lock_that_has_lapsed_is_taken_over_and_its_holder_stopped(machine, monkeypatch):
    monkeypatch.setattr(lease, "LASTS_S", 0)

    with pytest.raises(RoostError, match="has taken over"), machine("asleep"):
        with machine("second"):
            pass
        monkeypatch.setattr(lease, "_RENEW_EVERY_S", 0)
        threading.Event().wait(60)
