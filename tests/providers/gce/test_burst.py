"""The burst benchmark's scenario at a small size. Its counts do not depend on the machine's speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "burst.py"


def burst(*options):
    command = [sys.executable, BENCHMARK, "--json", "--cores", "1600", "--times", "1", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.scenarios
def test_without_its_guards_the_scaler_evicts_there():
    assert burst("--unguarded")["evictions"] > 0


@pytest.mark.parametrize("options", [[], pytest.param(["--hidden-quota"], marks=pytest.mark.scenarios)])
def test_a_burst_survives_a_stock_out_quota_preemption_and_a_kill(options):
    result = burst(*options)
    assert result["ticks_to_request"] <= 3
    assert result["refused_drains"] > 0
    assert (result["peak_cpus"], result["preempted"], result["kills"]) == (1600, 10, 1)
    assert (result["evictions"], result["leaked"], result["overlapping_writes"]) == (0, 0, 0)
