"""From zero and back on real Slurm, through the command line: here with `run`, and over ssh with `up`."""

import time

import jwt
import pytest

from tests.providers.slurm.jobs import GatedJobs
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios


def test_run_brings_htcondor_borrows_nodes_and_leaves_none(slurm, pools):
    gpus = slurm.group("gpu", size='cpus = 1, memory = "1GiB", gpus = 1, gpu.capability = 8.0')
    pool = pools.write(slurm.pool_text(slurm.group(), gpus))
    neighbour = slurm.tool("sbatch", "--parsable", "--gres=gpu:1", "--mem=10", "--wrap=sleep 600")
    wait_until(lambda: neighbour in slurm.jobs("wrap", "R"), "another job to take the first GPU")
    (pool.directory / "sweep.sub").write_text(
        """executable = /bin/sh
        arguments = "-c 'echo $(Process) $_CONDOR_AssignedGPUs'"
        output = out.$(Process)
        request_memory = 64
        queue request_gpus in (0 0 0 1)
        """
    )
    said = pool.roost("run", "sweep.sub", env={"SBATCH_PARTITION": "closed"}).stderr
    assert "4 jobs succeeded" in said and "nodes 0" not in said
    outputs = [(pool.directory / f"out.{number}").read_text() for number in range(4)]
    # 10000 stands for no GPU, where a plain job has run on the GPU node.
    assert [text.replace(" 10000", "") for text in outputs] == ["0\n", "1\n", "2\n", "3 CUDA1\n"]
    assert list(slurm.jobs("")) == [neighbour]
    assert [path.name.partition("-")[0] for path in (slurm.home / "roost").iterdir()] == ["htcondor"]
    assert not list((slurm.home / "scratch").iterdir())
    slurm.tool("scancel", neighbour)


@pytest.fixture(scope="module")
def pool(slurm, pools):
    queued = slurm.group("queued", slurm='partition = "closed"')
    text = slurm.pool_text(slurm.group(), queued, provider=slurm.start_login_node())
    return pools.up(text)


def test_a_sweep_over_ssh_ends_with_an_empty_queue(slurm, pool):
    logins = slurm.logins()
    jobs = GatedJobs(pool, "sweep", 6, group="borrowed")
    jobs.await_starts(4)
    assert list(slurm.jobs().values()) == ["RUNNING", "RUNNING"]
    assert all("CCBID" in ad["MyAddress"] for ad in pool.ads("condor_status"))
    wait_until(lambda: len(pool.ads("condor_status", "-constraint", "NumDynamicSlots > 0")) == 2, "their ads")
    assert "jobs are running" in pool.roost("down", check=False).stderr

    [token] = (path.read_text().split()[-1] for path in slurm.home.glob("roost/*/tokens/borrowed"))
    assert 4 * 3600 < jwt.decode(token, options={"verify_signature": False})["exp"] - time.time() < 5 * 3600
    job = next(iter(slurm.jobs()))
    seen = [slurm.tool("scontrol", "show", "job"), slurm.tool("scontrol", "write", "batch_script", job, "-")]
    files = [
        f"/proc/{each.pid}/{name}" for each in slurm.processes_of(job) for name in ("cmdline", "environ")
    ]
    seen.append(slurm.tool("cat", *files, check=False))
    assert "condor_startd" in seen[-1] and token.rpartition(".")[2] not in "".join(seen)

    assert all(job["NumJobStarts"] == 1 for job in jobs.finish())
    wait_until(lambda: not slurm.jobs(), "an empty squeue")
    wait_until(lambda: pool.state.controller_log.read_text().count("it has been idle") == 2, "both removals")
    assert slurm.logins() == logins


def test_a_pending_allocation_shows_slurms_reason_and_goes_with_its_job(slurm, pool):
    jobs = GatedJobs(pool, "waits", group="queued")

    def queued():
        return [node for node in pool.json("status")["nodes"] if "PartitionDown" in node["note"]]

    [node] = wait_until(queued, "Slurm's reason")
    assert node["state"] == "queued" and list(slurm.jobs().values()) == ["PENDING"]
    for subject in (jobs.cluster, node["name"]):
        assert "PartitionDown" in pool.roost("why", subject).stdout
    pool.tool("condor_rm", jobs.cluster)
    wait_until(lambda: not slurm.jobs(), "the allocation to be withdrawn")


def test_down_cancels_what_is_pending(slurm, pool):
    GatedJobs(pool, "left", group="queued")
    wait_until(slurm.jobs, "an allocation")
    assert "cancel 1 allocation on cluster hpc\n" in pool.roost("down").stdout
    assert not slurm.jobs() and not list(pool.state.root.glob("ssh-*"))
    assert not list(slurm.home.glob("roost/*/tokens"))


def test_up_and_doctor_name_the_keys_to_change(slurm, pools):
    groups = {
        "groups.wide.machines": slurm.group("wide", size='cpus = 17, memory = "1GiB"'),
        "groups.deep.machines": slurm.group("deep", size='cpus = 1, memory = "1TiB"'),
        "groups.long.slurm.time": slurm.group("long", slurm='time = "11h"'),
        "groups.lost.slurm.partition": slurm.group("lost", slurm='partition = "nowhere"'),
        "groups.odd.slurm.options": slurm.group("odd", slurm='options = ["--no-such-option"]'),
        "providers.hpc.htcondor": "",
    }
    pool = pools.write(slurm.pool_text(*groups.values(), provider='htcondor = "/nowhere"'))
    for verb in ("up", "doctor"):
        done = pool.roost(verb, check=False)
        assert done.returncode == 1
        assert [key for key in groups if key not in done.stdout + done.stderr] == []
    assert not pool.state.exists
