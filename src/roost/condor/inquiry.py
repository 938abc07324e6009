"""What HTCondor knows about some jobs, or one node. Runs in the bindings' process."""

import contextlib
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from roost.condor import demand, fit, job_kinds, observe, queues, slots
from roost.condor.ads import Ad
from roost.condor.adverts import Prospect
from roost.condor.fit import Fit
from roost.condor.library import htcondor
from roost.condor.park import park_for
from roost.errors import BatchUnavailable, UsageError
from roost.model.hostnames import HostIndex
from roost.model.job_limits import ADVERTISED_AS, JobLimits
from roost.model.pool_view import ConcurrencyLimit, Node, Unavailable
from roost.render.knob import string

IDLE, RUNNING, REMOVED, DONE, HELD, SENDING, SUSPENDED = range(1, 8)
SPOOLING_INPUT = 16
"""The HoldReasonCode of a job whose files are on their way to the submit host."""
_LONG_CYCLE_S = 2
_UNTROUBLED = "(JobStatus == 2 && (NumShadowStarts ?: 0) < 3)"


@dataclass(frozen=True, slots=True)
class PlainAd:
    """An ad, without the bindings. Expressions are `None`."""

    values: Mapping[str, Any] = field(repr=False)  # A job's environment may hold secrets.

    @classmethod
    def of(cls, ad: Ad) -> "PlainAd":
        values = {name: None if ad.expression(name) else value for name, value in ad.values.items()}
        values |= {name: ad.number(name) for name in values if re.match("request|memoryusage|deferral", name)}
        return cls(values)

    def text(self, name: str) -> str:
        value = self.values.get(name.lower())
        return value if isinstance(value, str) else ""

    def number(self, name: str) -> float:
        value = self.values.get(name.lower())
        return value if isinstance(value, int | float) else 0

    @property
    def job_id(self) -> str:
        return f"{self.number('ClusterId')}.{self.number('ProcId')}"


@dataclass(frozen=True, slots=True)
class JobKind:
    """One job, and how many are like it."""

    job: PlainAd
    count: int = 1
    fit: Fit | None = None


@dataclass(frozen=True, slots=True)
class Jobs:
    """What the queue holds of the jobs that were asked about."""

    kinds: tuple[JobKind, ...] = ()
    running: int = 0
    """Those that run untroubled, and are in no kind."""
    left_out: int = 0
    paused: tuple[PlainAd, ...] = ()
    """Factories that have stopped making jobs."""
    schedd: PlainAd = field(default_factory=lambda: PlainAd({}))
    collector_trouble: str = ""
    running_by_user: Mapping[str, int] = field(default_factory=dict)
    """At that schedd, if it caps them."""


class UserShare(NamedTuple):
    """A user's priority and use, as the negotiator has them."""

    priority: float
    cores: float
    waiting: int
    ceiling: float


@dataclass(frozen=True, slots=True)
class Negotiation:
    """What the negotiator knows, or the trouble in asking it."""

    trouble: str = ""
    users: Mapping[str, UserShare] = field(default_factory=dict)
    limits: Mapping[str, ConcurrencyLimit] = field(default_factory=dict)
    cycle_s: float = 60
    unheard: bool = False
    """The trouble may only be that a collector which has just started has yet to hear of it."""


def own_schedds() -> list[Any]:
    """This machine's own schedd, as for condor_q; where there is none, all of the pool's."""
    with contextlib.suppress(htcondor.HTCondorException):
        return [htcondor.Schedd()]
    if found := queues.ask(observe.collector()[0], lambda schedd, _: schedd).complete():
        return [schedd for _, schedd in found]
    raise BatchUnavailable("the pool has no schedd that answers", "`roost doctor` looks for the cause.")


def jobs(constraint: str, prospects: Sequence[Prospect]) -> Jobs:
    found: list[tuple[Ad, int]] = []
    paused, running, left_out, sampled = [], 0, 0, []
    for schedd in own_schedds():
        chosen = job_kinds.choose(schedd, f"({constraint}) && !{_UNTROUBLED}")
        summary = schedd.query(f"({constraint}) && {_UNTROUBLED}", opts=htcondor.QueryOpt.SummaryOnly)
        stopped = f"({constraint}) && JobMaterializePaused > 0 && JobMaterializePauseReason isnt undefined"
        paused += [
            PlainAd.of(Ad(ad))
            for ad in schedd.query(
                f"ProcId is undefined && {stopped}", opts=htcondor.QueryOpt.IncludeClusterAd
            )[:5]
        ]
        found, left_out, running = (
            found + chosen.jobs,
            left_out + chosen.left_out,
            running + int(summary[0]["Running"]),
        )
        sampled += [schedd] * chosen.sampled
    idle = [ad for ad, _ in found if ad.number("jobstatus") == IDLE]
    park, trouble, own, by_user = None, "", PlainAd({}), dict[str, int]()
    try:
        if idle:
            collector = observe.collector()[0]
            park = park_for(collector, idle, prospects)
            own, by_user = _schedd_of(collector, idle[0])
        elif held := [ad for ad, _ in found if ad.number("jobstatus") == HELD]:
            with contextlib.suppress(BatchUnavailable, htcondor.HTCondorException):  # The hold says enough.
                own, by_user = _schedd_of(observe.collector()[0], held[0])
    except BatchUnavailable as error:
        trouble = error.message
    if park and park.machines:
        oversize = (
            ad for schedd in sampled for ad in job_kinds.larger_than(schedd, constraint, park.largest)
        )
        unseen = [ad for ad in oversize if job_kinds.id_of(ad) not in map(job_kinds.id_of, idle)]
        found, idle, left_out = found + [(ad, 1) for ad in unseen], idle + unseen, left_out - len(unseen)
    fitted = (
        JobKind(PlainAd.of(ad), n, fit.fit(ad, park) if park and ad in idle else None) for ad, n in found
    )
    return Jobs(tuple(fitted), running, left_out, tuple(paused), own, trouble, by_user)


def _schedd_of(collector: Any, job: Ad) -> tuple[PlainAd, dict[str, int]]:
    """Its ad, and how many jobs each user runs there if that is capped."""
    name = string(job.text("globaljobid").partition("#")[0])
    wanted = [*queues.LOCATION, "MaxJobsRunning", "TotalRunningJobs", "RoostPool", ADVERTISED_AS]
    for ad in map(Ad, collector.query(htcondor.AdType.Schedd, f"Name == {name}", wanted)):
        capped = JobLimits.advertised(ad.values).running_per_user
        return PlainAd.of(ad), demand.running_by_user(htcondor.Schedd(ad.raw)) if capped else {}
    return PlainAd({}), {}


def queued(constraints: Sequence[str]) -> list[bool]:
    schedds = own_schedds()
    return [any(schedd.query(each, ["ClusterId"], limit=1) for schedd in schedds) for each in constraints]


def accounts(collector: Any, negotiator: Any) -> list[Ad]:
    """An ad outlives its negotiator by minutes, so the negotiator itself is asked.

    But it answers nobody during a cycle. Where those are long and it still reports, its last report will do.
    """
    cycle_s, heard = (Ad(negotiator).number(n) for n in ("lastnegotiationcycleduration0", "lastheardfrom"))
    if cycle_s >= _LONG_CYCLE_S and time.time() - heard < observe.ALL_HEARD_WITHIN_S + 2 * cycle_s:
        its_own = f"NegotiatorName == {string(negotiator['Name'])}"
        return list(map(Ad, collector.query(htcondor.AdType.Accounting, its_own)))
    return list(map(Ad, htcondor.Negotiator(negotiator).getPriorities()))


def negotiation(limits: Sequence[str] = ()) -> Negotiation:
    collector, started = observe.collector()
    trouble, listed = "none is listed in the collector", collector.query(htcondor.AdType.Negotiator)
    if not listed and time.time() - started < observe.ALL_HEARD_WITHIN_S:
        masters = collector.query(
            htcondor.AdType.Master, "NEGOTIATOR_StartTime >= 0", ["NEGOTIATOR_StartTime"]
        )
        stopped = masters and not any(master["NEGOTIATOR_StartTime"] for master in masters)
        return Negotiation(trouble, unheard=not stopped)
    for ad in sorted(listed, key=lambda ad: -ad["LastHeardFrom"]):
        try:
            users_and_groups = accounts(collector, ad)
        except htcondor.HTCondorException:
            trouble = f"the one on {ad['Machine']} does not answer"
            continue
        waiting: Counter[str] = Counter()
        for submitter in map(Ad, collector.query(htcondor.AdType.Submitter, projection=["Name", "IdleJobs"])):
            waiting[submitter.text("name")] += int(submitter.number("idlejobs"))
        users = {
            (name := each.text("name")): UserShare(
                each.number("priority"),
                each.number("weightedresourcesused"),
                waiting[name],
                each.number("ceiling"),
            )
            for each in users_and_groups
            if each.values.get("isaccountinggroup") is not True
        }
        cycle_s = max(1, Ad(ad).number("lastnegotiationcycleperiod0", 60))
        return Negotiation("", users, _limits(collector, ad, limits) if limits else {}, cycle_s)
    return Negotiation(trouble)


def _limits(collector: Any, negotiator: Any, names: Sequence[str]) -> dict[str, ConcurrencyLimit]:
    # A silent schedd is no fault of the negotiator's, and a limit that is full without its jobs is full.
    uses, _ = queues.ask(collector, lambda schedd, _: demand.limits_in_use(schedd)).partial()
    return demand.limits(negotiator, names, sum((each for _, each in uses), Counter[str]()))


@dataclass(frozen=True, slots=True)
class StartdAnswer:
    """What the collector and the schedds know of one node."""

    node: Node | None
    slot: PlainAd
    master: PlainAd | None
    start: str = ""
    kinds: tuple[JobKind, ...] = ()
    """The waiting jobs, each compared with this node alone."""
    others: tuple[str, ...] = ()
    """If no node has that name: the names that nodes have."""
    silent: Mapping[str, Unavailable] = field(default_factory=dict)
    """The schedds whose waiting jobs are not in `kinds`."""


def _named(collector: Any, name: str) -> str:
    """A constraint for the ads of the one host that `name` means."""
    text = string(name)
    like = f'Machine == {text} || split(Machine, ".")[0] == {text} || RoostNodeId =?= {text}'
    kinds = (htcondor.AdType.Master, htcondor.AdType.Startd)
    hosts = {Ad(ad).text("machine") for kind in kinds for ad in collector.query(kind, like, ["Machine"])}
    meant = sorted(HostIndex(hosts).matches(name))
    if len(meant) > 1:
        raise UsageError(f"several nodes are called {name}", f"Did you mean {' or '.join(meant[:3])}?")
    return f"Machine == {string(meant[0])}" if meant else f"({like})"


def startd(name: str) -> StartdAnswer:
    collector = observe.collector()[0]
    named = _named(collector, name.rpartition("@")[2])
    master = next((PlainAd.of(Ad(ad)) for ad in collector.query(htcondor.AdType.Master, named)), None)
    ads = [Ad(ad) for ad in collector.query(htcondor.AdType.Startd, f"{named} && {slots.CONSTRAINT}")]
    if not ads:
        masters = collector.query(htcondor.AdType.Master, projection=["Machine"])
        return StartdAnswer(None, PlainAd({}), master, others=tuple(Ad(ad).text("machine") for ad in masters))
    node, slot = slots.node(ads, "", ads[0].text("roostpool")), PlainAd.of(ads[0])
    start = ads[0].expression("start") or str(ads[0].values.get("start", "undefined")).lower()
    heard, silent = queues.ask(
        collector, lambda schedd, _: job_kinds.choose(schedd, demand.WAITING).jobs
    ).partial()
    waiting = [kind for _, found in heard for kind in found]
    park = park_for(collector, [ad for ad, _ in waiting], (), named)
    kinds = tuple(JobKind(PlainAd.of(ad), count, fit.fit(ad, park)) for ad, count in waiting)
    return StartdAnswer(node, slot, master, start, kinds, silent=silent)
