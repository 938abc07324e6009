"""Daemons that crash or offer nothing, each with the cause that its own log gives.

A master stays up, and in the collector, while it restarts a daemon in a loop. Its ad shows which hosts
to suspect, and it hands its logs to the pool's administrators, so no login to the host is needed.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from roost.condor import observe, slots
from roost.condor.ads import Ad
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.library import htcondor
from roost.errors import RoostError
from roost.model.pool_view import DaemonFault

MOST_LOGS = 8
"""Hosts that fail together mostly fail alike, and a log can be 10 MB."""
_FETCH_S = 10
_STARTS_WITHIN_S = 20
_LONGEST_CAUSE = 300
_BANNER = " STARTING UP"
_DAEMONS = ("startd", "schedd", "negotiator")
_OF_DAEMON = ["Machine", "DaemonStartTime", "TotalSlotCpus", "SlotBrokenReason"]
_OF_MASTER = ["Name", "Machine", "RoostGroup", "RoostNodeId", "MyCurrentTime", "LastHeardFrom"]
_OF_MASTER += [f"{daemon}_StartTime" for daemon in (*_DAEMONS, "had")]
_FATAL = re.compile(r'ERROR "(.*)" at line \d+ in file')
_TROUBLE = re.compile(r"^(?:[\d/]+ [\d:]+ )?(.*(?:ERROR|DENIED|No space left|already in use).*)", re.M)
_NO_CORES = "its slots have 0 cores: see NUM_CPUS and SLOT_TYPE_1"


class Suspect(NamedTuple):
    """A host whose daemon seems to be failing, before its log has been read."""

    master: str
    fault: DaemonFault
    """As far as the ads show it. Its `problem` is empty while the daemon may just be starting."""
    running: bool


def faults(client: Client, bindings: Bindings) -> list[DaemonFault]:
    """In order of host. Raises `BatchUnavailable` if the collector does not answer."""
    seen = bindings.call(suspects, timeout=60)
    explained = [each.fault for each in seen if each.fault.cause]
    found = [each for each in seen if not each.fault.cause]
    with ThreadPoolExecutor(MOST_LOGS) as workers:
        examined = list(workers.map(partial(_examine, client), found[:MOST_LOGS]))
    unread = (_unread(each, f"only those of {MOST_LOGS} hosts are") for each in found[MOST_LOGS:])
    return sorted(fault for fault in (*explained, *examined, *unread) if fault)


def suspects() -> list[Suspect]:
    """Runs in the bindings' process."""
    collector, started = observe.collector()
    ads: dict[tuple[str, str], list[Ad]] = defaultdict(list)
    for daemon in _DAEMONS:
        for ad in map(
            Ad, collector.query(getattr(htcondor.AdType, daemon.title()), slots.CONSTRAINT, _OF_DAEMON)
        ):
            ads[daemon, ad.text("machine")].append(ad)
    masters = map(Ad, collector.query(htcondor.AdType.Master, projection=_OF_MASTER))
    found = [each for master in masters for each in _suspects(master, ads, started)]
    return sorted(found, key=lambda each: (not each.fault.problem, each.master))


def _suspects(master: Ad, ads: dict[tuple[str, str], list[Ad]], listening: float) -> Iterator[Suspect]:
    """`listening` is when the collector started."""
    host, now = master.text("machine"), time.time()
    its_now = master.number("mycurrenttime") + now - master.number("lastheardfrom")
    for daemon in _DAEMONS:
        standby = daemon == "negotiator" and "had_starttime" in master.values
        if standby or f"{daemon}_starttime" not in master.values:
            continue
        since = master.number(f"{daemon}_starttime")
        # The ad of a daemon that has crashed stays for minutes.
        own = [ad for ad in ads[daemon, host] if since and ad.number("daemonstarttime", since) >= since - 1]
        if own and (daemon != "startd" or not all(map(_useless, own))):
            continue
        all_heard = since > listening or now - listening > observe.ALL_HEARD_WITHIN_S
        problem = ""
        if not since:
            problem = "is not running"
        elif own or (all_heard and its_now - since > _STARTS_WITHIN_S):
            problem = "offers no cores" if daemon == "startd" else "runs, and is not in the collector"
        node, group = master.text("roostnodeid") or host, master.text("roostgroup") or None
        fault = DaemonFault(node, daemon, problem, _useless(own[0]) if own else "", group)
        yield Suspect(master.text("name"), fault, bool(since))


def _useless(slot: Ad) -> str:
    """Why no job can have its cores. Where HTCondor 23 would crash, 25 marks the slot as broken."""
    return _brief(slot.text("slotbrokenreason")) or ("" if slot.number("totalslotcpus") else _NO_CORES)


def _examine(client: Client, suspect: Suspect) -> DaemonFault | None:
    def log(daemon: str) -> list[str]:
        """A piece for each start of the daemon."""
        # A name from an ad must not be read as an option.
        text = client.output("condor_fetchlog", suspect.master.lstrip("-"), daemon.upper(), timeout=_FETCH_S)
        return text.split(_BANNER)

    fault = suspect.fault
    try:
        crashes = _crashes(fault.daemon, log("master")[-1])
    except RoostError as error:
        return _unread(suspect, error.message)
    if not crashes and not (suspect.running and fault.problem):
        return None  # It is starting, or someone has switched it off.
    if crashes:
        fault = fault._replace(problem="keeps crashing" if len(crashes) > 1 else "has crashed")
    try:
        # The last start may not have come to its error yet.
        said = _last_words("\n".join(log(fault.daemon)[-2 if crashes else -1 :]))
    except RoostError:
        said = ""  # It did not get as far as opening its log.
    cause = said or (f"it {crashes[-1]}" if crashes else "its log names no fault")
    return fault._replace(cause=_brief(cause))


def _unread(suspect: Suspect, why: str) -> DaemonFault | None:
    """With no log to confirm it, a missing ad may be that of a node that is just leaving."""
    if suspect.running:
        return None
    return suspect.fault._replace(cause=_brief(f"its log was not read: {why}"))


def _crashes(daemon: str, master_log: str) -> list[str]:
    """How the daemon ended, each time since it last did so on purpose."""
    crashes: list[str] = []
    for ending in re.findall(rf"The {daemon.upper()} \(pid \d+\) (.*)", master_log):
        meant = ending == "exited with status 0" or "will not restart" in ending
        crashes = [] if meant else [*crashes[-1:], ending]
    return crashes


def _last_words(log: str) -> str:
    return str(next(reversed(_FATAL.findall(log) or _TROUBLE.findall(log)), ""))


def _brief(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_CAUSE]
