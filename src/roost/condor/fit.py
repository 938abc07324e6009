"""How one job stands against each machine, clause by clause. Runs in the bindings' process."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from roost.condor import matching
from roost.condor.ads import Ad, as_number, names_in
from roost.condor.library import classad
from roost.condor.park import Candidate, Park, Room
from roost.model.resources import Resources
from roost.render.kept_room import KEEPS_ROOM
from roost.render.knob import string

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|&&|\|\||=\?=|[()\[\]{}?]')
_MOST_CLAUSES = 50
_EXAMPLES = 5


@dataclass(frozen=True, slots=True)
class Clause:
    """One part of a job's requirements or of a node's START, and how it fares."""

    text: str
    matching: int
    """The machines on which it is true."""
    unknown: Mapping[str, str]
    """Each attribute that neither the job nor any machine has, with the nearest one that a machine has."""
    values: Mapping[str, tuple[str, ...]]
    """Some values of each attribute that it reads."""


@dataclass(frozen=True, slots=True)
class Fit:
    """How one job stands against all the machines."""

    request: Resources | None
    """None if a request is not a number."""
    live: int
    for_sale: int
    largest: Resources
    """The most of each resource that any machine has."""
    big_enough: int
    clauses: tuple[Clause, ...]
    wanted: int
    """The machines that are big enough and meet the job's requirements."""
    refusals: tuple[Clause, ...]
    """The clauses of those machines' START that turn the job away."""
    rooms: tuple[Room, ...]
    """On the machines that would run the job if they were empty."""
    unreadable_request: str = ""
    """With no `request`: the submit command at fault."""
    undefined: str = ""
    """With no `request`: a name that it reads, and that neither the job nor a machine has."""
    broken: Mapping[str, str] = field(default_factory=dict)
    """The nodes that would suit it, had they been able to make their slots, and why they were not."""
    reserved: tuple[str, ...] = ()
    """The nodes that have room for it, and for now keep that for larger jobs."""
    kept: tuple[str, ...] = ()
    """The nodes that have room for it, which a drain has just made for another job."""


def fit(job: Ad, park: Park) -> Fit:
    machines = park.machines
    fixed = matching.request_of(job)
    # A request may depend on the machine, as in `request_cpus = TARGET.Cpus`.
    requests = [fixed or matching.request_of(job, machine.ad.raw) for machine in machines]
    request = min(filter(None, requests), default=fixed)
    big = [m for m, asked in zip(machines, requests, strict=True) if asked and m.capacity.holds(asked)]
    requirements = matching.requirements_of(job)
    wanted = _accepted(requirements, job, [each for each in big if not each.ad.text("slotbrokenreason")])
    # A broken slot's disk is whatever was left for it.
    broken = [
        each
        for each in machines
        if each.ad.text("slotbrokenreason") and request and each.capacity.holds(request._replace(disk_mib=0))
    ]
    willing = _accepted("MY.Start", job, wanted, by_machine=True)
    refusals: list[Clause] = []
    if wanted and not willing:
        for start in list({m.ad.expression("start") or "START": m for m in wanted})[:_EXAMPLES]:
            alike = Park([m for m in wanted if (m.ad.expression("start") or "START") == start], park.names)
            refusals += [_clause(text, job, alike, by_machine=True) for text in conjuncts(start)]
    texts = [] if willing else [text for text in conjuncts(requirements) if text != "true"]
    roomy = [each.room.name for each in willing if request and each.room.free.holds(request)]
    return Fit(
        request=request,
        live=sum(not machine.room.for_sale for machine in machines),
        for_sale=len({machine.room.name for machine in machines if machine.room.for_sale}),
        largest=park.largest,
        big_enough=len(big),
        clauses=tuple(_clause(text, job, park) for text in texts[:_MOST_CLAUSES]),
        wanted=len(wanted),
        refusals=tuple(clause for clause in refusals if not clause.matching),
        rooms=tuple(machine.room for machine in willing),
        unreadable_request="" if request else _unreadable_request(job),
        undefined="" if request else _undefined_in(_unreadable_request(job), job, park),
        broken={
            each.room.name: each.ad.text("slotbrokenreason") for each in _accepted(requirements, job, broken)
        },
        reserved=_refusing("RoostReserved", job, roomy, park),
        kept=_refusing(KEEPS_ROOM, job, roomy, park),
    )


def _refusing(attribute: str, job: Ad, nodes: Sequence[str], park: Park) -> tuple[str, ...]:
    return tuple(
        name
        for name in nodes
        if (ad := park.reserves.get(name)) and ad.expression(attribute.lower())
        if ad.raw.lookup(attribute).eval(ad.raw, job.raw) is True
    )


def _unreadable_request(job: Ad) -> str:
    given = (name for name in ("cpus", "memory", "disk", "gpus") if f"request{name}" in job.values)
    faulty = (name for name in given if type(job.raw.eval(f"request{name}")) not in (int, float))
    return f"request_{next(faulty, 'memory')}"


def _undefined_in(command: str, job: Ad, park: Park) -> str:
    text = job.expression(command.replace("_", "")) or ""
    unknown = names_in(text) - job.values.keys() - park.names.keys()
    return next((word for word in re.findall(r"\w+", text) if word.lower() in unknown), "")


def _accepted(
    text: str, job: Ad, machines: Sequence[Candidate], *, by_machine: bool = False
) -> list[Candidate]:
    """Evaluated once for all the machines that agree on what the expression reads."""
    try:
        expression = classad.ExprTree(text)
    except Exception:  # The parser's errors have no common class.
        return []
    names = job.reads(names_in(text))
    verdicts: dict[str, bool] = {}
    accepted = []
    for machine in machines:
        signature = machine.ad.signature(sorted(machine.ad.reads(names)))
        if signature not in verdicts:
            ads = (machine.ad.raw, job.raw) if by_machine else (job.raw, machine.ad.raw)
            value = expression.eval(*ads)
            verdicts[signature] = value is True or bool(as_number(value))
        if verdicts[signature]:
            accepted.append(machine)
    return accepted


def _clause(text: str, job: Ad, park: Park, *, by_machine: bool = False) -> Clause:
    unknown, values = {}, {}
    spelling = {word.lower(): word for word in re.findall(r"\w+", text)}
    for name in sorted(job.reads(names_in(text))):
        machines = [machine.ad for machine in park.machines if name in machine.ad.values]
        jobs = [job] if name in job.values else []
        mine, theirs = (machines, jobs) if by_machine else (jobs, machines)
        holders = theirs if re.search(rf"\btarget\.{name}\b", text, re.IGNORECASE) else mine or theirs
        if not holders and name in spelling:
            near = difflib.get_close_matches(name, park.names, 1, 0.8)
            unknown[spelling[name]] = park.names[near[0]] if near else ""
        if holders and name in spelling:
            # A machine that has not been started has only a stand-in for a name.
            seen = {value: ad for ad in holders if ".invalid" not in (value := repr(ad.values[name]))}
            if shown := sorted(_shown(ad, name) for ad in list(seen.values())[:_EXAMPLES]):
                values[spelling[name]] = tuple(shown)
    readable = re.sub(r"\b\d\.\d{15}E[+-]\d+", lambda real: f"{float(real[0]):g}", text)
    return Clause(readable, len(_accepted(text, job, park.machines, by_machine=by_machine)), unknown, values)


def _shown(ad: Ad, name: str) -> str:
    value = ad.values[name]
    if isinstance(value, str):
        return ad.expression(name) or string(value)
    if name == "availablegpus":
        kept = ("capability", "globalmemorymb", "devicename")
        devices = [device for device in ad.raw.eval(name) if isinstance(device, classad.ClassAd)][:1]
        return ", ".join(f"{key} {d[key]}" for d in devices for key in d if key.lower() in kept) or "unknown"
    return "undefined" if value is None else str(value).lower()


def conjuncts(text: str) -> list[str]:
    """The parts of an expression that must all be true."""
    text = text.strip()
    depth, cuts, closed_at = 0, [], None
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and closed_at is None:
            closed_at = token.end()
        if depth == 0 and token[0] in ("||", "?"):
            return [text]
        if depth == 0 and token[0] == "&&":
            cuts.append(token.span())
    if not cuts:
        return conjuncts(text[1:-1]) if text.startswith("(") and closed_at == len(text) else [text]
    edges = [0, *(edge for cut in cuts for edge in cut), len(text)]
    return [
        part
        for start, end in zip(edges[::2], edges[1::2], strict=True)
        for part in conjuncts(text[start:end])
    ]
