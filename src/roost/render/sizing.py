"""What a control plane needs for a number of cores. docs/figures.md sets it beside a load test."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from roost.errors import RoostError
from roost.model.site_settings import site_settings
from roost.poolfile import Group, Pool
from roost.render.knob import Knob
from roost.units import counted, format_mib

JOBS_PER_SUBMIT_HOST = 10_000
NODE_CPUS = 16
"""What a node is taken to have where nothing says."""
SYSTEM_MIB = 1024
"""Left on each host for the operating system and the controller."""

_SHADOW_MIB = 1.9
_DAEMON_MIB = 3
_QUEUED_JOB_MIB = 3 / 1024
_RUNNING_JOB_MIB = 40 / 1024
_COLLECTOR_AD_MIB = 25 / 1024
_NEGOTIATOR_AD_MIB = 30 / 1024
# Each of the collector's four forked query workers may come to hold half of its memory.
_QUERY_WORKERS = 2
_QUEUED_PER_RUNNING = 10
_KERNEL_DESCRIPTORS = 1_000_000


def daemon_memory_mib(running: int, queued: int, nodes: int) -> dict[str, float]:
    """What each daemon holds by itself, with no margin. `queued` includes the running jobs."""
    ads = running + nodes
    return {
        "shadow": running * _SHADOW_MIB,
        "schedd": _DAEMON_MIB + queued * _QUEUED_JOB_MIB + running * _RUNNING_JOB_MIB,
        "collector": _DAEMON_MIB + ads * _COLLECTOR_AD_MIB,
        "negotiator": _DAEMON_MIB + ads * _NEGOTIATOR_AD_MIB,
    }


def _submit_mib(running: int) -> float:
    daemons = daemon_memory_mib(running, running * _QUEUED_PER_RUNNING, 0)
    return daemons["shadow"] + daemons["schedd"]


def _manager_mib(running: int, nodes: int) -> float:
    daemons = daemon_memory_mib(running, 0, nodes)
    return daemons["collector"] * (1 + _QUERY_WORKERS) + daemons["negotiator"]


@dataclass(frozen=True)
class Sizing:
    """The hosts, memory and limits that a number of running jobs calls for."""

    running_jobs: int
    nodes: int
    submit_hosts: int
    brokered: bool = False
    """Whether nodes are called through the collector (CCB), as cloud nodes of a pool on site are."""

    @property
    def jobs_per_host(self) -> int:
        return math.ceil(self.running_jobs / self.submit_hosts)

    @property
    def submit_memory_gib(self) -> float:
        return _gib(self.memory_mib(submit=True, manager=False))

    @property
    def manager_memory_gib(self) -> float:
        return _gib(self.memory_mib(submit=False, manager=True))

    @property
    def combined_memory_gib(self) -> float:
        return _gib(self.memory_mib(submit=True, manager=True))

    def memory_mib(self, *, submit: bool, manager: bool) -> float:
        """For one host with these roles."""
        return (
            SYSTEM_MIB
            + submit * _submit_mib(self.jobs_per_host)
            + manager * _manager_mib(self.running_jobs, self.nodes)
        )

    @property
    def submit_knobs(self) -> dict[str, int]:
        # A descriptor for each shadow, doubled for safety. No limit goes below HTCondor's default.
        descriptors = max(20_000, _round_up(2 * self.jobs_per_host))
        return {
            "MAX_JOBS_RUNNING": self.jobs_per_host,
            "MAX_JOBS_PER_SUBMISSION": max(20_000, _round_up(5 * self.jobs_per_host)),
            "SCHEDD_MAX_FILE_DESCRIPTORS": descriptors,
        }

    @property
    def manager_knobs(self) -> dict[str, int]:
        # Each node's master and startd keep a connection open. Brokering adds one for each of those,
        # and for each starter and shadow. Doubled for safety.
        sockets = 2 * self.nodes + self.brokered * 2 * (self.nodes + self.running_jobs)
        descriptors = min(_round_up(2 * sockets), _KERNEL_DESCRIPTORS)
        return {
            "COLLECTOR_MAX_FILE_DESCRIPTORS": max(10_240, descriptors),
            "SHARED_PORT_MAX_FILE_DESCRIPTORS": max(20_000, descriptors),
        }


def plan(cpus: int, *, job_cpus: int = 1, node_cpus: int = NODE_CPUS) -> Sizing:
    """The smallest control plane that keeps `cpus` cores busy."""
    running = math.ceil(cpus / job_cpus)
    return Sizing(running, math.ceil(cpus / node_cpus), max(1, math.ceil(running / JOBS_PER_SUBMIT_HOST)))


def most_cpus(pool: Pool, cpus: Mapping[str, int] | None = None) -> int:
    """The pool at its largest. `cpus` has the total of each group that was looked at."""
    fixed = elastic = 0
    for name, group in pool.with_role("execute").items():
        largest = max((machine.cpus or NODE_CPUS for machine in group.machines), default=NODE_CPUS)
        total = (cpus or {}).get(name, group.bounds.max * largest)
        fixed, elastic = (fixed, elastic + total) if group.elastic else (fixed + total, elastic)
    return fixed + (elastic if pool.limits.max_cpus is None else min(elastic, pool.limits.max_cpus))


def of_pool(pool: Pool, cpus: Mapping[str, int] | None = None) -> Sizing:
    """The pool at its largest, on the submit hosts that it has."""
    running = most_cpus(pool, cpus)
    submit = pool.with_role("submit")
    caps = [_running_cap(pool, submit[name]) for name in submit for _ in range(pool.fixed_nodes(name) or 1)]
    if caps and None not in caps:
        running = min(running, sum(filter(None, caps)))
    nodes = sum(group.bounds.max for group in pool.with_role("execute").values())
    heads = [*pool.with_role("manager").values(), *submit.values()]
    hidden = {name for name, provider in pool.providers.items() if provider.behind_nat}
    brokered = any(g.provider in hidden for g in pool.groups.values()) and any(
        head.provider not in hidden for head in heads
    )
    return Sizing(running, min(nodes, running), max(1, len(caps)), brokered)


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    if not {"submit", "manager"} & set(group.roles):
        return
    sizing = of_pool(pool)
    limits = sizing.manager_knobs if "manager" in group.roles else {}
    if "submit" in group.roles:
        limits |= sizing.submit_knobs
        # Not from the pool's size: lowering this evicts jobs, and lowering a size must not.
        del limits["MAX_JOBS_RUNNING"]
        yield Knob(
            "MAX_JOBS_RUNNING",
            _jobs_that_fit("manager" in group.roles),
            "As many as this host has memory for. The default allows twice that, and the host dies.",
        )
    reason = "Limits for the pool at its largest, as `roost size` gives them."
    for name, value in limits.items():
        yield Knob(name, value, reason)
        reason = ""


def refuse_undersized(
    pool: Pool, memory_mib: Mapping[str, int], cpus: Mapping[str, int] | None = None
) -> None:
    """`memory_mib` has, by group, the memory of its smallest host. Groups that it lacks are not judged."""
    sizing = of_pool(pool, cpus)
    needed_hosts = plan(sizing.running_jobs).submit_hosts
    submit = pool.with_role("submit")
    problems = []
    if sizing.submit_hosts < needed_hosts and any(_running_cap(pool, g) is None for g in submit.values()):
        problems.append(f"it needs {needed_hosts} submit hosts and has {sizing.submit_hosts}")
    for name, group in (pool.with_role("manager") | submit).items():
        need_mib = sizing.memory_mib(submit="submit" in group.roles, manager="manager" in group.roles)
        # A small pool fits in what the system leaves over, even on a small host.
        need_mib -= max(0, SYSTEM_MIB - memory_mib.get(name, 0) / 2)
        if name in memory_mib and memory_mib[name] < need_mib:
            problems.append(
                f"each host of group {name} needs {format_mib(need_mib)} of memory"
                f" and has {format_mib(memory_mib[name])}"
            )
    if problems:
        raise RoostError(
            f"the control plane is too small for {counted(sizing.running_jobs, 'running job')}, "
            f"which this pool can reach: {'; '.join(problems)}",
            f"Give it what `roost size --cpus {sizing.running_jobs}` says, or lower `size.max` or "
            "`limits.max_cpus`. With --allow-undersized, each submit host runs only the jobs that fit.",
        )


def _jobs_that_fit(with_manager: bool) -> str:
    def need_mib(jobs: int) -> float:
        return _submit_mib(jobs) + with_manager * _manager_mib(jobs, 0)

    per_job = math.floor((need_mib(1) - need_mib(0)) * 1000) / 1000
    free = f"max({{$(DETECTED_MEMORY) - {SYSTEM_MIB}, $(DETECTED_MEMORY) / 2}})"
    return f"min({{{JOBS_PER_SUBMIT_HOST}, int({free} / {per_job})}})"


def _running_cap(pool: Pool, group: Group) -> int | None:
    """MAX_JOBS_RUNNING, where the pool file sets it to a plain number."""
    value = site_settings(pool, group).get("MAX_JOBS_RUNNING", "")
    return int(value) if value.isdecimal() and len(value) < 10 else None


def _round_up(count: int) -> int:
    """In coarse steps, since daemons read a limit on descriptors only when they start."""
    return math.ceil(count / 10_000) * 10_000


def _gib(mib: float) -> float:
    return math.ceil(mib / 1024 * 10) / 10
