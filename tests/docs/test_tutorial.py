"""The tutorial's commands, as they are written, in one shell."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MARK = "@next command@"


def steps():
    """Each command, with the lines that the page shows of its output."""
    blocks = re.findall(r"(?s)```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    return [step.splitlines() for step in re.split(r"(?m)^\$ ", "".join(blocks))[1:]]


def without_figures(text):
    return re.sub(r"\d[\d.,]*( [GT]iB)?", "N", text)


@pytest.mark.scenarios
def test_each_command_prints_what_the_page_shows(tmp_path):
    script = "".join(f"{command}\necho {MARK}\n" for command, *_ in steps())
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    done = subprocess.run(
        ["bash", "-c", f"exec 2>&1\ntrap 'roost down --force' EXIT\n{script}"],
        cwd=ROOT,
        env={**os.environ, "HOME": str(tmp_path), "XDG_CACHE_HOME": str(cache)},
        stdout=subprocess.PIPE,
        text=True,
    )

    for (command, *shown), printed in zip(steps(), done.stdout.split(MARK)[:-1], strict=True):
        missing = [line for line in shown if without_figures(line) not in without_figures(printed)]
        assert not missing, f"{command} printed:\n{printed}"
