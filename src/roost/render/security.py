"""The pool's identities, and the settings that say how they authenticate and what each may do."""

from collections.abc import Iterator

from roost.poolfile import Pool
from roost.render.knob import Knob

WORKER_RIGHTS = ("ADVERTISE_STARTD", "ADVERTISE_MASTER", "READ")


def daemon_identity(domain: str) -> str:
    return f"condor@{domain}"


def admin_identity(domain: str) -> str:
    """The controller. It has a domain of its own, so that no local account can be mistaken for it."""
    return f"roost@admin.{domain}"


def worker_identity(group: str, domain: str) -> str:
    return f"{group}@workers.{domain}"


def no_signing() -> Iterator[Knob]:
    """For nodes that hold the key. SEC_ENABLE_TOKEN_FETCH would not do: 23.9 lacks it."""
    yield Knob(
        "SEC_TOKEN_ISSUER_KEY",
        "no-such-key",
        "Daemons sign no tokens: a copy that a worker fetched or requested would outlive its revocation.",
    )
    yield Knob("SEC_TOKEN_FETCH_ALLOWED_SIGNING_KEYS", "no-such-key")
    yield Knob("TOOL.SEC_TOKEN_ISSUER_KEY", "POOL", "Whoever can read the key can still sign with it.")


def knobs(pool: Pool) -> Iterator[Knob]:
    domain = pool.domain
    daemons, admin, workers = daemon_identity(domain), admin_identity(domain), worker_identity("*", domain)
    advertisers = f"{daemons}, {admin}, {workers}"
    yield Knob("TRUST_DOMAIN", domain, "Tokens name their issuer, which must be the same on every node.")
    reason = "Every connection is authenticated and encrypted. Packaged defaults exempt reading."
    for level in ("DEFAULT", "READ", "CLIENT"):
        for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"):
            yield Knob(f"SEC_{level}_{feature}", "REQUIRED", reason)
            reason = ""
    yield Knob(
        "SEC_DEFAULT_AUTHENTICATION_METHODS", "IDTOKENS", "A token from this pool's key is the way in."
    )
    yield Knob("SEC_READ_AUTHENTICATION_METHODS", "$(SEC_DEFAULT_AUTHENTICATION_METHODS)")
    yield Knob("SEC_CLIENT_AUTHENTICATION_METHODS", "$(SEC_DEFAULT_AUTHENTICATION_METHODS)")
    yield Knob("ALLOW_READ", f"*@{domain}, {admin}, {workers}", "Members may look; only users may submit.")
    yield Knob("ALLOW_WRITE", f"*@{domain}, {admin}")
    yield Knob("ALLOW_DAEMON", f"{daemons}, {admin}", "Only managers and submit hosts speak for the pool.")
    yield Knob("ALLOW_NEGOTIATOR", daemons)
    yield Knob("ALLOW_ADVERTISE_SCHEDD", daemons)
    yield Knob("ALLOW_ADMINISTRATOR", f"{daemons}, {admin}")
    yield Knob(
        "ALLOW_ADVERTISE_STARTD",
        advertisers,
        "Workers announce themselves; the controller withdraws lost ones.",
    )
    yield Knob("ALLOW_ADVERTISE_MASTER", advertisers)
