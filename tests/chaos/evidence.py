"""What happened to each job, from records that are outside the pool and so outlive its faults."""

import re
from collections import defaultdict
from typing import NamedTuple

# While it runs, a job touches a file named for its node; when it ends, it renames the file.
# It runs for its beats, and then for as long as the file `go_on` exists.
SCRIPT = """#!/bin/sh
node=$(sed -n 's/^RoostNodeId = "\\(.*\\)"/\\1/p' "$_CONDOR_MACHINE_AD")
mark="$3/$1.${node:-unknown}.$$"
beats=$2
while [ "$beats" -gt 0 ] || [ -e "$4" ]; do
    touch "$mark.running"
    sleep 0.5
    beats=$((beats - 1))
done
mv "$mark.running" "$mark.ended"
echo "job $1"
"""
_EVENT = re.compile(r"^(\d{3}) \((\d+)\.(\d+)\.\d+\)", re.MULTILINE)
EXECUTED, EVICTED, TERMINATED = "001", "004", "005"


class Run(NamedTuple):
    job: str
    node: str
    last_seen: float
    ended: bool


def prepare(directory):
    """Returns the part of a submit file that every job shares."""
    (directory / "runs").mkdir()
    (directory / "out").mkdir()
    (directory / "job.sh").write_text(SCRIPT)
    (directory / "job.sh").chmod(0o755)
    return f"""
executable = job.sh
arguments = $(Cluster)-$(Process) $(beats) {directory}/runs $(go_on)
should_transfer_files = yes
output = out/$(Cluster)-$(Process)
log = jobs.log
request_memory = 32MB
request_disk = 100KB
"""


def runs(directory):
    found = []
    for path in (directory / "runs").iterdir():
        job, node, _, state = path.name.split(".")
        found.append(Run(job, node, path.stat().st_mtime, state == "ended"))
    return found


def events(directory):
    """By job, the codes of its events in order."""
    found = defaultdict(list)
    for code, cluster, process in _EVENT.findall((directory / "jobs.log").read_text()):
        found[f"{int(cluster)}-{int(process)}"].append(code)
    return found


def wrong_endings(directory, jobs):
    logged = events(directory)
    for job in jobs:
        codes, output = logged[job], directory / "out" / job
        if TERMINATED not in codes:
            yield f"job {job} never ended"
        elif EXECUTED in codes[codes.index(TERMINATED) :]:
            yield f"job {job} ran again after it had ended"
        elif output.read_text() != f"job {job}\n":
            yield f"job {job} wrote {output.read_text()!r}"
