"""What the pool file's limits on jobs do to a log, before it is replayed."""

from roost.model.job_limits import RUN_TIME, JobLimits
from roost.simulator.trace import Trace


def apply(limits: JobLimits, trace: Trace) -> None:
    """A job that would be refused matches nothing, and one that would be held stops there."""
    longest_s = limits.most.get(RUN_TIME.attribute, float("inf"))
    for index, job in enumerate(trace.jobs):
        if job.matches != frozenset() and (why := limits.objection(job.user, job.request)):
            trace.mismatches[why] = trace.mismatches.get(why, 0) + 1
            trace.jobs[index] = job._replace(matches=frozenset())
        elif job.run_s > longest_s:
            trace.cut_short += 1
            trace.jobs[index] = job._replace(run_s=longest_s)
