import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(900)
@pytest.mark.scenarios
def test_kill_9_at_any_line_of_accounting_loses_and_doubles_nothing(tmp_path):
    command = [sys.executable, "-m", "tests.grid.crash", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(outcomes) > 150
    for line, outcome in enumerate(outcomes):
        assert (outcome["sent"], outcome["set_aside"], outcome["left"]) == (["1", "3"], 1, []), line
