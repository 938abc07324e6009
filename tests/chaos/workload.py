"""The campaign's jobs."""

import contextlib

from tests.chaos import evidence
from tests.support.waiting import wait_until

# Local jobs write in the state directory, so when that is full they are held, or their own write fails.
RETRY = "periodic_release = true\non_exit_remove = ExitCode =?= 0\n"


class Workload:
    def __init__(self, pool):
        self.pool, self.jobs = pool, []
        self._shared = evidence.prepare(pool.directory) + RETRY

    def submit(self, beats, more=""):
        """A submission that meets a dead schedd fails whole, and is tried again."""
        text = f"{self._shared}{more}\nqueue beats in ({' '.join(map(str, beats))})\n"

        def attempt():
            done = self.pool.tool("condor_submit", "-terse", "-", stdin=text, check=False)
            return done.returncode == 0 and done.stdout.split(".")[0].strip()

        cluster = wait_until(attempt, "the schedd to take jobs", interval=1)
        new = [f"{cluster}-{index}" for index in range(len(beats))]
        self.jobs += new
        return new

    @contextlib.contextmanager
    def lasting(self, count=1, group=None):
        """Jobs that, once started, run until the block ends."""
        file = self.pool.directory / f"go-on-{len(self.jobs)}"
        file.touch()
        where = f'requirements = RoostGroup == "{group}"' if group else ""
        try:
            yield self.submit([1] * count, f"go_on = {file}\n{where}")
        finally:
            file.unlink()

    def node_of(self, job):
        """Waits for its start."""
        runs = self.pool.directory / "runs"
        marks = wait_until(lambda: list(runs.glob(f"{job}.*")), f"job {job} to start", timeout=300)
        return marks[0].name.split(".")[1]

    def is_done(self):
        done = self.pool.tool("condor_q", "-af", "ClusterId", check=False)
        return done.returncode == 0 and not done.stdout.strip()
