"""Jobs that wait for a file, and what became of them."""

from tests.support.waiting import wait_until

SCRIPT = """#!/bin/sh
{prelude}
echo started >>"$1.starts"
until test -e "$1"; do sleep 0.3; done
echo "$(cat input) $2" >"result.$3.$2"
"""


class GatedJobs:
    """Each reads and writes a file that HTCondor must transfer."""

    def __init__(self, pool, name, count=1, *, group=None, prelude="", more=""):
        self.pool, self.name, self.count = pool, name, count
        self.gate = pool.directory / name
        script = pool.directory / f"{name}.sh"
        script.write_text(SCRIPT.format(prelude=prelude))
        script.chmod(0o755)
        (pool.directory / "input").write_text("job")
        where = f'requirements = RoostGroup == "{group}"' if group else ""
        self.cluster = pool.submit(
            f"executable = {script.name}\narguments = {self.gate} $(Process) {name}\nrequest_memory = 64\n"
            f"transfer_input_files = input\n{where}\n{more}\nqueue {count}"
        )

    def starts(self):
        log = self.gate.with_suffix(".starts")
        return len(log.read_text().split()) if log.exists() else 0

    def await_starts(self, starts):
        wait_until(lambda: self.starts() >= starts, f"{starts} starts of {self.name}", 240)

    def finish(self):
        """Every one ends once, with the right output."""
        self.gate.touch()

        def history():
            ended = self.pool.ads("condor_history", self.cluster)
            return len(ended) >= self.count and ended

        ended = wait_until(history, f"the jobs of {self.name}", 240, 0.5)
        assert sorted((job["ProcId"], job.get("ExitCode")) for job in ended) == [
            (n, 0) for n in range(self.count)
        ]
        for number in range(self.count):
            assert (self.pool.directory / f"result.{self.name}.{number}").read_text() == f"job {number}\n"
        return ended
