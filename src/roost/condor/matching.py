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
from roost.condor.patience import OWN, patience_of
from roost.model.job_sample import JobSample
from roost.model.pool_view import Shape
from roost.model.resources import Resources
from roost.render.knob import digest
from roost.units import counted, format_mib

# Each is true wherever the request fits, so putting `true` in its place changes no verdict.
_SIZE_CLAUSE = re.compile(r"\(TARGET\.(Cpus|Memory|Disk|GPUs) >= Request\1\)", re.IGNORECASE)
_NOT_YET_CLAUSE = "((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
_REQUESTS = ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
_BOOKKEEPING = frozenset({"id", "jobids", "jobcount", "qdate"})
_READ_HERE = (*demand.PAST, "deferraltime", "deferralpreptime", "scheddinterval", OWN)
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
        self._deciding: dict[int, list[str] | None] = {}
        """By outline: the numbers, other than its size, that a job's shape depends on."""
        self._classes: dict[frozenset[str], list[list[EmptyMachine]]] = {}
        self._fits: dict[tuple[int, Resources], Mapping[str, Resources]] = {}
        self._shared: dict[tuple[tuple[str, Resources], ...], Mapping[str, Resources]] = {}

    def shapes(self, waiting: Iterable[demand.Waiting]) -> tuple[Shape, ...]:
        """Groups that would take the same of the same machines become one shape."""
        merged: dict[tuple[object, ...], tuple[Shape, list[demand.Waiting]]] = {}
        known: dict[object, list[demand.Waiting]] = {}
        for group in waiting:
            likeness = self._likeness(group.job)
            if (peers := known.get(likeness)) is None:
                shape = self._shape(group.job)
                key = (
                    *(shape.user, id(shape.fits), shape.mismatch, id(shape.limits), shape.not_before),
                    *(shape.patience, shape.needs, shape.false_starts, shape.account),
                )
                peers = known[likeness] = merged.setdefault(key, (shape, []))[1]
            peers.append(group)
        return tuple(_with_jobs(shape, groups) for shape, groups in merged.values())

    def _likeness(self, job: Ad) -> object:
        """Equal for jobs that are sure to have one shape."""
        outline = id(job.outline)
        if outline not in self._deciding:
            computed = [name for name in _REQUESTS if job.expression(name)]
            sized_by_machine = not self._machine_names.isdisjoint(job.reads(computed) - job.values.keys())
            only_sizes = job.reads(_REQUESTS) | _BOOKKEEPING
            otherwise = job.reads([*(job.values.keys() - only_sizes - {"requirements"}), "jobuniverse"])
            deciding = self._names_read(job) | otherwise | job.reads(_READ_HERE)
            numbers = [name for name in deciding if type(job.values.get(name)) is int]
            self._deciding[outline] = None if sized_by_machine else numbers
        names = self._deciding[outline]
        if names is None or (request := request_of(job)) is None:
            return job
        return outline, request, *[job.values[name] for name in names]

    def _names_read(self, job: Ad) -> frozenset[str]:
        return job.reads(names_in(requirements_of(job)) | self._policy_reads | {"jobuniverse"})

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
        requirements, names = requirements_of(job), self._names_read(job)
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
        return "no machine type meets the requirements"


def _with_jobs(shape: Shape, groups: Sequence[demand.Waiting]) -> Shape:
    by_time: Counter[float] = Counter()
    for job, count in groups:
        by_time[job.number("qdate")] += count
    queued = () if 0 in by_time else tuple(sorted(by_time.items()))
    return replace(
        shape, count=by_time.total(), queued=queued, sample=JobSample.of(map(demand.sample, groups))
    )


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
    given, number = job.values, job.number
    cpus = number("requestcpus", math.nan, machine) if "requestcpus" in given else 1
    memory_mib = number("requestmemory", math.nan, machine) if "requestmemory" in given else 0
    disk_kib = number("requestdisk", math.nan, machine) if "requestdisk" in given else 0
    gpus = number("requestgpus", 0, machine) if "requestgpus" in given else 0
    if math.isnan(cpus + memory_mib + disk_kib):
        return None
    return _whole(cpus, memory_mib, math.ceil(disk_kib / 1024), gpus)


@functools.lru_cache(maxsize=16_384)
def _whole(cpus: float, *others: float) -> Resources:
    return Resources(max(1, math.ceil(cpus)), *(max(0, math.ceil(amount)) for amount in others))


def _takes(asked: Iterable[tuple[EmptyMachine, Resources | None]]) -> dict[str, Resources]:
    takes, last, rounded = {}, None, Resources()
    for target, request in asked:
        if request is not None and target.capacity.holds(request):
            if last != (last := (request, target.rounding)):
                rounded = _rounded(*last)
            # A node that cannot grant the rounded request grants the exact one.
            takes[target.key] = rounded if target.capacity.holds(rounded) else request
    return takes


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
    for asked, offered, asks, has in zip(request, most, spell(request), spell(most), strict=True):
        if asked > offered:
            return f"the request is for {asks}; the most on any machine is {has}"
    if not any(capacity.holds(request) for capacity in capacities):
        return f"no one machine type has all of {', '.join(spell(request))}"
    return ""
