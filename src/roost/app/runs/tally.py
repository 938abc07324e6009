"""The jobs of one run, from its event logs or, where its files were spooled, from its queue."""

from roost.app.runs.record import StoredRun
from roost.condor import event_log, submission
from roost.condor.bindings import Bindings
from roost.model.job_result import JobResult

_READ_S = 600
_FETCH_S = 6 * 3600


class JobTally:
    """The latest that is known of each job."""

    def __init__(self, run: StoredRun, bindings: Bindings) -> None:
        self._run = run
        self._bindings = bindings
        self._skipped = {f"{run.cluster}.{number}" for number in run.submission.skipped}
        self.jobs: dict[str, JobResult] = {}
        """By id. With DAGMan's own jobs, and without those that a resumed run passes over."""
        self.unended: set[str] = set()
        self.hosts: set[str] = set()
        self.overuser: JobResult | None = None
        """The last job that was seen running with more memory than it has."""
        self.dag_of: dict[str, str] = {}
        """By job id, the name of the log that it is in: nodes of different DAGs may share a name."""
        self._note(run.fetched())

    def dagmen(self) -> set[str]:
        """The ids of the jobs that are DAGMan's own."""
        clusters = {self._run.cluster, *self._run.dag_clusters} if self._run.request.is_dag else ()
        return {job for cluster in clusters if (job := f"{cluster}.0") in self.jobs}

    def read_logs(self) -> bool:
        """True if a job has ended."""
        ended = False
        for log in self._run.logs:
            news = self._bindings.call(event_log.news, log, timeout=_READ_S)
            self.dag_of |= dict.fromkeys(news, log.name)
            ended |= self._note(list(news.values()))
        return ended

    def fetch(self) -> bool:
        """Bring back the output of spooled jobs that have ended. True if there was any."""
        call, fetched = self._bindings.call, False
        while ready := call(submission.ready_to_fetch, self._run.cluster):
            known = self._skipped | (self.jobs.keys() - self.unended)
            if new := [job for job in ready if job.id not in known]:
                call(submission.fetch_output, [job.id for job in new], timeout=_FETCH_S)
                self._run.save_fetched(new)
                fetched = self._note(new)
            call(submission.let_go, [job.id for job in ready])
            if not new:
                break
        return fetched

    def read_queue(self) -> None:
        """For spooled jobs that have no output to fetch: held, waiting or removed."""
        cluster, total = self._run.cluster, len(self._run.submission.identities)
        queued = self._bindings.call(submission.spooled_results, cluster, timeout=_READ_S)
        self._note([job for job in queued if job.id not in self.jobs or job.id in self.unended])
        if len(self.jobs) + len(self._skipped) < total:
            gone = self._bindings.call(submission.departed_results, cluster, total, timeout=_READ_S)
            self._note([job for job in gone if job.id not in self.jobs])

    def _note(self, news: list[JobResult]) -> bool:
        for job in (job for job in news if job.id not in self._skipped):
            if job.overused_memory and not job.state.has_ended:
                self.overuser = job
            self.jobs[job.id] = job
            (self.unended.discard if job.state.has_ended else self.unended.add)(job.id)
        self.hosts.update(job.node for job in news if job.node)
        return any(job.state.has_ended for job in news)
