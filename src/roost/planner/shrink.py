"""Which machines go."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from roost.model.plan import Proof, Removal
from roost.model.pool_view import NodeState
from roost.model.snapshot import Phase
from roost.model.supply import InstanceState
from roost.planner.budget import Budget
from roost.planner.fleet import EMPTY, Fleet, Member
from roost.planner.timers import Timers
from roost.poolfile import Pool
from roost.units import counted, format_span


def _removal(member: Member, proof: Proof, reason: str) -> Removal:
    assert member.instance is not None
    return Removal(member.provider, member.instance, member.node, proof, reason)


def dead(fleet: Fleet, budget: Budget) -> Iterator[Removal]:
    """Machines on which, by their provider's word, nothing runs."""
    for member in fleet.members:
        instance = member.instance
        if member.alive or instance is None or budget.paused(instance.group):
            continue
        if instance.state is InstanceState.STOPPED and instance.boot_failure:
            yield _removal(member, Proof.NONE, f"its machine failed to boot: {instance.boot_failure}")
        elif instance.state is InstanceState.STOPPED:
            why = f": {instance.reason}" if instance.reason else ""
            yield _removal(member, Proof.NONE, f"its machine has stopped{why}")
        elif instance.state is InstanceState.FAILED:
            why = f": {instance.failure.detail}" if instance.failure else ""
            yield _removal(member, Proof.NONE, f"its machine could not be made{why}")


def absent(fleet: Fleet, pool: Pool, budget: Budget) -> Iterator[Removal]:
    """Running machines that are no part of the pool."""
    for member in fleet.members:
        if member.alive and not member.overdue:
            continue
        if not member.instance or member.untouchable or budget.paused(member.record.group):
            continue
        if member.overdue:
            what = "did not join within" if member.record.phase is Phase.BOOTING else "has been silent for"
            allowed = timedelta(seconds=member.join_s(pool.scaling.join_timeout.total_seconds()))
            yield _removal(member, Proof.SCHEDDS, f"it {what} {format_span(allowed)}")
        elif member.instance.state in (InstanceState.RUNNING, InstanceState.STARTING):
            yield _removal(member, Proof.SCHEDDS, "an earlier removal was not finished")


def spare(
    fleet: Fleet, pool: Pool, budget: Budget, timers: Timers, cramped: Counter[str]
) -> Iterator[Removal]:
    """Empty nodes that are not needed. `cramped` counts the jobs that each group's ceiling keeps waiting."""
    empty = [m for m in fleet.members if m.alive and m.record.phase in EMPTY and m.instance and m.node]
    if not empty:
        return
    staying = Counter(m.record.group for m in fleet.members if m.alive and not m.overdue)
    # A node on trial may yet fail, so none that works makes way for it under `size.min`.
    on_trial = Counter(m.record.group for m in fleet.members if m.on_trial)
    # Those that are already on their way out are not to be made up for a second time.
    going = [m.record for m in fleet.members if not m.alive or m.overdue]
    less_cpus, less_cost = sum(r.cpus for r in going), sum(r.cost_per_hour for r in going)
    places_needed = cramped - Counter(record.group for record in going)
    empty.sort(
        key=lambda m: (not m.retiring, not m.outdated, m.wanted, -m.record.cost_per_hour, m.record.since)
    )
    for member in empty:
        group = member.record.group
        if member.untouchable or budget.paused(group):
            continue
        fewest, most = budget.bounds(group)
        fewest += on_trial[group]
        if member.retiring:
            reason = f"it is empty, and {member.retiring}"
        elif staying[group] > most:
            reason = f"it is empty, and {group} may have only {counted(most, 'node')}"
        elif limit := budget.pool_limit_passed(member.record, less_cpus, less_cost):
            reason = f"it is empty, and the pool is over {limit}"
        elif member.wanted or member.on_trial:
            continue
        elif places_needed[group] > 0 and not member.outdated:
            reason = "it is empty, and its place is needed for a machine that suits the waiting jobs"
        elif member.oversized and staying[group] > fewest:
            reason = "it is empty, and smaller nodes suit the waiting jobs"
        elif staying[group] <= fewest or not _idle_too_long(member, pool.groups[group].idle_timeout, timers):
            continue
        else:
            reason = (
                f"it has been idle for {format_span(timedelta(seconds=timers.now - member.record.since))}"
            )
        staying[group] -= 1
        on_trial[group] -= member.on_trial
        places_needed[group] -= 1
        less_cpus, less_cost = less_cpus + member.record.cpus, less_cost + member.record.cost_per_hour
        yield _removal(member, Proof.DRAIN, reason)


def _idle_too_long(member: Member, timeout: timedelta, timers: Timers) -> bool:
    drained = member.node is not None and member.node.state is NodeState.DRAINING
    return drained or timers.passed(member.record.since + timeout.total_seconds())
