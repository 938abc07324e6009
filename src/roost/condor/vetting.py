"""Has HTCondor judge the pool file's raw settings, as each node would read them, before anything changes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from roost.condor import syntax
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.errors import BatchUnavailable, PoolFileError
from roost.poolfile import Pool
from roost.render.knob import Knob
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


def refuse_bad_knobs(pool: Pool, file: Path) -> None:
    configurations = [found for found in _configurations(pool) if any(found.tables.values())]
    with Bindings(Client(NO_CONFIG)) as bindings:
        faults = dict.fromkeys(fault for found in configurations for fault in _faults(bindings, found))
    if faults:
        raise PoolFileError(
            "\n".join(f"{file}: {fault}" for fault in faults), "Mend the setting. Nothing was changed."
        )


def _configurations(pool: Pool) -> Iterator[_Configuration]:
    common = {"htcondor.knobs": pool.htcondor.knobs}
    if not pool.groups:
        yield _Configuration(list(raw(pool.htcondor.knobs, "")), common, complete=False)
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


def _faults(bindings: Bindings, configuration: _Configuration) -> Iterator[str]:
    values = [(knob.name.upper(), str(knob.value)) for knob in configuration.knobs]
    keys: dict[str, list[str]] = {}
    for table, knobs in configuration.tables.items():
        for name, value in knobs.items():
            earlier = keys.get(name.upper(), []) if name.upper() in _MACRO.findall(value.upper()) else []
            keys[name.upper()] = [f"{table}.{name}", *earlier]
    uses: dict[str, list[str]] = {}
    for name, value in values:
        named = _MACRO.findall(value.upper())
        uses[name] = [*named, *(uses.get(name, []) if name in named else [])]
    # Our own settings count too, where they use a macro that the site has set.
    blamed = {name: [key for used in _reached(name, uses) for key in keys.get(used, [])] for name in uses}
    numeric = {knob.name.upper() for knob in configuration.knobs if isinstance(knob.value, int)}
    faults = _judge(bindings, values, [name for name in blamed if blamed[name]], numeric)
    if faults:
        # What only the node knows gets the benefit of the doubt here; the canary has the last word.
        still = _judge(
            bindings, _with_stand_ins(bindings, values, configuration.complete), list(faults), numeric
        )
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
