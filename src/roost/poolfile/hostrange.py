"""Host lists with ranges, such as `lab[01-40].example.org`."""

import itertools
import re
from collections.abc import Iterable, Sequence

from roost.poolfile.fields import DNS_NAME

MAX_HOSTS = 50_000
MAX_HOSTS_IN_FILE = 200_000
LIMITS = f"the limit is {MAX_HOSTS:,} hosts in a group and {MAX_HOSTS_IN_FILE:,} in the whole file"
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*(\d{1,63})\s*(?:-\s*(\d{1,63})\s*)?", re.ASCII)


def count(patterns: Iterable[str]) -> int:
    """How many hosts the patterns name, without spelling any. Past the limits it is not exact."""
    total = 0
    for pattern in patterns:
        hosts = 1
        for bracket in _brackets(pattern):
            hosts = min(hosts * sum(each.stop - each.start for each, _ in bracket), MAX_HOSTS_IN_FILE + 1)
        total += hosts
    return total


def expand(patterns: Sequence[str]) -> tuple[str, ...]:
    """Every host that the patterns name, in order."""
    if count(patterns) > MAX_HOSTS:
        raise ValueError(f"more than {MAX_HOSTS:,} hosts; {LIMITS}; check the ranges")
    hosts: dict[str, None] = {}
    for pattern in patterns:
        for host in _expand_one(pattern.strip().lower()):
            if not re.fullmatch(DNS_NAME, host):
                raise ValueError(
                    f"{pattern[:100]!r} is not a host name; write a.example.org or a[01-40].example.org"
                )
            if host in hosts:
                raise ValueError(f"{host} is listed twice; keep one")
            hosts[host] = None
    return tuple(hosts)


def _brackets(pattern: str) -> list[list[tuple[range, int]]]:
    return [[_numbers(part) for part in inside.split(",")] for inside in _BRACKETS.findall(pattern)]


def _expand_one(pattern: str) -> Iterable[str]:
    pieces, brackets = _BRACKETS.split(pattern), _brackets(pattern)
    spelled = [[f"{n:0{width}}" for numbers, width in bracket for n in numbers] for bracket in brackets]
    for choice in itertools.product(*spelled):
        yield "".join(text + number for text, number in zip(pieces[::2], (*choice, ""), strict=True))


def _numbers(part: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(part)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise ValueError(f"[{part[:100]}] is not a range; write the smaller number first, as in [01-40]")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])
