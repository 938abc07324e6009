"""What `run` and the Python API add: a sweep of short jobs beside condor_submit and condor_wait on the same
pool; from nothing to a job's output; and `import roost`, beside an interpreter that does nothing."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import roost
from benchmarks.first_job import ROOST, seconds_of, until_output

FIRST_JOB = "import roost\nwith roost.local_pool() as pool: assert pool.run('hello.sub').ok"


def api_to_output_s():
    """In a new interpreter, so that its imports count."""
    Path("hello.out").unlink(missing_ok=True)
    began = time.monotonic()
    with subprocess.Popen([sys.executable, "-c", FIRST_JOB]) as process:
        until_output(Path())
        took_s = time.monotonic() - began
    assert process.returncode == 0
    return took_s


def sweeps(jobs, runs):
    """The two ways take turns, on a node that has already joined."""
    Path("sweep.sub").write_text(
        f"executable = /bin/true\nrequest_disk = 1MB\nlog = sweep.log\nqueue {jobs}\n"
    )
    with roost.local_pool() as pool:
        assert pool.run("hello.sub").ok
        os.environ.update(pool.env)
        for _ in range(runs):
            Path("sweep.log").unlink(missing_ok=True)
            bare_s = seconds_of("condor_submit", "sweep.sub") + seconds_of("condor_wait", "sweep.log")
            yield bare_s, seconds_of(ROOST, "run", "-f", pool.file, "sweep.sub")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is shown")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        shutil.copy(ROOT / "examples/hello.sub", directory)
        first_s = statistics.median(api_to_output_s() for _ in range(options.runs))
        bare_s, run_s = map(statistics.median, zip(*sweeps(options.jobs, options.runs), strict=True))
    empty_s, import_s = (
        statistics.median(seconds_of(sys.executable, "-c", program) for _ in range(9))
        for program in ("", "import roost")
    )
    figures = {
        "api_to_output_s": first_s,
        "submit_and_wait_s": bare_s,
        "run_s": run_s,
        "ratio": run_s / bare_s,
        "import_roost_s": import_s,
        "empty_python_s": empty_s,
    }
    figures = {name: round(value, 3) for name, value in figures.items()}
    print(json.dumps(figures) if options.json else "\n".join(f"{k:20} {v}" for k, v in figures.items()))


if __name__ == "__main__":
    main()
