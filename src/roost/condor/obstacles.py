"""What can keep a job waiting although a node suits it. Runs in the bindings' process."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from roost.condor import fit, job_kinds, observe
from roost.condor.ads import Ad
from roost.condor.daemon_knobs import DaemonKnobs
from roost.condor.inquiry import PlainAd, accounts, own_schedds
from roost.condor.library import htcondor
from roost.condor.park import Candidate, Park, Room
from roost.model.resources import UNLIMITED_DISK_MIB, Resources
from roost.render.knob import string


class GroupQuota(NamedTuple):
    """An accounting group's quota and use, at the negotiator's last cycle."""

    name: str
    cores: float
    """For the group and those below it."""
    used: float
    configured: float
    """A number of cores, or a share of the parent's if it is below 1."""
    takes_surplus: bool


def quotas() -> list[GroupQuota]:
    collector = observe.collector()[0]
    for ad in collector.query(htcondor.AdType.Negotiator):
        with contextlib.suppress(htcondor.HTCondorException):
            return [
                GroupQuota(
                    group.text("name"),
                    group.number("subtreequota"),
                    max(group.number("hierweightedresourcesused"), group.number("weightedresourcesused")),
                    group.number("configquota"),
                    group.text("surpluspolicy") != "no",
                )
                for group in accounts(collector, ad)
                if "subtreequota" in group.values
            ]
    return []


def dedicated_schedulers() -> list[str]:
    """The schedds for whose parallel jobs some node is set aside."""
    slots = observe.collector()[0].query(
        htcondor.AdType.Startd, "isString(DedicatedScheduler)", ["DedicatedScheduler"]
    )
    return sorted({Ad(slot).text("dedicatedscheduler").partition("@")[2] for slot in slots})


def _schedd_ad(name: str) -> Any | None:
    constraint = f"Name == {string(name)}" if name else "true"
    return next(iter(observe.collector()[0].query(htcondor.AdType.Schedd, constraint)), None)


def log_files(schedd: str) -> tuple[Path | None, Path | None]:
    """SchedLog and ShadowLog. With no name, those of the first schedd that the pool lists."""
    if (ad := _schedd_ad(schedd)) is None:
        return None, None
    knobs = DaemonKnobs(ad)
    return Path(knobs["SCHEDD_LOG"]), Path(knobs["SHADOW_LOG"])


def fit_on_submit_host(schedd: str, job_id: str, start: str) -> fit.Fit | None:
    """The schedd compares a job that it runs itself with its own ad, in which `start` names its policy."""
    if (own := _schedd_ad(schedd)) is None or start not in own:
        return None
    # It knows these of its host, and does not advertise them.
    knobs, cpus, memory_mib = (
        DaemonKnobs(own),
        *(int(Ad(own).number(f"detected{n}")) for n in ("cpus", "memory")),
    )
    own.update({name: knobs[name] for name in ("Arch", "OpSys", "OpSysAndVer")})
    own.update({"Cpus": cpus, "Memory": memory_mib, "Start": own.lookup(start)})
    host = Ad(own)
    size = Resources(cpus, memory_mib, UNLIMITED_DISK_MIB, 0)
    machine = Candidate(host, size, Room(schedd, False, size, False, ()))
    park = Park([machine], {name.lower(): name for name in own})
    return next(
        (fit.fit(Ad(job), park) for job in htcondor.Schedd(own).query(job_kinds.named([job_id]))), None
    )


def running(constraint: str, most: int) -> list[PlainAd]:
    found = (
        ad for schedd in own_schedds() for ad in schedd.query(f"JobStatus == 2 && {constraint}", limit=most)
    )
    return [PlainAd.of(Ad(ad)) for ad in found]
