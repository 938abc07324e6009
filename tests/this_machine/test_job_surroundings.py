"""What a job finds on a local pool: its variables, its container, and its limit on memory."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pools import pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

SECRET = "CLOUD_PASSWORD"
# Debian 12 has no package of it, so .ci/run installs it here.
APPTAINER = shutil.which(
    "apptainer", path=f"{os.environ['PATH']}:{Path(__file__).parents[2]}/build/apptainer/bin"
)


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.write(pool_text(max_nodes=1, idle_timeout="10m", more="[jobs]\nenforce_memory = true"))
    (pool.directory / "my tools").mkdir()
    if APPTAINER:
        (pool.directory / "my tools/apptainer").symlink_to(APPTAINER)
    pool.path = f"{pool.directory}/my tools:{os.environ['PATH']}"
    pool.roost("up", "--allow-undersized", env={"PATH": pool.path, SECRET: "hunter2"})
    return pool


def output(pool, lines):
    """What a job prints, once it has succeeded."""
    cluster = pool.submit(f"{lines}\noutput = $(Cluster).out\nerror = $(Cluster).err\nqueue")
    (job,) = wait_until(
        lambda: pool.ads("condor_history", cluster) or pool.ads("condor_q", "-hold", cluster), "the job's end"
    )
    assert job.get("ExitCode") == 0, job.get("HoldReason") or (pool.directory / f"{cluster}.err").read_text()
    return (pool.directory / f"{cluster}.out").read_text()


@pytest.fixture(scope="module")
def image(pool):
    """A SIF file with a shell, and a PATH that this machine does not have."""
    if not APPTAINER:
        pytest.skip("needs Apptainer")
    shell = ["/bin/sh", *re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))]
    files = "\n".join(f"{Path(file).resolve()} {file}" for file in shell)
    (pool.directory / "image.def").write_text(
        f"Bootstrap: scratch\n%files\n{files}\n%environment\nexport IN_IMAGE=yes PATH=/opt/own:$PATH\n"
    )
    subprocess.run(
        [APPTAINER, "--quiet", "build", "image.sif", "image.def"],
        cwd=pool.directory,
        env={
            "PATH": f"{Path(APPTAINER).parent}:{os.defpath}",
            "APPTAINER_CONFIGDIR": str(pool.directory / "apptainer"),
            "APPTAINER_DISABLE_CACHE": "1",
        },
        check=True,
    )
    return "image.sif"


# First, so that it is such a job that must start the pool's first node.
@pytest.mark.parametrize("transfer", ["should_transfer_files = yes", ""])
def test_a_container_image_needs_no_setting(pool, image, transfer):
    (pool.directory / "in.txt").write_text("input\n")
    script = pool.directory / "inside.sh"
    script.write_text('#!/bin/sh\nread line < in.txt\necho "$line $IN_IMAGE $PATH"\necho $$ > made.txt\n')
    script.chmod(0o755)
    (pool.directory / "made.txt").unlink(missing_ok=True)
    said = output(
        pool, f"container_image = {image}\nexecutable = inside.sh\ntransfer_input_files = in.txt\n{transfer}"
    )
    assert said.startswith("input yes /opt/own:")
    assert "my tools" not in said
    assert (pool.directory / "made.txt").exists()


@pytest.mark.parametrize("universe", ["vanilla", "local"])
def test_a_job_has_the_path_and_home_and_no_other_variable_of_the_users(pool, universe):
    lines = output(pool, f"universe = {universe}\nexecutable = /usr/bin/env").splitlines()
    found = dict(line.split("=", 1) for line in lines)
    assert (found["PATH"], found["HOME"]) == (pool.path, str(Path.home()))
    assert SECRET not in found


def test_a_jobs_own_path_stands(pool):
    assert "PATH=/mine" in output(pool, "executable = /usr/bin/env\nenvironment = PATH=/mine").splitlines()


def test_a_job_over_its_memory_is_held_with_the_limit_and_the_cure(pool):
    (pool.directory / "grow.py").write_text(
        "import signal, sys, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "taken = b'x' * 200 * 2**20\ntime.sleep(int(sys.argv[1]))\nprint('done')\n"
    )
    job = f"executable = {sys.executable}\ntransfer_executable = false\ntransfer_input_files = grow.py\n"
    greedy = pool.submit(job + "arguments = grow.py 900\nrequest_memory = 128\nqueue")
    assert output(pool, job + "arguments = grow.py 5\nrequest_memory = 256") == "done\n"
    (held,) = wait_until(lambda: pool.ads("condor_q", "-hold", greedy), "the hold")
    assert re.search(
        r"used 2\d\d MB of memory, over its limit of 128 MB. Raise request_memory", held["HoldReason"]
    )
    wait_until(lambda: not any(node.jobs() for node in pool.elastic_nodes()), "the job's death")
    assert "held-for-memory" in pool.roost("why", greedy, "--json", check=False).stdout
