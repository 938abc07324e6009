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
from roost.cli.opening import open_pool
from roost.cli.options import File, Json
from roost.cli.output import emit_json, err, plain, print_table, table
from roost.errors import UsageError
from roost.units import format_span

_HEADINGS = {
    "core_hours": "CORE-HOURS",
    "gpu_hours": "GPU-HOURS",
    "cost": "COST",
    "jobs": "JOBS",
    "wait_mean_s": "MEAN WAIT",
    "idle_core_hours": "IDLE CORE-H",
    "lost_core_hours": "LOST CORE-H",
}
# A spreadsheet would run a cell that starts with one of these, also after spaces and in full width.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def command(
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEYS", help="What a row stands for: day, user, group, batch. By default user."),
    ] = None,
    since: Since = None,
    until: Until = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    file: File = None,
    as_json: Json = False,
) -> None:
    """Show core-hours, GPU-hours, cost, waiting and wasted time, as the controller recorded them.

    Days are in UTC. Paid time that no job held is in the row with no user. It also works while the pool
    is down.
    """
    if as_csv and as_json:
        raise UsageError("--csv and --json do not go together", "Choose one.")
    keys = _keys(by or ["user"])
    first, last = days_between(since, until)
    rows, total = usage.report(open_pool(file, at_manager=True), keys, first, last, PRINTER)
    if as_json:
        emit_json({"since": first, "until": last, "rows": rows, "total": total})
    elif as_csv:
        writer = csv.writer(sys.stdout)
        writer.writerow([*keys, *_HEADINGS])
        writer.writerows([_as_cell(value) for value in row.values()] for row in rows)
    elif rows:
        _show(keys, rows, total)
    else:
        when = "for those days" if first or last else "yet"
        err.print(f"No usage is recorded {when}. The controller records it while it runs.")


def _keys(given: Sequence[str]) -> list[str]:
    keys = list(dict.fromkeys(" ".join(given).lower().replace(",", " ").split()))
    if not keys or not set(keys) <= set(usage.KEYS):
        raise UsageError(
            f"--by {','.join(given)}: rows can be by day, user, group and batch", "Write, say, --by day,user."
        )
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
        if name == "wait_mean_s":
            return "-" if value is None else format_span(timedelta(seconds=value))
        return f"{value:,}" if name == "jobs" else f"{value:,.{digits}f}"

    ordered = sorted(rows, key=lambda row: (row.get("day", ""), -row["core_hours"]))
    lines = [
        [cell(row, name) for name in (*keys, *_HEADINGS)] for row in (*ordered, {keys[0]: "total", **total})
    ]
    headings = list(_HEADINGS.values())
    print_table(table([*map(str.upper, keys), *headings], lines, headings))
