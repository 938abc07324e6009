"""`roost report usage`."""

import csv
import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

import typer

from roost.app import usage
from roost.cli.days import Since, Until, days_between
from roost.cli.listener import PRINTER
from roost.cli.opening import open_or_own
from roost.cli.options import File, Json
from roost.cli.output import emit_json, err, plain, print_table, table
from roost.errors import UsageError
from roost.units import format_span

_CHOICES = "month, accounting-group, day, user, group and batch"
_HEADINGS = {
    "core_hours": "CORE-HOURS",
    "gpu_hours": "GPU-HOURS",
    "cost": "COST",
    "jobs": "JOBS",
    "wait_mean_s": "MEAN WAIT",
    "idle_core_hours": "IDLE CORE-H",
    "lost_core_hours": "LOST CORE-H",
    "efficiency": "EFFICIENCY",
}
# A spreadsheet would run a cell that starts with one of these, also after spaces and in full width.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def command(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEYS", help=f"What a row stands for: {_CHOICES}. By default user."),
    ] = None,
    since: Since = None,
    until: Until = None,
    core_rate: Annotated[
        float, typer.Option(metavar="PRICE", help="The cost of a core-hour on the site's own nodes.")
    ] = 0,
    gpu_rate: Annotated[float, typer.Option(metavar="PRICE", help="The cost of a GPU-hour on them.")] = 0,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    file: File = None,
    as_json: Json = False,
) -> None:
    """Show core-hours, GPU-hours, cost, efficiency, waiting and wasted time, as the controller recorded them.

    Days are in UTC. Paid time that no job held is in the row with no user. It also works while the pool
    is down. On a submit host it needs no pool file, and then adds up your own jobs.
    """
    if as_csv and as_json:
        raise UsageError("--csv and --json do not go together", "Choose one.")
    if not all(0 <= rate <= 1e9 for rate in (core_rate, gpu_rate)):
        raise UsageError("--core-rate and --gpu-rate take a price from 0 up", "Write, say, --core-rate 0.02.")
    keys = _keys(by or ["user"])
    first, last = days_between(since, until)
    query = usage.UsageQuery(keys, first, last, usage.OwnNodeRates(core_rate, gpu_rate))
    rows, total, omissions = usage.report(open_or_own(file), query, PRINTER)
    for omission in omissions:
        PRINTER.say(f"note: {omission}.")
    if as_json:
        emit_json({"since": first, "until": last, "rows": rows, "total": total, "omissions": omissions})
    elif as_csv:
        writer = csv.writer(sys.stdout)
        writer.writerow([*keys, *usage.FIGURES])
        writer.writerows([_as_cell(value) for value in row.values()] for row in rows)
    elif rows:
        _show(keys, rows, total)
    else:
        when = "for those days" if first or last else "yet"
        err.print(f"No usage is recorded {when}. The controller records it while it runs.")


def _keys(given: Sequence[str]) -> list[str]:
    keys = list(dict.fromkeys(" ".join(given).lower().replace(",", " ").replace("-", "_").split()))
    if not keys or not set(keys) <= set(usage.KEYS):
        raise UsageError(f"--by {','.join(given)}: rows can be by {_CHOICES}", "Write, say, --by day,user.")
    return keys


def _as_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return f"'{plain(value)}" if _FORMULA.match(value) else plain(value)


def _show(keys: Sequence[str], rows: Sequence[dict[str, Any]], total: dict[str, Any]) -> None:
    # A pool that has run for minutes would otherwise show nothing but zeros.
    digits = 2 if total["core_hours"] >= 1 else 4

    def cell(row: dict[str, Any], name: str) -> str:
        value = row.get(name, "")
        if name in keys:
            return ("(no job)" if name == "user" else "(none)") if value is None else str(value)
        if value is None:
            return "-"
        if name == "wait_mean_s":
            return format_span(timedelta(seconds=value))
        if name == "efficiency":
            return f"{value:.0%}"
        return f"{value:,}" if name == "jobs" else f"{value:,.{digits}f}"

    ordered = sorted(rows, key=lambda row: (row.get("month", ""), row.get("day", ""), -row["core_hours"]))
    lines = [
        [cell(row, name) for name in (*keys, *_HEADINGS)] for row in (*ordered, {keys[0]: "total", **total})
    ]
    headings = list(_HEADINGS.values())
    print_table(table([*map(str.upper, keys), *headings], lines, headings))
