"""The limits that a pool sets on jobs, and the words in which a user is told of each."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum
from typing import Any, NamedTuple, Self

from roost.model.resources import Resources
from roost.poolfile.jobs import JobRules
from roost.units import counted, format_mib, format_span

ADVERTISED_AS = "RoostJobLimits"
"""In each schedd's ad, so that nobody needs the pool file to know them."""
DEFAULT_TIME = "RoostWallTime"
"""In the ad of a job that states no time of its own: the seconds that it was given."""
SYSTEM_POLICY = 26
"""The code of every hold by a SYSTEM_PERIODIC_HOLD."""
BLOCKED = "is blocked from running jobs in this pool. Ask its admin why."


class PolicyHold(IntEnum):
    """The subcode with which each of the pool's rules holds a job."""

    BLOCKED = 7001
    REQUEST = 7002
    DEFAULT_TIME = 7003
    LONGEST_TIME = 7004
    MEMORY = 7005
    DISK = 7006


class Limited(NamedTuple):
    """One thing that a job asks for, and a pool may limit."""

    command: str
    attribute: str
    unit: str
    """Of the attribute."""
    shown: Callable[[float], str]

    def limit_and_fix(self, most: int) -> str:
        """What follows the amount that a job asks for."""
        written = f"{most // 1024}MB" if self is DISK else f"{most}MB" if self is MEMORY else most
        return f"and this pool's limit is {self.shown(most)}. Lower {self.command} to {written} or less."


def _span(seconds: float) -> str:
    return format_span(timedelta(seconds=min(seconds, 10**10)))


CORES = Limited("request_cpus", "RequestCpus", "cores", lambda cores: counted(math.ceil(cores), "core"))
MEMORY = Limited("request_memory", "RequestMemory", "MiB of memory", format_mib)
DISK = Limited("request_disk", "RequestDisk", "KiB of disk", lambda kib: format_mib(kib / 1024))
RUN_TIME = Limited("allowed_execute_duration", "AllowedExecuteDuration", "seconds", _span)
JOB_TIME = Limited("allowed_job_duration", "AllowedJobDuration", "seconds", _span)
_ALL = (CORES, MEMORY, DISK, RUN_TIME, JOB_TIME)


class Excess(NamedTuple):
    """A request that is over its limit."""

    what: Limited
    asked: float
    most: int

    @property
    def detail(self) -> str:
        return f"{self.what.command} is over this pool's limit of {self.what.shown(self.most)}"


@dataclass(frozen=True, slots=True)
class JobLimits:
    """What a submit host holds jobs to."""

    most: Mapping[str, int] = field(default_factory=dict)
    """By the job's attribute, in its unit."""
    running_per_user: int | None = None
    blocked_users: frozenset[str] = frozenset()
    licences: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, rules: JobRules) -> Self:
        longest_s = int(rules.wall_time.max.total_seconds()) if rules.wall_time.max else None
        amounts = (rules.cpus.max, rules.memory.max, (rules.disk.max or 0) * 1024, longest_s, longest_s)
        most = {what.attribute: amount for what, amount in zip(_ALL, amounts, strict=True) if amount}
        return cls(most, rules.max_running_per_user, frozenset(rules.blocked_users), rules.concurrency_limits)

    @classmethod
    def advertised(cls, schedd: Mapping[str, Any]) -> Self:
        """From a schedd's ad, whose names are in lower case."""
        if not isinstance(record := schedd.get(ADVERTISED_AS.lower()), dict):
            return cls()
        return cls(
            {what.attribute: record[what.attribute] for what in _ALL if what.attribute in record},
            record.get("RunningPerUser"),
            frozenset(record.get("BlockedUsers", ())),
            dict(record.get("ConcurrencyLimits", ())),
        )

    @property
    def maxima(self) -> list[tuple[Limited, int]]:
        return [(what, self.most[what.attribute]) for what in _ALL if what.attribute in self.most]

    def blocks(self, user: str) -> bool:
        """`user` may have a domain."""
        return user.partition("@")[0] in self.blocked_users

    def excesses(self, asked: Callable[[str], float | None]) -> Iterator[Excess]:
        """`asked` gives the value of one of the job's attributes."""
        for what, most in self.maxima:
            if (amount := asked(what.attribute) or 0) > most:
                yield Excess(what, amount, most)

    def objection(self, user: str, request: Resources) -> str | None:
        """Why such a job is never started, if it is not."""
        if self.blocks(user):
            return f"{user.partition('@')[0]} is among jobs.blocked_users"
        if not self.most:
            return None
        sizes = {
            CORES.attribute: request.cpus,
            MEMORY.attribute: request.memory_mib,
            DISK.attribute: request.disk_mib * 1024,
        }
        return next((excess.detail for excess in self.excesses(sizes.get)), None)
