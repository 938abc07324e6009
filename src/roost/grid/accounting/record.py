"""One finished grid job, and how it is read from the job's ad."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from roost.poolfile.grid import GATEWAY_PORT, Grid
from roost.render.grid.identity import openssl_text

# APEL's columns hold 255 characters and 32-bit durations; one value too large fails a whole message.
_LONGEST_TEXT = 255
_LARGEST_NUMBER = 2**31 - 1
_CLOCK_SLACK_S = 86_400
# Routing replaces a job's own token attributes. HTCondor-CE and roost keep them under the first prefix.
_TOKEN_PREFIXES = ("orig_AuthToken", "GridToken", "AuthToken")
_END_OF_RECORD = re.compile("%(?=%)")
_REMOVED, _COMPLETED = 3, 4

Ad = Any
"""A ClassAd. Its values are taken only where they are constants of the right type."""


class JobRecord(NamedTuple):
    """One finished grid job, as the ledger keeps it.

    Text is ASCII on one line, and empty where unknown. Durations are as measured, not scaled.
    """

    job_id: str
    submit_host: str
    machine: str
    queue: str
    account: str
    user: str
    fqan: str
    vo: str
    vo_group: str
    vo_role: str
    wall_s: int
    user_cpu_s: int
    system_cpu_s: int
    cpus: int
    start: int
    end: int
    memory_kib: int | None
    virtual_kib: int | None
    benchmark: str
    score: float
    """The benchmark, for one core of the node that ran the job."""
    scale: float
    """That score over the site's average."""
    gateway_job: str


class DamagedAd(Exception):
    """Set this ad aside: a record made from it would be wrong."""


class AccountedJob(NamedTuple):
    """A job's record, and its node if that has no benchmark of its own."""

    record: JobRecord
    unrated_node: str | None
    """The node, if it gave no speed and the site's average stands in."""


def is_gateways_copy(ad: Ad) -> bool:
    """The gateway keeps an ad for each job that it routes, with the same usage under another id."""
    return bool(_text(ad, "RoutedToJobId")) and not _text(ad, "RoutedFromJobId")


@functools.lru_cache(maxsize=1024)  # All but a job's ids repeat from job to job.
def clean(text: str) -> str:
    """Text that stays one value in a message, and that APEL's sender, which reads ASCII, can send."""
    return _END_OF_RECORD.sub(r"\\x25", openssl_text(text))[:_LONGEST_TEXT].strip()


@dataclass(frozen=True)
class RecordMaker:
    """Makes ledger records from finished jobs' ads."""

    grid: Grid
    average: dict[str, float]
    now: float
    routed_only: bool
    """Whether to pass over jobs that did not come through a gateway, whatever credentials they carry."""

    def read(self, ad: Ad) -> AccountedJob | None:
        """None for a job that is not the grid's, or that never ran. Raises `Damaged`."""
        job_id = _text(ad, "GlobalJobId")
        if "#" not in job_id:
            raise DamagedAd("GlobalJobId is missing, or is not HOST#JOB#TIME")
        routed = _text(ad, "RoutedFromJobId")
        if self.routed_only and not routed:
            return None
        identity = self._identity(ad)
        if identity is None:
            if _text(ad, "RoutedBy"):
                raise DamagedAd("the job came through a gateway, but has no token or certificate attributes")
            _amount(ad, "RemoteWallClockTime")  # An ad that was cut short has lost its identity too.
            return None
        # Only a removed job may go without a wall time: any other ad that lacks one was cut short.
        unused = 0 if ad.get("JobStatus") == _REMOVED else None
        if "JobStartDate" not in ad and not _amount(ad, "RemoteWallClockTime", unused):
            return None
        start, end = self._times(ad)
        host = job_id.partition("#")[0].rpartition("@")[2]
        benchmark, score, rated = self._speed(ad)
        user, fqan, vo, vo_group, vo_role = map(clean, identity)
        record = JobRecord(
            clean(job_id),
            clean(f"{host}:{self.grid.gateway.port or GATEWAY_PORT}/{host}-condor"),
            clean(host),
            clean(_text(ad, "RouteName")),
            clean(_text(ad, "Owner")),
            user,
            fqan,
            vo,
            vo_group,
            vo_role,
            _amount(ad, "RemoteWallClockTime"),
            # The wall time covers every attempt, and only the cumulative figures do the same.
            max(_amount(ad, "RemoteUserCpu"), _amount(ad, "CumulativeRemoteUserCpu", 0)),
            max(_amount(ad, "RemoteSysCpu", 0), _amount(ad, "CumulativeRemoteSysCpu", 0)),
            _cpus(ad),
            start,
            end,
            _memory(ad, "ResidentSetSize"),
            _memory(ad, "ImageSize"),
            benchmark,
            round(score, 3),
            score / self.average.get(benchmark, score),
            clean(routed),
        )
        node = _text(ad, "LastRemoteHost").rpartition("@")[2] or "an unnamed node"
        return AccountedJob(record, None if rated else node)

    def _identity(self, ad: Ad) -> tuple[str, str, str, str, str] | None:
        """User, FQAN, VO, group and role."""
        # The pool's own tokens leave the same attributes, but their issuer is not a URL.
        prefix = next((p for p in _TOKEN_PREFIXES if _text(ad, f"{p}Issuer").startswith("https://")), None)
        dn, fqan, proxy_vo = (
            _text(ad, f"orig_x509UserProxy{name}") or _text(ad, f"x509UserProxy{name}")
            for name in ("Subject", "FirstFQAN", "VOName")
        )
        subject = _text(ad, f"{prefix}Subject") if prefix else ""
        if not (dn or fqan or prefix):
            return None
        if fqan.startswith("/"):
            group, has_role, rest = fqan.partition("/Role=")
            role = f"Role={rest.partition('/')[0]}" if has_role else ""
            return dn or subject, fqan, fqan.split("/")[1], group, role
        issuer = _text(ad, f"{prefix}Issuer") if prefix else ""
        groups = [name for name in _text(ad, f"{prefix}Groups").split(",") if name.startswith("/")]
        vo = _text(ad, "RoostVO") or self._mapped_vo(issuer, subject, dn) or proxy_vo
        vo = vo or (groups[0].split("/")[1] if groups else "")
        own = (name for name in groups if name.split("/")[1] == vo)
        return dn or subject, "", vo, next(own, f"/{vo}") if vo else "", ""

    def _mapped_vo(self, issuer: str, subject: str, dn: str) -> str:
        mappings = [mapping for mapping in self.grid.mappings if not mapping.refuse]
        of_issuer = [mapping for mapping in mappings if mapping.issuer == issuer]
        for mapping in of_issuer:
            if mapping.subject in (None, subject):
                return mapping.vo_name
        # Old history holds subjects that have since been dropped from the pool file.
        if len({mapping.vo_name for mapping in of_issuer}) == 1:
            return of_issuer[0].vo_name
        return next((m.vo_name for m in mappings if m.dn and openssl_text(m.dn) == openssl_text(dn)), "")

    def _times(self, ad: Ad) -> tuple[int, int]:
        if ad.get("JobStatus", _COMPLETED) not in (_REMOVED, _COMPLETED):
            raise DamagedAd("the job has not finished")
        start = _amount(ad, "JobStartDate", largest=math.inf)
        # A removed job has CompletionDate 0, even one that ran.
        end = _amount(ad, "CompletionDate", 0, math.inf) or _amount(
            ad, "EnteredCurrentStatus", None, math.inf
        )
        if not start:
            raise DamagedAd("JobStartDate is 0")
        if end < start:
            raise DamagedAd("the job ends before it starts")
        if end > self.now + _CLOCK_SLACK_S:
            raise DamagedAd("the job ends in the future")
        return start, end

    def _speed(self, ad: Ad) -> tuple[str, float, bool]:
        """The benchmark, the node's score in it, and whether the node really gave one."""
        specs = ad.get("MachineAttrApelSpecs0")
        scores = {name: _score(specs, name) for name in ("HEPscore23", "HEPSPEC") if hasattr(specs, "lookup")}
        for name in self.average:
            if score := scores.get(name):
                return name, score, True
        name, average = next(iter(self.average.items()))
        if scaling := _score(ad, "MachineAttrApelScaling0"):
            return name, average * scaling, True
        return next(
            ((other, score, True) for other, score in scores.items() if score), (name, average, False)
        )


def _text(ad: Ad, name: str) -> str:
    value = ad.get(name)
    return value if type(value) is str else ""


def _number(ad: Ad, name: str) -> float | None:
    value = ad.get(name)
    # Not isinstance: `undefined` is an int that equals 2.
    return value if type(value) in (int, float) and math.isfinite(value) else None


def _amount(ad: Ad, name: str, default: int | None = None, largest: float = _LARGEST_NUMBER) -> int:
    value = _number(ad, name)
    if value is None and default is not None and name not in ad:
        return default
    if value is None or not 0 <= value <= largest:
        raise DamagedAd(f"{name} is {str(ad.lookup(name))[:40] if name in ad else 'missing'}")
    return int(value)


def _score(ad: Ad, name: str) -> float | None:
    value = _number(ad, name)
    return value if value and 0.001 <= value <= 100_000 else None


def _cpus(ad: Ad) -> int:
    # A whole-node job's request is an expression, and only what it was given tells.
    for name in ("RequestCpus", "CpusProvisioned", "MachineAttrCpus0"):
        if (cpus := _number(ad, name)) and 1 <= cpus <= _LARGEST_NUMBER:
            return int(cpus)
    if "RequestCpus" in ad:
        raise DamagedAd("RequestCpus is not a number of cores, and CpusProvisioned is missing")
    return 1


def _memory(ad: Ad, name: str) -> int | None:
    sizes = (_number(ad, f"{name}_RAW"), _number(ad, name))
    return next((int(size) for size in sizes if size is not None and 0 <= size < 2**63), None)
