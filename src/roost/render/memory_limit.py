"""Holding jobs that use more memory than they were given."""

from collections.abc import Iterator

from roost.poolfile import Group, Pool
from roost.render import job_holds
from roost.render.knob import Knob

_SUBCODE = 102
"""The one that HTCondor's own policy for memory uses."""
_REASON = (
    'strcat("The job used ", MemoryUsage, " MB of memory, over its limit of ", Memory, '
    '" MB. Raise request_memory, and submit it again.")'
)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if not pool.jobs.enforce_memory or "execute" not in group.roles:
        return
    yield Knob(
        "CGROUP_MEMORY_LIMIT_POLICY", "hard", "Where HTCondor has cgroups, the kernel keeps the limit."
    )
    # Each measurement also goes to the submit host, which on a large pool hears from every job.
    every_s = 1 if pool.local else 30
    yield Knob("STARTER_UPDATE_INTERVAL", every_s, "By default a job is measured every five minutes.")
    if pool.local:
        for name in ("STARTER_INITIAL_UPDATE_INTERVAL", "PID_SNAPSHOT_INTERVAL", "POLLING_INTERVAL"):
            yield Knob(name, every_s)


def hold(pool: Pool, group: Group) -> Iterator[Knob]:
    if not pool.jobs.enforce_memory or "execute" not in group.roles:
        return
    over = Knob(
        "ROOST_OVER_MEMORY",
        "((MemoryUsage > Memory) =?= true)",
        "Without cgroups the node measures each job, and kills and holds one that is over.",
    )
    yield from job_holds.by_node(over, _SUBCODE, _REASON)
