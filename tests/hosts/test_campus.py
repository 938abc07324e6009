"""One pool, from its first `up` to `down`: a manager, a submit host, and workers that join in different ways.

The tests run in order and share the pool.
"""

import base64
import json
from types import SimpleNamespace

import pytest

from roost.hosts import wheel
from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.site import (
    HEAD,
    Site,
    finish_undisturbed,
    finished,
    group,
    machines,
    output_of,
    shell_job,
    start_held_job,
    submit,
)

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(1500)]

AWKWARD = "$(LOG) `touch /pwned` $(touch /pwned) \\\" ' {{ 7*7 }} é"
WORKERS = f"""
ssh = {{ user = "admin", jump = "admin@ap.pool.test" }}
attributes = {{ Note = {json.dumps(AWKWARD)} }}
overrides."listed.pool.test" = {{ attributes = {{ Special = true }} }}
knobs = {{ }}
"""


@pytest.fixture(scope="module")
def pool(module_network, tmp_path_factory):
    images.stock_wheels()
    cm, ap = module_network.add("cm"), module_network.add("ap")
    listed = module_network.add("listed", image="bare")
    for host in (cm, ap, listed):
        # The classic mistake, which makes HTCondor call the host `localhost`.
        host.run(f"sed -i '/ {host.name} /d; s/localhost/localhost {host.name}/' /etc/hosts")
    text = HEAD + "install_roost = true\n" + group("managers", "manager", cm) + group("submit", "submit", ap)
    site = Site(
        module_network,
        tmp_path_factory.mktemp("campus"),
        text + group("workers", "execute", listed, more=WORKERS),
    )
    return SimpleNamespace(site=site, cm=cm, ap=ap, listed=listed, network=module_network)


def daemon_ids(host):
    # By parent, since a schedd forks to answer queries.
    return host.run(
        "pgrep -P $(systemctl show -P MainPID condor) -x 'condor_(startd|schedd|collecto)'"
    ).stdout


def test_a_dry_run_shows_the_changes_and_makes_none(pool):
    shown = pool.site.roost("up", "--dry-run").stdout

    assert "listed.pool.test (workers)\n  add this host to the pool\n  install HTCondor\n" in shown
    assert pool.site.roost("up", check=False).returncode == 2, "with nobody to ask, it must not go ahead"
    for host in (pool.cm, pool.ap, pool.listed):
        host.run("! test -e /var/lib/roost")
    assert not (pool.site.directory / ".roost").exists()


def test_up_installs_htcondor_and_probes_the_new_node(pool):
    said = pool.site.roost("up", "--yes").stderr

    assert "listed.pool.test: ran a probe job" in said
    assert output_of(pool.ap, "id -un; uname -n", pool.listed) == "alice\nlisted.pool.test"
    assert pool.listed.run("ls /etc/condor/passwords.d").stdout == ""
    assert pool.listed.run("dpkg --verify condor | grep /etc/", check=False).stdout == ""


def test_a_second_up_changes_nothing(pool):
    hosts = (pool.cm, pool.ap, pool.listed)
    before = [daemon_ids(host) for host in hosts]

    done = pool.site.roost("up")

    assert done.stdout == ""
    assert done.stderr.count(": no change\n") == 3
    assert [daemon_ids(host) for host in hosts] == before


def test_attributes_arrive_as_text_and_overrides_reach_their_host(pool):
    (slot,) = json.loads(pool.ap.run("condor_status -json -constraint PartitionableSlot").stdout)

    assert pool.ap.run("condor_status -af Note -constraint PartitionableSlot").stdout == AWKWARD + "\n"
    assert slot["Special"] is True
    pool.listed.run("! test -e /pwned")


def test_local_accounts_need_no_token_and_are_not_administrators(pool):
    assert "listed.pool.test" in pool.ap.run("condor_status; condor_q; condor_userprio", user="bob").stdout
    for command in ("condor_off -schedd", "condor_userprio -setfactor bob@campus.roost.internal 1"):
        refused = pool.ap.run(command, user="bob", check=False)
        assert refused.returncode != 0, refused.stdout
    assert pool.listed.run("condor_status", user="bob", check=False).returncode != 0


def test_verbs_reach_the_controller_which_restarts_by_itself(pool):
    pool.cm.run("systemctl kill --signal=KILL roost-controller")
    wait_for(lambda: pool.cm.run("systemctl show -P NRestarts roost-controller").stdout != "0\n", "a restart")
    wait_for(
        lambda: pool.cm.run("systemctl is-active roost-controller", check=False).returncode == 0, "it to run"
    )

    status = json.loads(pool.site.roost("status", "--json", "-f", "pool.toml").stdout)

    assert [node["name"] for node in status["nodes"]] == ["listed.pool.test"]
    assert pool.site.roost("exec", "--", "uname", "-n").stdout == "cm.pool.test\n"
    assert pool.site.roost("exec", "--", "sh", "-c", "exit 7", check=False).returncode == 7
    assert "ap.pool.test" in pool.site.roost("exec", "--", "condor_q").stdout


def as_user(pool, user, arguments):
    return json.loads(pool.ap.run(f"roost {arguments} --json || :", user=user).stdout)


def test_a_drain_spares_the_running_job_and_lasts_until_it_is_cancelled(pool):
    running = start_held_job(pool.ap, pool.listed)
    assert pool.site.roost("drain", "workers", "lab[1-2]", "--yes", check=False).returncode == 1
    pool.listed.run("! condor_config_val RoostDrain")

    pool.site.roost("drain", "workers", "--reason", AWKWARD, "--yes")

    waiting = submit(pool.ap, shell_job("true"))
    finish_undisturbed(pool.ap, pool.listed, running)
    stopped = pool.listed.run("systemctl stop condor; date +%s; systemctl start condor").stdout.strip()
    assert pool.site.roost("up").stdout == ""
    fresh = f"condor_status -af Name -constraint 'DaemonLastReconfigTime >= {stopped}'"
    wait_for(lambda: pool.ap.run(fresh).stdout, "the node to be back")
    (node,) = as_user(pool, "bob", "status")["nodes"]
    assert (node["state"], node["note"]) == ("draining", AWKWARD)
    of_job, of_node = as_user(pool, "alice", f"why {waiting} listed")["findings"]
    assert (of_job["id"], of_node["id"]) == ("nodes-closed", "node-draining")
    assert "touch /pwned" in of_node["message"]
    pool.listed.run("! test -e /pwned")

    pool.site.roost("drain", "listed", "--cancel", "--yes")

    assert finished(pool.ap, waiting) == ["0"]


def test_users_check_their_files_and_report_on_their_own_jobs_with_no_pool_file(pool):
    pool.ap.write("/home/bob/wide.sub", "executable = /bin/true\nrequest_cpus = 999\nqueue\n", user="bob")
    hers = len(pool.ap.run("condor_history alice -af ClusterId").stdout.split())

    assert "request-too-large" in [each["id"] for each in as_user(pool, "bob", "check wide.sub")["findings"]]
    assert as_user(pool, "bob", "report jobs")["jobs"] == []
    (row,) = as_user(pool, "alice", "report usage")["rows"]
    assert (row["user"], row["jobs"], row["cost"]) == ("alice", hers, None)
    pool.ap.run("! test -e /etc/roost && ! test -e /var/lib/roost/state")


def test_hand_edits_are_shown_without_secrets_and_undone(pool):
    token = pool.listed.read("/etc/condor/tokens.d/roost").strip()
    pool.listed.run(f"""
        printf 'START = False\\nMINE = {token}\\n' >> /etc/condor/config.d/50-roost.conf
        echo hush >> /etc/condor/tokens.d/roost
        (umask 077; echo 'PRIVATE = hush' > /etc/condor/config.d/70-mine)
        cp /var/lib/dpkg/status /root/packages
        sed -i '/^Package: condor$/,/^$/ s/^Version: .*/Version: 23.9.99/' /var/lib/dpkg/status
    """)

    shown = pool.site.roost("up", "--dry-run").stdout
    said = pool.site.roost("doctor", "--json", check=False).stdout

    assert "  drift: /etc/condor/config.d/50-roost.conf was edited by hand\n      -START = False\n" in shown
    assert "      -23.9.99\n      +23.9." in shown
    assert "hush" not in shown + said and token[-20:] not in shown + said
    found = [each for each in json.loads(said)["findings"] if each["message"].startswith("On listed")]
    assert [(each["id"], each["evidence"][:1]) for each in found] == [
        ("host-file-edited", ["-START = False"]),
        ("host-file-edited", []),
        ("host-foreign-config", ["(not shown: the file is private)"]),
        ("host-version-differs", ["-23.9.99"]),
    ]

    pool.listed.run("rm /etc/condor/config.d/70-mine; mv /root/packages /var/lib/dpkg/status")
    assert "reload condor.service" in pool.site.roost("up", "--yes").stdout
    assert "START = False" not in pool.listed.read("/etc/condor/config.d/50-roost.conf")


def test_a_worker_joins_with_roost_and_a_token(pool):
    node = pool.network.add("joiner")
    token = pool.site.roost("token", "workers", "--format", "token").stdout
    node.write("/root/pool.toml", pool.site.text)
    node.run(f"base64 -d > {wheel.NAME}", input=base64.b64encode(wheel.wheel()).decode())
    node.run(f"python3 -m venv venv && venv/bin/pip install -q --no-compile {wheel.NAME}")

    node.run("venv/bin/roost join workers", input=f"\ufeff{token.strip()}\r\n\r\n")

    assert output_of(pool.ap, "id -un; uname -n", node, user="bob") == "bob\njoiner.pool.test"
    assert "change:" not in node.run("venv/bin/roost join workers", input=token).stdout
    node.run("roost-host remove")


def test_one_pasted_line_joins_a_host_with_no_domain_until_its_token_is_revoked(pool):
    node = pool.network.add("pasted", domain="")
    node.write("/etc/hosts", f"127.0.0.1 localhost pasted\n{pool.cm.address} {pool.cm.name}\n")
    issued = json.loads(pool.site.roost("token", "workers", "--lifetime", "1h", "--json").stdout)

    assert "member: pasted\n" in node.run("bash", user="admin", input=issued["command"] + "\n").stdout
    assert output_of(pool.ap, "id -un", node) == "alice"

    pool.site.roost("token", "--revoke", issued["id"][:8], "--yes")

    refused = node.run("sh", input=issued["command"], check=False)
    assert "refused this host's token" in refused.stderr
    wait_for(lambda: machines(pool.ap) == {pool.listed.name}, "only the listed node to be in the pool", 150)


def test_listed_hosts_get_a_new_token_when_theirs_is_revoked(pool):
    tokens = json.loads(pool.site.roost("token", "--list", "--json").stdout)["tokens"]
    (theirs,) = (token["id"] for token in tokens if token["issued_for"] == "up")
    before = pool.listed.read("/etc/condor/tokens.d/roost")

    assert (
        "write /etc/condor/tokens.d/roost" in pool.site.roost("token", "--revoke", theirs, "--dry-run").stdout
    )
    assert pool.listed.read("/etc/condor/tokens.d/roost") == before
    pool.site.roost("token", "--revoke", theirs, "--yes")

    assert pool.listed.read("/etc/condor/tokens.d/roost") != before
    assert pool.listed.name in machines(pool.ap)


def test_a_policy_change_reconfigures_and_a_size_change_waits_for_the_job(pool):
    job = start_held_job(pool.ap, pool.listed)
    before = daemon_ids(pool.listed)

    pool.site.write(pool.site.text.replace("Special = true", "Special = 2"))
    shown = pool.site.roost("up", "--yes").stdout
    assert "    +SLOT_TYPE_1_Special = 2\n" in shown
    assert "reload condor.service" in shown
    wait_for(lambda: "2" in pool.ap.run("condor_status -af Special").stdout, "the new value")

    # The submit host restarts at once, and finds the job again; it then also runs jobs itself.
    resized = pool.site.text.replace("knobs = { }", "knobs = { NUM_CPUS = 5 }")
    pool.site.write(resized.replace("['submit']", "['submit', 'execute']"))
    said = pool.site.roost("up", "--yes").stderr
    assert "HTCondor restarts when its 1 running job(s) have ended" in said
    assert "ap.pool.test: ran a probe job" in said
    assert daemon_ids(pool.listed) == before
    assert pool.site.roost("up").stdout == ""

    finish_undisturbed(pool.ap, pool.listed, job)
    wait_for(lambda: "5" in pool.ap.run("condor_status -af TotalSlotCpus").stdout.split(), "the new size")


def test_only_jobs_in_a_shared_directory_go_without_file_transfer(pool):
    pool.site.write(pool.site.text + '\n[filesystems]\nshared = ["/srv/our data"]\n')
    pool.ap.run("install -d -o alice '/srv/our data' '/srv/our data too'")
    assert (
        "the shared directory /srv/our data is missing" in pool.site.roost("up", "--yes", check=False).stderr
    )
    pool.listed.run("install -d -o alice '/srv/our data'")
    pool.site.roost("up", "--yes")

    job = shell_job("pwd", pool.listed)
    finished(pool.ap, submit(pool.ap, job, directory="'/srv/our data'"))
    finished(pool.ap, submit(pool.ap, job, directory="'/srv/our data too'"))

    # The directory is only declared to be shared, which shows where each job wrote.
    assert pool.listed.read("/srv/our data/out") == "/srv/our data\n"
    assert pool.ap.read("/srv/our data too/out").startswith("/var/lib/condor/execute/")


def test_down_refuses_while_a_job_runs_and_then_removes_what_was_added(pool):
    job = start_held_job(pool.ap, pool.listed)
    assert "jobs are running on" in pool.site.roost("down", "--yes", check=False).stderr
    finish_undisturbed(pool.ap, pool.listed, job)
    wait_for(lambda: pool.site.roost("down", "--dry-run", check=False).returncode == 0, "the shadow to end")

    pool.site.roost("down", "--yes")

    for host in (pool.cm, pool.ap, pool.listed):
        left = host.run(
            "find /etc /opt /usr/local -name '*roost*' -o -name POOL; pgrep -l 'condor|roost' || :"
        )
        assert left.stdout == ""
    pool.listed.run("! command -v condor_master")
    pool.cm.run("command -v condor_master; ! test -e /var/lib/roost/state/secrets/POOL")
    assert pool.site.roost("down").stdout == ""
