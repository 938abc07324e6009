"""Why a node has not joined, or takes no jobs."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta

from roost.condor.fit import Fit
from roost.condor.inquiry import Negotiation, StartdAnswer
from roost.doctor.mismatch import broken_slot, describe, values_of
from roost.doctor.node_policies import closures
from roost.doctor.scan import brief
from roost.doctor.why.claims import UNCLAIMED, claim_trouble
from roost.doctor.why.idle import negotiator_down
from roost.model.finding import Finding, Rule, Severity
from roost.model.pool_view import UNCHECKED, Node, NodeState
from roost.model.protocols import ROOM_DRAIN, SCALE_IN
from roost.model.resources import Resources
from roost.model.supply import Instance, InstanceState
from roost.units import counted, format_span

NO_SUCH_NODE = Rule("no-such-node", Severity.ERROR, "Neither the pool nor its providers know that name.")
NOT_JOINED = Rule(
    "node-not-joined", Severity.ERROR, "The machine exists, but the collector has no slot from it."
)
QUEUED = Rule("node-queued", Severity.NOTE, "The provider has not yet granted the machine.")
BOOTING = Rule("node-booting", Severity.NOTE, "The machine has only just been started.")
SILENT = Rule("node-silent", Severity.WARNING, "The node is listed, but has stopped reporting.")
DRAINING = Rule("node-draining", Severity.NOTE, "The node is draining, so takes no new jobs.")
POLICY = Rule("node-policy", Severity.WARNING, "The node's START policy lets no job in.")
FULL = Rule("node-full", Severity.NOTE, "The node's cores or memory are all given out.")
UNSUITED = Rule("node-unsuited", Severity.NOTE, "No waiting job matches the node.")
READY = Rule("node-ready", Severity.NOTE, "The node is in order.")

_BOOT_S = 120


@dataclass(frozen=True, slots=True)
class NodeFacts:
    """All the evidence on one node."""

    name: str
    now: float
    startd: StartdAnswer
    negotiation: Negotiation = field(default_factory=Negotiation)
    instance: Instance | None = None
    group: str = ""
    """The group of the pool file that lists it."""
    complaint: str = ""
    """The last trouble in its logs, if they are on this machine."""
    faults: tuple[Finding, ...] = ()
    """What `doctor` finds on it, if it is on this machine."""
    failed_claim: str = ""
    """Why this machine's schedd last failed to claim it, if no job has started there since."""
    removal: tuple[float, str] | None = None
    """When and why the controller removed it."""


def explain(facts: NodeFacts) -> list[Finding]:
    node = facts.startd.node
    if node is None:
        causes = list(_hindered(facts))
        return (
            causes
            if any(cause.severity is Severity.ERROR for cause in causes)
            else [_absent(facts), *facts.faults]
        )
    return [*(list(_closed(facts, node)) or [_open(facts, node)]), *facts.faults]


def _ago(facts: NodeFacts, moment: float) -> str:
    return format_span(timedelta(seconds=facts.now - moment))


def _hindered(facts: NodeFacts) -> Iterator[Finding]:
    for fault in facts.faults:
        yield replace(fault, message=f"{facts.name} has not joined. {fault.message}")


def _absent(facts: NodeFacts) -> Finding:
    name, instance = facts.name, facts.instance
    logged = (f"Its log says: {facts.complaint}",) if facts.complaint else ()
    there = (
        "Run `roost doctor` on it, as root: it checks the token, the settings and the way to the collector."
    )
    if facts.startd.master and "startd_starttime" not in facts.startd.master.values:
        message = f"{name} is in the pool, but not to run jobs: it starts no startd."
        return READY(message, "If it should, give it the role `execute`, or add STARTD to its DAEMON_LIST.")
    if facts.startd.master:
        message = f"{name} has joined, but its startd has stopped or is not heard, so it offers no slot."
        fix = "Its StartLog says why; so may `roost doctor` there."
        return NOT_JOINED(message, fix, evidence=logged)
    if instance and instance.boot_failure:
        fix = "Mend what it reports; `roost plan` shows when the next node is tried."
        return NOT_JOINED(f"{name} failed to boot.", fix, evidence=(f"It said: {instance.boot_failure}",))
    if instance and instance.failure:
        return NOT_JOINED(
            f"{name} was never made: {instance.failure.detail}.", "`roost plan` shows what is tried next."
        )
    if instance and instance.state is InstanceState.QUEUED:
        asked = _ago(facts, instance.created or facts.now)
        message = f"{name} was asked for {asked} ago, and is queued: {instance.reason}."
        return QUEUED(message, "Wait; it is withdrawn if its jobs go.")
    if instance and instance.state in (InstanceState.STOPPED, InstanceState.DELETING):
        why = instance.reason or "it was preempted, crashed or was shut down"
        message = f"{name} is {instance.state}: {why}."
        return NOT_JOINED(
            message, "The controller removes it, and starts another if jobs wait.", evidence=logged
        )
    if instance and not logged and facts.now - (instance.created or facts.now) < _BOOT_S:
        message = f"{name} is booting; it was asked for {_ago(facts, instance.created or facts.now)} ago."
        return BOOTING(message, "Wait a minute or two.")
    if instance or facts.group:
        group = instance.group if instance else facts.group
        return NOT_JOINED(f"{name} is in group {group}, but has not joined the pool.", there, evidence=logged)
    if facts.removal:
        when, why = facts.removal
        message = f"{name} was removed {_ago(facts, when)} ago: {why.rstrip('.')}."
        return NO_SUCH_NODE(message, "`roost plan` shows whether another node is started.")
    others = [other if "." in name else other.partition(".")[0] for other in facts.startd.others]
    near = difflib.get_close_matches(name, others, 1)
    fix = (
        f"Did you mean {near[0]}?"
        if near
        else "A job is named as 12 or 12.0. If this is a machine, run `roost doctor` on it."
    )
    return NO_SUCH_NODE(f"The pool has no node called {name}.", fix)


def _closed(facts: NodeFacts, node: Node) -> Iterator[Finding]:
    name, startd = facts.name, facts.startd
    if facts.now - node.heard > max(120, 2.5 * (startd.slot.number("UpdateInterval") or 300)):
        message = f"{name} was last heard from {_ago(facts, node.heard)} ago, so it is down or cut off."
        yield SILENT(message, "Check that it is on, and run `roost doctor` there.")
    elif node.state is NodeState.DRAINING:
        reason = brief(node.drain_reason) or "no reason given"
        message = f"{name} is draining ({reason}), with {counted(len(node.claims), 'job')} left."
        fix = (
            "It is being removed for lack of work."
            if reason == SCALE_IN
            else f"`roost drain {name} --cancel` reopens it."
        )
        if reason.startswith(ROOM_DRAIN):
            fix = "It reopens by itself when the job that waits for it has room, or is gone."
        yield DRAINING(message, fix)
    elif node.closed == UNCHECKED:
        yield BOOTING(f"{name} takes no jobs yet: {UNCHECKED}.", "Ask again in a minute.")
    elif node.broken:
        yield broken_slot(f"{name} takes no jobs", node.broken)
    elif node.closed:
        pass  # Told below, as it is of a node that also drains.
    elif startd.start in ("false", "undefined", "error", "none"):
        message = f"{name} refuses every job: its START is {startd.start.replace('none', 'undefined')}."
        fix = "If that was not meant, START is broken or misspelt; `roost doctor` there shows the line."
        yield POLICY(message, fix)
    elif node.state is NodeState.OWNER:
        message = f"{name} is reserved for its owner at present, by its policy."
        yield POLICY(
            message,
            "It takes jobs again once it is left alone.",
            evidence=(f"START is {brief(startd.start, 300)}",),
        )
    elif facts.failed_claim:
        cause, fix = claim_trouble(name, facts.failed_claim)
        yield UNCLAIMED(
            f"{name} is matched with jobs, but {cause}.", fix, evidence=(f"SchedLog: {facts.failed_claim}",)
        )
    elif not (node.free.cpus and node.free.memory_mib):
        spent = "memory" if node.free.cpus else "cores"
        message = f"{name} is full: {counted(len(node.claims), 'job')} hold all its {spent}."
        yield FULL(message, "Nothing is wrong.", evidence=(f"It has {describe(node.free)} free.",))
    yield from closures([node])
    if facts.negotiation.trouble:
        yield negotiator_down(f"{name} gets no jobs", facts.negotiation)


def _unsuited(job: str, fit: Fit) -> Iterator[str]:
    unmet = [clause for clause in fit.clauses if not clause.matching]
    if not fit.big_enough:
        yield f"Job {job}: it needs {describe(fit.request or Resources())}, which is more than the node has."
    elif fit.wanted:
        yield f"Job {job}: the node's START turns it away."
    for clause in fit.refusals if fit.wanted else unmet:
        yield f"Job {job}: `{brief(clause.text)}` is not true. {' '.join(values_of(clause))}".rstrip()


def _open(facts: NodeFacts, node: Node) -> Finding:
    name, kinds = facts.name, facts.startd.kinds
    free = f"It runs {counted(len(node.claims), 'job')}, and has {describe(node.free)} free."
    if node.total.cpus < (cores := facts.startd.slot.number("TotalCpus")):
        free += f" Its slots have only {node.total.cpus} of its {cores:g} cores; see its SLOT_TYPE_ settings."
    if not kinds and (silent := ", ".join(facts.startd.silent)):
        message = f"{name} is in order. Whether jobs are waiting is unknown: {silent} does not answer."
        return READY(message, "Run `roost doctor` there.", evidence=(free,))
    if not kinds:
        return READY(f"{name} is in order; no job is waiting.", "Nothing is wrong.", evidence=(free,))
    reasons: list[str] = []
    for kind in kinds:
        assert kind.fit
        job = kind.job.job_id
        if not kind.fit.rooms:
            reasons += _unsuited(job, kind.fit)
        elif kind.fit.request and not any(room.free.holds(kind.fit.request) for room in kind.fit.rooms):
            reasons.append(f"Job {job}: it needs {describe(kind.fit.request)}, which is more than is free.")
        else:
            message = f"{name} is in order, and has room for job {job}."
            return READY(
                message, f"If that job goes on waiting, `roost why {job}` says why.", evidence=(free,)
            )
    waiting = counted(sum(kind.count for kind in kinds), "waiting job")
    message = f"{name} takes no more jobs because it suits none of the {waiting}."
    return UNSUITED(
        message, f"`roost why {kinds[0].job.job_id}` gives the job's side.", evidence=(free, *reasons)
    )
