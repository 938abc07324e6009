"""`report usage`: core-hours, cost and waiting, as the controller recorded them."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from roost.app import past_jobs
from roost.app.context import Context
from roost.condor.past_jobs import PastJob
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import Amounts, Key, NodeGroups, day_of
from roost.places.listener import SILENT, Listener

KEYS = (*Key._fields, "batch")
FIGURES = ("core_hours", "gpu_hours", "cost", "jobs", "wait_mean_s", "idle_core_hours", "lost_core_hours")


def report(
    context: Context,
    keys: Sequence[str],
    first_day: str | None,
    last_day: str | None,
    listener: Listener = SILENT,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A row for each value of the keys, and the total."""
    if "batch" in keys:
        found = _from_jobs(context, keys, past_jobs.between(context, first_day, last_day, listener))
    else:
        recorded = HistoryDatabase(context.state).usage(keys, first_day or "", last_day or "9")
        found = [([getattr(key, name) for name in keys], amounts) for key, amounts in recorded]
    rows = [
        {name: value or None for name, value in zip(keys, values, strict=True)} | _figures(amounts)
        for values, amounts in found
    ]
    return rows, _figures(functools.reduce(Amounts.plus, (amounts for _, amounts in found), Amounts()))


def _from_jobs(
    context: Context, keys: Sequence[str], jobs: Sequence[PastJob]
) -> list[tuple[list[str], Amounts]]:
    """A tick sees whose claims are, but not which batch's, so these come from the jobs' own records."""
    groups, sums = NodeGroups(context.pool), defaultdict[tuple[str, ...], Amounts](Amounts)
    for job in jobs:
        if not (node := job.result.node):
            continue
        values = {"day": day_of(job.ended), "user": job.user, "group": groups.of(node), "batch": job.batch}
        hours, cpus = job.result.wall_s / 3600, job.result.request_cpus or 1
        amounts = Amounts(
            core_hours=hours * cpus,
            gpu_hours=hours * job.result.request_gpus,
            cost=job.result.cost or 0.0,
            lost_core_hours=job.lost_s / 3600 * cpus,
            jobs=1,
            wait_s=job.waited_s,
        )
        key = tuple(values[name] for name in keys)
        sums[key] = sums[key].plus(amounts)
    return [(list(key), amounts) for key, amounts in sorted(sums.items())]


def _figures(amounts: Amounts) -> dict[str, Any]:
    figures: dict[str, Any] = {name: round(value, 6) for name, value in amounts._asdict().items()}
    figures["jobs"] = round(amounts.jobs)
    figures["wait_mean_s"] = round(amounts.wait_s / amounts.jobs, 1) if amounts.jobs else None
    return {name: figures[name] for name in FIGURES}
