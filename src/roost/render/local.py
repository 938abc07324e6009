"""Configuration for nodes that are processes on this machine, and for the tools that talk to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from roost.poolfile import Machine, Pool
from roost.render import job_defaults, security
from roost.render.execute import gpu_properties
from roost.render.inert_config import inert
from roost.render.knob import Knob, Verbatim, append, command, text
from roost.render.settings import Wiring, raw

STAND_IN_FOR_ROOT = "daemon"
NO_KNOWN_HOSTS = Knob(
    "SEC_KNOWN_HOSTS",
    "/dev/null",
    "Only SSL reads this list, yet every peer is added to it, in the user's home.",
)


@dataclass(frozen=True)
class Programs:
    """Where an installation of HTCondor has its programs."""

    prefix: PurePath
    libexec: PurePath


def installation(programs: Programs) -> Iterator[Knob]:
    yield Knob("RELEASE_DIR", text(programs.prefix), "Where HTCondor is. No other configuration is read.")
    yield Knob("LIBEXEC", text(programs.libexec))
    for name in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "USER_CONFIG_FILE"):
        yield Knob(name, "")
    yield NO_KNOWN_HOSTS


def loopback() -> Iterator[Knob]:
    yield Knob("NETWORK_INTERFACE", "127.0.0.1", "Nothing outside this machine can connect.")
    yield Knob("BIND_ALL_INTERFACES", False)
    yield Knob("ENABLE_IPV6", False)


def directories(home: PurePath) -> Iterator[Knob]:
    yield Knob("LOCAL_DIR", text(home), "All that this node writes is in one directory.")
    for name in ("LOG", "SPOOL", "EXECUTE", "LOCK", "RUN"):
        yield Knob(name, f"$(LOCAL_DIR)/{name.lower()}")
    yield Knob("SEC_TOKEN_DIRECTORY", "$(LOCAL_DIR)/tokens")
    yield Knob("SEC_TOKEN_SYSTEM_DIRECTORY", "$(LOCAL_DIR)/tokens")
    yield Knob("SEC_PASSWORD_DIRECTORY", "$(LOCAL_DIR)/keys")
    yield Knob("SEC_TOKEN_POOL_SIGNING_KEY_FILE", "$(LOCAL_DIR)/keys/POOL")


def node(
    programs: Programs, user: str, domain: str, port: int | None, *, executes: bool, alone: bool = True
) -> Iterator[Knob]:
    """What every local master needs. Only a manager has a `port`; `alone` is false in a pool elsewhere."""
    yield from installation(programs)
    if alone:
        yield from loopback()
    yield Knob("USE_SHARED_PORT", executes or port is not None, "Only a manager needs a known port.")
    if executes or port is not None:
        yield Knob("SHARED_PORT_PORT", port or 0)
    yield Knob(
        "SEC_USE_FAMILY_SESSION",
        executes,
        "A startd vacates jobs through it. With no shared port, all on this address pass for relatives.",
    )
    yield append("ALLOW_ADMINISTRATOR", [f"{user}@{domain}"], "Whoever starts a local pool runs it.")
    yield Knob("QUEUE_SUPER_USERS", f"root, condor, {user}")
    if user == STAND_IN_FOR_ROOT:
        yield Knob(
            "STARTER_SETS_HOME_ENV", False, "That account stands in for root, and its home is not root's."
        )
    if executes:
        reason = "A job's memory is measured only this often, by default every 5 minutes."
        yield Knob("STARTER_UPDATE_INTERVAL", 2, reason)
        yield Knob("STARTER_INITIAL_UPDATE_INTERVAL", 1)
    yield Knob("ENABLE_KERNEL_TUNING", False, "Leave this machine as it is, and probe for no runtime.")
    for name in ("BASE_CGROUP", "DOCKER", "SINGULARITY", "JAVA", "PREEN"):
        yield Knob(name, "")
    yield Knob("STARTD_DETECT_GPUS", "", "A local node has the GPUs that the pool file declares.")
    listable = not re.search(r"[\s,]", str(programs.libexec))
    yield Knob(
        "FILETRANSFER_PLUGINS",
        "$(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin" if listable else ",",
        "A space in a path would split this list. A comma lists none; an empty value crashes the starter.",
    )
    yield Knob("MASTER_BACKOFF_CONSTANT", 1, "Restart a crashed daemon at once, and keep trying.")
    yield Knob("MASTER_BACKOFF_CEILING", 10)
    yield Knob("MAX_DEFAULT_LOG", 2_000_000, "Logs rotate at this size.")
    yield Knob("MAX_HISTORY_ROTATIONS", 2)


def gpus(machine: Machine) -> Iterator[Knob]:
    if not machine.gpus:
        return
    devices = [f"CUDA{index}" for index in range(machine.gpus)]
    properties = "".join(f"{name} = {value}; " for name, value in gpu_properties(machine.gpu).items())
    inventory = [f'DetectedGPUs = "{", ".join(devices)}"']
    inventory += [f'{device} = [{properties}Id = "{device}"]' for device in devices]
    yield Knob(
        "MACHINE_RESOURCE_INVENTORY_GPUs",
        command(["/usr/bin/printf", "%s\\n", *inventory]),
        "Declared GPUs are this machine's first devices; each job is told which are its own.",
    )
    yield from gpu_assignment()


def gpu_assignment() -> Iterator[Knob]:
    """How a job learns which of the declared GPUs are its own."""
    yield Knob("ENVIRONMENT_FOR_AssignedGPUs", "CUDA_VISIBLE_DEVICES")
    yield Knob("AUTO_SET_NVIDIA_VISIBLE_DEVICES", False)
    yield Knob("ENVIRONMENT_VALUE_FOR_UnAssignedGPUs", 10_000)


def client(pool: Pool, wiring: Wiring, programs: Programs, tokens: PurePath) -> Iterator[Knob]:
    yield from installation(programs)
    yield from loopback()
    yield Knob("COLLECTOR_HOST", ", ".join(wiring.collectors), "The pool, and the token that opens it.")
    yield Knob("SEC_TOKEN_DIRECTORY", text(tokens))
    yield Knob("SEC_TOKEN_SYSTEM_DIRECTORY", text(tokens))
    yield Knob("UID_DOMAIN", pool.domain, "Jobs are stamped with these, and nodes compare them.")
    yield Knob("FILESYSTEM_DOMAIN", pool.domain)
    yield Knob("DAGMAN_USE_STRICT", 0, "DAGMan would refuse a directory below /tmp, as other hosts lack it.")
    yield Knob("DAGMAN_USER_LOG_SCAN_INTERVAL", 1, "Start the next step at once.")
    yield from security.knobs(pool)
    yield from job_defaults.for_tools(pool.jobs)
    for file in pool.htcondor.config:  # Tools read this, `roost check` too, and must run nothing for it.
        yield Verbatim.of(replace(file, text=inert(file.text)))
    yield from raw(pool.htcondor.knobs, "htcondor.knobs")
