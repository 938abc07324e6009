"""The reports' options --since and --until."""

import time
from datetime import date
from typing import Annotated

import typer

from roost.errors import UsageError
from roost.monitor.usage import day_of
from roost.units import parse_span

Since = Annotated[
    str | None, typer.Option(metavar="WHEN", help="The first day: 2026-03-01, or a span ago such as 7d.")
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="The last day.")]


def days_between(since: str | None, until: str | None) -> tuple[str | None, str | None]:
    """The first and the last day, as 2026-03-01."""
    first, last = _day("--since", since), _day("--until", until)
    if first and last and first > last:
        raise UsageError(f"--since {first} is after --until {last}", "Swap them.")
    return first, last


def _day(option: str, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        try:
            return day_of(time.time() - parse_span(text).total_seconds())
        except ValueError:
            raise UsageError(
                f"{option} {text}: is not a day", "Write 2026-03-01, or a span ago such as 7d."
            ) from None
