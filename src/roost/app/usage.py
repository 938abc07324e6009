"""`report usage`: core-hours, cost and waiting, as the controller recorded them."""

import functools
from collections.abc import Sequence
from typing import Any

from roost.app.context import Context
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import Amounts

FIGURES = ("core_hours", "gpu_hours", "cost", "jobs", "wait_mean_s", "idle_core_hours", "lost_core_hours")


def report(
    context: Context, keys: Sequence[str], first_day: str | None, last_day: str | None
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A row for each value of the keys, and the total."""
    found = HistoryDatabase(context.state).usage(keys, first_day or "", last_day or "9")
    rows = [{name: getattr(key, name) or None for name in keys} | _figures(amounts) for key, amounts in found]
    return rows, _figures(functools.reduce(Amounts.plus, (amounts for _, amounts in found), Amounts()))


def _figures(amounts: Amounts) -> dict[str, Any]:
    figures: dict[str, Any] = {name: round(value, 6) for name, value in amounts._asdict().items()}
    figures["jobs"] = round(amounts.jobs)
    figures["wait_mean_s"] = round(amounts.wait_s / amounts.jobs, 1) if amounts.jobs else None
    return {name: figures[name] for name in FIGURES}
