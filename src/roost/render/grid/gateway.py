"""The gateway: a second HTCondor, with a queue that remote clients submit to and a router into the pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from roost.poolfile import Pool
from roost.poolfile.grid import Grid, Voms
from roost.render.grid import check_in, identity, pilots, revocation, routes
from roost.render.grid.identity import DOMAIN, VO_MAP
from roost.render.knob import Knob, append, literal, text

MAPFILE = "roost.map"
VO_MAPFILE = "roost-vo.map"
PLUGIN_FILE = "roost-map-token.sh"
DELEGATING_SERIES = 24
"""The first HTCondor that is sure to receive a delegated proxy."""
_HELD_FOR_S = 24 * 3600
_UNFETCHED_FOR_S = 30 * 24 * 3600


@dataclass(frozen=True)
class Layout:
    """Where one gateway finds things."""

    port: int
    maps: PurePath
    certificate: PurePath
    key: PurePath
    authorities: PurePath
    """A directory, by OpenSSL's hashes."""
    revocation: PurePath | None
    """The library that refuses revoked certificates."""
    pool_tokens: PurePath
    pool_collectors: Sequence[str]
    """Each as HOST:PORT."""
    pool_schedd: str
    """The name of the pool's schedd on the same host."""
    pool_spool: str
    """That schedd's SPOOL. This and its name are in HTCondor's own syntax."""


def audiences(grid: Grid, host: str, port: int) -> list[str]:
    names = [host, *filter(None, [grid.gateway.alias])]
    return [f"{scheme}{name}:{port}" for name in names for scheme in ("", "condor://")]


def knobs(pool: Pool, grid: Grid, layout: Layout) -> Iterator[Knob]:
    yield from _daemons(layout)
    yield from _authentication(grid, layout)
    yield from check_in.knobs(grid.mappings, layout.maps / PLUGIN_FILE)
    if layout.revocation:
        yield from revocation.knobs(layout.revocation)
    yield from _rights()
    if grid.anonymous_read:
        yield from _open_collector()
    yield from _queue(pool)
    yield from _router(pool, layout)
    yield from routes.knobs(pool, grid.all_routes, grid.vos)


def maps(grid: Grid, daemon_account: str, *, one_account: bool = False) -> dict[str, str]:
    """The files in `Layout.maps`."""
    return {
        MAPFILE: identity.mapfile(grid.mappings, daemon_account),
        VO_MAPFILE: identity.vo_map(grid.mappings, one_account=one_account),
        **({PLUGIN_FILE: identity.plugin(grid.mappings)} if check_in.issuers(grid.mappings) else {}),
    }


def lsc(server: Voms) -> tuple[str, str]:
    """A VOMS server's file below the vomsdir, and its content."""
    return f"{server.vo}/{server.host}.lsc", f"{server.dn}\n{server.ca_dn}\n"


def _daemons(layout: Layout) -> Iterator[Knob]:
    yield Knob("DAEMON_LIST", "MASTER COLLECTOR SCHEDD JOB_ROUTER", "A gateway runs no jobs itself.")
    yield Knob("PORT", layout.port, "One port for everything.")
    yield Knob("CONDOR_HOST", "$(FULL_HOSTNAME)")
    yield Knob("COLLECTOR_HOST", "$(FULL_HOSTNAME):$(PORT)")
    yield Knob("USE_SHARED_PORT", True)
    yield Knob("SHARED_PORT_PORT", "$(PORT)")
    yield Knob("UPDATE_COLLECTOR_WITH_TCP", True)
    yield Knob("WANT_UDP_COMMAND_SOCKET", False)
    yield Knob("MAIL", "/bin/true", "No mail: remote users have no address here.")
    yield Knob("SENDMAIL", "")


def _authentication(grid: Grid, layout: Layout) -> Iterator[Knob]:
    reason = "Every connection is authenticated and encrypted."
    for level in ("DEFAULT", "READ", "CLIENT"):
        for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"):
            yield Knob(f"SEC_{level}_{feature}", "REQUIRED", reason)
            reason = ""
    yield Knob("SEC_DEFAULT_AUTHENTICATION_METHODS", "FS", "Remote clients may read and submit, no more.")
    yield Knob("SEC_READ_AUTHENTICATION_METHODS", "FS, SCITOKENS, SSL")
    yield Knob("SEC_WRITE_AUTHENTICATION_METHODS", "FS, SCITOKENS, SSL")
    yield Knob(
        "SEC_CLIENT_AUTHENTICATION_METHODS", "FS, IDTOKENS", "The router enters the pool by its token."
    )
    yield Knob("SEC_TOKEN_SYSTEM_DIRECTORY", text(layout.pool_tokens))
    yield Knob("AUTH_SSL_SERVER_CERTFILE", text(layout.certificate), "What clients check this host by.")
    yield Knob("AUTH_SSL_SERVER_KEYFILE", text(layout.key))
    yield Knob("COLLECTOR_BOOTSTRAP_SSL_CERTIFICATE", False)
    yield Knob("AUTH_SSL_SERVER_CADIR", text(layout.authorities), "The web's authorities vouch for no user.")
    yield Knob("AUTH_SSL_SERVER_CAFILE", "")
    yield Knob("AUTH_SSL_SERVER_USE_DEFAULT_CAS", False)
    yield Knob("AUTH_SSL_ALLOW_CLIENT_PROXY", True, "Grid users present proxies, with VOMS attributes.")
    yield Knob("USE_VOMS_ATTRIBUTES", True)
    accepted = _audience_list(grid, layout.port)
    yield Knob("SCITOKENS_SERVER_AUDIENCE", ", ".join(accepted), "A token meant for another site is refused.")
    yield Knob("SEC_SCITOKENS_CACHE", "$(RUN)/cache")
    yield Knob("CERTIFICATE_MAPFILE", text(layout.maps / MAPFILE), "Identities, and their accounts and VOs.")
    yield Knob("CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS", True)
    yield Knob(f"CLASSAD_USER_MAPFILE_{VO_MAP}", text(layout.maps / VO_MAPFILE))
    for daemon in ("SCHEDD", "JOB_ROUTER"):
        yield append(f"{daemon}_CLASSAD_USER_MAP_NAMES", [VO_MAP])


def _audience_list(grid: Grid, port: int) -> list[str]:
    # HTCondor keeps pointers into a growing vector of these, so it loses one of 15 characters or fewer
    # that stands before a doubling. Such names go last, behind enough repeats of a long one.
    names = [*audiences(grid, "$(FULL_HOSTNAME)", port), *map(text, grid.gateway.audiences)]
    long = [name for name in names if len(name.replace("$(FULL_HOSTNAME)", "ce")) > 15]
    short = [name for name in names if name not in long]
    while len(long).bit_length() < (len(long) + len(short) - 1).bit_length():
        long.append(long[0])
    return [*long, *short]


def _rights() -> Iterator[Knob]:
    yield Knob("UID_DOMAIN", DOMAIN, "An identity with no mapping may not even look.")
    yield Knob("ALLOW_READ", f"*@{DOMAIN}, *@local")
    yield Knob("ALLOW_WRITE", f"*@{DOMAIN}")
    for level in (
        "DAEMON",
        "ADMINISTRATOR",
        "NEGOTIATOR",
        "ADVERTISE_MASTER",
        "ADVERTISE_SCHEDD",
        "ADVERTISE_STARTD",
    ):
        yield Knob(f"ALLOW_{level}", f"condor@{DOMAIN}")
    yield Knob("QUEUE_SUPER_USERS", "condor")
    yield Knob("SCHEDD_AUDIT_LOG", "$(LOG)/AuditLog", "Who submitted what, kept for 90 days.")
    yield Knob("MAX_SCHEDD_AUDIT_LOG", "1d")
    yield Knob("MAX_NUM_SCHEDD_AUDIT_LOG", 90)


def _open_collector() -> Iterator[Knob]:
    yield Knob("COLLECTOR.ALLOW_READ", "*", "Grid monitoring reads the collector with no identity.")
    for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"):
        yield Knob(f"COLLECTOR.SEC_READ_{feature}", "OPTIONAL")


def _queue(pool: Pool) -> Iterator[Knob]:
    yield append("SUBMIT_REQUIREMENT_NAMES", ["RoostVanilla"], "Other universes would run on this host.")
    yield Knob("SUBMIT_REQUIREMENT_RoostVanilla", "JobUniverse == 5")
    yield Knob("SUBMIT_REQUIREMENT_RoostVanilla_REASON", '"This gateway takes vanilla universe jobs only."')
    yield Knob("START_LOCAL_UNIVERSE", False)
    yield Knob("START_SCHEDULER_UNIVERSE", False)
    yield Knob("SCHEDD_SEND_RESCHEDULE", False, "There is no negotiator to tell.")
    yield Knob("SCHEDD_INTERVAL", 5 if pool.local else 60)
    yield Knob("PERIODIC_EXPR_INTERVAL", 1 if pool.local else 10, "How soon a job with no route is held.")
    age = "time() - EnteredCurrentStatus"
    removals = {
        **pilots.REMOVALS,
        f"JobStatus == 5 && {age} > {_HELD_FOR_S}": "The job was held for a day.",
        f"JobStatus == 4 && {age} > {_UNFETCHED_FOR_S}": "The output was not fetched within 30 days.",
    }
    yield Knob(
        "SYSTEM_PERIODIC_REMOVE",
        " || ".join(f"({due}) is true" for due in removals),
        "Pilots that have had their turn, and jobs that nobody comes back for.",
    )
    reasons = "".join(f"({due}) is true ? {literal(reason)} : " for due, reason in removals.items())
    yield Knob("SYSTEM_PERIODIC_REMOVE_REASON", f"{reasons}undefined")


def _router(pool: Pool, layout: Layout) -> Iterator[Knob]:
    yield Knob("JOB_ROUTER_NAME", "htcondor-ce", "The router finds its jobs again by this name.")
    yield Knob("JOB_ROUTER_SOURCE_JOB_CONSTRAINT", "target.JobUniverse =?= 5")
    yield Knob("JOB_ROUTER_POLLING_PERIOD", 1 if pool.local else 5)
    yield Knob("JOB_ROUTER_SCHEDD2_SPOOL", layout.pool_spool, "The pool's own queue on this host.")
    yield Knob("JOB_ROUTER_SCHEDD2_NAME", layout.pool_schedd)
    yield Knob("JOB_ROUTER_SCHEDD2_POOL", ", ".join(layout.pool_collectors))
