import json
import subprocess
import sys

import htcondor2  # noqa: F401  (gives ClassAds HTCondor's functions)
import pytest
from classad2 import ExprTree

from roost.errors import RoostError
from roost.render import sizing
from tests.support.builders import knobs_of, pool_of

GIB = 1024


def all_in_one(nodes, extra=""):
    return pool_of(
        f"""
        {extra}
        [groups.head]
        roles = ["manager", "submit"]
        hosts = ["head.test"]
        [groups.work]
        roles = ["execute"]
        hosts = ["n[1-{nodes}].test"]
        """
    )


def cloud(extra=""):
    return pool_of(
        f"""
        {extra}
        [providers.google]
        type = "gce"
        project = "my-project"
        [groups.head]
        roles = ["manager", "submit"]
        hosts = ["head.test"]
        [groups.cloud]
        roles = ["execute"]
        provider = "google"
        size = {{ max = 1600 }}
        machines = [{{ type = "n2-standard-16", cpus = 16 }}]
        gce = {{ zones = ["us-east1-b"] }}
        """
    )


def size(*arguments, cwd):
    command = [sys.executable, "-m", "roost", "size", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def running_limit(pool, group, memory_mib):
    rendered = knobs_of(pool, group)["MAX_JOBS_RUNNING"]
    return ExprTree(rendered.replace("$(DETECTED_MEMORY)", str(memory_mib))).eval()


@pytest.mark.parametrize(("cpus", "hosts"), [(1, 1), (10_000, 1), (10_001, 2), (25_000, 3), (100_000, 10)])
def test_submit_hosts_together_can_fill_every_core(cpus, hosts):
    plan = sizing.plan(cpus)

    assert plan.submit_hosts == hosts
    assert cpus <= hosts * plan.submit_knobs["MAX_JOBS_RUNNING"] < cpus + hosts


def test_wide_jobs_need_fewer_shadows():
    assert sizing.plan(80_000, job_cpus=8).submit_memory_gib == sizing.plan(10_000).submit_memory_gib


def test_the_collector_of_a_large_pool_gets_more_descriptors_than_it_has_sockets():
    assert sizing.plan(100_000).manager_knobs["COLLECTOR_MAX_FILE_DESCRIPTORS"] > 2 * 100_000 / 16


def test_the_small_all_in_one_master_is_refused_at_9717_cores():
    with pytest.raises(RoostError, match=r"9,717 running jobs.*group head needs 2\d.*has 3.8 GiB") as refusal:
        sizing.refuse_undersized(all_in_one(600), {"head": 3840}, {"work": 9717})

    assert "roost size --cpus 9717" in refusal.value.fix


@pytest.mark.parametrize("cpus", [16, 1600, 9717])
def test_a_host_with_the_advised_memory_is_accepted_and_runs_every_job(cpus):
    pool, advised_mib = all_in_one(cpus // 16), round(sizing.plan(cpus).combined_memory_gib * GIB)

    sizing.refuse_undersized(pool, {"head": advised_mib}, {"work": cpus})

    assert running_limit(pool, "head", advised_mib) >= cpus


def test_an_undersized_host_runs_only_the_jobs_that_fit():
    assert 1000 < running_limit(all_in_one(600), "head", 3840) < 1500


def test_a_tiny_host_can_still_serve_a_tiny_pool():
    sizing.refuse_undersized(all_in_one(2), {"head": 900})

    assert running_limit(all_in_one(2), "head", 900) >= 32


def test_too_few_submit_hosts_are_refused_whatever_their_memory():
    with pytest.raises(RoostError, match="needs 3 submit hosts and has 1"):
        sizing.refuse_undersized(cloud(), {"head": 512 * GIB})


@pytest.mark.parametrize("cap", ["limits.max_cpus = 1000", "htcondor.knobs.max_jobs_running = 1000"])
def test_a_ceiling_in_the_pool_file_lowers_what_is_needed(cap):
    sizing.refuse_undersized(cloud(cap), {"head": 4 * GIB})

    with pytest.raises(RoostError, match="1,000 running jobs"):
        sizing.refuse_undersized(cloud(cap), {"head": 2 * GIB})


def test_lowering_a_limit_leaves_the_knob_that_would_evict_jobs():
    before, after = (knobs_of(cloud(extra), "head") for extra in ("", "limits.max_cpus = 16"))

    assert before["MAX_JOBS_RUNNING"] == after["MAX_JOBS_RUNNING"]
    assert before["MAX_JOBS_PER_SUBMISSION"] > after["MAX_JOBS_PER_SUBMISSION"]


def test_size_needs_no_pool_file(tmp_path):
    answer = json.loads(size("--cpus", "25000", "--json", cwd=tmp_path).stdout)

    assert answer["submit_hosts"] == 3
    assert answer["manager_memory_gib"] < answer["submit_memory_gib"]
    assert answer["knobs"]["MAX_JOBS_RUNNING"] == 8334


@pytest.mark.parametrize("arguments", [(), ("--cpus", "0"), ("--cpus", "many")])
def test_size_without_a_number_of_cores_is_bad_usage(tmp_path, arguments):
    done = size(*arguments, cwd=tmp_path)

    assert done.returncode == 2
    assert "--cpus" in done.stderr
