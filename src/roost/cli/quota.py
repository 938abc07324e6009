"""`roost quota`."""

from typing import Any

from roost.app import providers
from roost.app.context import Context
from roost.cli import options
from roost.cli.output import emit_json, err, out, print_table, table

Row = dict[str, Any]


def command(file: options.File = None, as_json: options.Json = False) -> None:
    """Show cloud quota: use, limit and what binds.

    Lists each quota that the pool draws on, by region, and then how many nodes each elastic group has room
    for on each of its machine types. It changes nothing.
    """
    context = Context.open(file)
    reports = providers.quotas(context)
    quotas = [row for report in reports for row in report.quotas]
    groups = [row for report in reports for row in report.groups]
    if as_json:
        emit_json({"quotas": quotas, "groups": groups})
    else:
        _show(quotas, groups, several=len(reports) > 1)
        for meaning in {r.unknown_means for r in reports if any(q["limit"] is None for q in r.quotas)}:
            err.print(f"\n? marks {meaning}.")


def _show(quotas: list[Row], groups: list[Row], several: bool) -> None:
    def place(row: Row, region: str) -> str:
        return f"{row['provider']}: {region}" if several else region

    numbers = ("USED", "BY NODES", "LIMIT")
    rows = (
        (
            place(q, q["region"]),
            q["metric"],
            *map(_number, (q["used"], q["used_by_nodes"], q["limit"])),
            ", ".join(q["binds"]),
        )
        for q in quotas
    )
    print_table(table(("REGION", "QUOTA", *numbers, "HOLDS BACK"), rows, right=numbers))
    for group in groups:
        out.print("\n{group} as {machine}: room for {room:,} of {wanted:,} nodes".format_map(group))
        fits = ((place(group, r["region"]), _number(r["room"]), r["metric"] or "") for r in group["regions"])
        print_table(table(("REGION", "NODES", "FIRST TO RUN OUT"), fits, right=("NODES",)))


def _number(value: float | None) -> str:
    return "?" if value is None else f"{value:,.0f}"
