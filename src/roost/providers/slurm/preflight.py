"""What would keep a cluster from giving the pool nodes, for `up` and `doctor`. It only reads."""

import platform
import re
import shlex
import socket
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from roost.errors import ProviderRefused, ProviderUnavailable
from roost.model.finding import Finding, Rule, Severity
from roost.poolfile import Machine
from roost.providers.slurm import refusals
from roost.providers.slurm.batch_job import sbatch_options
from roost.providers.slurm.cluster import Cluster, ScriptOutput, shell_path
from roost.providers.slurm.spec import is_loopback
from roost.providers.slurm.tables import request_of
from roost.units import format_mib, format_span, some_of

UNREACHABLE = Rule("slurm-unreachable", Severity.ERROR, "Slurm's commands cannot be run, or get no answer.")
NEVER_STARTS = Rule(
    "slurm-never-starts", Severity.ERROR, "Slurm refuses a group's allocations, or could never start them."
)
NO_ROOM = Rule("slurm-directory", Severity.ERROR, "The provider's `directory` cannot be written.")
NO_HTCONDOR = Rule("slurm-no-htcondor", Severity.ERROR, "The nodes would have no HTCondor that runs there.")
LOOPBACK = Rule(
    "slurm-nodes-elsewhere", Severity.ERROR, "The manager listens on loopback, and the nodes are other hosts."
)
NO_LOGIN = Rule(
    "slurm-no-login", Severity.ERROR, "The controller is on a manager, and has no account to use."
)

_LOOK = """
for tool in sbatch squeue scancel scontrol sinfo timeout; do
    command -v $tool >/dev/null || { echo "missing:$tool"; exit 1; }
done
echo "arch:$(uname -m)"
above=$base
until [ -e "$above" ]; do above=$(dirname "$above"); done
[ -d "$above" ] && [ -w "$above" ] || echo "unwritable:$above"
timeout 30 sinfo --noheader --all --Node --exact --format='node:%P|%l|%c|%m|%o'
"""


class PartitionNode(NamedTuple):
    """One compute node, as a member of one partition."""

    partition: str
    default: bool
    limit: timedelta
    cpus: int
    memory_mib: int
    address: str


def findings(cluster: Cluster) -> list[Finding]:
    login = cluster.table.ssh
    if cluster.pool.with_role("manager") and not cluster.pool.local and not (login and login.user):
        message = f"Provider {cluster.name}: the controller on the manager would submit as root."
        fix = f'Add ssh = {{ host = "LOGIN-NODE", user = "ACCOUNT" }} to providers.{cluster.name}.'
        return [NO_LOGIN(message, fix)]
    try:
        return list(_findings(cluster))
    except ProviderUnavailable as error:
        return [
            UNREACHABLE(f"Provider {cluster.name}: {error}.", error.fix or "Try again when Slurm is back.")
        ]


def _findings(cluster: Cluster) -> Iterator[Finding]:
    key, done = f"providers.{cluster.name}", cluster.run(_LOOK)
    for tool in done.said("missing"):
        fix = f"Name a login node in {key}.ssh, or set PATH in {key}.environment."
        raise ProviderUnavailable(f"there is no {tool} on the PATH", fix)
    if done.status:
        raise ProviderUnavailable(f"sinfo: {done.complaint}")
    for path in done.said("unwritable"):
        yield NO_ROOM(f"Provider {cluster.name}: cannot write in {path}.", f"Change {key}.directory.")
    yield from _htcondor(cluster, done)
    nodes = [node for node in map(_node, done.said("node")) if node]
    for group in cluster.groups:
        yield from _group(cluster, group, nodes)


def _htcondor(cluster: Cluster, look: ScriptOutput) -> Iterator[Finding]:
    fix = f"Set providers.{cluster.name}.htcondor to a directory there that has sbin/condor_master."
    if named := cluster.table.htcondor:
        if cluster.run(f"test -x {shell_path(named)}/sbin/condor_master").status:
            yield NO_HTCONDOR(f"The cluster has no {named}/sbin/condor_master.", fix)
    elif (theirs := look.said("arch")[-1]) != platform.machine():
        yield NO_HTCONDOR(f"The cluster is {theirs}, and roost's HTCondor is for {platform.machine()}.", fix)


def _node(line: str) -> PartitionNode | None:
    if not (found := re.fullmatch(r"(.+?)(\*?)\|(.*)\|(\d+)\+?\|(\d+)\+?\|(.*)", line)):
        return None
    limit = timedelta.max
    if clock := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", found[3]):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        limit = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    return PartitionNode(found[1], bool(found[2]), limit, int(found[4]), int(found[5]), found[6])


def _group(cluster: Cluster, group: str, everywhere: list[PartitionNode]) -> Iterator[Finding]:
    request = request_of(cluster.groups[group])
    options = (option.partition("=")[2] for option in request.options if option.startswith("--partition="))
    named = request.partition or next(options, None)
    nodes = [n for n in everywhere if (n.partition in named.split(",") if named else n.default)]
    # sbatch --test-only does not check the time. A QOS may lift the limit, so that case is left to Slurm.
    limit = max((node.limit for node in nodes), default=timedelta.max)
    has_qos = request.qos or any(option.startswith("--qos") for option in request.options)
    if request.time > limit and not has_qos:
        asked, allowed = format_span(request.time), format_span(limit)
        message = f"Group {group} asks for {asked}, and its partition allows {allowed}."
        yield NEVER_STARTS(message, f"Lower groups.{group}.slurm.time, or choose another partition.")
    for machine in cluster.groups[group].machines:
        yield from _machine(cluster, group, machine, nodes)
    here = socket.gethostname().partition(".")[0]
    others = sorted(
        {n.address for n in nodes if not is_loopback(n.address) and n.address.partition(".")[0] != here}
    )
    if cluster.pool.local and others:
        message = f"Group {group} would run on {some_of(others)}, which cannot reach this machine's loopback."
        yield LOOPBACK(message, "Put the manager on a host that the nodes reach: give its group `hosts`.")


def _machine(cluster: Cluster, group: str, machine: Machine, nodes: list[PartitionNode]) -> Iterator[Finding]:
    options = shlex.join(sbatch_options(request_of(cluster.groups[group]), machine))
    done = cluster.run(f"timeout 20 sbatch {options} --job-name=roost-check --test-only --wrap=true")
    error = refusals.of_sbatch(group, done) if done.status else None
    if isinstance(error, ProviderUnavailable):
        raise error
    if not isinstance(error, ProviderRefused):
        return
    said, fix = done.complaint, refusals.advice(group, done.err)
    if nodes and (machine.cpus or 0) > (cpus := max(node.cpus for node in nodes)):
        said, fix = f"the largest node has {cpus} CPUs", f"lower cpus in groups.{group}.machines"
    elif nodes and (machine.memory or 0) > (mib := max(node.memory_mib for node in nodes)) > 1:
        said, fix = f"the largest node has {format_mib(mib)}", f"lower memory in groups.{group}.machines"
    yield NEVER_STARTS(f"Slurm refuses {group}/{machine.type}: {said}.", f"{fix[0].upper()}{fix[1:]}.")
