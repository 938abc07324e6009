"""The kinds of value that every table of the pool file is built from."""

import difflib
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictInt,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from roost.units import parse_mib, parse_span

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Invalid(ValueError):
    """A fault at `key`, which is a path below the table that is being checked."""

    def __init__(self, key: tuple[str | int, ...], problem: str) -> None:
        super().__init__(problem)
        self.key = key


def nearest(word: str, choices: list[str]) -> str:
    """The advice for a word that is not among `choices`."""
    close = difflib.get_close_matches(word[:100].lower(), choices, n=1)
    return f"did you mean `{close[0]}`?" if close else "use one of " + ", ".join(f"`{c}`" for c in choices)


class Table(BaseModel):
    """A TOML table with fixed keys. Attribute docstrings become the schema and the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in _distinct_names(given):
            if key.lower() not in known:
                raise Invalid((key,), f"unknown key; {nearest(key, known)}")
        return {key.lower(): value for key, value in given.items()}


def _distinct_names(given: Any) -> Any:
    seen = set()
    for name in given if isinstance(given, dict) else ():
        if name.strip().lower() in seen:
            raise Invalid((name,), "given twice, in different letter case; keep one")
        seen.add(name.strip().lower())
    return given


Distinct = BeforeValidator(_distinct_names)
"""For tables of names whose letter case is ignored, so that neither of two entries is silently lost."""


def matching(pattern: str, advice: str) -> AfterValidator:
    """Accept only text that matches `pattern` as a whole."""
    compiled = re.compile(pattern, re.ASCII)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise ValueError(f"{text[:100]!r} is not allowed; {advice}")
        return text

    return AfterValidator(check)


def _with_unit(parse: Callable[[str], Any]) -> PlainValidator:
    return PlainValidator(lambda value: value if isinstance(value, timedelta) else parse(str(value)))


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("holds a line break or control character; write one line of text")
    return text


def beside_file(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("write a path, in quotes")
    directory: Path = (info.context or {}).get("directory", Path.cwd())
    try:
        return directory / Path(_one_line(str(value))).expanduser()
    except RuntimeError:
        raise ValueError(f"{value} names no user's home; write the whole path") from None


def _knob_value(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("write text, a number, true or false")
    lines = str(value).strip().splitlines()
    if any(line.rstrip().endswith("\\") for line in lines):
        raise ValueError("a line ends in a backslash, which would swallow the next setting; remove it")
    return "\n".join(_one_line(line.replace("\t", " ")) for line in lines)


def _attribute_value(value: Any) -> bool | int | float | str:
    if isinstance(value, str):
        return _one_line(value)
    if isinstance(value, int | float) and abs(value) < 2**63:
        return value
    raise ValueError("write text, a finite number, true or false")


Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""For words from a fixed list, where letter case and spacing carry no meaning."""

_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Text = Annotated[str, Field(max_length=4096), AfterValidator(_one_line)]
Flag = StrictBool
Count = Annotated[StrictInt, Field(ge=0, le=10**9)]
Amount = Annotated[float, Field(ge=0, strict=True)]
Mib = Annotated[int, _with_unit(parse_mib), WithJsonSchema({"type": "string", "format": "size"})]
Span = Annotated[timedelta, _with_unit(parse_span), WithJsonSchema({"type": "string", "format": "span"})]
FilePath = Annotated[Path, PlainValidator(beside_file), WithJsonSchema({"type": "string", "format": "path"})]

# Names end up in host names, cloud resource names and token identities; this is what all three accept.
Name = Annotated[
    str,
    Folded,
    matching(
        r"[a-z]([a-z0-9-]{0,22}[a-z0-9])?", "use up to 24 letters, digits and hyphens, starting with a letter"
    ),
]
DNS_NAME = r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*"
HostName = Annotated[str, Folded, matching(DNS_NAME, "write a name such as node1.example.org")]
Address = Annotated[str, Folded, matching(r"[a-z0-9.-]{1,253}(:\d{1,5})?", "write HOST or HOST:PORT")]
Account = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}", "write the name of a Unix account")]

Knobs = dict[
    Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_.]{0,200}", "write the name of an HTCondor setting")],
    Annotated[str, PlainValidator(_knob_value), _SCALAR],
]
Attributes = dict[
    Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]{0,100}", "use letters, digits and underscores")],
    Annotated[bool | int | float | str, PlainValidator(_attribute_value), _SCALAR],
]
