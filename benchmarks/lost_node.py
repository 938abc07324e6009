"""How long a job waits after its node is killed outright. HTCondor alone waits out the job's lease."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.pools import LocalPool, pool_text, pull_the_plug
from tests.support.waiting import wait_until

# Nodes that keep dying before a tick has seen them at work look broken, and the breaker delays the next.
SETTLED = 'Activity == "Busy" && time() - EnteredCurrentActivity > 6'


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        pool, waits = LocalPool(Path(directory)), []
        pool.file.write_text(pool_text().replace('tick = "1s"', ""))
        pool.roost("up")
        try:
            pool.submit("executable = /bin/sleep\narguments = 3600\nlog = job.log\nqueue")

            def start(number):
                wait_until(lambda: (pool.directory / "job.log").read_text().count("Job executing") == number)
                return pool.ads("condor_q")[0]

            for number in range(1, options.runs + 1):
                job = start(number)
                wait_until(lambda: pool.ads("condor_status", "-constraint", SETTLED), "a settled node")
                pull_the_plug(next(node for node in pool.elastic_nodes() if node.id in job["RemoteHost"]))
                began = time.monotonic()
                start(number + 1)
                waits.append(time.monotonic() - began)
        finally:
            pool.roost("down", "--force")
    figures = {
        "median_s": round(statistics.median(waits), 1),
        "longest_s": round(max(waits), 1),
        "lease_s": job["JobLeaseDuration"],
    }
    print(json.dumps(figures) if options.json else "\n".join(f"{k:10} {v}" for k, v in figures.items()))


if __name__ == "__main__":
    main()
