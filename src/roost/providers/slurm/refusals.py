"""What Slurm's errors and reasons mean: ask again, back off, or change a key of the pool file."""

import re

from roost.errors import OutOfQuota, ProviderError, ProviderRefused, ProviderUnavailable
from roost.providers.slurm.cluster import TIMED_OUT, ScriptOutput

_SILENT = re.compile(
    r"Unable to contact slurm|timed out|Zero Bytes|Connection (refused|reset)|Communication \w+ failure"
    r"|Transport endpoint|standby mode|Unexpected (message|missing socket)",
    re.IGNORECASE,
)
_SUBMIT_LIMIT = re.compile(r"(Max|Grp)Submit|temporarily un|job queue full", re.IGNORECASE)
_NEVER_STARTS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|(QOS|Assoc(iation)?)Max\w*Per(Job|Node)(Limit)?|QOSMin\w+|MaxMemPerLimit"
)
# The first that matches decides.
_KEYS = (
    (r"TimeLimit|time limit is|WallDuration|MinutesPer|MinsPer", "slurm.time"),
    (r"GRES|generic resource", "machines (gpus)"),
    (r"Mem(ory)?Per|MinMem|Memory spec", "machines (memory)"),
    # Slurm gives this reason for too much time as well, until its scheduler has looked.
    (r"PartitionConfig", "machines (cpus), or slurm.time"),
    (r"CpuPer|MinCpu|More processors|CPU count", "machines (cpus)"),
    (r"Invalid ?account|AccountNot", "slurm.account"),
    (r"Invalid ?qos|QOSNot", "slurm.qos"),
    (r"partition", "slurm.partition"),
    (r"node configuration", "machines"),
)


def never_starts(reason: str) -> bool:
    """Whether an allocation that is pending for this reason would wait for ever."""
    return bool(_NEVER_STARTS.fullmatch(reason))


def advice(group: str, said: str) -> str:
    key = next((key for pattern, key in _KEYS if re.search(pattern, said, re.IGNORECASE)), "slurm.options")
    return f"change groups.{group}.{key}"


def is_silent(done: ScriptOutput) -> bool:
    return done.status == TIMED_OUT or bool(_SILENT.search(done.err))


def of_sbatch(group: str, done: ScriptOutput) -> ProviderError:
    if _SUBMIT_LIMIT.search(done.err):
        return OutOfQuota(f"the cluster takes no more submissions for now: {done.complaint}")
    if is_silent(done):
        return ProviderUnavailable(f"sbatch: {done.complaint}")
    return ProviderRefused(f"sbatch: {done.complaint}; {advice(group, done.err)}")
