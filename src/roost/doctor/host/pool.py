"""Whether the pool's machines agree with each other, and with the pool file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from roost.condor.inquiry import PlainAd
from roost.condor.survey import CLOCK_TOLERANCE_S, Knock, Survey
from roost.doctor.node_policies import closures
from roost.errors import RoostError
from roost.model.finding import Finding, Rule, Severity
from roost.model.hostnames import HostIndex
from roost.model.pool_view import DaemonFault
from roost.poolfile import Pool
from roost.render import sizing
from roost.units import counted, format_mib, format_span

UNREACHABLE = Rule(
    "collector-unreachable", Severity.ERROR, "No connection can be made to a collector's port."
)
UID_DOMAIN = Rule("uid-domain", Severity.WARNING, "Nodes do not share or trust the submit host's UID_DOMAIN.")
CLOCKS = Rule("clocks-differ", Severity.WARNING, "A machine's clock is over a minute from the collector's.")
NAMED_LOCALHOST = Rule("node-named-localhost", Severity.ERROR, "A node calls itself localhost.")
VERSIONS = Rule("versions-differ", Severity.WARNING, "The machines' HTCondor releases are far apart.")
MANAGER_OLDER = Rule("manager-older", Severity.WARNING, "Nodes run a later HTCondor than the negotiator.")
ABSENT = Rule("hosts-absent", Severity.WARNING, "Hosts of the pool file are not in the pool.")
FAILING = Rule("daemon-failing", Severity.ERROR, "A daemon crashes or is stopped, or a node offers no cores.")
NO_SCHEDD = Rule("no-schedd", Severity.WARNING, "The collector lists no submit host.")
CLOSED = Rule("start-never-true", Severity.WARNING, "Nodes have a START that lets no job in.")
OVERCOMMITTED = Rule(
    "submit-host-memory", Severity.WARNING, "Memory runs out before MAX_JOBS_RUNNING is reached."
)
UNDERSIZED = Rule("undersized", Severity.WARNING, "The managers or submit hosts are too small for the pool.")


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(set(names))
    return ", ".join(ordered[:5]) + (f" and {len(ordered) - 5:,} more" if ordered[5:] else "")


def _machines(ads: Iterable[PlainAd]) -> str:
    return _listed(ad.text("Machine") for ad in ads)


def unreachable(knock: Knock) -> Finding:
    reason = knock.unreachable.lower()
    if "refused" in reason:
        fix = "Nothing listens on that port: start HTCondor on the manager, or mend COLLECTOR_HOST."
    elif "name" in reason or "port" in reason:
        fix = "Mend COLLECTOR_HOST, or make that name resolve here."
    else:
        fix = (
            "Check that the manager is on, "
            "and that its firewall lets this host reach the port (9618 by default)."
        )
    return UNREACHABLE(f"The collector at {knock.address} is unreachable: {knock.unreachable}.", fix)


def accounts(survey: Survey) -> Iterator[Finding]:
    for schedd in survey.schedds:
        host = schedd.text("Machine")
        domain = survey.settings.get(schedd.text("Name"), {}).get("UID_DOMAIN", "").lower()
        if not domain:
            continue
        if others := [ad for ad in survey.startds if ad.text("UidDomain").lower() not in (domain, "*")]:
            theirs = _listed(ad.text("UidDomain") for ad in others)
            message = (
                f"Jobs from {host} run as nobody on {_machines(others)}: "
                f"its UID_DOMAIN is {domain}, theirs {theirs}."
            )
            yield UID_DOMAIN(
                message, f"Set UID_DOMAIN = {domain} and TRUST_UID_DOMAIN = True there, and restart."
            )
        wary = [ad for ad in survey.startds if ad not in others and _distrusts(survey, ad, schedd)]
        if wary and not f".{host.lower()}".endswith(f".{domain}"):
            message = (
                f"Jobs from {host} run as nobody on {_machines(wary)}: that name is outside {domain}, "
                "so its UID_DOMAIN is not trusted."
            )
            yield UID_DOMAIN(message, "Set TRUST_UID_DOMAIN = True on the nodes.")


def _distrusts(survey: Survey, startd: PlainAd, schedd: PlainAd) -> bool:
    settings = survey.settings.get(startd.text("Name"))
    if not settings or settings.get("TRUST_UID_DOMAIN", "").lower() == "true":
        return False
    address, other = (re.split(r":\d+[?>]", ad.text("MyAddress"))[0] for ad in (startd, schedd))
    return address != other or settings.get("TRUST_LOCAL_UID_DOMAIN", "").lower() == "false"


def clocks(survey: Survey) -> Iterator[Finding]:
    fix = "Run chrony or systemd-timesyncd on each; tokens, leases and deferrals depend on the time."
    ahead = {"This host": survey.our_clock_ahead_s}
    for ad in (*survey.masters, *survey.schedds, *survey.startds):
        if ad.number("MyCurrentTime"):
            ahead[ad.text("Machine")] = ad.number("MyCurrentTime") - ad.number("LastHeardFrom")
    off = sorted(
        (name for name in ahead if abs(ahead[name]) > CLOCK_TOLERANCE_S), key=lambda n: -abs(ahead[n])
    )
    if off:
        span = format_span(timedelta(seconds=abs(ahead[off[0]])))
        message = (
            f"{off[0]} has a clock that is {span} "
            f"{'ahead of' if ahead[off[0]] > 0 else 'behind'} the collector's."
        )
        yield CLOCKS(message, fix, evidence=(f"So have {_listed(off[1:])}.",) if off[1:] else ())


def members(survey: Survey) -> Iterator[Finding]:
    for ad in [ad for ad in survey.startds if ad.text("Machine").partition(".")[0] == "localhost"][:1]:
        address = ad.text("MyAddress").strip("<").partition(":")[0]
        message = (
            f"The node at {address} calls itself {ad.text('Name')}, and hides every other node that does."
        )
        yield NAMED_LOCALHOST(
            message, "Take its name off the localhost line of its /etc/hosts, and restart it."
        )
    working = (ad for ad in survey.startds if not ad.text("SlotBrokenReason"))
    if never := [ad for ad in working if ad.values.get("start", False) is False]:
        message = f"START is false or broken on {_machines(never)}, so no job starts there."
        yield CLOSED(message, "If that was not meant, `roost doctor` there shows the line.")
    if not survey.schedds:
        yield NO_SCHEDD(
            "The collector lists no schedd, so nobody can submit.", "Run `roost doctor` on the submit host."
        )


def _by_release(ads: Iterable[PlainAd]) -> dict[int, list[PlainAd]]:
    releases = defaultdict(list)
    for ad in ads:
        if major := re.search(r"CondorVersion: (\d+)", ad.text("CondorVersion")):
            releases[int(major[1])].append(ad)
    return releases


def versions(survey: Survey) -> Iterator[Finding]:
    matching, offering = _by_release(survey.negotiators), _by_release(survey.startds)
    if matching and offering and max(offering) > min(matching):
        yield MANAGER_OLDER(
            f"{_machines(offering[max(offering)])} run HTCondor {max(offering)}, and the negotiator "
            f"{min(matching)}, which may misread their offers: 23.9 gives a node of 25.14 no job.",
            "Upgrade the managers first, or give every host the same `htcondor.series`.",
        )
    releases = _by_release(survey.masters)
    # Release 23 followed release 10.
    steps = [release - 12 * (release >= 23) for release in releases]
    if releases and max(steps) - min(steps) > 2:
        message = (
            f"{_machines(releases[min(releases)])} run HTCondor {min(releases)}, and others {max(releases)}."
        )
        yield VERSIONS(message, "Upgrade them: only neighbouring releases are tested together.")


def jobs_that_fit(memory_mib: float) -> int:
    each_mib = sizing.plan(1001).memory_mib(submit=True, manager=False) - sizing.plan(1).memory_mib(
        submit=True, manager=False
    )
    return int(max(memory_mib - sizing.SYSTEM_MIB, memory_mib / 2) / each_mib * 1000)


def overcommitted(host: str, memory_mib: float, cap: float, reach: float = float("inf")) -> Iterator[Finding]:
    """`reach` is the most jobs that the pool could run, where that is known."""
    fitting = jobs_that_fit(memory_mib)
    if memory_mib and min(cap, reach) > fitting * 1.05:
        message = (
            f"{host} has {format_mib(memory_mib)} of memory, "
            f"which runs out at about {counted(fitting, 'running job')}, "
            f"before MAX_JOBS_RUNNING = {cap:,.0f} stops it."
        )
        yield OVERCOMMITTED(
            message, f"Set MAX_JOBS_RUNNING = {fitting}, or add memory: each running job takes 2 MiB."
        )


def capacity(survey: Survey, pool: Pool | None) -> Iterator[Finding]:
    cores = Counter[str]()
    for ad in survey.startds:
        cores[ad.text("RoostGroup")] += int(ad.number("TotalSlotCpus"))
    managed = pool if pool and not pool.htcondor.collectors else None
    fixed = (
        {name: cores[name] for name, group in managed.groups.items() if not group.elastic} if managed else {}
    )
    reach = sizing.most_cpus(managed, fixed) if managed else float("inf")
    for ad in survey.schedds:
        yield from overcommitted(
            ad.text("Machine"), ad.number("DetectedMemory"), ad.number("MaxJobsRunning"), reach
        )
    if managed:
        largest_first = sorted(survey.masters, key=lambda ad: -ad.number("DetectedMemory"))
        yield from undersized(
            managed, {ad.text("RoostGroup"): int(ad.number("DetectedMemory")) for ad in largest_first}, fixed
        )


def undersized(
    pool: Pool, memory_mib: dict[str, int], cpus: dict[str, int] | None = None
) -> Iterator[Finding]:
    try:
        sizing.refuse_undersized(pool, memory_mib, cpus)
    except RoostError as error:
        yield UNDERSIZED(
            f"{error.message[0].upper()}{error.message[1:]}.", (error.fix or "").partition(" With --")[0]
        )


def absent_hosts(survey: Survey, pool: Pool) -> Iterator[Finding]:
    listed = HostIndex(host for group in pool.groups.values() for host in group.hosts)
    present = {listed.find(ad.text("Machine")) for ad in survey.masters}
    addresses = {ad.text("MyAddress").strip("<").partition(":")[0] for ad in survey.masters}
    for name, group in pool.groups.items():
        if missing := [h for h in group.hosts if h not in present and h not in addresses]:
            message = (
                f"{len(missing):,} of group {name}'s {counted(len(group.hosts), 'host')} "
                f"have not joined: {_listed(missing)}."
            )
            yield ABSENT(
                message, "`roost up` sets up hosts that are new; on others, run `roost doctor` as root."
            )


def failing(faults: Iterable[DaemonFault]) -> Iterator[Finding]:
    """Hosts that fail alike share one finding."""
    alike = defaultdict(list)
    for fault in faults:
        alike[fault.daemon, fault.problem, fault.cause].append(fault.node)
    for (daemon, problem, cause), nodes in alike.items():
        yield FAILING(
            f"The {daemon} of {_listed(nodes)} {problem}: {cause.rstrip('.')}.",
            "Mend that on the host, or in the pool file's `knobs`; then run `roost up`.",
        )


def judge(survey: Survey, pool: Pool | None) -> Iterator[Finding]:
    if not (pool and pool.users.run_as == "nobody" and not pool.local):
        yield from accounts(survey)
    yield from clocks(survey)
    yield from members(survey)
    yield from versions(survey)
    yield from closures(survey.nodes)
    yield from capacity(survey, pool)
    if pool:
        yield from absent_hosts(survey, pool)
