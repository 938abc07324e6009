"""How the gateway's job router turns a remote job into one of the pool's."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from roost.poolfile import Pool
from roost.poolfile.grid import Route
from roost.poolfile.jobs import JobRules
from roost.render.grid import pilot_needs, pilots
from roost.render.grid.identity import VO_OF_JOB
from roost.render.knob import Knob, literal, literals
from roost.units import counted, format_mib, format_span

_MEMORY_PER_CPU_MIB = 2000
DEFAULT_WALL_TIME = timedelta(days=3)

# What a job asks for, in the attributes that pilot factories use; undefined if it does not say.
# condor_submit fills in 1 core and 128 MiB for a job that is silent, so those count as silence.
_CPUS = "(xcount ?: (RequestCpus > 1 ? RequestCpus : undefined))"
_MEMORY = "(maxMemory ?: (RequestMemory > 128 ? RequestMemory : undefined))"
_GPUS = "(RequestGPUs)"
_SECONDS = "((60 * maxWallTime) ?: BatchRuntime)"

_CLEAN = r"""
# What decides shares and accounting is ours to set.
DELETE /^(Roost|ChirpRoost|orig_|GridToken|MachineAttr|AcctGroup|AccountingGroup$|NiceUser$)/
DELETE /^(JobMachineAttrs|JobStartDate|RunAsOwner|ConcurrencyLimits|PeriodicRemove)$/
DELETE /^(Cpus|Memory|GPUs)Provisioned$/
SET CumulativeRemoteUserCpu 0.0
SET CumulativeRemoteSysCpu 0.0
# The pool's schedd drops these attributes, and accounting needs them.
COPY /^(AuthToken|x509UserProxy).+$/ orig_\0
COPY Requirements orig_Requirements
COPY Environment orig_environment
"""
_NO_VO = (
    "((AuthTokenIssuer ?: x509userproxysubject) is undefined ? "
    '"Its account serves several VOs, so this job must carry a proxy (x509userproxy) to tell which." : '
    '"No mapping gives the credential in this job a VO.")'
)


class _Request(NamedTuple):
    attribute: str
    asked: str
    least: int
    default: str
    most: int | None

    @property
    def fits(self) -> str:
        amount = f"({self.asked} ?: {self.least})"
        return f"{amount} >= {self.least}" + ("" if self.most is None else f" && {amount} <= {self.most}")

    @property
    def granted(self) -> str:
        # Capped again, since a job's request may be an expression whose value changes.
        amount = f"int({self.asked} ?: {self.default})"
        return amount if self.most is None else f"min({{{amount}, {self.most}}})"


def knobs(pool: Pool, routes: tuple[Route, ...], vos: list[str]) -> Iterator[Knob]:
    routes = tuple(_within(pool.jobs, route) for route in routes)
    yield Knob("JOB_ROUTER_PRE_ROUTE_TRANSFORM_NAMES", "RoostClean", "Every job, whatever its route.")
    yield Knob("JOB_ROUTER_POST_ROUTE_TRANSFORM_NAMES", "")
    yield Knob("JOB_ROUTER_TRANSFORM_RoostClean", f"{_CLEAN.strip()}\nEVALSET RoostVO {VO_OF_JOB}")
    yield Knob("JOB_ROUTER_ROUTE_NAMES", " ".join(map(route_name, routes)), "The first route that fits wins.")
    for route in routes:
        yield Knob(
            f"JOB_ROUTER_ROUTE_{route_name(route)}", "\n".join(_route(pool, route, vos)), describe(route)
        )
    yield from _unroutable(routes)


def _within(rules: JobRules, route: Route) -> Route:
    """The pool's schedd would refuse a routed job that is past its limits, and nobody would be told."""
    narrowed = {}
    for key in ("cpus", "memory", "wall_time"):
        own, most = getattr(route, key), getattr(rules, key).max
        if most and key == "wall_time" and route.pilots:
            most = max(most - timedelta(seconds=pilots.HOLD_AFTER_S), timedelta(seconds=1))
        if most and (own.max is None or most < own.max):
            narrowed[key] = own.model_copy(update={"max": most})
    return route.model_copy(update=narrowed)


def route_name(route: Route) -> str:
    return route.name.replace("-", "_")


def describe(route: Route) -> str:
    caps = [
        *([counted(route.cpus.max, "core")] if route.cpus.max else []),
        *([format_mib(route.memory.max)] if route.memory.max else []),
        *([counted(route.gpus.max, "GPU")] if route.gpus.max is not None else []),
        *([format_span(route.wall_time.max)] if route.wall_time.max else []),
    ]
    limits = f", up to {', '.join(caps)}" if caps else ""
    return f"{route.name}: {' and '.join(route.vos) or 'any VO'}{limits}"


def accounting_group(pool: Pool, route: Route, vo: str) -> str | None:
    """None where the pool has fair-share groups, and none of them is this VO's."""
    name, known = route.accounting_group or vo.replace(".", "_"), pool.scheduling.accounting_groups
    return name if route.accounting_group or not known or name in known else None


def _requests(route: Route) -> tuple[_Request, ...]:
    longest, usual = route.wall_time.max, route.wall_time.default or DEFAULT_WALL_TIME
    memory = route.memory.default or f"({_MEMORY_PER_CPU_MIB} * RequestCpus)"
    return (
        _Request("RequestCpus", _CPUS, 1, str(route.cpus.default or 1), route.cpus.max),
        _Request("RequestMemory", _MEMORY, 1, str(memory), route.memory.max),
        _Request("RequestGPUs", _GPUS, 0, str(route.gpus.default or 0), route.gpus.max),
        _Request(
            "AllowedJobDuration",
            _SECONDS,
            1,
            str(int(usual.total_seconds())),
            int(longest.total_seconds()) if longest else None,
        ),
    )


def _fits(route: Route) -> str:
    vo = f"identicalMember({VO_OF_JOB}, {literals(route.vos)})" if route.vos else f"isString({VO_OF_JOB})"
    return f"({' && '.join([vo, *(request.fits for request in _requests(route))])}) is true"


def _route(pool: Pool, route: Route, vos: list[str]) -> Iterator[str]:
    yield f"REQUIREMENTS {_fits(route)}"
    yield "UNIVERSE vanilla"
    yield f"MaxJobs = {route.max_jobs}"
    yield f"MaxIdleJobs = {route.max_idle}"
    for request in _requests(route):
        yield f"EVALSET {request.attribute} {request.granted}"
    needs = ["(orig_Requirements ?: true)", "TARGET.Cpus >= RequestCpus", "TARGET.Memory >= RequestMemory"]
    needs.append("(TARGET.GPUs ?: 0) >= RequestGPUs")
    if route.pilots:
        yield from pilots.transform(route)
        needs.append(pilots.NEVER_STARTED)
    needs += _nodes(pool, route)
    yield f"SET Requirements {' && '.join(needs)}"
    groups = {vo: group for vo in route.vos or vos if (group := accounting_group(pool, route, vo))}
    cases = "".join(f"RoostVO is {literal(vo)} ? {literal(group)} : " for vo, group in groups.items())
    yield f"EVALSET AcctGroup {cases}undefined"
    yield "EVALSET AcctGroupUser Owner"
    yield 'EVALSET AccountingGroup AcctGroup is undefined ? undefined : strcat(AcctGroup, ".", Owner)'


def _nodes(pool: Pool, route: Route) -> Iterator[str]:
    """Where some of its groups declare what pilots need, a route for pilots uses only those."""
    usable = route.groups or tuple(pool.with_role("execute"))
    equipped = tuple(name for name in usable if pilot_needs.declared(pool.groups[name]))
    if groups := (equipped if route.pilots and equipped else route.groups):
        yield f"member(TARGET.RoostGroup, {literals(groups)})"
    if equipped:
        # A node that is yet to be made has no verdict; one that runs takes no job until it has.
        yield f'(TARGET.{pilot_needs.VERDICT} ?: "") == ""'


def _unroutable(routes: tuple[Route, ...]) -> Iterator[Knob]:
    fitting = " || ".join(f"({_fits(route)})" for route in routes)
    yield Knob(
        "SYSTEM_PERIODIC_HOLD",
        f'JobStatus == 1 && RoutedToJobId is undefined && Managed isnt "External" && !({fitting})',
        "The router leaves a job that no route takes idle for ever, and says nothing.",
    )
    asked = {"cores": _CPUS, "MiB": _MEMORY, "GPUs": _GPUS, "seconds": _SECONDS}
    parts = "".join(f"{_mention(amount, unit)}, " for unit, amount in asked.items())
    offered = literal(f"). The routes are {'; '.join(map(describe, routes))}.")
    yield Knob(
        "SYSTEM_PERIODIC_HOLD_REASON",
        f"{VO_OF_JOB} is undefined ? {_NO_VO} : "
        f'strcat("No route takes this job (VO ", {VO_OF_JOB}, {parts}{offered})',
    )


def _mention(amount: str, unit: str) -> str:
    readable = f'(isError({amount} + 0) ? "unreadable" : {amount})'
    return f'({amount} is undefined ? "" : strcat(", ", {readable}, " {unit}"))'
