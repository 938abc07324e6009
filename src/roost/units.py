"""Sizes and spans of time, as people write and read them."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SIZE = re.compile(rf"({_NUMBER})\s*([kmgtp])(?:i?b|i)?", re.ASCII)
_SPAN_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*", re.ASCII)
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_LONGEST_SPAN = timedelta(days=36_500)


def parse_mib(text: str) -> int:
    """`4GiB` in MiB, rounded up. As in HTCondor, G, GB and GiB all count in powers of 1024."""
    match = _SIZE.fullmatch(" ".join(text.split()).lower())
    if not match:
        raise ValueError(f'{text!r} is not a size; write a number and a unit, such as "512MiB" or "4GiB"')
    return math.ceil(Fraction(match[1]) * Fraction(1024) ** ("kmgtp".index(match[2]) - 1))


def parse_span(text: str) -> timedelta:
    """`90s`, `2m` or `1h30m` as a span."""
    clean = " ".join(text.split()).lower()
    seconds, position = 0.0, 0
    while (part := _SPAN_PART.match(clean, position)) and part[2] in _SECONDS:
        seconds += float(part[1]) * _SECONDS[part[2]]
        position = part.end()
    if not clean or position < len(clean):
        raise ValueError(f'{text!r} is not a span of time; write a number and a unit, such as "90s" or "2m"')
    if seconds > _LONGEST_SPAN.total_seconds():
        raise ValueError(f"{text!r} is more than 100 years")
    return timedelta(seconds=seconds)


def format_mib(mib: float) -> str:
    """A size for people: `512 MiB`, `1.5 GiB`."""
    for unit, size in (("PiB", 1024**3), ("TiB", 1024**2), ("GiB", 1024)):
        if mib >= size:
            return f"{round(mib / size, 1):g} {unit}"
    return f"{round(mib, 1):g} MiB"


def format_span(span: timedelta) -> str:
    """A span for people, in its two largest units: `45s`, `2m`, `1h 30m`."""
    rest = max(0, round(span.total_seconds()))
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0s"


def counted(number: int, noun: str) -> str:
    """`1 job`, `2,000 jobs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
