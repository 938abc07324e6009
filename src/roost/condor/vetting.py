"""Has HTCondor judge the pool file's raw settings, as each node would read them, before anything changes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from roost.condor import config_files, syntax
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.config_files import ParseFault
from roost.condor.knobs import NO_CONFIG
from roost.errors import BatchUnavailable, PoolFileError
from roost.model.statements import Statement, StatementKind, statements
from roost.poolfile import Pool
from roost.render.inert_config import inert
from roost.render.knob import Knob, Verbatim, config_text
from roost.render.settings import Wiring, raw, settings

_ANY_POOL = Wiring("0", ("manager",))
_MACRO = re.compile(r"\$[A-Za-z]*\(([\w.]+)")
_PLAIN_MACRO = re.compile(r"\$\(([\w.]+)\)")
_FROM_ENVIRONMENT = re.compile(r"\$ENV\([^()]*\)")


@dataclass(frozen=True)
class _Configuration:
    knobs: list[Knob]
    tables: Mapping[str, Mapping[str, str]]
    """The tables of the pool file that it has settings from, in the order in which they apply."""
    complete: bool
    """False on a host, whose other files may define macros."""


class _Assignment(NamedTuple):
    name: str
    value: str
    place: str
    """Where the site wrote it. Empty for one of roost's own."""


def refuse_bad_knobs(pool: Pool, file: Path) -> None:
    """Both `knobs` and the files of `config`."""
    configurations = [
        found
        for found in _configurations(pool)
        if any(found.tables.values()) or any(isinstance(knob, Verbatim) for knob in found.knobs)
    ]
    # Bindings that start with NO_CONFIG never read a file afterwards.
    with Bindings(Client(NO_CONFIG)) as bindings, Bindings(Client(Path("/dev/null"))) as reader:
        faults = dict.fromkeys(f for found in configurations for f in _faults(bindings, reader, found))
    if faults:
        raise PoolFileError(
            "\n".join(f"{file}: {fault}" for fault in faults), "Mend the setting. Nothing was changed."
        )


def _configurations(pool: Pool) -> Iterator[_Configuration]:
    common = {"htcondor.knobs": pool.htcondor.knobs}
    if not pool.groups:
        knobs = [*map(Verbatim.of, pool.htcondor.config), *raw(pool.htcondor.knobs, "")]
        yield _Configuration(knobs, common, complete=False)
    for name, group in pool.groups.items():
        knobs, tables = list(settings(pool, name, _ANY_POOL)), common | {f"groups.{name}.knobs": group.knobs}
        yield _Configuration(knobs, tables, pool.is_local(name))
        distinct = {tuple(own.knobs.items()): host for host, own in group.overrides.items() if own.knobs}
        for own, host in distinct.items():
            with_own = tables | {f'groups.{name}.overrides."{host}".knobs': dict(own)}
            yield _Configuration([*knobs, *raw(dict(own), "")], with_own, complete=False)
    if pool.grid:
        given = pool.grid.gateway.knobs
        yield _Configuration(list(raw(given, "")), {"grid.gateway.knobs": given}, complete=False)


def _faults(bindings: Bindings, reader: Bindings, configuration: _Configuration) -> Iterator[str]:
    places = {
        item: f"{table}.{item[0]}" for table, knobs in configuration.tables.items() for item in knobs.items()
    }
    assignments, complete = [], configuration.complete
    for index, knob in enumerate(configuration.knobs):
        if not isinstance(knob, Verbatim):
            if knob.name:
                value = str(knob.value)
                assignments.append(_Assignment(knob.name.upper(), value, places.get((knob.name, value), "")))
            continue
        before = inert(config_text(configuration.knobs[:index]))
        file = statements(knob.file, str(knob.value))
        read = reader.call(config_files.in_force, before, file, timeout=120) if file else []
        if isinstance(read, ParseFault):
            said = read.said.rstrip(".") or "it is not `NAME = value`"
            yield f"{_place(read.statement)}: HTCondor stops at `{read.statement.text[:100]}`: {said}"
            return
        yield from _includes_left_behind(read)
        plain = [each for each in read if each.operator in ("=", "@=") and "$" not in each.name]
        assignments += (_Assignment(s.name.upper(), s.value, f"{_place(s)}: {s.name}") for s in plain)
        complete &= len(plain) == len(read)  # `use` and `include` define macros too.
    numeric = {knob.name.upper() for knob in configuration.knobs if isinstance(knob.value, int)}
    yield from _bad_values(bindings, assignments, numeric, complete)


def _place(statement: Statement) -> str:
    return f"{statement.file}: line {statement.line}"


def _includes_left_behind(read: Iterable[Statement]) -> Iterator[str]:
    for each in read:
        relative = not each.value.startswith(("/", "$")) and not each.value.endswith("|")
        if each.kind is StatementKind.INCLUDE and not each.name and relative:
            yield (
                f"{_place(each)}: {each.value[:100]} is not sent to the nodes; "
                "list it in `config`, or write its whole path on them"
            )


def _bad_values(
    bindings: Bindings, assignments: Sequence[_Assignment], numeric: set[str], complete: bool
) -> Iterator[str]:
    values = [(name, value) for name, value, _ in assignments]
    keys: dict[str, list[str]] = {}
    uses: dict[str, list[str]] = {}
    for name, value, place in assignments:
        named = _MACRO.findall(value.upper())
        uses[name] = [*named, *(uses.get(name, []) if name in named else [])]
        if place:
            keys[name] = [place, *(keys.get(name, []) if name in named else [])]
        if (
            place
            and "JOB_TRANSFORM_" in name
            and (fault := bindings.call(syntax.transform_fault, name, value))
        ):
            yield f"{place}: {fault}"
    # Our own settings count too, where they use a macro that the site has set.
    blamed = {name: [key for used in _reached(name, uses) for key in keys.get(used, [])] for name in uses}
    faults = _judge(bindings, values, [name for name in blamed if blamed[name]], numeric)
    if faults:
        # What only the node knows gets the benefit of the doubt here; the canary has the last word.
        still = _judge(bindings, _with_stand_ins(bindings, values, complete), list(faults), numeric)
        faults = {name: fault for name, fault in faults.items() if name in still}
    for name, fault in faults.items():
        first, *others = blamed[name]
        yield f"{first}: {fault}" + (f" (made with {', '.join(others)})" if others else "")


def _judge(
    bindings: Bindings, values: list[tuple[str, str]], names: list[str], numeric: set[str]
) -> dict[str, str]:
    bindings.call(syntax.load, values, timeout=120)
    faults = {}
    for name in names:
        try:
            fault = bindings.call(syntax.fault, name, name in numeric, timeout=10)
        except BatchUnavailable:
            # HTCondor ends the process, or never returns, as it would in a daemon.
            return {name: "HTCondor cannot expand its macros; see whether they refer to each other"}
        if fault:
            faults[name] = fault
    return faults


def _with_stand_ins(
    bindings: Bindings, values: list[tuple[str, str]], complete: bool
) -> list[tuple[str, str]]:
    named = {name.upper() for _, value in values for name in _PLAIN_MACRO.findall(value)} - dict(
        values
    ).keys()
    unknown = set() if complete else bindings.call(syntax.undefined, sorted(named))
    return [(name, "1") for name in unknown] + [(n, _FROM_ENVIRONMENT.sub("1", value)) for n, value in values]


def _reached(name: str, uses: Mapping[str, list[str]]) -> list[str]:
    """The setting, and every macro that goes into it."""
    found = [name]
    for reached in found:  # The list grows as it is read.
        found += [used for used in dict.fromkeys(uses.get(reached, ())) if used not in found]
    return found
