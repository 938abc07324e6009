"""Holding jobs that use more memory than they were given."""

from collections.abc import Iterator

from roost.poolfile import Group, Pool
from roost.render.knob import Knob

_OVER = "$(ROOST_OVER_MEMORY)"
_SUBCODE = 102
"""The one that HTCondor's own policy for memory uses."""
_REASON = (
    'strcat("The job used ", MemoryUsage, " MB of memory, over its limit of ", Memory, '
    '" MB. Raise request_memory, and submit it again.")'
)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    """They add to the group's other policies, so they come after them."""
    if not pool.jobs.enforce_memory or "execute" not in group.roles:
        return
    yield Knob(
        "CGROUP_MEMORY_LIMIT_POLICY", "hard", "Where HTCondor has cgroups, the kernel keeps the limit."
    )
    yield Knob(
        "ROOST_OVER_MEMORY",
        "((MemoryUsage > Memory) =?= true)",
        "Elsewhere the node measures each job, and kills and holds one that is over.",
    )
    yield Knob("PREEMPT", f"{_OVER} || ($(PREEMPT:false))")
    yield Knob("WANT_HOLD", f"{_OVER} || ($(WANT_HOLD:false))")
    yield Knob("WANT_SUSPEND", f"!{_OVER} && ($(WANT_SUSPEND:false))")
    yield Knob("WANT_VACATE", f"!{_OVER} && ($(WANT_VACATE:true))")
    for name, value, otherwise in (
        ("MAXJOBRETIREMENTTIME", -1, 0),
        ("WANT_HOLD_SUBCODE", _SUBCODE, "undefined"),
        ("WANT_HOLD_REASON", _REASON, "undefined"),
    ):
        yield Knob(name, f"ifThenElse({_OVER}, {value}, $({name}:{otherwise}))")
    # Each measurement also goes to the submit host, which on a large pool hears from every job.
    every_s = 1 if pool.local else 30
    yield Knob("STARTER_UPDATE_INTERVAL", every_s, "By default a job is measured every five minutes.")
    if pool.local:
        for name in ("STARTER_INITIAL_UPDATE_INTERVAL", "PID_SNAPSHOT_INTERVAL", "POLLING_INTERVAL"):
            yield Knob(name, every_s)
