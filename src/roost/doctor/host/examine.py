"""The I/O of `doctor`: gathers the facts about a host, some files or a pool, and has them judged."""

import contextlib
import os
import re
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from roost import poolfile
from roost.condor import health, survey
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.doctor import source
from roost.doctor.host import config, execute, machine, mapfile, names, pool, rights, settings, tokens
from roost.doctor.host.settings import Settings
from roost.doctor.submit.gather import NOT_RUN
from roost.doctor.why.idle import negotiator_down
from roost.doctor.why.jobs import QUERY_S, ask_negotiator
from roost.engine.master import Master
from roost.errors import BatchUnavailable
from roost.model.finding import Finding, Rule, Severity
from roost.model.pool_view import DaemonFault
from roost.model.site_settings import site_settings
from roost.model.statements import statements
from roost.poolfile import Pool
from roost.render import settings as render
from roost.render.knob import config_text

NOT_CHECKED = Rule("not-checked", Severity.NOTE, "Something could not be looked at from here.")

_ANY_WIRING = render.Wiring("0" * 8, ("manager.invalid",))
_HOSTS_FILE = Path("/etc/hosts")


@dataclass(frozen=True, slots=True)
class Host:
    """What `doctor` found on one host, and whether the collector lets that host in."""

    findings: list[Finding]
    admitted: bool
    """Whether a collector answered, and let this host in."""
    settings: Settings


def config_files(paths: Sequence[Path], client: Client) -> list[Finding]:
    read = [source.read(path) for path in paths]
    found = [text for text in read if isinstance(text, Finding)]
    texts = [text for text in read if isinstance(text, source.Source)]
    for text in texts:
        if mapfile.is_mapfile(text):
            found += [*text.findings(), *mapfile.judge(text)]
    if plain := [text for text in texts if not mapfile.is_mapfile(text)]:
        with Bindings(replace(client, config=NO_CONFIG)) as bindings:
            bindings.start()
            given, trouble = settings.of_files(plain, client, bindings)
        found += [*trouble, *judge_settings(given)]
    return _in_order(found)


def pool_file_knobs(described: Pool, file: Path, client: Client) -> Iterator[Finding]:
    """The raw settings of a pool file, each judged within its group's whole configuration."""
    lines = poolfile.read(file).split("\n")
    with Bindings(replace(client, config=NO_CONFIG)) as bindings:
        for name, group in described.groups.items():
            raw = {knob.upper() for knob in (*described.htcondor.knobs, *group.knobs)}
            in_files = {
                each.name.upper(): each
                for named in (*described.htcondor.config, *group.config)
                for each in statements(os.path.relpath(named.path), named.text)
            }
            text = config_text(render.settings(described, name, _ANY_WIRING))
            given, trouble = (
                settings.of_files([source.Source(name, text)], client, bindings)
                if raw or in_files
                else (Settings(), [])
            )
            names_at = {statement.line: statement.name for statement in given.statements}
            for finding in (*trouble, *judge_settings(given)):
                if (knob := names_at.get(finding.line or 0, "")).upper() in raw:
                    setting = re.compile(rf"\b{re.escape(knob)}[\"']?\s*=", re.IGNORECASE)
                    line = next((n for n, text in enumerate(lines, 1) if setting.search(text)), None)
                    yield replace(finding, file=os.path.relpath(file), line=line)
                elif finding.id != NOT_RUN.id and finding.line and (written := in_files.get(knob.upper())):
                    yield replace(finding, file=written.file, line=written.line)


def hosts_file(path: Path, own_names: Sequence[str] | None = None) -> list[Finding]:
    text = source.read(path)
    if isinstance(text, Finding):
        return [text]
    return [*text.findings(), *names.hosts_file(text, own_names)]


def bare_host(given: Settings | None = None) -> list[Finding]:
    """What matters even before HTCondor is set up here."""
    given = given or Settings()
    own = socket.gethostname().lower()
    found = list(machine.judge(machine.gather(given)))
    if not given["NETWORK_HOSTNAME"] and _HOSTS_FILE.exists():
        found += hosts_file(_HOSTS_FILE, [own, own.partition(".")[0]])
    return found


def host(
    client: Client, main_file: Path, pool_keys: Mapping[str, Path], *, whole_machine: bool = True
) -> Host:
    """`pool_keys` are signing keys that we hold apart from the configuration, by name."""
    with Bindings(replace(client, config=NO_CONFIG)) as bindings:
        bindings.start()
        given, found = settings.of_host(client, bindings, main_file)
    found = _in_order([*found, *judge_settings(given)])
    found += (
        bare_host(given) if whole_machine else machine.judge(machine.HostFacts(closed=machine.closed(given)))
    )
    if not given.values:
        return Host(found, False, given)
    as_daemon = _as_daemon(given)
    right = next((f"ADVERTISE_{d}" for d in ("STARTD", "SCHEDD") if as_daemon and given.runs(d)), "READ")
    if not as_daemon and (given.runs("STARTD") or given.runs("SCHEDD")):
        found.append(NOT_CHECKED("The daemons' own token was not checked.", "Run this as root."))
    knocks = [survey.knock(client, address, right) for address in given.words("COLLECTOR_HOST")[:5]]
    found += [pool.unreachable(knock) for knock in knocks if knock.unreachable]
    best = max(knocks, key=lambda knock: (knock.allowed, not knock.unreachable), default=None)
    found += _keys(given, as_daemon)
    found += rights.own_master(client, given) if as_daemon else ()
    found += tokens.judge(_wallet(given, client, pool_keys), best, time.time())
    return Host(found, bool(best and best.allowed), given)


def judge_settings(given: Settings) -> Iterator[Finding]:
    for check in (*config.CHECKS, *execute.CHECKS):
        yield from check(given)
    for path in map(Path, given.words("CERTIFICATE_MAPFILE")[:1] if given.own else ()):
        for each in (path, *sorted(path.parent.glob("mapfiles.d/*"))):
            if source.is_file(each) and isinstance(text := source.read(each), source.Source):
                yield from mapfile.judge(text)
    # A live schedd is judged by its own ad; a file, by the memory that it says the machine has.
    stated = next((name for name in ("DETECTED_MEMORY", "MEMORY") if name in given.assignments), None)
    memory, cap = given.evaluated.get(stated or ""), given.evaluated.get("MAX_JOBS_RUNNING")
    if not given.own and given.runs("SCHEDD") and isinstance(memory, float) and isinstance(cap, float):
        statement = given.assignments.get("MAX_JOBS_RUNNING")
        cap = cap if statement else min(cap, memory)
        statement = statement or given.assignments[stated or ""]
        for finding in pool.overcommitted("That host", memory, cap):
            yield replace(finding, file=statement.file, line=statement.line)


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.file or "", finding.line or 0))


def _as_daemon(given: Settings) -> bool:
    """Whether this process can read what the daemons read."""
    with contextlib.suppress(OSError):
        return os.geteuid() in (0, Path(given["LOG"]).stat().st_uid)
    return True


def _key_files(given: Settings) -> dict[str, Path]:
    found = {}
    with contextlib.suppress(OSError):
        found = {
            path.name: path for path in Path(given["SEC_PASSWORD_DIRECTORY"] or "/nonexistent").iterdir()
        }
    if source.is_file(Path(given["SEC_TOKEN_POOL_SIGNING_KEY_FILE"])):
        found["POOL"] = Path(given["SEC_TOKEN_POOL_SIGNING_KEY_FILE"])
    return {name: path for name, path in found.items() if not name.startswith(".")}


def _keys(given: Settings, as_daemon: bool) -> Iterator[Finding]:
    for path in _key_files(given).values() if as_daemon and given.runs("COLLECTOR") else ():
        if path.is_file() and (fault := tokens.insecure(path)):
            message = f"The signing key {fault}, so no token is accepted."
            yield tokens.UNREADABLE(message, "Run `chown $(id -un)` and `chmod 0600` on it.", file=str(path))


def _wallet(given: Settings, client: Client, pool_keys: Mapping[str, Path]) -> tokens.Wallet:
    system = given["SEC_TOKEN_SYSTEM_DIRECTORY"] if os.geteuid() == 0 and not client.wrapper else ""
    directory = Path(given["SEC_TOKEN_DIRECTORY"] or system or Path.home() / ".condor/tokens.d")
    keys = {**_key_files(given), **pool_keys}
    methods = given.words("SEC_CLIENT_AUTHENTICATION_METHODS") or given.words(
        "SEC_DEFAULT_AUTHENTICATION_METHODS"
    )
    required = (
        bool(methods) and all("TOKEN" in method.upper() for method in methods) and not _key_files(given)
    )
    # By default each host names a trust domain of its own, which says nothing of the collector's.
    domain = given["TRUST_DOMAIN"] if "TRUST_DOMAIN" in given.assignments else ""
    return tokens.Wallet(str(directory), tokens.read_tokens(directory, keys), domain, required)


def whole_pool(client: Client, own: Settings, described: Pool | None) -> tuple[list[Finding], set[str]]:
    """The findings, and the ids of the nodes that have joined."""
    with Bindings(client) as bindings:
        found = []
        try:
            seen = bindings.call(survey.survey, True, timeout=QUERY_S)
        except BatchUnavailable:
            found.append(NOT_CHECKED("A daemon hangs, so UID_DOMAIN was not compared.", "Try again later."))
            seen = bindings.call(survey.survey, False, timeout=QUERY_S)
        found += pool.failing(health.faults(client, bindings))
        negotiation = ask_negotiator(bindings)
    seen = replace(seen, settings={**_startd_settings(seen, own, described), **seen.settings})
    if negotiation.trouble:
        found.append(negotiator_down("No job can start", negotiation))
    return [*found, *pool.judge(seen, described)], {ad.text("RoostNodeId") for ad in seen.masters}


def crashing(masters: Iterable[Master]) -> Iterator[Finding]:
    """From the logs on this machine, for a local pool whose collector cannot be asked."""
    for master in masters:
        if master.process() and master.has_crashed():
            cause = master.complaint() or "its logs name no fault"
            yield from pool.failing([DaemonFault(master.home.name, "HTCondor", "has crashed", cause)])


def _startd_settings(
    seen: survey.Survey, own: Settings, described: Pool | None
) -> dict[str, Mapping[str, str]]:
    """A node without a signing key answers no questions, but its group or this host may tell."""
    groups = {}
    if described:
        rendered = {name: render.settings(described, name, _ANY_WIRING) for name in described.groups}
        groups = {
            name: {k.name.upper(): str(k.value) for k in knobs}
            | site_settings(described, described.groups[name])
            for name, knobs in rendered.items()
        }
    known = {
        ad.text("Name"): groups[name] for ad in seen.startds if (name := ad.text("RoostGroup")) in groups
    }
    here = (ad for ad in seen.startds if own.runs("STARTD") and ad.text("Machine") == own["FULL_HOSTNAME"])
    return {**known, **{ad.text("Name"): own.values for ad in here}}
