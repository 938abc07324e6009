"""The settings with which a node whose machine has an end of life takes only jobs that can finish."""

import re
from collections.abc import Iterator

from roost.model.lifetime import Lifetime
from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append

LEAVES_AT = "RoostLeavesAt"
"""The provider sets this on each node, to the time at which it will stop HTCondor."""


def of(pool: Pool, group: Group) -> Lifetime | None:
    provider = pool.providers.get(group.provider or "")
    span = provider.lifetime(group) if provider else None
    return Lifetime(int(span.total_seconds())) if span else None


def longest_job_in(clause: str) -> int | None:
    """The seconds that a new node has for a job, if this is the clause that `knobs` adds to START."""
    found = re.search(rf"{LEAVES_AT} is undefined, ?(\d+),", clause)
    return int(found[1]) if found else None


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if not (life := of(pool, group)):
        return
    left = f"ifThenElse(MY.{LEAVES_AT} is undefined, {life.longest_job_s}, MY.{LEAVES_AT} - time())"
    needed = f"(TARGET.AllowedExecuteDuration ?: (TARGET.AllowedJobDuration ?: {life.margin_s}))"
    yield Knob(
        "START",
        f"($(START)) && {needed} <= {left}",
        "A job starts only if its wall time is left, or with none stated, unless the node is about to leave.",
    )
    yield append("STARTD_ATTRS", [LEAVES_AT])
