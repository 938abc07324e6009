"""Workflow tools, as their makers ship them, each on a new pool that has no node until their jobs wait."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import roost

pytestmark = pytest.mark.workflows

HERE = Path(__file__).parent
TOOLS = HERE.parents[1] / "build/workflows/bin"


@pytest.fixture
def pool(monkeypatch):
    """As for a user who has activated the tools' environment."""
    assert TOOLS.is_dir(), "Run `make test-workflows`."
    monkeypatch.setenv("PATH", f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    with roost.local_pool(cpus=2, memory="4GiB") as made:
        assert run(made, "condor_status", "-af", "Name") == ""
        yield made


def run(pool, *command, cwd=None):
    environment = {**os.environ, **pool.env}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def squares(pool, text):
    """Each line has a result, and the sandbox that it was worked out in."""
    rows = [line.split(maxsplit=1) for line in text.splitlines()]
    assert all(Path(sandbox).is_relative_to(pool.file.parent) for _, sandbox in rows)
    return [int(square) for square, _ in rows]


def test_snakemake(pool, tmp_path):
    shutil.copy(HERE / "Snakefile", tmp_path)
    promptly = "--seconds-between-status-checks=1"
    run(pool, "snakemake", "--executor", "htcondor", "--jobs", "2", promptly, cwd=tmp_path)
    assert squares(pool, (tmp_path / "total").read_text()) == [1, 4]


@pytest.mark.parametrize("script", ["with_parsl.py", "with_dask.py"])
def test_a_python_workflow(pool, tmp_path, script):
    assert squares(pool, run(pool, "python", HERE / script, cwd=tmp_path)) == [1, 4, 9, 16]
