import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.chaos import campaign, race, slurm

_INSIDE = "ROOST_CHAOS_NAMESPACE"
"""Set inside the namespace, to the description of the Slurm cluster."""


def main():
    parser = argparse.ArgumentParser(prog="make chaos ARGS=", description="Faults on a real local pool.")
    parser.add_argument("--seed", type=int, help="by default a random one; 1 with --short")
    parser.add_argument("--short", action="store_true", help="most faults once, 100 jobs and 24 races")
    parser.add_argument("--only", choices=["faults", "races"])
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the pool is taken down.
    if _INSIDE not in os.environ:
        sys.exit(_run_in_namespace(with_slurm=options.only != "races"))
    cluster = slurm.RunningSlurm(os.environ[_INSIDE]) if os.environ[_INSIDE] else None
    seed = options.seed if options.seed is not None else 1 if options.short else random.randrange(10**6)
    print(f"seed {seed}, {'with' if cluster else 'without'} Slurm", flush=True)
    jobs, rounds, races = (100, 1, 24) if options.short else (500, 3, 200)
    left_out = ("drain_node", "freeze_slurmctld") if options.short else ()
    directory, problems = Path(tempfile.mkdtemp(prefix="roost-chaos-")), []
    parts = {
        "faults": lambda place: campaign.run(place, random.Random(seed), jobs, rounds, cluster, left_out),
        "races": lambda place: race.run(place, random.Random(seed), races),
    }
    for name in [options.only] if options.only else parts:
        state = directory / name / ".roost"
        state.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m,mode=700", "none", state], check=True)
        try:
            figures, found = parts[name](directory / name)
        finally:
            shutil.copytree(
                state, state.with_name("state"), symlinks=True, ignore=shutil.ignore_patterns("procd*")
            )
            subprocess.run(["umount", "--lazy", state], check=True)
        print(name, json.dumps(figures), flush=True)
        problems += found
    if problems:
        sys.exit("\n".join([*problems, f"Seed {seed} failed. The logs are in {directory}."]))
    shutil.rmtree(directory)
    print(f"Seed {seed} passed.")


def _run_in_namespace(*, with_slurm):
    """A mount namespace of our own, for a state directory that is small enough to fill."""
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", "tests.chaos", *sys.argv[1:]]
    with slurm.started() if with_slurm else contextlib.nullcontext("") as cluster:
        inside = subprocess.Popen(command, env={**os.environ, _INSIDE: cluster}, start_new_session=True)
        try:
            return inside.wait()
        finally:
            inside.terminate()
            inside.wait()  # Its pool goes down while the cluster is still there.


main()
