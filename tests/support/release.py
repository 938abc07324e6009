"""The first release's own code, taken from this repository's history."""

import os
import subprocess
from pathlib import Path

import pytest

COMMIT = "20b99d1"
_REPOSITORY = Path(__file__).parents[2]


def released_environment(directory):
    """Variables with which `python -m roost`, and all that it starts, is the release."""
    archive = subprocess.run(["git", "-C", _REPOSITORY, "archive", COMMIT, "src"], capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs a clone that holds commit {COMMIT}")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(directory / "src")}
