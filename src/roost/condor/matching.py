"""Which waiting jobs would run on which machines. Runs in the bindings' process.

Matching every job to every node would take an hour at scale. Instead, the clauses that `condor_submit`
adds for cores, memory, disk and GPUs are settled by arithmetic, and what is left of the requirements
is evaluated by HTCondor once for each set of jobs and each set of machines that agree on all that it reads.
"""

import functools
import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from roost.condor import demand
from roost.condor.ads import Ad, as_number, names_in
from roost.condor.adverts import Rounding
from roost.condor.library import classad
from roost.condor.patience import patience_of
from roost.model.job_sample import JobSample
from roost.model.pool_view import Shape
from roost.model.resources import Resources
from roost.render.knob import digest
from roost.units import counted, format_mib

# Each is true wherever the request fits, so putting `true` in its place changes no verdict.
_SIZE_CLAUSE = re.compile(r"\(TARGET\.(Cpus|Memory|Disk|GPUs) >= Request\1\)", re.IGNORECASE)
_NOT_YET_CLAUSE = "((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
_REQUESTS = ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
_PARALLEL_UNIVERSE = 11


@dataclass(frozen=True, eq=False)
class EmptyMachine:
    """An offering, or a kind of live node, as it is when empty."""

    key: str
    ad: Ad
    capacity: Resources
    rounding: Rounding
    for_sale: bool


@functools.lru_cache(maxsize=4096)
def _residue(requirements: str) -> str:
    return _SIZE_CLAUSE.sub("true", requirements).replace(_NOT_YET_CLAUSE, "true")


def requirements_of(job: Ad) -> str:
    constant = "true" if job.values.get("requirements") is True else "false"
    return _residue(job.expression("requirements") or constant)


def read_by(job: Ad) -> frozenset[str]:
    """The names that a job may read from a machine, other than its size."""
    sizes = [name for name in _REQUESTS if job.expression(name)]
    return job.reads([*names_in(requirements_of(job)), *sizes]).difference(job.values.keys() & _REQUESTS)


class Matcher:
    """Decides which machines would run a job.

    Remembers its verdicts, so it lives for one observation: some expressions read the clock.
    """

    def __init__(self, targets: Sequence[EmptyMachine], patience_s: float = 0.0) -> None:
        self._patience_s = patience_s
        self._targets = targets
        self._policy_reads = frozenset().union(*(target.ad.reads(["start"]) for target in targets))
        self._machine_names = frozenset().union(*(target.ad.values for target in targets))
        self._willing: dict[tuple[str, str], tuple[tuple[EmptyMachine, ...], str]] = {}
        self._classes: dict[frozenset[str], list[list[EmptyMachine]]] = {}
        self._fits: dict[tuple[int, Resources], Mapping[str, Resources]] = {}
        self._shared: dict[tuple[tuple[str, Resources], ...], Mapping[str, Resources]] = {}

    def shapes(self, waiting: Iterable[demand.Waiting]) -> tuple[Shape, ...]:
        """Groups that would take the same of the same machines become one shape."""
        merged: dict[tuple[object, ...], tuple[Shape, Counter[float], list[JobSample]]] = {}
        for group in waiting:
            shape = self._shape(group.job)
            key = (
                shape.user,
                id(shape.fits),
                shape.mismatch,
                id(shape.limits),
                shape.not_before,
                shape.patience,
                shape.needs,
                shape.false_starts,
                shape.account,
            )
            if key not in merged:
                merged[key] = shape, Counter(), []
            _, by_time, samples = merged[key]
            by_time[group.job.number("qdate")] += group.count
            samples.append(demand.sample(group))
        return tuple(
            replace(
                shape,
                count=by_time.total(),
                queued=() if 0 in by_time else tuple(sorted(by_time.items())),
                sample=JobSample.of(samples),
            )
            for shape, by_time, samples in merged.values()
        )

    def _shape(self, job: Ad) -> Shape:
        request, needs = request_of(job), ""
        try:
            willing, needs = self._willing_targets(job)
            fits = self._fit(job, request, willing)
            sold = any(target.for_sale and target.key in fits for target in willing)
            mismatch = "" if sold else self._mismatch(job, request)
        except Exception as error:  # One odd job must not hide the others.
            fits, mismatch = self._share({}), f"the job cannot be evaluated: {error}"
        start = job.number("deferraltime")
        not_before = start - job.number("deferralpreptime") - job.number("scheddinterval") if start else 0.0
        return Shape(
            user=job.text("user"),
            count=0,
            request=request or Resources(),
            fits=fits,
            mismatch=mismatch,
            limits=demand.limits_named(job.text("concurrencylimits")),
            not_before=not_before if not_before > time.time() else 0.0,
            patience=patience_of(job, self._patience_s),
            needs=needs,
            false_starts=demand.false_starts(job),
            account=demand.account(job),
        )

    def _willing_targets(self, job: Ad) -> tuple[tuple[EmptyMachine, ...], str]:
        """Those that would take the job if it were small enough, and its `Shape.needs`."""
        requirements = requirements_of(job)
        names = job.reads(names_in(requirements) | self._policy_reads | {"jobuniverse"})
        key = requirements, job.signature(sorted(names))
        if key not in self._willing:
            if names not in self._classes:
                self._classes[names] = _classes(self._targets, names)
            willing = tuple(
                target for alike in self._classes[names] if all(_agree(job, alike[0].ad)) for target in alike
            )
            self._willing[key] = willing, digest("".join(key))
        return self._willing[key]

    def _fit(
        self, job: Ad, request: Resources | None, willing: tuple[EmptyMachine, ...]
    ) -> Mapping[str, Resources]:
        computed = [name for name in _REQUESTS if job.expression(name)]
        if request is None or not self._machine_names.isdisjoint(job.reads(computed) - job.values.keys()):
            return self._share(_takes((target, request_of(job, target.ad.raw)) for target in willing))
        if (id(willing), request) not in self._fits:
            self._fits[id(willing), request] = self._share(_takes((target, request) for target in willing))
        return self._fits[id(willing), request]

    def _share(self, fits: dict[str, Resources]) -> Mapping[str, Resources]:
        return self._shared.setdefault(tuple(fits.items()), fits)

    def _mismatch(self, job: Ad, request: Resources | None) -> str:
        sold = [target for target in self._targets if target.for_sale]
        if not sold:
            return "the pool has no elastic group"
        if request is None:
            return "a request for cores, memory, disk or GPUs is not a number"
        if too_much := _too_much(request, [target.capacity for target in sold]):
            return too_much
        if job.number("jobuniverse") == _PARALLEL_UNIVERSE:
            return "parallel-universe jobs need nodes with a dedicated scheduler"
        if any(_agree(job, target.ad)[0] for target in sold if target.capacity.holds(request)):
            return "the START policy of every machine type that suits them refuses them"
        return "no machine type meets their requirements"


def _classes(targets: Iterable[EmptyMachine], names: frozenset[str]) -> list[list[EmptyMachine]]:
    alike: dict[str, list[EmptyMachine]] = {}
    for target in targets:
        alike.setdefault(target.ad.signature(sorted(target.ad.reads(names))), []).append(target)
    return list(alike.values())


def _agree(job: Ad, machine: Ad) -> tuple[bool, bool]:
    """Whether the job accepts the machine, and the machine the job."""
    if job.number("jobuniverse") == _PARALLEL_UNIVERSE:
        return False, False
    wanted = _expression(requirements_of(job)).eval(job.raw, machine.raw)
    allowed = _expression("MY.Start").eval(machine.raw, job.raw)
    return wanted is True or bool(as_number(wanted)), allowed is True or bool(as_number(allowed))


@functools.lru_cache(maxsize=4096)
def _expression(text: str) -> Any:
    return classad.ExprTree(text)


def request_of(job: Ad, machine: Any = None) -> Resources | None:
    cpus, memory_mib, disk_kib, gpus = (
        job.number(name, math.nan, machine) if name in job.values else default
        for name, default in zip(_REQUESTS, (1, 0, 0, 0), strict=True)
    )
    amounts = (max(1, cpus), memory_mib, disk_kib / 1024, 0 if math.isnan(gpus) else gpus)
    if math.isnan(cpus + memory_mib + disk_kib):
        return None
    return Resources(*(max(0, math.ceil(amount)) for amount in amounts))


def _takes(asked: Iterable[tuple[EmptyMachine, Resources | None]]) -> dict[str, Resources]:
    takes = {}
    for target, request in asked:
        if request is not None and (taken := _taken(request, target.capacity, target.rounding)):
            takes[target.key] = taken
    return takes


@functools.lru_cache(maxsize=65_536)
def _taken(request: Resources, capacity: Resources, rounding: Rounding) -> Resources | None:
    if not capacity.holds(request):
        return None
    rounded = _rounded(request, rounding)
    # A node that cannot grant the rounded request grants the exact one.
    return rounded if capacity.holds(rounded) else request


@functools.lru_cache(maxsize=16_384)
def _rounded(request: Resources, rounding: Rounding) -> Resources:
    asked = (request.cpus, request.memory_mib, request.disk_mib * 1024)
    cpus, memory_mib, disk_kib = map(_round_one, _REQUESTS, asked, rounding)
    return Resources(max(1, cpus), memory_mib, math.ceil(disk_kib / 1024), request.gpus)


@functools.lru_cache(maxsize=16_384)
def _round_one(name: str, amount: int, expression: str) -> int:
    if not expression:
        return amount
    return math.ceil(as_number(_expression(expression).eval(classad.ClassAd({name: amount})), amount))


def _too_much(request: Resources, capacities: Sequence[Resources]) -> str:
    def spell(amounts: Resources) -> tuple[str, ...]:
        memory, disk = format_mib(amounts.memory_mib), format_mib(amounts.disk_mib)
        return (
            counted(amounts.cpus, "core"),
            f"{memory} of memory",
            f"{disk} of disk",
            counted(amounts.gpus, "GPU"),
        )

    most = Resources(*map(max, zip(*capacities, strict=True)))
    for index, (asked, offered) in enumerate(zip(request, most, strict=True)):
        if asked > offered:
            return f"they ask for {spell(request)[index]}; the most on any machine is {spell(most)[index]}"
    if not any(capacity.holds(request) for capacity in capacities):
        return f"no one machine type has all of {', '.join(spell(request))}"
    return ""
