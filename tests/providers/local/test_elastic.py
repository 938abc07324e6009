"""A real pool grows, shrinks, and evicts nothing."""

import pytest

from roost.engine import master
from tests.support.pools import pool_text, pull_the_plug
from tests.support.waiting import wait_until

AWKWARD = 'a "b" \\ $(LOG) \\" # c\\'
MORE = f"attributes = {{ Note = '{AWKWARD}', HasMatlab = true, Log = 2.5 }}\nknobs = {{ RANK = 42 }}"


@pytest.fixture(scope="module")
def pool(pools):
    return pools.up(pool_text(max_nodes=3, more=MORE))


def gated(pool, gate, count=1):
    """Jobs that run until the file `gate` exists."""
    start, wait = f"touch {pool.directory}/$(Cluster).$(Process).started", f"[ -e {pool.directory / gate} ]"
    return pool.submit(f"""
        executable = /bin/sh
        arguments = "-c '{start}; until {wait}; do sleep 0.2; done; echo job $(Process)'"
        transfer_executable = false
        should_transfer_files = yes
        requirements = HasMatlab
        output = {gate}.$(Process).out
        request_disk = 1MB
        queue {count}
    """)


def running(pool):
    jobs = pool.ads("condor_q", "-constraint", "JobStatus == 2")
    return [job for job in jobs if (pool.directory / f"{job['ClusterId']}.{job['ProcId']}.started").exists()]


def started_once_each(pool, cluster, count):
    wait_until(lambda: len(pool.ads("condor_history", cluster)) == count, "the jobs to end")
    return all(
        (job["NumJobStarts"], job["ExitCode"]) == (1, 0) for job in pool.ads("condor_history", cluster)
    )


def test_from_zero_to_three_nodes_and_back(pool):
    assert pool.json("status")["nodes"] == []
    cluster = gated(pool, "sweep", 8)
    wait_until(lambda: len(running(pool)) == 6, "three nodes to fill")
    status = wait_until(lambda: (s := pool.json("status"))["jobs"]["running"] == 6 and s)
    assert [(node["group"], node["machine"], node["cpus"]) for node in status["nodes"]] == [
        ("workers", "small", 2)
    ] * 3
    assert status["cost_per_hour"] == pytest.approx(0.3)
    wait_until(
        lambda: [(s["jobs"], s["cause"]) for s in pool.json("plan")["shortfall"]] == [(2, "group-size")]
    )

    shown = pool.tool(
        "condor_status", "-constraint", "PartitionableSlot", "-af:t", "Note", "Log", "Rank"
    ).stdout
    assert shown.splitlines() == [f"{AWKWARD}\t2.5\t42"] * 3

    refused = pool.roost("down", check=False)
    assert (refused.returncode, "6 jobs still running" in refused.stderr) == (1, True)

    nodes = pool.elastic_nodes()
    (pool.directory / "sweep").touch()
    assert started_once_each(pool, cluster, 8)
    assert [(pool.directory / f"sweep.{n}.out").read_text() for n in range(8)] == [
        f"job {n}\n" for n in range(8)
    ]
    wait_until(lambda: not pool.elastic_nodes(), "the pool to shrink")
    assert not master.processes(nodes)
    wait_until(lambda: pool.json("status")["nodes"] == [], "status to show no node")


def test_a_drain_spares_the_running_job_and_can_be_cancelled(pool):
    def draining():
        return pool.ads("condor_status", "-constraint", "PartitionableSlot && Draining")

    cluster = gated(pool, "drained")
    wait_until(lambda: running(pool), "the job to start")
    (node,) = pool.elastic_nodes()
    pool.roost("drain", node.id)
    wait_until(draining, "the drain to show")
    pool.roost("drain", node.id, "--cancel")
    wait_until(lambda: not draining(), "the drain to end")
    (pool.directory / "drained").touch()
    assert started_once_each(pool, cluster, 1)
    assert "no node of the pool is called nobody" in pool.roost("drain", "nobody", check=False).stderr


def test_the_job_of_a_lost_node_runs_again_long_before_its_lease_ends(pool):
    cluster = gated(pool, "lost")
    (job,) = wait_until(lambda: running(pool), "the job to start")
    (node,) = (node for node in pool.elastic_nodes() if node.id in job["RemoteHost"])
    assert job["JobLeaseDuration"] == 2400
    pull_the_plug(node)
    wait_until(
        lambda: any(node.id not in job["RemoteHost"] for job in running(pool)), "the job to start again"
    )
    its_own = ("-constraint", f'RoostNodeId == "{node.id}"')
    assert pool.ads("condor_status", *its_own) + pool.ads("condor_status", "-master", *its_own) == []
    (pool.directory / "lost").touch()
    (job,) = wait_until(lambda: pool.ads("condor_history", cluster), "the job to end")
    assert (job["NumShadowStarts"] > 1, (pool.directory / "lost.0.out").read_text()) == (True, "job 0\n")
