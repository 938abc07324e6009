"""ClassAds as plain values, and the names that their expressions read. Runs in the bindings' process."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable
from typing import Any

from roost.condor.library import classad

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_NAME = re.compile(r"(?<![\w.])(?:(\w+)\.)?([a-z_]\w*)\b(?!\s*\()")
_JSON = json.JSONDecoder(strict=False)
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})


# A long queue has the same few names and outlines in each of its rows.
_lower = functools.lru_cache(maxsize=4096)(str.lower)


@functools.lru_cache(maxsize=4096)
def _shared(outline: tuple[Any, ...]) -> tuple[Any, ...]:
    return outline


class Ad:
    """A ClassAd with its attributes as Python values.

    One conversion of the whole ad costs less than looking up a few of its attributes.
    """

    __slots__ = ("_outline", "raw", "values")

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        try:
            pairs = _JSON.decode(raw.formatJson()).items()
        except ValueError:
            pairs = _readable(raw)
        self.values: dict[str, Any] = {_lower(name): value for name, value in pairs}
        self._outline: tuple[Any, ...] | None = None

    @property
    def outline(self) -> tuple[Any, ...]:
        """Equal for two ads that differ only in their numbers and job ids, and so read the same names."""
        if self._outline is None:
            rest = [
                v if type(v) is str else None if type(v) is int else repr(v) for v in self.values.values()
            ]
            names = list(self.values)
            if "jobids" in self.values:
                rest[names.index("jobids")] = None
            self._outline = _shared((*names, *rest))
        return self._outline

    def expression(self, name: str) -> str | None:
        """The text of an attribute that is not a constant."""
        value = self.values.get(name)
        return value[6:-2] if isinstance(value, str) and value.startswith("/Expr(") else None

    def text(self, name: str) -> str:
        value = self.values.get(name)
        return value if isinstance(value, str) else ""

    def evaluated_text(self, name: str) -> str:
        """As `text`, of an attribute that may be an expression."""
        if not self.expression(name):
            return self.text(name)
        try:
            value = self.raw.eval(name)
        except ValueError:  # It gave text that is not UTF-8.
            return "(text that is not UTF-8)"
        return value if isinstance(value, str) else ""

    def number(self, name: str, default: float = 0, target: Any = None) -> float:
        value = self.values.get(name)
        if type(value) is int and -(2**62) < value < 2**62:
            return value
        if type(value) is str and self.expression(name):
            try:
                value = self.raw.lookup(name).eval(self.raw, target) if target else self.raw.eval(name)
            except ValueError:  # It gave text that is not UTF-8.
                return default
        return as_number(value, default)

    def reads(self, names: Iterable[str]) -> frozenset[str]:
        """`names`, and all that this ad's attributes of those names refer to in turn."""
        found: set[str] = set()
        todo = list(names)
        while todo:
            name = todo.pop()
            if name not in found:
                found.add(name)
                value = self.values.get(name)
                todo += names_in(self.expression(name) or (str(value) if isinstance(value, list) else ""))
        return frozenset(found)

    def signature(self, names: Iterable[str]) -> str:
        """Equal for two ads that agree on these attributes."""
        return repr([self.values.get(name) for name in names])


def as_number(value: Any, default: float = 0) -> float:
    # Undefined and Error are subclasses of int, so the type must be exact.
    return value if type(value) in (int, float) and abs(value) < 2**62 else default


@functools.lru_cache(maxsize=4096)
def names_in(expression: str) -> frozenset[str]:
    """In lower case, whichever ad they belong to. Too many is harmless; too few would merge unlike ads."""
    found = {word for pair in _NAME.findall(_STRING.sub("", expression).lower()) for word in pair}
    return frozenset(found - _KEYWORDS - {"", "my", "target"})


def _readable(raw: Any) -> list[tuple[str, Any]]:
    """A job may hold a real that JSON cannot spell, which is left out, or bytes that are not UTF-8."""
    pairs: list[tuple[str, Any]] = []
    for name in raw:
        with contextlib.suppress(ValueError):
            pairs += _JSON.decode(_as_json(classad.ClassAd({name: raw.lookup(name)}))).items()
    return pairs


def _as_json(raw: Any) -> str:
    try:
        return str(raw.formatJson())
    except UnicodeDecodeError as error:  # The bindings give up the bytes in no other way.
        return error.object.decode("latin-1")
