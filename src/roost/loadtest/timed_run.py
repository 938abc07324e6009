"""A timed run of sleep jobs."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from roost.condor import job_events
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import BatchUnavailable, RoostError
from roost.loadtest.sleepers import GROUP, JOB_MEMORY_MIB
from roost.units import counted, format_span

_POLL_S = 0.2
# A schedd that is taking in a large submission answers nobody else.
_ANSWER_S = 600
_LEAVE_S = 30


@dataclass(frozen=True)
class SleepJobs:
    """The jobs that a load test submits."""

    jobs: int
    sleep: timedelta
    patience: timedelta
    """How long nothing may happen, beyond a job's sleep, before the test gives up."""
    mark: str
    on_sleepers: bool


@dataclass
class Timeline:
    """When a load test's jobs were accepted, matched, started and finished.

    In seconds since condor_submit was started.
    """

    accepted_s: float
    matched_s: float | None = None
    last_finish_s: float | None = None
    starts_s: dict[int, float] = field(default_factory=dict)
    running: set[int] = field(default_factory=set)
    finished: set[int] = field(default_factory=set)
    peak_running: int = 0
    ramp: int = 0
    """The jobs that started before the first one ended. Later starts wait for slots, not for HTCondor."""

    @property
    def first_start_s(self) -> float | None:
        return next(iter(self.starts_s.values()), None)

    @property
    def starts_per_second(self) -> float | None:
        if self.matched_s is None or not self.ramp:
            return None
        return self.ramp / max(_POLL_S, list(self.starts_s.values())[self.ramp - 1] - self.matched_s)

    def note(self, kind: str, job: int, now_s: float) -> None:
        if kind == "started":
            self.matched_s = self.matched_s or now_s
            self.starts_s.setdefault(job, now_s)
            self.running.add(job)
            self.peak_running = max(self.peak_running, len(self.running))
            if not self.finished:
                self.ramp = len(self.starts_s)
            return
        self.running.discard(job)
        if kind == "ended":
            self.finished.add(job)
            self.last_finish_s = now_s


def run(client: Client, load: SleepJobs, progress: Callable[[Timeline], None]) -> Timeline:
    """Submit the jobs and follow them to their end. However this ends, none is left in the queue."""
    with Bindings(client) as bindings, _workplace(client, load) as directory:
        bindings.start()
        began = time.monotonic()
        cluster = _submit(client, load, directory)
        timeline = Timeline(accepted_s=time.monotonic() - began)
        heard = time.monotonic()
        while len(timeline.finished) < load.jobs:
            # A schedd under load may not answer; the first start then stands for the match.
            with contextlib.suppress(BatchUnavailable):
                if timeline.matched_s is None and bindings.call(job_events.any_matched, cluster):
                    timeline.matched_s = time.monotonic() - began
            for kind, job, reason in bindings.call(job_events.news, str(directory / "events.log")):
                if kind in ("held", "removed"):
                    raise RoostError(f"job {cluster}.{job} of the load test was {kind}. {reason}".strip())
                heard = time.monotonic()
                timeline.note(kind, job, heard - began)
            if time.monotonic() - heard > (load.sleep + load.patience).total_seconds():
                raise RoostError(
                    f"no job started or ended for {format_span(load.sleep + load.patience)}, "
                    f"with {counted(load.jobs - len(timeline.finished), 'job')} to go",
                    "`roost doctor` looks for the cause. If nodes are slow to come, raise --timeout.",
                )
            progress(timeline)
            time.sleep(_POLL_S)
    return timeline


@contextlib.contextmanager
def _workplace(client: Client, load: SleepJobs) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="roost-loadtest-", ignore_cleanup_errors=True) as directory:
        try:
            yield Path(directory)
        finally:
            # By their mark, since an interrupted condor_submit may have queued them without telling us.
            with contextlib.suppress(RoostError):
                ours = f'RoostLoadtest =?= "{load.mark}" && JobStatus != 4'
                client.run("condor_rm", "-constraint", ours, timeout=_ANSWER_S)
                # A job that leaves writes to its log, and would make the directory again.
                deadline = time.monotonic() + _LEAVE_S
                while time.monotonic() < deadline and client.output(
                    "condor_q", "-constraint", ours, "-af", "ProcId"
                ):
                    time.sleep(_POLL_S)


def _submit(client: Client, load: SleepJobs, directory: Path) -> int:
    lines = [
        "executable = /bin/sleep",
        "transfer_executable = false",
        f"arguments = {round(load.sleep.total_seconds())}",
        "should_transfer_files = yes",
        "request_cpus = 1",
        f"request_memory = {JOB_MEMORY_MIB}",
        "request_disk = 1024",
        "log = events.log",
        "batch_name = roost-loadtest",
        f'MY.RoostLoadtest = "{load.mark}"',
        f'requirements = TARGET.RoostGroup =?= "{GROUP}"' if load.on_sleepers else "",
        f"queue {load.jobs}\n",
    ]
    done = client.run("condor_submit", "-terse", stdin="\n".join(lines), cwd=directory, timeout=_ANSWER_S)
    if done.returncode:
        raise RoostError(
            f"condor_submit refused the load test: {' '.join(done.stderr.split())}",
            "Run it on a submit host, as an ordinary user, with no more jobs than MAX_JOBS_PER_SUBMISSION.",
        )
    return int(done.stdout.partition(".")[0])
