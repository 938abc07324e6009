"""The settings that a site writes in HTCondor's own syntax."""

import re
from collections.abc import Iterator, Mapping, Sequence

from roost.render.knob import Knob, append

_LIST_OF_NAMES = re.compile(r"\w+_(NAMES|ATTRS|JOBLIST)")
_GUARDS = {"COLLECTOR_REQUIREMENTS": "&&", "START_VANILLA_UNIVERSE": "&&", "SEC_TOKEN_REVOCATION_EXPR": "||"}
_ITEM = re.compile(r"[^\s,]+")


def raw(knobs: Mapping[str, str], table: str, ours: Sequence[Knob] = ()) -> Iterator[Knob]:
    """The site's settings. Where one replaces a list of names or a guard in `ours`, our part is put back."""
    for index, (name, value) in enumerate(knobs.items()):
        yield Knob(name, value, "" if index else f"From {table} in the pool file.")
    for name, value in knobs.items():
        if lost_entries := _dropped(name, value, ours):
            yield append(name, lost_entries, "roost depends on these, whatever else the list holds.")
        yield from _guards(name, value, ours)


def _guards(name: str, value: str, ours: Sequence[Knob]) -> Iterator[Knob]:
    guard = name.upper().rpartition(".")[2]
    for knob in ours if guard in _GUARDS else ():
        if knob.name.upper() == guard:
            joined = f"($({name})) {_GUARDS[guard]} ({knob.value})" if value.strip() else knob.value
            yield Knob(name, joined, "roost's own condition holds as well.")


def _dropped(name: str, value: str, ours: Sequence[Knob]) -> list[str]:
    listing = name.upper().rpartition(".")[2]  # SCHEDD.NAME outranks NAME in that daemon.
    given = set(_ITEM.findall(value.upper()))
    if not _LIST_OF_NAMES.fullmatch(listing) or given & {f"$({listing})", f"$({name.upper()})"}:
        return []
    entries = (
        item for knob in ours if knob.name.upper() == listing for item in _ITEM.findall(str(knob.value))
    )
    return [item for item in dict.fromkeys(entries) if item.upper() not in {*given, f"$({listing})"}]
