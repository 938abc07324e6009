"""The settings with which an elastic node is packed, kept for the right jobs, and stopped."""

import math
from collections.abc import Iterator

from roost.model.patience import LONGEST_PATIENCE_S
from roost.model.reserve import SMALL_CLAIM_SHARE, Reserve, reserve
from roost.poolfile import Group, Pool
from roost.render import fruitless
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
    if "submit" in group.roles and pool.elastic_groups:
        yield from _least_patient_first(pool)
    if not group.elastic:
        return
    if rule := reserve(pool, group):
        yield from _reserve(rule)
    yield from fruitless.knobs(pool)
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


def _least_patient_first(pool: Pool) -> Iterator[Knob]:
    usual_s = int(pool.scaling.patience.total_seconds())
    # It stays an expression, and goes on every job that may be patient, so that `condor_qedit` has an effect.
    which = "true" if usual_s else "RoostPatience isnt undefined"
    is_number = "isInteger(RoostPatience) || isReal(RoostPatience)"
    own_s = f"int(max({{0, min({{RoostPatience, {LONGEST_PATIENCE_S}}})}}))"
    yield Knob(
        "JOB_TRANSFORM_RoostPatience",
        f"REQUIREMENTS {which} && PreJobPrio1 is undefined\n"
        f"SET PreJobPrio1 ifThenElse({is_number}, {usual_s} - {own_s}, 0)",
        "A user's less patient jobs go first, or the nodes that are bought for them would go to the others.",
    )
    yield append("JOB_TRANSFORM_NAMES", ["RoostPatience"])


def _better_off_on(cpus: int, memory_mib: int | None) -> str:
    clauses = [
        f"{cpus} * (NumDynamicSlots + 1) < TotalSlotCpus",
        f"TARGET.RequestCpus <= {cpus}",
        f"TARGET.RequestMemory * TotalSlotCpus <= TotalSlotMemory * {cpus}",
        *([f"TARGET.RequestMemory <= {memory_mib}"] if memory_mib else []),
    ]
    return f"({' && '.join(clauses)})"


def _reserve(rule: Reserve) -> Iterator[Knob]:
    """`Reserve`, as the node evaluates it."""
    small, small_claim = "false", "false"
    if rule.sizes:
        small = " || ".join(_better_off_on(*size) for size in rule.sizes)
        small_claim = (
            f"TotalSlotCpus > {rule.sizes[0][0]} && TARGET.RequestCpus * {SMALL_CLAIM_SHARE} <= TotalSlotCpus"
        )
    plain = "(TARGET.RequestGPUs ?: 0) == 0" if rule.gpus else "false"
    has_gpus = "(MY.TotalSlotGPUs ?: 0) > 0"
    just_emptied = (
        f"NumDynamicSlots == 0 && JobStarts > 0 && time() - NumDynamicSlotsTime < {math.ceil(rule.emptied_s)}"
    )
    # A node's own copy of its ad has no DaemonStartTime, and a partitionable slot stays in one state.
    its_own = (
        "TARGET.QDate <= MY.EnteredCurrentState"
        f" && time() - MY.EnteredCurrentState >= {math.ceil(rule.first_pick_s)}"
    )
    young = f"time() - TARGET.QDate < {math.ceil(rule.refusal_s)}"
    yield Knob(
        "RoostReserved",
        f"ifThenElse(MY.DynamicSlot =?= true, ifThenElse({has_gpus}, {plain}, {small_claim}),"
        f" ifThenElse({has_gpus}, NumDynamicSlots == 0 && {plain}, {small})"
        f" && (({just_emptied}) || ({young} && !({its_own}))))",
        "One small job would keep all of a large or GPU node running. So it is left to a smaller node,\n"
        "unless this one is well filled, may have been bought for it, or the job has waited too long.",
    )
    yield append("STARTD_ATTRS", ["RoostReserved"])
    yield Knob(
        "START",
        '($(START)) && eval(ifThenElse(TARGET.JobUniverse > 0, "RoostReserved", "false")) =!= true',
        "Through eval, so that the scaler's queries do not take it for a lasting refusal.\n"
        "The argument reads the job, or the negotiator would fold it to a constant before it has a job.",
    )
