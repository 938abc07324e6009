"""Faults in a grid site: its accounts, certificates, router and accounting."""

import contextlib
import pwd
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from cryptography import x509

from roost.condor.client import Client
from roost.doctor.host.machine import crls
from roost.errors import BatchUnavailable
from roost.grid import revocation_lists
from roost.grid.endpoints import endpoints, set_aside_ads
from roost.grid.local_gateway import LocalGateway
from roost.model.finding import Finding, Rule, Severity
from roost.poolfile import Pool
from roost.poolfile.grid import Grid
from roost.render.grid import gateway_host
from roost.render.grid import grid_pool as site
from roost.render.grid.routes import accounting_group
from roost.state import StateDir
from roost.units import counted, format_span, some_of

DOWN = Rule("gateway-down", Severity.ERROR, "A gateway's port does not answer.")
ACCOUNT_MISSING = Rule("gateway-account-missing", Severity.ERROR, "A mapped account is not on the gateway.")
CERTIFICATE_INVALID = Rule(
    "gateway-certificate-invalid",
    Severity.ERROR,
    "A host certificate is missing, out of date or lacks a name.",
)
CERTIFICATE_EXPIRING = Rule(
    "gateway-certificate-expiring", Severity.WARNING, "A host certificate ends within 30 days."
)
CRL_EXPIRED = Rule("gateway-crl-expired", Severity.WARNING, "A revocation list is past its next update.")
CRL_MISSING = Rule("gateway-crl-missing", Severity.WARNING, "An authority has no readable revocation list.")
CRL_UNCHECKED = Rule("gateway-crl-unchecked", Severity.ERROR, "A gateway accepts revoked certificates.")
CANNOT_IMPERSONATE = Rule(
    "gateway-cannot-impersonate", Severity.ERROR, "The router may not submit as a mapped account."
)
RUNS_AS_NOBODY = Rule(
    "gateway-jobs-run-as-nobody", Severity.WARNING, "All VOs' jobs share the account nobody."
)
NO_ROUTE = Rule("gateway-vo-has-no-route", Severity.WARNING, "A mapped VO may take no route.")
GROUP_REFUSES = Rule("gateway-group-refuses", Severity.ERROR, "The pool refuses a route's accounting group.")
NO_BENCHMARKS = Rule(
    "accounting-no-benchmarks", Severity.WARNING, "The site gives no speed, so nothing is accounted."
)
BEHIND = Rule("accounting-behind", Severity.WARNING, "Finished jobs have long waited to be accounted.")
SET_ASIDE = Rule("accounting-set-aside", Severity.WARNING, "Damaged job ads have been set aside.")

_IMPERSONATE = "QUEUE_SUPER_USER_MAY_IMPERSONATE"


@dataclass(frozen=True)
class Certificate:
    """A gateway's host certificate, as read from its file."""

    path: Path
    host: str
    parsed: x509.Certificate | str
    """Text says why it cannot be read."""


@dataclass(frozen=True)
class GatewayFacts:
    """What `doctor` knows of a gateway.

    The defaults are what is known away from a gateway host: nothing.
    """

    now: datetime
    down: Mapping[str, str] = field(default_factory=dict)
    certificates: tuple[Certificate, ...] = ()
    missing_accounts: tuple[str, ...] = ()
    may_impersonate: str | None = None
    """The schedd's pattern; empty if it has none."""
    expired_crls: int = 0
    missing_crls: Mapping[str, str] = field(default_factory=dict)
    """By authority, the file that is looked for."""
    checks_crls: bool = True
    oldest_unaccounted: datetime | None = None
    set_aside: tuple[Path, ...] = ()


def findings(pool: Pool, state: StateDir) -> list[Finding]:
    """Accounts, the router's rights and revocation lists can be seen only on a gateway host."""
    if pool.grid is None or not pool.with_role("gateway"):
        return []
    return list(judge(pool, pool.grid, gather(pool, pool.grid, state)))


def gather(pool: Pool, grid: Grid, state: StateDir) -> GatewayFacts:
    now, gateways = datetime.now(UTC), endpoints(pool, state)
    own_name = _setting("FULL_HOSTNAME") if not pool.local and Path(gateway_host.CONFIG).exists() else None
    places = {
        gateway.host: gateway.certificate for gateway in gateways if gateway.home or gateway.host == own_name
    }
    if grid.gateway.certificate and not pool.local and not own_name:
        # A manager has the pool file, but not the files beside it.
        named = {g.host: Path(str(grid.gateway.certificate).replace("{host}", g.host)) for g in gateways}
        places = {host: path for host, path in named.items() if path.exists()}
    waiting = _listed(Path(site.finished_jobs(pool)), "history.*")
    # Each directory of authorities on this machine, with the library that heeds its revocation lists.
    libraries = {Path(gateway_host.AUTHORITIES): Path(gateway_host.REVOCATION)} if own_name else {}
    if grid.gateway.authorities:
        local = (LocalGateway(gateway.home) for gateway in gateways if gateway.home)
        libraries |= {gateway.authorities: gateway.revocation for gateway in local}
    return GatewayFacts(
        now,
        down={str(gateway): trouble for gateway in gateways if (trouble := gateway.trouble())},
        certificates=tuple(Certificate(path, host, _certificate(path)) for host, path in places.items()),
        missing_accounts=tuple(name for name in grid.accounts if own_name and not _exists(name)),
        may_impersonate=_setting(_IMPERSONATE) if own_name else None,
        expired_crls=len({Path(file).resolve() for file, until in crls(libraries) if until < now}),
        missing_crls=dict(pair for place in libraries for pair in revocation_lists.missing(place).items()),
        checks_crls=all(library.exists() for library in libraries.values()),
        oldest_unaccounted=None if pool.local else min(waiting.values(), default=None),
        set_aside=tuple(_listed(set_aside_ads(state), "*.ad")),
    )


def judge(pool: Pool, grid: Grid, facts: GatewayFacts) -> Iterator[Finding]:
    for gateway, trouble in facts.down.items():
        yield DOWN(
            f"The gateway at {gateway} does not answer: {trouble}.", "Run `roost up`; check the firewall."
        )
    for certificate in facts.certificates:
        yield from _certificate_faults(certificate, grid, facts.now)
    yield from _revocation_faults(pool, facts)
    yield from _account_faults(pool, grid, facts)
    yield from _route_faults(pool, grid)
    yield from _accounting_faults(grid, facts)


def _certificate_faults(certificate: Certificate, grid: Grid, now: datetime) -> Iterator[Finding]:
    parsed, file = certificate.parsed, str(certificate.path)
    wanted = [certificate.host, *filter(None, [grid.gateway.alias])]
    fix = f"Get a certificate for {' and '.join(wanted)}, name it in grid.gateway, and run `roost up`."
    if isinstance(parsed, str):
        yield CERTIFICATE_INVALID(f"The host certificate cannot be read: {parsed}.", fix, file=file)
        return
    start, end = parsed.not_valid_before_utc, parsed.not_valid_after_utc
    if not start <= now <= end:
        yield CERTIFICATE_INVALID(f"The host certificate holds from {start:%F} to {end:%F}.", fix, file=file)
    elif end - now < timedelta(days=30):
        yield CERTIFICATE_EXPIRING(f"The host certificate ends on {end:%F}.", fix, file=file)
    if lacking := [name for name in wanted if not _carries(parsed, name)]:
        yield CERTIFICATE_INVALID(
            f"The host certificate lacks the name {' and '.join(lacking)}.", fix, file=file
        )


def _revocation_faults(pool: Pool, facts: GatewayFacts) -> Iterator[Finding]:
    fetch = "Run `fetch-crl -v`, and see `systemctl status fetch-crl.timer`."
    if not facts.checks_crls and not facts.down:
        yield CRL_UNCHECKED(
            "The gateway runs without the library that refuses revoked certificates.",
            "Install a C compiler, and run `roost up`." if pool.local else "Run `roost up`.",
        )
    if facts.expired_crls:
        yield CRL_EXPIRED(
            f"{counted(facts.expired_crls, 'revocation list')} ran out, so certificates that have been "
            "revoked since are accepted, and the FQANs of VOMS servers under those authorities are not.",
            "Replace it, beside its authority's file." if pool.local else fetch,
        )
    if facts.missing_crls:
        yield CRL_MISSING(
            f"No revocation list can be read for {some_of(list(facts.missing_crls))}, so certificates "
            "revoked there are accepted.",
            ("" if pool.local else f"{fetch} ") + "Put the list of an authority of your own there as PEM.",
            file=next(iter(facts.missing_crls.values())),
        )


def _carries(certificate: x509.Certificate, host: str) -> bool:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        patterns = names.value.get_values_for_type(x509.DNSName)
    except x509.ExtensionNotFound:
        patterns = [str(part.value) for part in certificate.subject if part.oid == x509.NameOID.COMMON_NAME]
    return any(fnmatchcase(host, name.lower()) and name.count(".") == host.count(".") for name in patterns)


def _account_faults(pool: Pool, grid: Grid, facts: GatewayFacts) -> Iterator[Finding]:
    for name in facts.missing_accounts:
        yield ACCOUNT_MISSING(
            f"The mapped account {name} does not exist on this host, so its jobs are refused.",
            "Create it, with the same number, on the gateways and the execute hosts.",
        )
    pattern = facts.may_impersonate
    if barred := [name for name in grid.accounts if pattern is not None and not _allows(pattern, name)]:
        yield CANNOT_IMPERSONATE(
            f"The router may not submit as {', '.join(barred)}, whose jobs will look idle for ever.",
            f"Remove the site's own {_IMPERSONATE}, or widen it.",
            evidence=(f"{_IMPERSONATE} = {pattern}",),
        )
    if not pool.local and pool.users.run_as == "nobody":
        message = "Every VO's jobs run as nobody, so they can read each other's credentials."
        yield RUNS_AS_NOBODY(message, 'Set users.run_as = "owner".')


def _allows(pattern: str, account: str) -> bool:
    try:
        return bool(pattern and re.search(pattern, account))
    except re.error:
        return True  # PCRE that Python cannot read is not thereby wrong.


def _route_faults(pool: Pool, grid: Grid) -> Iterator[Finding]:
    known = pool.scheduling.accounting_groups
    for vo in grid.vos:
        routes = [route for route in grid.all_routes if not route.vos or vo in route.vos]
        if not routes:
            yield NO_ROUTE(f"No route lists the VO {vo}, so its jobs are held.", "Add it to a route's `vos`.")
        accounts = {mapping.user for mapping in grid.mappings if mapping.vo_name == vo}
        for route in routes if known else ():
            name = accounting_group(pool, route, vo)
            if name and name not in known:
                message = (
                    f"Route {route.name} uses the accounting group {name}, which the pool does not have."
                )
                yield GROUP_REFUSES(message, "Add it to scheduling.accounting_groups.")
            elif name and known[name].users and not accounts <= set(known[name].users):
                message = f"The accounting group {name} does not list every account of the VO {vo}."
                yield GROUP_REFUSES(message, "Add them to its `users`, or remove that key.")


def _accounting_faults(grid: Grid, facts: GatewayFacts) -> Iterator[Finding]:
    if grid.benchmarks is None:
        fix = "Add grid.benchmarks = { hepscore23_per_cpu = ... }. Finished jobs are kept until then."
        yield NO_BENCHMARKS("The site has no average benchmark, so nothing is reported to APEL.", fix)
    elif facts.oldest_unaccounted and (age := facts.now - facts.oldest_unaccounted) > 3 * grid.apel.every:
        yield BEHIND(
            f"A finished job has waited {format_span(age)} to be accounted.",
            "See `journalctl -u roost-apel`.",
        )
    if facts.set_aside:
        yield SET_ASIDE(
            f"{facts.set_aside[0].parent} holds {counted(len(facts.set_aside), 'damaged job ad')}.",
            "Each names its fault. Mend it, give it to `roost report apel --history`, then delete it.",
        )


def _setting(name: str) -> str | None:
    """From this host's own HTCondor configuration, whoever wrote it."""
    try:
        return Client().run("condor_config_val", name).stdout.strip()
    except BatchUnavailable:
        return None


def _exists(account: str) -> bool:
    with contextlib.suppress(KeyError):
        return bool(pwd.getpwnam(account))
    return False


def _certificate(path: Path) -> x509.Certificate | str:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except OSError as error:
        return str(error.strerror)
    except ValueError:
        return "not in PEM form"


def _listed(directory: Path, pattern: str) -> dict[Path, datetime]:
    """Each file's time. Empty where the directory is not there, or is not ours to read."""
    with contextlib.suppress(OSError):
        return {path: datetime.fromtimestamp(path.stat().st_mtime, UTC) for path in directory.glob(pattern)}
    return {}
