"""The pool as people see it: what `roost status`, the page and the metrics all show."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from roost.condor.activity import Activity
from roost.condor.batches import JobBatch, StuckJobs
from roost.controller.tick import Tick
from roost.model.closed_nodes import closed_nodes
from roost.model.pool_view import DaemonFault, PoolView, Unavailable
from roost.model.snapshot import Snapshot
from roost.monitor import census, usage
from roost.monitor.census import JOINED, NodeEntry, short_name
from roost.monitor.decisions import Decision
from roost.monitor.history import Sample
from roost.poolfile import Pool

Json = dict[str, Any]

MOST_BATCHES = 200
_MOST_REASONS = 30
_MOST_REASONS_OF_A_BATCH = 3


@dataclass(frozen=True)
class Picture:
    """The state of the pool at one moment, ready to be shown.

    A figure that is not known is None, never zero.
    """

    nodes: list[NodeEntry]
    rates: usage.Rates
    summary: Json
    """The public form of all but the nodes."""
    pool: Pool
    batches: Sequence[JobBatch]
    """All of them, for searches."""

    def as_json(self) -> Json:
        return {**self.summary, "nodes": [_node(entry) for entry in self.nodes]}

    @property
    def sample(self) -> Sample | None:
        cpus, jobs = self.summary["cpus"], self.summary["jobs"]
        values = (
            *(cpus[key] for key in ("total", "busy", "booting")),
            *(jobs[key] for key in ("running", "idle", "held")),
            self.summary["cost_per_hour"],
        )
        return None if None in values else Sample(self.summary["time"], *values)


def paint(
    pool: Pool,
    tick: Tick,
    activity: Activity | None = None,
    decisions: Sequence[Decision] = (),
    *,
    controller: bool = True,
    url: str | None = None,
    troubles: Sequence[tuple[str, str]] = (),
    faults: Sequence[DaemonFault] = (),
) -> Picture:
    """`troubles` are further sources that are unavailable, each with its reason."""
    snapshot = tick.snapshot
    view = snapshot.view if isinstance(snapshot.view, PoolView) else None
    nodes = census.take(pool, tick, faults)
    rates = usage.rates(nodes)
    priced = not any(isinstance(supply, Unavailable) for supply in snapshot.supplies.values())
    jobs = _jobs(view)
    activity = None if jobs["idle"] is None else activity
    batches = activity.batches if activity else []
    unavailable = [*_unavailable(snapshot, activity), *tick.troubles, *troubles]
    # A schedd keeps an attribute until it restarts, although nothing sets it any more.
    sends = pool.grid and pool.grid.apel.send
    summary = {
        "pool": pool.name,
        "time": round(snapshot.now, 3),
        "up": view is not None,
        "controller": controller,
        "url": url,
        "unavailable": [{"source": s, "reason": r} for s, r in unavailable],
        "hold": [_without_echo(hold, unavailable) for hold in tick.plan.holds],
        **_totals(pool, nodes, known=view is not None),
        "jobs": jobs,
        "jobs_to_come": sum(batch.to_come for batch in batches) if activity else None,
        "cost_per_hour": _cost(nodes) if priced else None,
        "max_cost_per_hour": pool.limits.max_cost_per_hour,
        "budgets": [each.as_json() for each in tick.plan.balances],
        "groups": list(_groups(pool, snapshot, nodes)),
        "users": _users(pool, view, rates, activity) if view else [],
        "batches": [batch_json(pool, batch) for batch in batches[:MOST_BATCHES]],
        "held": [_hold(hold) for hold in activity.holds[:_MOST_REASONS]] if activity else [],
        "quota": [
            {"region": quota.region, "metric": quota.metric, "used": quota.used, "limit": quota.limit}
            for quota in sorted(snapshot.quotas, key=lambda quota: -(quota.used + 1) / (quota.limit + 1))
        ],
        "shortfall": [*tick.plan.shortfall_json(), *_waiting_at_home(activity)],
        "faults": [fault._asdict() for fault in faults if view],
        "closed": [each._asdict() for each in closed_nodes(view.nodes)] if view else [],
        "accounting": [each.as_json() for each in activity.accounting] if activity and sends else [],
        "decisions": [decision._asdict() for decision in decisions],
    }
    return Picture(nodes, rates, summary, pool, batches)


def batch_json(pool: Pool, batch: JobBatch) -> Json:
    plain = ("queue", "id", "name", "command", "running", "idle", "held", "to_come")
    return {
        **{key: getattr(batch, key) for key in plain},
        "user": short_name(pool, batch.user),
        "hold_reason": batch.holds[0].reason if batch.holds else "",
        "holds": [{"jobs": h.jobs, "reason": h.reason} for h in batch.holds[:_MOST_REASONS_OF_A_BATCH]],
    }


def _hold(hold: StuckJobs) -> Json:
    return {"jobs": hold.jobs, "reason": hold.reason, **hold.sample.as_json()}


def _waiting_at_home(activity: Activity | None) -> Iterator[Json]:
    """The planner never sees these jobs, as no machine would help them."""
    for each in activity.waiting_at_home if activity else ():
        yield {"jobs": each.jobs, "cause": "submit-host", "detail": each.reason, **each.sample.as_json()}


def _unavailable(snapshot: Snapshot, activity: Activity | None) -> Iterator[tuple[str, str]]:
    if isinstance(snapshot.view, Unavailable):
        yield "HTCondor", snapshot.view.reason
    else:
        silent = {**(activity.silent if activity else {}), **snapshot.view.silent_queues}
        yield from ((f"queue {name}", why.reason) for name, why in silent.items())
    for name, supply in snapshot.supplies.items():
        if isinstance(supply, Unavailable):
            yield f"provider {name}", supply.reason


def _without_echo(hold: str, unavailable: Sequence[tuple[str, str]]) -> str:
    """HTCondor's error messages are long, and stand beside the hold already."""
    for _, reason in unavailable:
        hold = hold.removesuffix(f": {reason}")
    return hold


def _totals(pool: Pool, nodes: Sequence[NodeEntry], known: bool) -> Json:
    joined = [node for node in nodes if node.state in JOINED]
    cpus = {
        "total": sum(node.total.cpus for node in joined),
        "busy": sum(node.busy.cpus for node in joined),
        "free": sum(node.free_cpus for node in joined),
        "booting": sum(node.total.cpus for node in nodes if node.state == "booting"),
    }
    gpus = {"total": sum(node.total.gpus for node in joined), "busy": sum(node.busy.gpus for node in joined)}
    limited = {
        "elastic": sum(node.total.cpus for node in nodes if node.elastic),
        "limit": pool.limits.max_cpus,
    }
    return {
        "cpus": (cpus if known else dict.fromkeys(cpus)) | limited,
        "gpus": gpus if known else dict.fromkeys(gpus),
    }


def _jobs(view: PoolView | None) -> Json:
    states = ("idle", "running", "held")
    if view is None or (view.silent_queues and not view.queues):
        return dict.fromkeys(states)
    return {state: sum(getattr(queue, state) for queue in view.queues) for state in states}


def _cost(nodes: Sequence[NodeEntry]) -> float | None:
    if not all(node.priced for node in nodes):
        return None
    return round(sum((node.cost_per_hour for node in nodes), 0.0), 6)


def _groups(pool: Pool, snapshot: Snapshot, nodes: Sequence[NodeEntry]) -> Iterator[Json]:
    members = defaultdict(list)
    for node in nodes:
        members[node.group].append(node)
    for name, group in pool.with_role("execute").items():
        override = str(snapshot.overrides.get(name, "auto"))
        yield {
            "name": name,
            "elastic": group.elastic,
            "nodes": len(members[name]),
            "min": group.bounds.min,
            "max": group.bounds.max,
            "override": None if override == "auto" else override,
            "cpus": sum(node.total.cpus for node in members[name] if node.state in JOINED),
            "busy_cpus": sum(node.busy.cpus for node in members[name]),
            "cost_per_hour": _cost(members[name]),
        }


def _users(pool: Pool, view: PoolView, rates: usage.Rates, activity: Activity | None) -> list[Json]:
    """Those who hold the most cores come first."""
    counted = activity.jobs if activity else _jobs_by_user(view)
    jobs = {short_name(pool, user): counts for user, counts in counted.items()}
    priorities = {
        short_name(pool, user): value for user, value in (activity.priorities if activity else {}).items()
    }
    held: dict[str, usage.Amounts] = {}
    for (user, _), rate in rates.items():
        held[user] = held.get(user, usage.Amounts()).plus(rate)
    # Shapes take in jobs that are yet to be made, and leave out those that need no node.
    idle_known = bool(view.queues) and (
        activity is not None
        or sum(each["idle"] for each in jobs.values()) == sum(q.idle for q in view.queues)
    )
    whole = activity is not None and not activity.silent
    users = []
    for name in sorted((jobs.keys() | held.keys()) - {usage.NOBODY}):
        counts, rate = jobs.get(name, Counter()), held.get(name, usage.Amounts())
        use = {
            "cpus": round(rate.core_hours),
            "gpus": round(rate.gpu_hours),
            "cost_per_hour": round(rate.cost, 6),
        }
        reported = name in held or not counts["on_nodes"]  # A node's ad lags behind the queue.
        users.append(
            {
                "name": name,
                "running": counts["running"],
                "idle": counts["idle"] if idle_known else None,
                "held": counts["held"] if whole else None,
                "to_come": counts["to_come"] if whole else None,
                **(use if reported else dict.fromkeys(use)),
                "priority": priorities.get(name),
            }
        )
    return sorted(users, key=lambda user: (-(user["cpus"] or 0), -(user["idle"] or 0)))


def _jobs_by_user(view: PoolView) -> dict[str, Counter[str]]:
    """What the tick alone can tell, until the queues have been read by user."""
    jobs: dict[str, Counter[str]] = defaultdict(Counter)
    for user, claims in Counter(claim.user for node in view.nodes for claim in node.claims).items():
        jobs[user]["running"] = claims
    for queue in view.queues:
        for shape in queue.shapes:
            jobs[shape.user]["idle"] += shape.count
    return jobs


def _node(node: NodeEntry) -> Json:
    return {
        "name": node.name,
        "group": node.group,
        "machine": node.machine,
        "zone": node.zone,
        "state": node.state,
        "cpus": node.total.cpus,
        "busy_cpus": node.busy.cpus,
        "free_cpus": node.free_cpus,
        "memory_mib": node.total.memory_mib,
        "busy_memory_mib": node.busy.memory_mib,
        "gpus": node.total.gpus,
        "busy_gpus": node.busy.gpus,
        "cost_per_hour": node.cost_per_hour if node.priced else None,
        "users": {user: held.cpus for user, held in node.held_by.items()},
        "note": node.note,
    }
