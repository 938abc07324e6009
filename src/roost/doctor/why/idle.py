"""Jobs that wait: what HTCondor knows, joined with what the scaler knows."""

from collections.abc import Iterator
from dataclasses import replace

from roost.condor.fit import Fit
from roost.condor.inquiry import Negotiation
from roost.condor.park import Room
from roost.doctor.mismatch import broken_nodes, describe, mismatches
from roost.doctor.scan import brief
from roost.doctor.why import claims, job_policy, limits
from roost.doctor.why.facts import Case, span
from roost.doctor.why.room import room_in_the_making
from roost.doctor.why.supply import FULL_SIZE, supply
from roost.doctor.why.unmatched import outside_matchmaking
from roost.model.finding import Finding, Rule, Severity
from roost.model.resources import Resources
from roost.units import counted

NEGOTIATOR_DOWN = Rule("negotiator-down", Severity.ERROR, "No negotiator answers, so no job is matched.")
NEGOTIATOR_UNHEARD = Rule(
    "negotiator-unheard", Severity.NOTE, "The collector is too new to tell whether a negotiator runs."
)
NO_NODES = Rule("no-nodes", Severity.WARNING, "The pool has no execute node at present.")
BUSY = Rule("nodes-busy", Severity.NOTE, "The job fits, once running jobs make room.")
CLOSED = Rule(
    "nodes-closed",
    Severity.NOTE,
    "The nodes that suit the job are draining or closed, or their owners use them.",
)
RESERVED = Rule(
    "room-reserved", Severity.NOTE, "A large node has room, and keeps it for larger jobs for now."
)
OUTRANKED = Rule("better-priority", Severity.NOTE, "Other users have a better priority.")
NOT_OFFERED = Rule(
    "not-offered", Severity.WARNING, "A node has room, but the user's other jobs stand in the way."
)
NEXT_CYCLE = Rule("about-to-start", Severity.NOTE, "A node has room, and the job awaits the negotiator.")

_OFFERED_PER_CYCLE = 20


def negotiator_down(subject: str, negotiation: Negotiation) -> Finding:
    if negotiation.unheard:
        message = "The collector has just started, and has not heard from a negotiator yet."
        return NEGOTIATOR_UNHEARD(message, "Ask again in a few minutes.")
    message = f"{subject} because the negotiator is down: {negotiation.trouble}."
    fix = "On the manager, `condor_on -negotiator` starts it, and NegotiatorLog says why it stopped."
    return NEGOTIATOR_DOWN(message, fix)


def idle(case: Case) -> list[Finding]:
    fit = case.kind.fit
    if barred := job_policy.barred(case):
        return [barred]
    if elsewhere := outside_matchmaking(case):
        return list(limits.deferred(case)) or [elsewhere]
    if fit is None:
        return []
    down = [negotiator_down(f"{case.subject} waits", case.negotiation)] if case.negotiation.trouble else []
    blocks = [*_never(case, fit), *down, *limits.binding(case)]
    if blocks:
        return blocks
    live = [room for room in fit.rooms if not room.for_sale]
    if case.free_nodes:
        if unclaimed := claims.unclaimed(case):
            return [unclaimed]
        return [_next_cycle(case), *_outranked(case, waiting_only=True)]
    growth = list(supply(case, fit))
    if fit.reserved:
        message = f"{case.subject} is too small for {fit.reserved[0]}, which it would keep running by itself."
        fix = "Wait: it gets a smaller node, or is let onto that one within a few minutes."
        return [RESERVED(message, fix), *growth]
    if fit.broken and not live:
        return [
            broken_nodes(f"{case.subject} waits because the nodes that suit it are out of order", fit),
            *growth,
        ]
    if not live:
        message = f"{case.subject} waits because the pool has no execute node."
        return growth or [
            NO_NODES(message, "`roost doctor` on a node says why it has not joined.", evidence=_unseen(case))
        ]
    room = room_in_the_making(case, fit)
    busy = [] if fit.kept or (room and all(each.closed for each in live)) else [_busy(case, fit, live)]
    crowd = [*filter(None, [room]), *busy, *_outranked(case, waiting_only=False)]
    # A pool at its full size is merely busy; anything else that stops its growth is the news.
    return [*crowd, *growth] if all(finding.id == FULL_SIZE.id for finding in growth) else [*growth, *crowd]


def _unseen(case: Case) -> tuple[str, ...]:
    if case.schedd.text("RoostPool") and not case.has_pool_file:
        return ("Nodes that roost could start are counted only where the pool file is.",)
    return ()


def _never(case: Case, fit: Fit) -> Iterator[Finding]:
    for finding, command in mismatches(fit):
        message = f"{case.subject} cannot run: {finding.message[0].lower()}{finding.message[1:]}"
        yield case.at(command, replace(finding, message=message, evidence=finding.evidence + _unseen(case)))


def _waited(case: Case) -> str:
    return f"It has waited {case.since('EnteredCurrentStatus')}."


def _next_cycle(case: Case) -> Finding:
    free = case.free_nodes
    cycle = span(case.negotiation.cycle_s)
    evidence = [_waited(case), f"The negotiator's last cycles were {cycle} apart."]
    if rejection := case.job.text("LastRejMatchReason"):
        evidence.append(f"When it last passed the job over, it said: {brief(rejection)}.")
    waited_s = case.now - case.job.number("EnteredCurrentStatus")
    mine = case.negotiation.users.get(case.submitter)
    others = mine.waiting - case.kind.count if mine else 0
    if waited_s > max(60, 5 * case.negotiation.cycle_s) and others >= _OFFERED_PER_CYCLE and not rejection:
        message = (
            f"{case.subject} has room on {free[0]}, but has never been offered to the negotiator; "
            f"{others:,} other jobs of yours are waiting too."
        )
        fix = (
            "HTCondor 25.14 offers only a user's first "
            f"{_OFFERED_PER_CYCLE} jobs in each cycle. If those cannot "
            "run, remove or hold them; the admin can set SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = False."
        )
        return NOT_OFFERED(message, fix, evidence=tuple(evidence))
    message = f"{case.subject} should start at the negotiator's next cycle: {free[0]} has room for it."
    return NEXT_CYCLE(message, "Ask again after a cycle or two.", evidence=tuple(evidence))


def _busy(case: Case, fit: Fit, live: list[Room]) -> Finding:
    request, opened = fit.request or Resources(), [room for room in live if not room.closed]
    faults = tuple(f"{room.name} is closed: {brief(room.fault, 300)}" for room in live if room.fault)[:5]
    if not opened:
        message = f"{case.subject} waits: each node that suits it is closed, draining or in use by its owner."
        return CLOSED(message, f"`roost why {live[0].name}` says more.", evidence=(*faults, _waited(case)))
    best = max(opened, key=lambda room: room.free)
    evidence = (
        f"It needs {describe(request)}; the emptiest node, {best.name}, has {describe(best.free)} free.",
        f"{counted(len(opened), 'node')} could run it.",
        *faults,
        _waited(case),
    )
    if best.free.cpus > 0:
        message = f"{case.subject} fits once a node empties: each has some room, but none has enough."
        fix = (
            "Wait, or ask for less. If small jobs keep refilling the nodes, "
            "the admin can `roost drain` one, or set jobs.drain_for_wide_jobs."
        )
    else:
        message, fix = (
            f"{case.subject} waits its turn: every node that suits it is full.",
            "Wait for jobs to end.",
        )
    return BUSY(message, fix, evidence=evidence)


def _outranked(case: Case, *, waiting_only: bool) -> Iterator[Finding]:
    users = case.negotiation.users
    if (mine := users.get(case.submitter)) is None:
        return
    ahead = sorted(
        (each.priority, name, each)
        for name, each in users.items()
        if round(each.priority) < round(mine.priority) and (each.waiting or (each.cores and not waiting_only))
    )
    if ahead:
        priority, name, _ = ahead[0]
        message = (
            f"{case.subject} comes after the jobs of {name}, whose priority is {priority:,.0f} "
            f"against your {mine.priority:,.0f}; lower is better."
        )
        evidence = tuple(
            f"{name}: priority {each.priority:,.0f}, {counted(int(each.cores), 'core')} in use, "
            f"{counted(each.waiting, 'job')} waiting."
            for _, name, each in [*ahead[:5], (0, case.submitter, mine)]
        )
        fix = (
            "Priority recovers while you use less; "
            "`condor_userprio` shows it, and the admin sets the factors."
        )
        yield OUTRANKED(message, fix, evidence=evidence)
