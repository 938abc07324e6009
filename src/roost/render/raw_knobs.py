"""The settings that a site writes in HTCondor's own syntax."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from roost.poolfile import Group
from roost.poolfile.pool import HTCondor
from roost.render.knob import Knob, Verbatim, append

_LIST_OF_NAMES = re.compile(r"\w+_(NAMES|ATTRS|JOBLIST)")
_GUARDS = {"COLLECTOR_REQUIREMENTS": "&&", "START_VANILLA_UNIVERSE": "&&", "SEC_TOKEN_REVOCATION_EXPR": "||"}
_FOR_ONE_DAEMON = re.compile(r"\b\w+\.\w+")
_ITEM = re.compile(r"[^\s,]+")


def with_sites(ours: Sequence[Knob], tables: Mapping[str, HTCondor | Group]) -> Iterator[Knob]:
    """Our settings, and then those of each table of the pool file."""
    # What a file does to a list shows only on the node. So our entries wait, and go in front afterwards.
    has_files = any(table.config for table in tables.values())
    lists = {
        knob.name.upper(): entries
        for knob in ours
        if has_files
        and _LIST_OF_NAMES.fullmatch(knob.name.upper())
        and (entries := _entries(knob.name.upper(), ours))
    }
    first = [knob for knob in ours if knob.name.upper() not in lists]
    yield from _with_reasons(ours, lists)
    for key, table in tables.items():
        yield from map(Verbatim.of, table.config)
        yield from raw(table.knobs, f"{key}.knobs", first)
    if has_files:
        words = [" ".join([*(file.text for file in t.config), *t.knobs]) for t in tables.values()]
        yield from _restored(lists, first, set(_FOR_ONE_DAEMON.findall(" ".join(words).upper())))


def _with_reasons(ours: Sequence[Knob], left_out: Collection[str]) -> Iterator[Knob]:
    """The reason of a knob that is left out is also that of the next."""
    reason = ""
    for knob in ours:
        if knob.name.upper() in left_out:
            reason = knob.reason
        else:
            yield knob._replace(reason=knob.reason or reason)
            reason = ""


def _restored(lists: Mapping[str, list[str]], ours: Sequence[Knob], prefixed: set[str]) -> Iterator[Knob]:
    """`prefixed` holds names such as SCHEDD.NAME, which outranks NAME in that daemon."""
    reason = "roost depends on these, whatever the files above have done."
    parts = [(name, f"{' '.join(entries)} $(@)") for name, entries in lists.items()]
    for knob in ours:
        if joint := _GUARDS.get(name := knob.name.upper()):
            parts.append((name, f"($(@:{'true' if joint == '&&' else 'false'})) {joint} ({knob.value})"))
    for name, value in parts:
        for each in sorted(each for each in prefixed if each.partition(".")[2] == name):
            yield Knob("", f"if defined {each}\n{each} = {value.replace('$(@', f'$({each}')}\nendif", reason)
            reason = ""
        yield Knob(name, value.replace("$(@", f"$({name}"), reason)
        reason = ""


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
    return [item for item in _entries(listing, ours) if item.upper() not in given]


def _entries(listing: str, ours: Sequence[Knob]) -> list[str]:
    entries = (
        item for knob in ours if knob.name.upper() == listing for item in _ITEM.findall(str(knob.value))
    )
    return [item for item in dict.fromkeys(entries) if item.upper() != f"$({listing})"]
