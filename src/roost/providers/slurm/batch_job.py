"""What is submitted for one kind of machine: sbatch's options, and a script with the node's configuration."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import PurePath
from typing import Self

from roost.engine.account import ROOT_WRAPPER
from roost.model.supply import Offering
from roost.poolfile import Machine, Pool
from roost.providers.slurm.cluster import Cluster, shell_path
from roost.providers.slurm.spec import ZONE
from roost.providers.slurm.tables import SlurmRequest, option_name, request_of
from roost.render import execute, local
from roost.render.knob import Knob, config_text, digest
from roost.render.settings import Wiring, settings
from roost.state.wiring import wiring

_LATER = PurePath("/set-when-the-node-starts")


@dataclass(frozen=True)
class BatchJob:
    """The same for every node of an offering."""

    offering: Offering
    options: tuple[str, ...]
    script: str

    @classmethod
    def of(cls, cluster: Cluster, group: str, machine: Machine) -> Self:
        pool, known = cluster.pool, wiring(cluster.pool, cluster.state)
        offering = cluster.table.declared_offering(pool, group, machine, ZONE)
        options = tuple(sbatch_options(request_of(pool.groups[group]), machine))
        script = _script(pool, known, offering, machine)
        config = digest(repr((options, script, cluster.table.htcondor, pool.htcondor.series)))
        return cls(replace(offering, config=config), options, script)


def sbatch_options(request: SlurmRequest, machine: Machine) -> Iterator[str]:
    given = [option_name(option) for option in request.options]
    yield from request.options
    for name in ("partition", "account", "qos"):
        if value := getattr(request, name):
            yield f"--{name}={value}"
    if not {"mem", "mem-per-cpu", "mem-per-gpu"}.intersection(given):
        yield f"--mem={machine.memory}M"
    if machine.gpus and not any(re.match("--gpus|--gres=.*gpu", option) for option in request.options):
        yield f"--gres=gpu:{machine.gpus}"
    yield from ("--nodes=1", "--ntasks=1", f"--cpus-per-task={machine.cpus}", f"--time={request.minutes}")
    # A node's id is used once: Slurm must not run it again, nor run two jobs of its name at a time.
    yield from ("--no-requeue", "--dependency=singleton", "--export=NIL")


def _script(pool: Pool, known: Wiring, offering: Offering, machine: Machine) -> str:
    assert offering.lifetime
    config = config_text(settings(pool, offering.group, known, _knobs(pool, known, offering)))
    properties = execute.gpu_properties(machine.gpu).items()
    variables = {
        "group": offering.group,
        "lifetime": offering.lifetime.seconds,
        "leaving": offering.lifetime.leaving_s,
        "gpus": offering.resources.gpus,
        "gpu_properties": "".join(f"{name} = {value}; " for name, value in properties),
        "as_root": " ".join(ROOT_WRAPPER),
    }
    scratch = request_of(pool.groups[offering.group]).scratch or pool.groups[offering.group].scratch
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    parts = {
        "SETTINGS": "\n".join([*lines, f"scratch={shell_path(scratch) if scratch else ''}"]),
        "CONFIG": config,
        "JOB_EXIT": _source("job_exit.sh"),
        "MARK": f"END_{digest(config)}",  # It depends on the text, so the text cannot hold it.
    }
    return re.sub(r"@([A-Z_]+)@", lambda found: parts[found[1]], _source("node.sh"))


def _source(name: str) -> str:
    return (files(__package__) / name).read_text()


def _knobs(pool: Pool, known: Wiring, offering: Offering) -> Iterator[Knob]:
    yield from local.installation(local.Programs(_LATER, _LATER))
    yield from local.directories(_LATER)
    if all(address.startswith(("127.", "localhost")) for address in known.collectors):
        yield from local.loopback()
    else:
        # Not on the collector's own machine: the startd would take it for a relative, and lose its first ad.
        reason = "Or it learns the address that a restarted collector gives it up to ten minutes late."
        yield Knob("STARTD.USE_SHARED_PORT", False, reason)
    yield from execute.identity("$(RoostAllocatedNode)", pool.domain)
    yield from execute.offered(offering)
    yield Knob("SEC_DEFAULT_AUTHENTICATION_METHODS", "IDTOKENS", "Other accounts here are strangers.")
    yield Knob("USE_SHARED_PORT", True, "Any free port, since several nodes may share a host.")
    yield Knob("SHARED_PORT_PORT", 0)
    yield Knob(
        "CCB_ADDRESS", "$(COLLECTOR_HOST)", "Nothing need connect into the cluster: the node calls back."
    )
    yield Knob("PRIVATE_NETWORK_NAME", "$(NETWORK_HOSTNAME)")
    yield Knob("TCP_KEEPALIVE_INTERVAL", 60, "A NAT drops idle connections.")
    yield Knob("PROCD", "$(LOCAL_DIR)/procd", "It ignores Slurm's signal: without it the startd would crash.")
    yield Knob("STARTER_JOB_HOOK_KEYWORD", "ROOST", "A job that Slurm has ended must not count as finished.")
    yield Knob("ROOST_HOOK_JOB_EXIT", "$(LOCAL_DIR)/job-exit")
    yield Knob("ROOST_HOOK_JOB_EXIT_TIMEOUT", 2)
    yield Knob("ENABLE_KERNEL_TUNING", False, "Leave the host as it is. Its limits on jobs are Slurm's.")
    for name in ("BASE_CGROUP", "DOCKER", "PREEN", "STARTD_DETECT_GPUS"):
        yield Knob(name, "")
    yield Knob("FILETRANSFER_PLUGINS", "$(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin")
    if offering.resources.gpus:
        yield Knob(
            "MACHINE_RESOURCE_INVENTORY_GPUs", "/bin/cat $(LOCAL_DIR)/gpus", "Those that Slurm granted."
        )
        yield from local.gpu_assignment()
