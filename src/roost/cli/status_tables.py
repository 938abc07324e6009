"""The tables of `roost status`: nodes, jobs, users and cost."""

import itertools
from collections.abc import Callable, Sequence

from rich.table import Table
from rich.text import Text

from roost.cli.output import number, one_line, table
from roost.monitor.picture import Json
from roost.units import format_mib

MARKS = {
    "busy": ("█", "blue"),
    "idle": ("·", ""),
    "booting": ("○", "yellow"),
    "queued": ("◌", "yellow"),
    "draining": ("/", "magenta"),
    "owner": ("•", "cyan"),
    "closed": ("!", "red"),
    "stopping": ("-", "dim"),
    "missing": ("x", "red"),
    "unknown": ("?", "dim"),
}
"""By a node's state: its mark and its colour."""


def _nodes(status: Json) -> Table:
    numbers = ["CORES", "BUSY", "FREE", "MEMORY", "UNCLAIMED", "GPUS"]
    rows = (
        (
            *(one_line(node[key] or "-") for key in ("name", "group", "machine")),
            Text(node["state"], MARKS[node["state"]][1]),
            *(number(node[key]) for key in ("cpus", "busy_cpus", "free_cpus")),
            format_mib(node["memory_mib"]),
            format_mib(node["memory_mib"] - node["busy_memory_mib"]),
            f"{node['busy_gpus']}/{node['gpus']}" if node["gpus"] else "-",
            one_line("; ".join(filter(None, (", ".join(node["users"]), node["note"])))),
        )
        for node in status["nodes"]
    )
    return table(["NODE", "GROUP", "MACHINE", "STATE", *numbers, "USERS AND NOTES"], rows, numbers)


def _jobs(status: Json) -> Table:
    numbers = ["RUNNING", "WAITING", "HELD", "TO COME"]
    rows = (
        (
            batch["id"],
            one_line(batch["user"]),
            *(number(batch[key]) for key in ("running", "idle", "held", "to_come")),
            one_line(batch["name"] or batch["command"].rpartition("/")[2]),
            one_line("; ".join(f"{hold['reason']} ({hold['jobs']:,})" for hold in batch["holds"])),
        )
        for batch in status["batches"]
    )
    return table(["JOB", "USER", *numbers, "COMMAND", "HOLD REASON"], rows, numbers)


def _users(status: Json) -> Table:
    numbers = ["RUNNING", "WAITING", "HELD", "CORES", "GPUS", "PER HOUR", "PRIORITY"]
    rows = (
        (
            one_line(user["name"]),
            *(number(user[key]) for key in ("running", "idle", "held", "cpus", "gpus")),
            number(user["cost_per_hour"], 2),
            number(user["priority"]),
        )
        for user in status["users"]
    )
    return table(["USER", *numbers], rows, numbers)


def _total(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(cost or 0 for cost in costs)


def _cost(status: Json) -> Table:
    kinds: dict[tuple[str, ...], list[Json]] = {}
    for node in status["nodes"]:
        if node["zone"]:
            kinds.setdefault((node["group"], node["machine"], node["zone"]), []).append(node)

    def row(labels: Sequence[str], nodes: Sequence[Json], cost: float | None) -> list[str]:
        cores = (number(sum(node[key] for node in nodes)) for key in ("cpus", "busy_cpus"))
        return [*map(one_line, labels), number(len(nodes)), *cores, number(cost, 2)]

    rows = [
        row(kind, nodes, _total([node["cost_per_hour"] for node in nodes]))
        for kind, nodes in sorted(kinds.items())
    ]
    rows.append(row(("total", "", ""), list(itertools.chain(*kinds.values())), status["cost_per_hour"]))
    if status["max_cost_per_hour"] is not None or status["cpus"]["limit"] is not None:
        rows.append(
            [
                "limit",
                "",
                "",
                "",
                number(status["cpus"]["limit"]),
                "",
                number(status["max_cost_per_hour"], 2),
            ]
        )
    numbers = ["NODES", "CORES", "BUSY", "PER HOUR"]
    return table(["GROUP", "MACHINE", "ZONE", *numbers], rows, numbers)


TABLES: dict[str, Callable[[Json], Table]] = {"nodes": _nodes, "jobs": _jobs, "users": _users, "cost": _cost}
