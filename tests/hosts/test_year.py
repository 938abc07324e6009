"""A year of a campus pool in minutes, from the first release on, under a steady stream of jobs."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from roost.hosts.lease import LEASE_FILE
from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.power import restarted_on_request
from tests.hosts.site import HEAD, Site, group, machines, output_of
from tests.support.pools import roost
from tests.support.release import released_environment

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1800)]

DOMAIN = "campus.roost.internal"
ALICE = f"alice@{DOMAIN}"
SPENDING = "/var/lib/roost/state/spending.json"
POLICY = "\n[jobs]\ncpus = { max = 1 }\n"
# It leaves room on the nodes, for probes and for other users.
STREAM = """
printf '%s\\n' 'executable = /bin/sleep' 'arguments = 5' 'log = year.log' 'queue' >year.sub
until [ -e enough ]; do
    [ "$(condor_q -af ClusterId | wc -l)" -ge 2 ] || condor_submit year.sub
    sleep 2
done
"""


def test_a_year(network, tmp_path_factory):
    images.stock_wheels()
    pool = SimpleNamespace(network=network, directory=tmp_path_factory.mktemp)
    for event in (
        the_first_release_deploys_it,
        todays_code_takes_it_up_as_a_host_comes_and_one_goes,
        a_second_admin_finishes_the_change_of_one_whose_machine_died,
        the_key_changes_while_a_host_is_off,
        the_workers_reboot,
        the_manager_and_both_admins_machines_are_lost,
    ):
        began = time.monotonic()
        event(pool)
        jobs_go_on(pool)
        print(f"{time.monotonic() - began:4.0f} s  {event.__name__}")

    pool.ap.run("touch enough", user="alice")
    wait_for(lambda: pool.ap.run("systemctl is-active stream", check=False).returncode, "the stream to stop")
    wait_for(lambda: events(pool, "submitted").keys() == events(pool, "terminated").keys(), "the last job")
    once = Counter(events(pool, "submitted").keys())
    assert events(pool, "executing") == events(pool, "terminated") == once
    assert pool.ap.read("/home/alice/year.log").count("(return value 0)") == len(once)
    print(len(once), "jobs")


def the_first_release_deploys_it(pool):
    pool.cm, pool.ap, pool.n1, pool.old = map(pool.network.add, ("cm", "ap", "n1", "old"))
    control = group("managers", "manager", pool.cm) + group("submit", "submit", pool.ap)
    text = HEAD + control + group("desktops", "execute") + group("workers", "execute", pool.n1, pool.old)
    pool.first = Site(pool.network, pool.directory("first"), text)
    environment = pool.network.environment | released_environment(pool.directory("release"))

    def released(*words):
        return roost(*words, cwd=pool.first.directory, env=environment, timeout=600).stdout

    released("up", "--yes", "--no-controller")
    pool.joined = json.loads(released("token", "desktops", "--json"))
    pool.ap.write("/home/alice/stream.sh", STREAM, user="alice")
    pool.ap.run("systemd-run --unit stream --uid alice --working-directory /home/alice sh stream.sh")


def todays_code_takes_it_up_as_a_host_comes_and_one_goes(pool):
    pool.n2 = pool.network.add("n2")
    pool.first.write(pool.first.text.replace(pool.old.name, pool.n2.name))
    pool.cm.write(SPENDING, json.dumps([time.time(), 3.0, 40.0]))

    pool.first.roost("up", "--yes")

    wait_for(lambda: machines(pool.ap) == {pool.n1.name, pool.n2.name}, "one host to come and one to go")
    assert is_accepted(pool, pool.joined["token"])


def a_second_admin_finishes_the_change_of_one_whose_machine_died(pool):
    first, before = pool.first, pool.first.text
    second = pool.second = Site(pool.network, pool.directory("second"), before)
    assert "Attached to pool campus" in second.roost("attach").stderr
    assert "write" not in second.roost("up", "--dry-run").stdout

    first.write(before + POLICY)
    with running(first, "up", "--yes") as dying:
        wait_for(lambda: "[jobs]" in pool.cm.read("/var/lib/roost/host/shared.json"), "the change to begin")
        dying.send_signal(signal.SIGKILL)
    assert "jobs: would go from" in second.roost("up", "--yes", check=False).stderr
    second.write(before.replace("[users]", f"{POLICY}[users]"))
    assert "is changing this pool" in second.roost("up", "--yes", check=False).stderr
    for host in (pool.cm, pool.ap):  # As if its time had run out.
        host.run(f"sed -i -E 's/ [0-9]+ / 1 /' {LEASE_FILE}")
    second.roost("up", "--yes")

    wide = "executable = /bin/true\nrequest_cpus = 2\nqueue\n"
    assert pool.ap.run("condor_submit -", user="bob", input=wide, check=False).returncode


def the_key_changes_while_a_host_is_off(pool):
    site, off, rotate = pool.second, pool.n2, ("token", "--rotate", "--yes")
    users_old, hosts_old = users_token(pool), pool.n1.read("/etc/condor/tokens.d/roost")
    # Its jobs end first: a job on a host that loses power does start again.
    off.run("condor_off -peaceful -daemon startd")
    wait_for(lambda: off.run("pgrep -x condor_startd", check=False).returncode, "the host to empty")
    off.kill()

    with running(site, *rotate) as interrupted:
        wait_for(lambda: "roost-1" in pool.cm.run("ls /etc/condor/passwords.d").stdout, "the new key")
        interrupted.send_signal(signal.SIGKILL)
    said = site.roost(*rotate, check=False).stderr

    assert f"  {off.name}: the next `roost up`" in said and "machines that joined desktops" in said, said
    assert "condor_token_create -key roost-1" in said
    users_new = users_token(pool, "-key roost-1")
    wait_for(lambda: is_accepted(pool, users_old) and is_accepted(pool, users_new), "both keys to work")
    assert not is_accepted(pool, hosts_old)
    off.boot()
    wait_for(lambda: not off.run("condor_status", check=False).returncode, "its old token to let it in")

    # The other admin ends it.
    said = pool.first.roost(*rotate, "--finish", check=False).stderr
    assert "still needed" in said and "machines that joined" in said, said
    assert f"{off.name}: the next" not in said, said
    assert "Only key roost-1" in pool.first.roost(*rotate, "--finish", "--force").stderr
    assert is_accepted(pool, users_new) and is_accepted(pool, users_token(pool))
    assert not is_accepted(pool, users_old) and not is_accepted(pool, pool.joined["token"])


def the_workers_reboot(pool):
    with restarted_on_request(pool.n1, pool.n2) as rebooted:
        pool.second.roost("drain", "workers", "--reboot", "--yes")

    assert sorted(rebooted) == [pool.n1.name, pool.n2.name]


def the_manager_and_both_admins_machines_are_lost(pool):
    site, file = pool.second, pool.directory("safe") / "campus.zip"
    leaked = json.loads(site.roost("token", "desktops", "--json").stdout)
    pool.cm.run(f"condor_userprio -setfactor {ALICE} 77; condor_userprio -setaccum {ALICE} 900000")
    site.roost("backup", file)
    assert is_accepted(pool, leaked["token"])
    site.roost("token", "--revoke", leaked["id"], "--yes")
    third = Site(pool.network, pool.directory("third"), site.text)
    for lost in (pool.first, pool.second):
        shutil.rmtree(lost.directory)
    pool.network.reinstall(pool.cm)

    third.roost("restore", file, "--yes")

    assert output_of(pool.ap, "echo matched", user="bob") == "matched"
    assert not is_accepted(pool, leaked["token"])
    query = "condor_userprio -negotiator -allusers -af Name PriorityFactor WeightedAccumulatedUsage"
    factor, usage = re.search(rf"{ALICE} (\S+) (\S+)", pool.cm.run(query).stdout).groups()
    assert float(factor) == 77 and 900_000 <= float(usage) < 1_000_000
    assert json.loads(pool.cm.read(SPENDING))[2] == 40
    rows = json.loads(third.roost("report", "usage", "--json").stdout)["rows"]
    assert any(row["user"] == "alice" and row["jobs"] >= 10 for row in rows), rows


def running(site, *words):
    command = [sys.executable, "-m", "roost", *words]
    return subprocess.Popen(command, cwd=site.directory, env=site.network.environment)


def events(pool, kind):
    """How often each job of the stream has had that event."""
    log = pool.ap.run("cat year.log", user="alice", check=False).stdout
    return Counter(re.findall(rf"^\d+ \((\d+)\..* Job {kind}", log, re.MULTILINE))


def jobs_go_on(pool):
    ended = len(events(pool, "terminated"))
    wait_for(lambda: len(events(pool, "terminated")) > ended, "another job to end")


def users_token(pool, options=""):
    return pool.cm.run(f"condor_token_create {options} -identity bob@{DOMAIN}").stdout


def is_accepted(pool, token):
    """By the collector, from a host that has no other way in. It waits for an answer either way."""
    pool.n1.write("/root/trial/token", token, mode=0o600)

    def verdict():
        done = pool.n1.run("_CONDOR_SEC_TOKEN_DIRECTORY=/root/trial condor_status -master", check=False)
        return "yes" if not done.returncode else "no" if "AUTHENTICATE" in done.stderr else None

    return wait_for(verdict, "the collector to answer") == "yes"
