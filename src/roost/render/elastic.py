"""The settings with which an elastic node is packed, kept for the right jobs, and stopped."""

import math
from collections.abc import Iterator

from roost.model.reserve import SMALL_SHARE, Reserve, reserve
from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if "manager" in group.roles and pool.elastic_groups:
        yield Knob(
            "NEGOTIATOR_POST_JOB_RANK",
            "1e9 * (member(TARGET.User, MY.ChildRemoteUser) =?= true) + time() - (MY.DaemonStartTime ?: 0)",
            "Among equals: beside the same user's jobs, which tend to end together; then on the oldest node.",
        )
        yield Knob(
            "COLLECTOR.ClassAdLifetime",
            7200,
            "The collector's own ad says when it started. If that expired, no node would ever be removed.",
        )
        yield append("COLLECTOR_ATTRS", ["ClassAdLifetime"])
    if not group.elastic:
        return
    if rule := reserve(pool, group):
        yield from _reserve(rule)
    unattended = group.idle_timeout + pool.scaling.unattended_timeout
    yield Knob(
        "STARTD_NOCLAIM_SHUTDOWN",
        max(1, int(unattended.total_seconds())),
        "An idle node that no controller removes stops itself, and its master follows.",
    )
    yield Knob(
        "MASTER_STARTD_BACKOFF_CONSTANT",
        86_400,
        "A restarted startd would strand its jobs for their whole lease; a stopped node is seen as lost.",
    )
    yield Knob("MASTER_STARTD_BACKOFF_CEILING", 86_400)
    yield Knob("MASTER.DAEMON_SHUTDOWN_FAST", "STARTD_StartTime =?= 0 && time() - DaemonStartTime > 15")


def _reserve(rule: Reserve) -> Iterator[Knob]:
    """`Reserve.refuses`, as the node evaluates it."""
    small = (
        f"TotalSlotCpus > {rule.larger_than_cpus} && TARGET.RequestCpus * {SMALL_SHARE} <= TotalSlotCpus"
        f" && (MY.DynamicSlot =?= true || TARGET.RequestMemory * {SMALL_SHARE} <= TotalSlotMemory)"
    )
    just_emptied = (
        f"NumDynamicSlots == 0 && JobStarts > 0 && time() - NumDynamicSlotsTime < {math.ceil(rule.seconds)}"
    )
    on_gpu_node = "(TARGET.RequestGPUs ?: 0) == 0" if rule.gpus else "false"
    on_plain_node = "false" if rule.larger_than_cpus is None else small
    yield Knob(
        "RoostReserved",
        f"(MY.DynamicSlot =?= true || ({just_emptied}))"
        f" && ifThenElse((MY.TotalSlotGPUs ?: 0) > 0, {on_gpu_node}, {on_plain_node})",
        "A large or GPU node that has just emptied waits for a job of its own class, or for its removal,\n"
        "and such a claim is not handed on to a small job. One small job would keep all of it running.",
    )
    yield append("STARTD_ATTRS", ["RoostReserved"])
    yield Knob(
        "START",
        '($(START)) && eval(ifThenElse(TARGET.JobUniverse > 0, "RoostReserved", "false")) =!= true',
        "Through eval, so that the scaler's queries do not take it for a lasting refusal.\n"
        "The argument reads the job, or the negotiator would fold it to a constant before it has a job.",
    )
