"""`roost simulate` on a DAG."""

import pytest

from tests.support.pools import LocalPool, pool_text

DAG = """\
JOB a step.sub
JOB b step.sub
JOB idle step.sub NOOP
JOB c step.sub
JOB huge step.sub
JOB never step.sub
VARS huge cores="64"
PARENT a b CHILD idle
PARENT idle CHILD c
PARENT huge CHILD never
"""


@pytest.fixture
def pool(tmp_path):
    (tmp_path / "pool.toml").write_text(pool_text())
    (tmp_path / "step.sub").write_text("executable = work\nrequest_cpus = $(cores:1)\nqueue 2\n")
    return LocalPool(tmp_path)


def test_a_node_starts_after_its_parents_and_never_if_one_cannot_run(pool):
    (pool.directory / "w.dag").write_text(DAG)
    found = pool.json("simulate", "w.dag", "--runtime", "1h")
    assert (found["jobs"], found["finished"], found["unrunnable"]) == (10, 6, 4)
    assert 2 * 3600 < found["span_s"] < 2.2 * 3600
    assert found["wait_longest_s"] < 600


def test_a_cycle_is_refused(pool):
    (pool.directory / "w.dag").write_text(DAG + "PARENT c CHILD a\n")
    assert "wait for each other" in pool.roost("simulate", "w.dag", check=False).stderr
