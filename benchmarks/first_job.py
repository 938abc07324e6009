"""From nothing to one job's output: `roost run`, beside bare HTCondor on its default intervals.

Also times `roost --help`, beside an interpreter that does nothing.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from roost import engine
from roost.condor.client import Client
from roost.engine import account, master
from roost.render import local
from roost.render.knob import Knob, config_text
from tests.support.waiting import wait_until

ROOST = Path(sys.executable).with_name("roost")


def until_output(directory):
    output = directory / "hello.out"
    wait_until(lambda: output.exists() and output.read_text(), "the output", timeout=300, interval=0.02)


def with_roost(directory):
    began = time.monotonic()
    with subprocess.Popen([ROOST, "run", "hello.sub"], cwd=directory, stderr=subprocess.DEVNULL) as run:
        until_output(directory)
        output_s = time.monotonic() - began
    assert run.returncode == 0
    return output_s, time.monotonic() - began


def bare(directory):
    """One master with every daemon, and only the settings without which it would not be private."""
    found, node = engine.ensure(), master.Master(directory / "bare")
    node.home.mkdir()
    knobs = [
        *local.installation(local.Programs(found.prefix, found.libexec)),
        *local.loopback(),
        *local.directories(node.home),
        Knob("DAEMON_LIST", "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD"),
        Knob("COLLECTOR_HOST", "127.0.0.1:0"),
        Knob("SHARED_PORT_PORT", 0),
        *(
            Knob(f"ALLOW_{level}", "*")
            for level in ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")
        ),
        Knob("SEC_DEFAULT_AUTHENTICATION", "REQUIRED"),
        Knob("SEC_DEFAULT_AUTHENTICATION_METHODS", "FS"),
        *(Knob(name, False) for name in ("ENABLE_KERNEL_TUNING", "RUNBENCHMARKS")),
        *(Knob(name, "") for name in ("BASE_CGROUP", "DOCKER", "SINGULARITY", "JAVA")),
        Knob("MAIL", "/bin/true"),
    ]
    node.config.write_text(config_text(knobs))
    client, began = Client(node.config, found, account.wrapper()), time.monotonic()
    try:
        node.start(found)
        wait_until(
            lambda: client.run("condor_submit", "hello.sub", cwd=directory).returncode == 0, "the schedd"
        )
        until_output(directory)
        return time.monotonic() - began
    finally:
        master.stop([node])


def in_new_directory(measure):
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(ROOT / "examples/hello.sub", directory)
        return measure(Path(directory))


def seconds_of(*command):
    began = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is shown")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = [(*in_new_directory(with_roost), in_new_directory(bare)) for _ in range(options.runs)]
    outputs_s, exits_s, bares_s = zip(*runs, strict=True)
    output_s, exit_s, bare_s = map(statistics.median, (outputs_s, exits_s, bares_s))
    figures = {
        "roost_to_output_s": output_s,
        "soonest_s": min(outputs_s),
        "latest_s": max(outputs_s),
        "roost_to_exit_s": exit_s,
        "bare_to_output_s": bare_s,
        "ratio": output_s / bare_s,
        "help_s": statistics.median(seconds_of(ROOST, "--help") for _ in range(9)),
        "empty_python_s": statistics.median(seconds_of(sys.executable, "-c", "") for _ in range(9)),
    }
    figures = {name: round(value, 2) for name, value in figures.items()}
    print(json.dumps(figures) if options.json else "\n".join(f"{k:20} {v}" for k, v in figures.items()))


if __name__ == "__main__":
    main()
