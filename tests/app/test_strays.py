"""`down` and `up` when the pool's folder, state or file is not as `up` left it."""

import shutil
import subprocess
import sys

import psutil
import pytest

from roost.controller import supervisor
from roost.engine import master
from tests.support.pools import pool_text, roost
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


@pytest.fixture
def pool(pools):
    """With `alive()`, which lists those of its first processes that still run."""
    pool = pools.up(pool_text())
    first = [*pool.processes(), *(supervisor.find(pool.state.root, n) for n in ("supervisor", "controller"))]
    pool.alive = lambda: master.await_exit(first, 0)
    yield pool
    for process in pool.alive():
        process.kill()


def delete(folder):
    """Renamed first, or a daemon might make a new file in it meanwhile."""
    shutil.rmtree(folder.rename(folder.with_name("deleted")))


def refuses_a_second_pool(folder, pool):
    (folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
    for words in (["up", "--allow-undersized"], ["run", "job.sub"]):
        done = roost(*words, cwd=folder, check=False)
        assert (done.returncode, f"still runs from {pool.state.root}" in done.stderr) == (1, True)


def test_a_renamed_folder_keeps_its_running_job_until_forced_and_its_queue_after(pool):
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\ninitialdir = /tmp\nqueue")
    (job,) = wait_until(lambda: master.named(pool.processes(), "sleep"), "the job to start")
    renamed = pool.directory.rename(pool.directory.with_name("renamed"))

    refuses_a_second_pool(renamed, pool)
    assert f"has moved to {renamed}" in roost("status", cwd=renamed, check=False).stderr
    refused = roost("down", cwd=renamed, check=False)
    assert (refused.returncode, "1 job still running" in refused.stderr) == (1, True)
    assert job.status() != psutil.STATUS_ZOMBIE

    assert "Pool test is down" in roost("down", "--force", cwd=renamed).stderr
    assert pool.alive() == master.await_exit([job], 0) == []
    queue = (renamed / ".roost/nodes/head-1/spool/job_queue.log").read_text()
    assert f"101 {cluster}.0" in queue and f"102 {cluster}.0" not in queue


def test_a_deleted_folder_is_reached_by_its_old_path(pool):
    script = 'rm -rf "$PWD"; "$0" -m roost down --dry-run'
    stayed = subprocess.run(
        ["sh", "-c", script, sys.executable], cwd=pool.directory, capture_output=True, text=True
    )
    assert "Would stop" in stayed.stderr
    assert pool.alive()
    assert "Stopped" in roost("down", "-f", pool.file, cwd="/").stderr
    assert pool.alive() == []
    pool.directory.mkdir(exist_ok=True)


@pytest.mark.parametrize("slip", ["init anew", "state deleted", "state_dir changed", "moved by copying"])
def test_up_starts_no_second_pool_and_down_stops_the_first(pool, slip):
    folder = pool.directory
    if slip == "init anew":
        folder.rename(folder.with_name("put aside"))
        folder.mkdir(exist_ok=True)
        pool.roost("init")
    elif slip == "state deleted":
        delete(pool.state.root)
    elif slip == "state_dir changed":
        pool.file.write_text('state_dir = "other"' + pool_text())
    else:
        folder = folder.with_name("copy")
        subprocess.run(["cp", "-a", pool.directory, folder], check=False)  # A file may go meanwhile.
        assert "already down" in roost("down", cwd=folder).stderr
        assert supervisor.running(pool.state.root)
        delete(pool.directory)

    refuses_a_second_pool(folder, pool)
    assert "Stopped" in roost("down", cwd=folder).stderr
    assert pool.alive() == []


def test_a_broken_file_gives_way_to_the_last_applied_one(pools):
    text = 'state_dir = "my state"' + pool_text()
    pool = pools.up(text, controller=False)
    try:
        pool.file.write_text(text + "[groups.oops")
        for words in (["status"], ["exec", "--", "condor_q"]):
            assert "as it was last applied" in pool.roost(*words).stderr
        assert pool.roost("up", check=False).returncode == 2
        (pool.directory / "other.toml").write_text(pool.file.read_text())
        assert pool.roost("down", "-f", "other.toml", check=False).returncode == 2
        said = pool.roost("down").stderr
        assert "as it was last applied" in said and "Pool test is down" in said
    finally:
        pool.file.write_text(text)
        assert "already down" in pool.roost("down", "--force").stderr
