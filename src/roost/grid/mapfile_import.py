"""From an old CE's mapfile, or a grid-mapfile, to `[[grid.mappings]]`."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from roost.poolfile.grid import Mapping

_KEY = r'"(?P<quoted>(?:[^"\\]|\\.)*)"|/(?P<pattern>(?:[^/\\]|\\.)*)/|(?P<bare>\S+)'
_LINE = re.compile(rf"(?:(?P<method>[A-Za-z]+)\s+)?(?:{_KEY})\s+(?P<user>[^\s#]+)\s*(?:#.*)?")
# A dot counts as itself: people leave those in names unescaped, and mean no wildcard.
_LITERAL = re.compile(r"(?:[^\\^$*+?()\[\]{}|]|\\[^A-Za-z0-9])*")
_OPEN_START = re.compile(r"\A\^?(?:(?:\.\*|\(\.\*\))(?=\\?,))?")
# What may follow a whole name: the end of the text, or more FQANs.
_CLOSED_END = re.compile(r"(?:\\?,(?:\.\*|\(\.\*\))?|\((?:,\|\$|\$\|,)\)|\(,\.\*\)\?|(?<=NULL)\.\*)?\$?\Z")
_GRID_METHODS = ("GSI", "SSL", "SCITOKENS")
_NULLS = re.compile(r"(/Role=NULL)?(/Capability=NULL)?\Z")
_VO_UNKNOWN = "unknown"


class MapfileLine(NamedTuple):
    """One line of a mapfile as the keys of a mapping, or why it cannot be one."""

    number: int
    keys: dict[str, str | bool]
    """Empty for a line that cannot be carried over."""
    problem: str = ""


def convert(text: str, vo: str | None) -> list[MapfileLine]:
    """Each line that maps a grid identity. An account's VO is taken from any FQAN that maps to it."""
    lines = list(_lines(text))
    vos: dict[object, set[str]] = {}
    for line in lines:
        if "fqan" in line.keys and "user" in line.keys:
            vos.setdefault(line.keys["user"], set()).add(str(line.keys["fqan"]).split("/")[1])
    return [_with_vo(line, vos.get(line.keys.get("user"), set()), vo) for line in lines]


def _with_vo(line: MapfileLine, known: set[str], otherwise: str | None) -> MapfileLine:
    if "user" not in line.keys or "fqan" in line.keys:
        return line
    if vo := next(iter(known)) if len(known) == 1 else otherwise:
        return line._replace(keys={**line.keys, "vo": vo})
    return line._replace(problem="needs a `vo`; add it, or give --vo")


def toml(line: MapfileLine) -> str:
    # A JSON string is a TOML string too, but for this one character.
    values = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in line.keys.items())
    return "[[grid.mappings]]\n" + "".join(values).replace("\x7f", "\\u007f")


def _lines(text: str) -> Iterator[MapfileLine]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        parts = _LINE.fullmatch(line)
        if not parts or line.startswith("@"):
            yield MapfileLine(
                number,
                {},
                "import the included files too" if line.startswith("@") else "is not METHOD KEY ACCOUNT",
            )
        elif (parts["method"] or "GSI").upper() in _GRID_METHODS:
            try:
                keys = {**_identity(parts), **_account(parts["user"])}
                Mapping.model_validate(keys if "refuse" in keys else {**keys, "vo": _VO_UNKNOWN})
                yield MapfileLine(number, keys)
            except ValidationError as error:
                yield MapfileLine(number, {}, error.errors()[0]["msg"].removeprefix("Value error, "))
            except ValueError as error:
                yield MapfileLine(number, {}, str(error))


def _identity(parts: re.Match[str]) -> dict[str, str | bool]:
    key = parts["quoted"] or parts["pattern"] or parts["bare"] or ""
    # Quoted keys were patterns in old mapfiles and are plain text in new ones; their shape tells which.
    is_pattern = parts["quoted"] is None or (parts["method"] and re.search(r"\A\^|\$\Z|\.\*|\\[/=.]", key))
    if is_pattern:
        key = _CLOSED_END.sub("", _OPEN_START.sub("", key), count=1)
        if not key or not _LITERAL.fullmatch(key):
            raise ValueError(
                "its pattern matches more than one name; write a mapping for each, or use `fqan`"
            )
    name = re.sub(r"\\(.)" if is_pattern else r'\\(["\\])', r"\1", key)
    if (parts["method"] or "").upper() == "SCITOKENS":
        issuer, _, subject = name.partition(",")
        return {"issuer": issuer, **({"subject": subject} if subject else {})}
    if ",/" in name[1:]:
        raise ValueError("it asks for a DN and an FQAN together; keep one of the two")
    name = name.removeprefix(",")
    return {"dn": name} if re.match(r"/[^/=]+=", name) else {"fqan": _NULLS.sub("", name, count=1)}


def _account(canonical: str) -> dict[str, str | bool]:
    user, _, domain = canonical.partition("@")
    if domain == "banned.htcondor.org":
        return {"refuse": True}
    if domain not in ("", "users.htcondor.org", "users.opensciencegrid.org"):
        raise ValueError(f"{canonical} is not a user's account; roost sets up daemons' identities itself")
    if user.startswith((".", "\\")) or user == "GSS_ASSIST_GRIDMAP":
        raise ValueError(f"{user} stands for a callout or a pool of accounts; name one account")
    return {"user": user.partition(",")[0]}
