"""`roost prices`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

import typer

from roost.app import providers
from roost.app.context import Context
from roost.cli import options
from roost.cli.output import emit_json, err, out, plain, print_table, table
from roost.model.price import Price
from roost.units import format_span

Refresh = Annotated[bool, typer.Option("--refresh", help="Look prices up again, however new they are.")]


def command(file: options.File = None, refresh: Refresh = False, as_json: options.Json = False) -> None:
    """Show what each offering costs, and where the figure came from.

    A price in the pool file wins. Others are looked up, kept in the state directory, and refreshed daily.
    It works before `up`, and changes nothing at the provider.
    """
    report = providers.prices(Context.open(file), refresh)
    if as_json:
        emit_json(
            {
                "prices": [_row(price) for price in report.offerings],
                "fixed": [_row(price) for price in report.fixed],
                "troubles": [trouble.message for trouble in report.troubles],
            }
        )
    else:
        _show(report.offerings)
        if report.fixed:
            out.print("\nMachines that run until `roost down`, and that no limit counts:")
            _show(report.fixed)
    for trouble in report.troubles:
        err.print(plain(f"warning: {trouble.message}\n{trouble.fix or ''}".strip()))


def _row(price: Price) -> dict[str, Any]:
    return {
        "group": price.group,
        "machine": price.machine,
        "zone": price.zone,
        "price": price.per_hour,
        "source": price.source.value,
        "age_s": None if price.age_s is None else round(price.age_s),
        "waste": round(price.waste, 4),
        "note": price.note,
    }


def _show(prices: Sequence[Price]) -> None:
    numbers = ("PER HOUR", "LOST WORK")
    rows = (
        (
            price.group,
            price.machine,
            price.zone,
            "?" if price.per_hour is None else f"{price.per_hour:,.4f}",
            f"+{price.waste:.0%}" if price.waste else "",
            _source(price),
        )
        for price in prices
    )
    print_table(table(("GROUP", "MACHINE", "ZONE", *numbers, "SOURCE"), rows, right=numbers))


def _source(price: Price) -> str:
    age = "" if price.age_s is None else f", {format_span(timedelta(seconds=price.age_s))} old"
    return f"{price.source}{age}" + (f" ({price.note})" if price.note else "")
