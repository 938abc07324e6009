"""The ids and batch names by which people find the jobs behind a count."""

from collections.abc import Iterable
from typing import NamedTuple

AT_EACH_END = 5
_MOST_NAMES = 10


class JobSample(NamedTuple):
    """The first and last few of some jobs, and the first few names of their batches."""

    ids: tuple[tuple[int, int], ...] = ()
    """Each a cluster and a process, in order."""
    batches: tuple[str, ...] = ()

    @classmethod
    def of(cls, parts: Iterable["JobSample"]) -> "JobSample":
        """One sample of all the jobs that `parts` stand for."""
        samples = list(parts)
        ids = sorted({job for part in samples for job in part.ids})
        del ids[AT_EACH_END:-AT_EACH_END]
        names = sorted({name for part in samples for name in part.batches})
        return cls(tuple(ids), tuple(names[:_MOST_NAMES]))

    def last(self, jobs: int) -> "JobSample":
        """For the last `jobs` of them, as HTCondor starts a user's jobs in order."""
        return self._replace(ids=self.ids[-min(jobs, AT_EACH_END) :] if jobs else ())

    @property
    def job_ids(self) -> list[str]:
        return [f"{cluster}.{process}" for cluster, process in self.ids]

    def as_json(self) -> dict[str, list[str]]:
        return {"job_ids": self.job_ids, "batches": list(self.batches)}
