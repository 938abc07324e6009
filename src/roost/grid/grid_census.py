"""What a site publishes of its pool: the machines, and the jobs of each VO. Runs in the bindings' process."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from roost.condor import observe, queues
from roost.condor.ads import Ad, as_number
from roost.condor.library import htcondor
from roost.render.knob import string

_SLOT = ["Machine", "TotalSlotCpus", "TotalSlotMemory", "Cpus", "State", "Arch", "OpSys", "OpSysName"]
_SLOT += ["OpSysMajorVer", "ApelSpecs"]


class MachineClass(NamedTuple):
    """Machines that a job could not tell apart."""

    arch: str
    system: str
    system_name: str
    system_version: int
    cpus: int
    """Those that are offered to jobs, which may be fewer than the machine has."""
    memory_mib: int
    scores: tuple[tuple[str, float], ...]


class VoLoad(NamedTuple):
    """The cores that one VO's jobs in one state ask for."""

    vo: str
    status: int
    cpus: int


class Census(NamedTuple):
    """The pool's machines and grid jobs, counted for GLUE2."""

    machines: Counter[MachineClass]
    free_cpus: int
    version: str
    jobs: dict[str, Counter[VoLoad]]
    """By the schedd's host; only for those that answered."""


def take(gateway_groups: Collection[str]) -> Census:
    collector, _ = observe.collector()
    slots = defaultdict(list)
    for raw in collector.query(htcondor.AdType.Startd, "DynamicSlot =!= true", _SLOT):
        ad = Ad(raw)
        slots[ad.text("machine")].append(ad)
    idle = (ad for ads in slots.values() for ad in ads if ad.text("state") == "Unclaimed")
    gateways = f"member(RoostGroup, {{{', '.join(map(string, gateway_groups))}}})"
    heard, _ = queues.ask(collector, _load, gateways).partial()
    jobs = {ad.text("machine"): load for ad, load in heard}
    listed = collector.query(htcondor.AdType.Schedd, gateways, ["CondorVersion"])
    version = next((ad["CondorVersion"].split()[1] for ad in listed), "")
    return Census(
        Counter(map(_kind, slots.values())), int(sum(ad.number("cpus") for ad in idle)), version, jobs
    )


def _kind(slots: list[Ad]) -> MachineClass:
    first = slots[0]
    specs = first.values.get("apelspecs")
    scores = (
        {name.lower(): as_number(score) for name, score in specs.items()} if isinstance(specs, dict) else {}
    )
    return MachineClass(
        first.text("arch"),
        first.text("opsys"),
        first.text("opsysname"),
        int(first.number("opsysmajorver")),
        int(sum(slot.number("totalslotcpus") for slot in slots)),
        int(sum(slot.number("totalslotmemory") for slot in slots)),
        tuple(sorted((name, score) for name, score in scores.items() if score > 0)),
    )


def _load(schedd: Any, _: Ad) -> Counter[VoLoad]:
    load: Counter[VoLoad] = Counter()

    def count(job: Any) -> None:
        # A whole-node job's request is an expression, and only what it was given tells.
        cpus = as_number(job.get("CpusProvisioned")) or as_number(job.get("RequestCpus"), 1)
        load[VoLoad(str(job["RoostVO"]), job["JobStatus"], int(cpus))] += 1

    constraint = "isString(RoostVO) && RoutedFromJobId isnt undefined"
    schedd.query(constraint, ["RoostVO", "JobStatus", "RequestCpus", "CpusProvisioned"], callback=count)
    return load
