"""Finds nodes that fail jobs which succeed elsewhere.

Failures alone prove nothing: a sweep may be broken, or broken from some job on, and the node with a free
core then fails all the rest. So a node is compared with the same sweeps on other nodes, and only jobs
from among those that it failed can convict it. Less than that earns a pause, in which the next jobs go
elsewhere and settle the matter.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roost.model.job_outcome import JobOutcome, failure_streaks
from roost.model.plan import Closure, Reopening
from roost.model.pool_view import Node, NodeState, PoolView
from roost.model.protocols import BLACK_HOLE, ON_SUSPICION
from roost.planner.timers import Timers
from roost.units import counted

_BY_CHANCE = 1e-6
"""A sound node fails that many jobs in a row more rarely than this, at the rate at which others do."""
_SUSPECT_FAILURES = 10
_PAUSE_S = 900
_OUTLASTS_S, _SUCCEEDS_S = 10, 600
"""A job that still runs is a hint after the first, and counts as a success after the second."""
_OUTLASTS_TIMES = 3


class Rulings(NamedTuple):
    """What is to be done about black holes, and what is left undone."""

    closures: list[Closure]
    reopenings: list[Reopening]
    holds: list[str]


class _Elsewhere(NamedTuple):
    """How one sweep fared on the other nodes, beside the jobs that this node failed."""

    failures_here: int
    good: int
    """Among the jobs that failed here."""
    odds: float
    """That one of its jobs fails on a sound node."""
    hopeful: bool
    """It has done well elsewhere, or seems to, and has neither failed there nor ever done well here."""


def judge(view: PoolView, ours: Iterable[Node], timers: Timers) -> Rulings:
    """`ours` are the nodes that the controller may close."""
    rulings = Rulings([], [], [])
    if view.outcomes is None or view.silent_queues:
        return rulings
    nodes = {node.host: node for node in ours}
    # What it failed before it was restarted or reopened is forgiven.
    fresh = (
        e for e in view.outcomes if (n := nodes.get(e.host)) and e.started >= max(n.started, n.drain_ended)
    )
    streaks = failure_streaks(fresh)
    sweeps = defaultdict(list)
    for each in view.outcomes if streaks else ():
        sweeps[each.sweep].append(each)
    waiting = {shape.user for queue in view.queues for shape in queue.shapes}
    closable = len(view.nodes) // 2 - sum(bool(node.closed) for node in view.nodes)
    for host, node in sorted(nodes.items(), key=lambda pair: (-len(streaks.get(pair[0], ())), pair[0])):
        paused = node.drain_reason.startswith(ON_SUSPICION)
        if not paused and (host not in streaks or node.drain_reason or node.state is NodeState.CLOSED):
            continue
        streak = streaks.get(host, [])
        seen = [_compare(streak, sweeps[sweep], paused) for sweep in {each.sweep for each in streak}]
        guilty = math.prod(each.odds**each.failures_here for each in seen if each.good) <= _BY_CHANCE
        hints = sum(each.failures_here for each in seen if each.hopeful)
        suspect = hints >= _SUSPECT_FAILURES and any(each.user in waiting for each in streak)
        if paused:
            if guilty:
                rulings.reopenings.append(
                    Reopening(node, "the suspicion is confirmed, and it is closed for good")
                )
                rulings.closures.append(_closure(node, streak, BLACK_HOLE))
            elif not suspect or timers.passed(node.drain_began + _PAUSE_S):
                rulings.reopenings.append(
                    Reopening(node, "other nodes did not show that the fault is its own")
                )
        elif guilty or suspect:
            closure = _closure(node, streak, BLACK_HOLE if guilty else ON_SUSPICION)
            if (closable := closable - 1) >= 0:
                rulings.closures.append(closure)
            else:
                rulings.holds.append(
                    f"{node.name} fails jobs that do well elsewhere, and stays open:"
                    " no more than half of the pool is closed"
                )
    return rulings


def _compare(streak: Sequence[JobOutcome], sweep: Sequence[JobOutcome], paused: bool) -> _Elsewhere:
    failures = [each for each in streak if each.sweep == sweep[0].sweep]
    host, first, last = failures[0].host, min(e.job for e in failures), max(e.job for e in failures)
    longest_s = _OUTLASTS_TIMES * max(each.ended - each.started for each in failures)

    def did_well(each: JobOutcome, least_s: float) -> bool:
        lasted = each.failed is None and each.ended - each.started >= max(least_s, longest_s)
        return each.failed is False or lasted

    others = [each for each in sweep if each.host != host]
    # A node on which nothing has done well may be a black hole too.
    sound = {each.host for each in others if did_well(each, _SUCCEEDS_S)}
    judged = [each for each in others if each.host in sound and (each.failed or did_well(each, _SUCCEEDS_S))]
    near = [each for each in judged if first <= each.job and (paused or each.job <= last)]
    odds = max((sum(bool(e.failed) for e in jobs) + 1) / (len(jobs) + 2) for jobs in (judged, near))
    hopeful = (
        any(did_well(each, _OUTLASTS_S) for each in others)
        and not any(each.failed for each in others)
        and not any(did_well(each, _OUTLASTS_S) for each in sweep if each.host == host)
    )
    good = sum(not each.failed for each in near) if odds < 0.5 else 0
    return _Elsewhere(len(failures), good, odds, hopeful)


def _closure(node: Node, streak: Sequence[JobOutcome], label: str) -> Closure:
    cluster, process = streak[-1].job
    reason = (
        f"it failed {counted(len(streak), 'job')} in a row, such as {cluster}.{process},"
        " while others like them did well on other nodes"
    )
    return Closure(node, reason, f"{label}: {reason}")
