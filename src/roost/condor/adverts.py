"""What a node of each offering would advertise, before there is one. Runs in the bindings' process.

HTCondor's own parser reads the group's rendered configuration. What only a running node can know, such
as its container runtime, is learned from the first node of that machine type.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from roost.condor.ads import Ad
from roost.condor.config_files import in_memory
from roost.condor.library import classad, htcondor
from roost.model.supply import Offering
from roost.render.inert_config import inert
from roost.render.knob import string

Rounding = tuple[str, str, str]
"""The expressions with which a node rounds up the cores, memory and disk that a job asks for."""
DEFAULT_ROUNDING: Rounding = (
    "RequestCpus",
    "quantize(RequestMemory, {128})",
    "quantize(RequestDisk, {1024})",
)

_EVERY_NODE_HAS = (
    *("FileTransfer", "JobDeferral", "JobTransferPlugins", "PerFileEncryption", "Reconnect", "IOProxy"),
    *("SelfCheckpointTransfers", "TransferInputRemaps", "JICLocalConfig", "JICLocalStdin", "MPI", "TDP"),
)
_PLATFORM = ("Arch", "OpSys", "OpSysAndVer", "OpSysName", "OpSysShortName", "OpSysMajorVer", "OpSysVer")
_PASSING_REFUSALS = ("roostreserved", "roostresting", "roostfailschecks", "roostkeepsroom")
"""START reads these. The planner follows their rules itself, and knows when they end."""
_LEVELS = (
    ("sse2",),
    ("ssse3", "sse4_1", "sse4_2", "popcnt"),
    ("avx", "avx2", "bmi2", "fma"),
    ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
)
"""The processor flags that mark each level of x86-64."""
_USUAL_FLAGS = frozenset().union(*_LEVELS[:3])
"""Nearly every rented machine has these. One that turns out not to is bought only once."""
_ADVERTISED_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
_DETECTED = re.compile(
    r"has.*|opsys.*|arch|microarch|condor(version|platform)|(singularity|docker|java|cuda|kernel|utsname).*"
    r"|cpu(family|modelnumber|cachesize)|detected(cpus|memory)|gpus_(?!gpu_|cuda\d|mig_).*"
)


class Prospect(NamedTuple):
    """An offering, with all that is needed to predict the ad of a node made from it."""

    offering: Offering
    config: str
    """The group's configuration."""
    on_this_machine: bool
    gpu: Mapping[str, str]
    learned: Mapping[str, str]


class _Configured(NamedTuple):
    attributes: dict[str, str]
    platform: dict[str, Any]
    rounding: Rounding


def advert(prospect: Prospect) -> tuple[Ad, Rounding]:
    offering, configured = prospect.offering, _configured(prospect.config)
    cpus, memory_mib, disk_mib, gpus = offering.resources
    ad = classad.ClassAd(
        {
            **dict.fromkeys((f"Has{feature}" for feature in _EVERY_NODE_HAS), True),
            "HasFileTransferPluginMethods": "data,ftp,http,https,file,dav,davs,s3,gs",
            "CondorVersion": htcondor.version(),
            **(configured.platform if prospect.on_this_machine else {"Arch": "X86_64", "OpSys": "LINUX"}),
            **_hardware(prospect),
            **offering.platform,
            "MyType": "Machine",
            "State": "Unclaimed",
            "Activity": "Idle",
            "SlotID": 1,
            **dict.fromkeys(("LoadAvg", "CondorLoadAvg", "TotalLoadAvg", "TotalCondorLoadAvg"), 0.0),
            "NumDynamicSlots": 0,
            "TotalSlots": 1,
            "ConsoleIdle": 10**6,
            "PartitionableSlot": True,
            "SlotType": "Partitionable",
            "KeyboardIdle": 10**6,
            "Name": "slot1@new.invalid",
            "Machine": "new.invalid",
            "RoostMachine": offering.machine,
            "RoostZone": offering.zone,
        }
    )
    for name, amount in (("Cpus", cpus), ("Memory", memory_mib), ("Disk", disk_mib * 1024), ("GPUs", gpus)):
        for prefix in ("", "Total", "TotalSlot"):
            ad[prefix + name] = amount
    declared = {f"gpus_{name.lower()}": text for name, text in prospect.gpu.items()}
    for name, text in {**declared, **prospect.learned, **configured.attributes}.items():
        ad[name] = _parsed(text)
    if gpus:
        device = {name[5:]: ad.lookup(name) for name in ad if name.lower().startswith("gpus_")}
        ad["AvailableGPUs"] = [classad.ClassAd(device)] * gpus
    return Ad(ad), configured.rounding


def _hardware(prospect: Prospect) -> dict[str, Any]:
    """What a node will detect, until the first of its type has said so itself."""
    cpus, memory_mib = prospect.offering.resources[:2]
    flags = _USUAL_FLAGS if prospect.offering.platform.get("Arch", "X86_64") == "X86_64" else frozenset()
    if prospect.on_this_machine:
        cpus, memory_mib = int(htcondor.param["DETECTED_CPUS"]), int(htcondor.param["DETECTED_MEMORY"])
        flags = _own_flags()
    hardware: dict[str, Any] = {"DetectedCpus": cpus, "DetectedMemory": memory_mib}
    for level, marks in enumerate(_LEVELS, start=1):
        if not flags.issuperset(marks):
            break
        hardware["Microarch"] = f"x86_64-v{level}"
    return hardware | {f"has_{flag}": True for flag in _ADVERTISED_FLAGS if flag in flags}


@functools.cache
def _own_flags() -> frozenset[str]:
    found = re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())
    return frozenset(found[1].split() if found else ())


def detected(node: Ad) -> dict[str, str]:
    """What a live node found out about itself, and so holds for the next of its type."""
    declared = set(re.split(r"[\s,]+", node.text("roostdeclared").lower()))
    names = [name for name in node.values if _DETECTED.fullmatch(name) and name not in declared]
    return {name: repr(node.raw.lookup(name)) for name in names if not node.expression(name)}


def _parsed(text: str) -> Any:
    """A broken expression matches nothing, as on a real node."""
    try:
        return classad.parseOne(f"Value = {text}", classad.ParserType.Old).lookup("Value")
    except Exception:  # The parser's errors have no common class.
        return classad.ExprTree("error")


@functools.lru_cache(maxsize=256)
def _configured(config: str) -> _Configured:
    config = inert(config)
    with _configuration(config):

        def knob(name: str) -> str:
            given = (htcondor.param.get(f"{prefix}{name}") for prefix in ("SLOT_TYPE_1_", "STARTD.", ""))
            return next((" ".join(str(value).splitlines()) for value in given if value is not None), "")

        names = ["Start", *re.findall(r"[^\s,]+", knob("STARTD_ATTRS"))]
        attributes = {name.lower(): text for name in names if (text := knob(name))}
        for name in _PASSING_REFUSALS:
            attributes.pop(name, None)
        attributes["uiddomain"] = string(knob("UID_DOMAIN"))
        # By default a node shares files with nobody, which its own host name says; here that would be ours.
        shares = re.search(r"^FILESYSTEM_DOMAIN\s*=", config, re.MULTILINE | re.IGNORECASE)
        attributes["filesystemdomain"] = string(knob("FILESYSTEM_DOMAIN") if shares else "new.invalid")
        for resource, amount in re.findall(r"(?mi)^MACHINE_RESOURCE_(\w+)\s*=\s*(\d+)\s*$", config):
            attributes[resource.lower()] = amount
        platform = {name: int(knob(name)) if knob(name).isdigit() else knob(name) for name in _PLATFORM}
        cpus, memory, disk = (knob(f"MODIFY_REQUEST_EXPR_REQUEST{r}") for r in ("CPUS", "MEMORY", "DISK"))
        return _Configured(attributes, platform, (cpus, memory, disk))


@contextlib.contextmanager
def _configuration(config: str) -> Iterator[None]:
    """Have the bindings read another configuration for a moment, with no file on any disk."""
    ours = os.environ.get("CONDOR_CONFIG")
    with in_memory(config) as descriptor:
        os.environ["CONDOR_CONFIG"] = f"/proc/self/fd/{descriptor}"
        try:
            htcondor.reload_config()
            yield
        finally:
            del os.environ["CONDOR_CONFIG"]
            if ours is not None:
                os.environ["CONDOR_CONFIG"] = ours
            htcondor.reload_config()
