"""One real pool, whose folder looks like a macro and whose HTCondor has a space in its path."""

import shutil

import pytest

from roost import engine
from roost.state import StateDir
from tests.app.test_examples import EXAMPLES
from tests.support.pools import pool_text
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def pool(pools, tmp_path_factory):
    spaced = tmp_path_factory.mktemp("engine") / "HT Condor"
    spaced.symlink_to(engine.ensure().prefix)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOST_HTCONDOR", str(spaced))
        pool = pools.write(name="a $(Cluster) $ENV(HOME) b")
        shutil.copytree(EXAMPLES, pool.directory, dirs_exist_ok=True)
        pool.state = StateDir(tmp_path_factory.mktemp("state $5"))
        pool.file.write_text(f'state_dir = "{pool.state.root}"' + pool_text(max_nodes=1, idle_timeout="5m"))
        pool.roost("up", "--allow-undersized")
        yield pool


def test_a_path_that_htcondor_would_expand_is_refused_before_anything_is_made(pool):
    (pool.directory / "beside.toml").write_text(pool_text())
    for words in (
        ["up", "-f", "beside.toml"],
        ["run", "hello.sub", "-f", "beside.toml"],
    ):
        done = pool.roost(*words, check=False)
        assert (done.returncode, "would expand the $(...)" in done.stderr) == (2, True)
    assert not (pool.directory / ".roost").exists()


def test_a_job_that_transfers_files_runs(pool):
    (pool.directory / "copy.sub").write_text(
        "executable = /bin/cp\narguments = hello.sub copied\ntransfer_input_files = hello.sub\n"
        "should_transfer_files = yes\nqueue\n"
    )
    assert "1 job succeeded" in pool.roost("run", "copy.sub", timeout=90).stderr
    assert (pool.directory / "copied").read_text() == (EXAMPLES / "hello.sub").read_text()
    assert all("$(Cluster)" in path.name for path in pool.directory.parent.glob("a *"))


def test_a_job_is_vacated_without_a_failure_to_authenticate(pool):
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
    wait_until(lambda: "sleep" in [process.name() for process in pool.processes()], "the job to start")
    pool.tool("condor_vacate_job", cluster)
    wait_until(lambda: pool.ads("condor_q", cluster)[0].get("LastVacateTime"), "the job to be vacated")
    pool.tool("condor_rm", cluster)
    (node,) = pool.elastic_nodes()
    said = "".join(log.read_text() for log in node.home.glob("log/*Log*"))
    assert "AUTHENTICATE:" not in said and "same family" not in said
