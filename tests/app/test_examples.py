"""Every example, on one real pool whose path has a space in it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.pools import roost
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.write(name="my pool")
    shutil.copytree(EXAMPLES, pool.directory, dirs_exist_ok=True)
    pool.file.write_text(pool.file.read_text().replace('"5s"', '"5m"'))
    pool.roost("up")
    return pool


def output(pool, name):
    return (pool.directory / name).read_text()


def test_hello(pool):
    assert "1 job succeeded" in pool.roost("run", "hello.sub").stderr
    assert output(pool, "hello.out") == "Hello from roost\n"


def test_sweep(pool):
    assert "10 jobs succeeded" in pool.roost("run", "sweep.sub").stderr
    assert [output(pool, f"sweep.{n}.out") for n in range(10)] == [
        f"{n} squared is {n * n}\n" for n in range(10)
    ]


def test_multicore(pool):
    pool.roost("run", "multicore.sub")
    assert output(pool, "multicore.out") == "4\n"


def test_gpu(pool):
    pool.roost("run", "gpu.sub")
    assert output(pool, "gpu.out") == "0\n"


def test_wrapper(pool):
    pool.roost("run", "wrapper.sub", env={"ROOST_TEST_SECRET": "hunter2"})
    assert f"HOME={os.environ['HOME']}\n" in output(pool, "wrapper.out")
    assert os.environ["PATH"] in output(pool, "wrapper.out")
    assert "hunter2" not in pool.tool("condor_history", "-long").stdout


def test_dag_through_run(pool):
    assert "3 jobs succeeded" in pool.roost("run", "steps.dag").stderr
    assert output(pool, "step-first.out") == "5\n"


def test_dag_from_the_folder_above(pool):
    (pool.directory / "step-first.out").unlink(missing_ok=True)
    done = roost("run", f"{pool.directory.name}/steps.dag", "-f", pool.file, cwd=pool.directory.parent)
    assert "3 jobs succeeded" in done.stderr
    assert output(pool, "step-first.out") == "5\n"


def test_htcondors_own_tools_work_through_exec(pool):
    def run(*words):
        return pool.roost("exec", "--", *words).stdout

    (pool.directory / "step-first.out").unlink(missing_ok=True)
    run("condor_submit_dag", "-force", "steps.dag")
    job = run("condor_submit", "-terse", "hello.sub", "request_cpus=64").split()[0]
    assert "RequestCpus" in run("condor_q", "-better-analyze", job)
    run("condor_rm", job)
    wait_until(lambda: not pool.ads("condor_q"), "the DAG to end")
    assert output(pool, "step-first.out") == "5\n"
    assert run("condor_history", job, "-af", "JobStatus") == "3\n"
    assert "slot1@workers-" in run("condor_status")
    assert "@examples.roost.internal" in run("condor_userprio", "-allusers")
    assert pool.roost("exec", "--", "sh", "-c", "exit 7", check=False).returncode == 7


def test_env_sets_up_a_shell_anywhere(pool):
    script = pool.roost("env").stdout + "condor_status -schedd -af Machine"
    done = subprocess.run(["sh", "-ec", script], cwd="/", capture_output=True, text=True, check=True)
    assert done.stdout == "head-1.examples.roost.internal\n"
