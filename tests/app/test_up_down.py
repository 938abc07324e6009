"""`up` and `down` when things are not as they should be."""

import socket
import subprocess
import sys

from roost.controller import supervisor
from roost.this_machine.node import all_nodes
from tests.support.pools import pool_text
from tests.support.waiting import wait_until


def masters(pool):
    return {node.id: process.pid for node in all_nodes(pool.state) if (process := node.process())}


def nothing_runs(pool):
    return not pool.processes() and not supervisor.running(pool.state.root)


def test_a_second_up_changes_nothing_and_a_changed_knob_reconfigures(pools):
    pool = pools.write(pool_text())
    assert "Would start head-1" in pool.roost("up", "--dry-run").stdout
    assert not pool.state.root.exists()
    pool.roost("up", "--yes")

    def facts():
        files = [
            *pool.state.root.glob("*.conf"),
            *pool.state.root.glob("secrets/**/*"),
            *pool.state.nodes.glob("*/condor_config"),
        ]
        return (
            masters(pool),
            supervisor.find(pool.state.root, "controller"),
            {f: f.stat().st_mtime_ns for f in files},
        )

    before = facts()
    assert pool.roost("up").stderr == "Pool test is up; nothing to change.\n"
    assert facts() == before

    pool.file.write_text(pool_text() + "[htcondor]\nknobs = { MAX_JOBS_PER_OWNER = 77 }\n")
    assert "Reconfigured head-1" in pool.roost("up").stderr
    wait_until(lambda: pool.tool("condor_config_val", "-schedd", "MAX_JOBS_PER_OWNER").stdout == "77\n")
    assert masters(pool) == before[0]
    pool.roost("down")
    assert nothing_runs(pool)


def test_two_pools_side_by_side_and_a_half_dead_one_is_mended(pools):
    one, other = pools.up(pool_text()), pools.up(pool_text())
    cluster = one.submit("executable = /bin/true\nhold = true\nqueue")
    assert (len(one.ads("condor_q")), other.ads("condor_q")) == (1, [])
    assert one.json("status")["url"] != other.json("status")["url"]

    all_nodes(one.state)[0].process().kill()
    assert "Started head-1" in one.roost("up").stderr
    assert [job["ClusterId"] for job in one.ads("condor_q")] == [cluster]
    assert [process.name() for process in one.processes()].count("condor_schedd") == 1

    all_nodes(one.state)[0].process().kill()
    one.roost("down")
    assert nothing_runs(one)
    assert "is down" in one.roost("exec", "--", "condor_q", check=False).stderr
    assert other.json("status")["up"]
    other.roost("down")


def test_a_busy_port_is_named(pools):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        pool = pools.write(pool_text().replace('type = "local"', f'type = "local"\nport = {port}'))
        done = pool.roost("up", check=False)
    assert (done.returncode, nothing_runs(pool)) == (1, True)
    assert f"port {port} on 127.0.0.1 is already in use" in done.stderr


def test_a_daemon_that_dies_is_explained_from_its_log(pools):
    all_in_one = """
        schema = 1
        name = "one"
        providers.here.type = "local"
        [groups.all]
        roles = ["manager", "submit", "execute"]
        provider = "here"
        machines = [{ type = "small", cpus = 3, memory = "1GiB" }]
    """
    pool = pools.write(all_in_one + 'knobs = { NUM_CPUS = "Cores + 1" }')
    done = pool.roost("up", check=False)
    assert (done.returncode, nothing_runs(pool)) == (1, True)
    assert "the startd of all-1" in done.stderr
    assert "NUM_CPUS" in done.stderr

    pool.file.write_text(all_in_one + 'knobs = { SLOT_TYPE_1 = "cpus=99" }')
    assert "all-1: the startd offers no cores" in pool.roost("up", "--no-controller", check=False).stderr

    pool.file.write_text(all_in_one)
    pool.roost("up", "--no-controller")
    assert pool.tool("condor_status", "-af", "TotalSlotCpus").stdout == "3\n"
    pool.roost("down")


def test_a_full_disk_is_named_and_leaves_nothing_running(pools):
    pool = pools.write('state_dir = "small/state"' + pool_text())
    (pool.directory / "small").mkdir()
    script = 'mount -t tmpfs -o size=64k none small && "$0" -m roost up; echo "status $?"; "$0" -m roost down'
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable],
        cwd=pool.directory,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "status 1\n"
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert "already down" in done.stderr
