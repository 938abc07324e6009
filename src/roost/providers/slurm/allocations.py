"""A pool's allocations as squeue lists them, and the machines that they are."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from roost.errors import ProviderUnavailable
from roost.model.supply import Failure, FailureKind, Instance, InstanceState, Offering
from roost.providers.slurm import refusals
from roost.providers.slurm.cluster import Cluster
from roost.providers.slurm.spec import ZONE

PENDING, CANCELLING = "PENDING", "CANCELLING"
"""The second is roost's own word, for the time between an `scancel` and the next listing."""
_GONE = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}
    | {"PREEMPTED", "REVOKED", "TIMEOUT"}
)
_ENDING = frozenset({"COMPLETING", CANCELLING})
# Plain output, since with slurmctld down `--json` lists no jobs and still exits with 0.
_LIST = """
timeout 30 squeue --user="$(id -un)" --noheader --all --states=all --format='job:%i|%T|%S|%V|%j|%r' || exit
ls "$pool/asked" 2>/dev/null | sed 's/^/asked:/'
"""
_LAST_WORDS = """
for node in {nodes}; do sed -n "s/^roost: /failed:$node /p" "$pool/logs/$node.out"; done
"""


class Allocation(NamedTuple):
    """One Slurm job that is, or is to be, a node."""

    job: int
    node: str
    machine: str
    config: str
    state: str = PENDING
    reason: str = ""
    since: float | None = None
    """When it started, or while it is pending, when it was submitted."""
    asked: bool = True
    """False once roost has deleted it. Slurm lists a job for some minutes after its end."""
    last_words: str = ""
    """What its script gave as the cause, if it failed."""

    @property
    def group(self) -> str:
        return self.node.rpartition("-")[0]

    @property
    def gone(self) -> bool:
        return self.state in _GONE

    @property
    def live(self) -> bool:
        return not self.gone and self.state not in _ENDING


def job_name(pool_id: str, node: str, offering: Offering) -> str:
    """All that tells our jobs from the same user's others. The comment is left to the site."""
    return f"roost:{pool_id}:{node}:{offering.machine}:{offering.config}"


def query(cluster: Cluster) -> list[Allocation]:
    done = cluster.run(_LIST)
    if done.status:
        raise ProviderUnavailable(f"squeue: {done.complaint}", "`roost doctor` checks the cluster.")
    name = rf"roost:{cluster.state.pool_id}:([a-z0-9-]+-[a-z0-9]+):([\w.-]+):([0-9a-f]{{10}})"
    row, asked = re.compile(rf"(\d+)\|(\w+)\|([^|]*)\|([^|]*)\|{name}\|([^|]*)"), set(done.said("asked"))
    found = []
    for match in filter(None, map(row.fullmatch, done.said("job"))):
        job, state, started, submitted, node, machine, config, reason = match.groups()
        since = submitted if state == PENDING else started
        when = float(since) if since.isdecimal() else None
        reason = "" if reason == "None" else reason
        found.append(Allocation(int(job), node, machine, config, state, reason, when, node in asked))
    return sorted(_with_last_words(cluster, found))


def _with_last_words(cluster: Cluster, found: list[Allocation]) -> list[Allocation]:
    failed = [each.node for each in found if each.state == "FAILED" and each.asked]
    if not failed:
        return found
    lines = cluster.run(_LAST_WORDS.format(nodes=" ".join(failed))).said("failed")
    words = {node: said[:300] for node, _, said in (line.partition(" ") for line in lines)}
    return [each._replace(last_words=words.get(each.node, "")) for each in found]


def by_node(allocations: Iterable[Allocation]) -> dict[str, Allocation]:
    """An sbatch that timed out may have worked, so a node can have two. The one that counts is kept."""
    best: dict[str, Allocation] = {}
    for each in sorted(allocations, key=lambda a: (not a.live, a.gone, a.state == PENDING, a.job)):
        best.setdefault(each.node, each)
    return best


def instance(allocation: Allocation) -> Instance:
    state, reason, failure = InstanceState.RUNNING, "", None
    job, why = f"Slurm job {allocation.job}", f" ({allocation.reason})" if allocation.reason else ""
    if allocation.state == PENDING:
        state, reason = InstanceState.QUEUED, f"{job} is pending{why}"
        if refusals.never_starts(allocation.reason):
            fix = refusals.advice(allocation.group, allocation.reason)
            failure = Failure(FailureKind.OTHER, f"Slurm can never start it ({allocation.reason}); {fix}")
        elif allocation.reason == "JobHeldUser":  # As a withdrawal that was cut short leaves it.
            failure = Failure(FailureKind.OTHER, "it was held in Slurm's queue")
    elif allocation.state == "CONFIGURING":
        state = InstanceState.STARTING
    elif not allocation.live:
        state = InstanceState.STOPPED if allocation.asked else InstanceState.DELETING
        reason = f"{job} is {allocation.state}{why}"
        failure = Failure(FailureKind.BOOT, allocation.last_words) if allocation.last_words else None
    return Instance(
        allocation.node,
        allocation.group,
        allocation.machine,
        ZONE,
        InstanceState.FAILED if failure and allocation.state == PENDING else state,
        allocation.config,
        allocation.since,
        failure,
        reason=reason,
    )
