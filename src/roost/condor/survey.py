"""The pool's machines as they describe themselves, and whether the collector lets us in."""

import contextlib
import re
import socket
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from roost.condor import observe, slots
from roost.condor.ads import Ad
from roost.condor.client import Client
from roost.condor.daemon_knobs import DaemonKnobs
from roost.condor.inquiry import PlainAd
from roost.condor.library import htcondor
from roost.model.pool_view import DaemonFault, Node

CLOCK_TOLERANCE_S = 60
_DEFAULT_PORT = 9618
_CONNECT_S = 4
_ATTRIBUTES = (
    *(
        "Name",
        "Machine",
        "MyAddress",
        "MyType",
        "AddressV1",
        "CondorVersion",
        "MyCurrentTime",
        "LastHeardFrom",
    ),
    *("UidDomain", "DetectedMemory", "MaxJobsRunning", "RoostGroup", "RoostNodeId", "TotalSlotCpus", "Start"),
    "SlotBrokenReason",
)
_ASKED = {"schedd": ("UID_DOMAIN",), "startd": ("TRUST_UID_DOMAIN", "TRUST_LOCAL_UID_DOMAIN")}


@dataclass(frozen=True, slots=True)
class Knock:
    """The result of trying to connect to one collector and authenticate."""

    address: str
    unreachable: str = ""
    right: str = "READ"
    allowed: bool = False
    identity: str = ""
    """Who it took us for, if we got that far."""
    trust_domain: str = ""
    keys: tuple[str, ...] = ()
    """The names of its signing keys."""
    takes_tokens: bool = False
    no_handshake: str = ""
    """What the tool said, if the collector never replied."""


def _last_words(debug: str) -> str:
    lines = [re.sub(r"^[\d/]+ [\d:]+ ", "", line) for line in debug.splitlines() if "-verbose" not in line]
    return next((line for line in reversed(lines) if line.strip()), "no answer")


def _reach(address: str) -> tuple[str, str]:
    """The collector's address as HTCondor's tools take it; or "", and why no connection can be made."""
    try:
        parts = urlsplit("//" + address.strip("<>"))
        with socket.create_connection((parts.hostname, parts.port or _DEFAULT_PORT), _CONNECT_S) as line:
            host, port = line.getpeername()[:2]
    except (OSError, ValueError) as error:
        return "", getattr(error, "strerror", None) or str(error)
    query = parts.query or f"alias={parts.hostname}"
    return f"<{f'[{host}]' if ':' in host else host}:{port}?{query}>", ""


def lost_managers() -> list[DaemonFault]:
    """Those that cannot be reached, where others hide the loss. Runs in the bindings' process."""
    addresses = observe.collector_addresses()
    failures = {address: _reach(address)[1] for address in addresses} if len(addresses) > 1 else {}
    return [
        DaemonFault(address.removesuffix(f":{_DEFAULT_PORT}"), "collector", "cannot be reached", failure)
        for address, failure in failures.items()
        if failure
    ]


def knock(client: Client, address: str, right: str) -> Knock:
    target, failure = _reach(address)
    if failure:
        return Knock(address, failure, right)
    # Only the handshake, which the tool prints when debugging, says whose tokens the collector takes.
    done = client.run("condor_ping", "-debug:D_SECURITY:2", "-address", target, right, timeout=30)
    answer = done.stderr.partition("server responded with:")[2]

    def said(name: str) -> str:
        return next(iter(re.findall(rf'^{name} = "(.*)"', answer, re.MULTILINE)), "")

    return Knock(
        address,
        right=right,
        allowed=done.returncode == 0,
        identity=said("User") or said("MyRemoteUserName"),
        trust_domain=said("TrustDomain"),
        keys=tuple(re.findall(r"[^\s,]+", said("IssuerKeys"))),
        takes_tokens="TOKEN" in said("AuthMethodsList"),
        no_handshake="" if answer or not done.returncode else _last_words(done.stderr),
    )


@dataclass(frozen=True, slots=True)
class Survey:
    """The ads of the pool's daemons, which `doctor` compares with each other."""

    masters: tuple[PlainAd, ...] = ()
    schedds: tuple[PlainAd, ...] = ()
    startds: tuple[PlainAd, ...] = ()
    settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Some of a daemon's own configuration, by its ad's name. One startd of each group is asked."""
    our_clock_ahead_s: float = 0
    """How far this host's clock is ahead of the collector's, where that is beyond the tolerance."""
    nodes: tuple[Node, ...] = ()
    negotiators: tuple[PlainAd, ...] = ()


def survey(ask_daemons: bool) -> Survey:
    """Runs in the bindings' process."""
    collector = observe.collector()[0]
    kinds = htcondor.AdType
    masters, schedds, startds, negotiators = (
        [Ad(ad) for ad in collector.query(kind, slots.CONSTRAINT, list(_ATTRIBUTES))]
        for kind in (kinds.Master, kinds.Schedd, kinds.Startd, kinds.Negotiator)
    )
    samples = {(ad.text("roostgroup"), ad.text("uiddomain"), ad.text("condorversion")): ad for ad in startds}
    # roost's own workers hold no signing key, and would only log a failed attempt.
    samples = {key: ad for key, ad in samples.items() if not ad.text("roostgroup")}
    settings = {}
    for kind, ads in (("schedd", schedds), ("startd", list(samples.values()))):
        for ad in ads[: 10 if ask_daemons else 0]:
            with contextlib.suppress(htcondor.HTCondorException):
                remote = DaemonKnobs(ad.raw)
                settings[ad.text("name")] = {name: remote[name] for name in _ASKED[kind]}

    nodes = tuple(slots.node(each, "", each[0].text("roostpool")) for each in slots.query(collector, ()))
    ahead_s = _clock_ahead_s(collector)
    return Survey(
        _records(masters),
        _records(schedds),
        _records(startds),
        settings,
        ahead_s,
        nodes,
        _records(negotiators),
    )


def _records(ads: Iterable[Ad]) -> tuple[PlainAd, ...]:
    return tuple(map(PlainAd.of, ads))


def _clock_ahead_s(collector: Any) -> float:
    """The collector evaluates `time()` in a constraint by its own clock."""
    differs = f"abs({time.time():.0f} - time()) > {CLOCK_TOLERANCE_S}"
    heard = [
        ad["LastHeardFrom"] for ad in collector.query(htcondor.AdType.Master, differs, ["LastHeardFrom"])
    ]
    return time.time() - max(heard) if heard else 0
