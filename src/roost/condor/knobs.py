"""A configuration as HTCondor itself reads it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from roost.condor.client import Client
from roost.condor.library import classad

NO_CONFIG = Path("ONLY_ENV")
"""As CONDOR_CONFIG, this makes HTCondor read no file."""
# A value that takes in a macro of several lines is printed on several, with no `@=`.
_LINES = r".*(?:\n(?![\w.]+ (?:=(?: |$)|@=)|#).*)*"
_ENTRY = re.compile(rf"^([\w.]+) (?:= ?({_LINES})|@=(\S+)\n((?s:.*?))\n *@\3)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Unparsable:
    """Where and why HTCondor refused a configuration."""

    said: str
    file: str | None
    line: int | None


def values(client: Client) -> dict[str, str] | Unparsable:
    """Every setting, expanded, by its name in upper case."""
    done = client.run("condor_config_val", "-dump", "-expand", timeout=20)
    if done.returncode == 0:
        return {name.upper(): (line or block).strip() for name, line, _, block in _ENTRY.findall(done.stdout)}
    place = re.search(r"Error Line (\d+) while reading .*?source (.*)", done.stderr)
    said = " ".join(re.sub(r"Configuration (source:|Error Line.*)", "", done.stderr).split())
    return Unparsable(said, place[2].strip() if place else None, int(place[1]) if place else None)


def defaults(client: Client) -> dict[str, str]:
    found = values(replace(client, config=NO_CONFIG))
    return found if isinstance(found, dict) else {}


def files(client: Client) -> list[Path]:
    listing = client.run("condor_config_val", "-config", timeout=20).stdout
    return [Path(name) for name in re.findall(r"^\s+(/.*[^|\s])\s*$", listing, re.MULTILINE)]


def evaluate(expressions: Mapping[str, str]) -> dict[str, float | str | None]:
    """Runs in the bindings' process. None if it does not parse, a number if it is one, else its own text."""
    found: dict[str, float | str | None] = {}
    for name, text in expressions.items():
        try:
            # Configuration is in the old syntax, where a backslash is itself.
            value = classad.ExprTree(re.sub(r'\\(?!")', "/", text)).eval()
        except Exception:  # The parser's errors have no common class.
            found[name] = None
        else:
            found[name] = float(value) if type(value) in (bool, int, float) else text
    return found
