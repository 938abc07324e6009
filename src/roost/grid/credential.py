"""A client's credential, and what can be told from it about why a gateway said no."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import jwt
from cryptography import x509

from roost.errors import UsageError
from roost.grid.revocation_lists import revoked_on
from roost.poolfile.grid import CHECK_IN, Mapping
from roost.render.grid import check_in
from roost.render.grid.identity import first_match, openssl_text

_MAX_BYTES = 1024**2
_WLCG_WRITE = {"compute.create", "compute.modify", "compute.cancel"}
_UNTRUSTED = re.compile(r"issuer +=(.*)\n.*subject +=.*\n.* err \d+:(.*)")
_WRONG_NAME = re.compile(r"Error on check of peer certificate")
_HANDSHAKE_DONE = re.compile(r"post.connection.check", re.IGNORECASE)
_DENIED_AS = re.compile(r'"DENIED" from server for user (\S+)')


class Refusal(NamedTuple):
    """Why a gateway would turn a credential away, and the fix."""

    stage: str
    reason: str
    fix: str


_NO_MAPPING = "Add a [[grid.mappings]] entry for it, then run `roost up`."


@dataclass(frozen=True)
class BearerToken:
    """A SciToken or WLCG token that a test job is sent with."""

    content: bytes
    claims: dict[str, Any]

    @classmethod
    def of(cls, content: bytes, source: object) -> "BearerToken":
        try:
            text = content.decode("utf-8-sig").strip()
            return cls(text.encode(), jwt.decode(text, options={"verify_signature": False}))
        except (UnicodeDecodeError, jwt.InvalidTokenError):
            raise UsageError(
                f"{source}: not a token", "Give a file that holds one JWT and no more."
            ) from None

    def __str__(self) -> str:
        return openssl_text(f"token of {self.claims.get('sub')} from {self.claims.get('iss')}")

    def _values(self, *names: str) -> list[str]:
        """A claim is one value, or a list of them."""
        given = (self.claims[name] for name in names if name in self.claims)
        return [str(value) for claim in given for value in (claim if isinstance(claim, list) else [claim])]

    def refusal(
        self, client_log: str, audiences: Sequence[str], mappings: Sequence[Mapping] | None
    ) -> Refusal:
        """`mappings` is None for a gateway that is not this pool's."""
        if not _HANDSHAKE_DONE.search(client_log):
            reason = "the gateway broke off before it had seen the token"
            return Refusal(
                "authenticate", reason, "Check its host certificate and key: `roost doctor` there."
            )
        claims, now = self.claims, datetime.now(UTC).timestamp()
        if isinstance(expiry := claims.get("exp"), int | float) and 0 <= expiry < now:
            return Refusal("authenticate", f"the token expired at {_when(expiry)}", "Get a new one.")
        if isinstance(start := claims.get("nbf"), int | float) and now < start < 2**32:
            return Refusal(
                "authenticate", f"the token is not valid until {_when(start)}", "Check the clocks."
            )
        from_check_in = bool(CHECK_IN.fullmatch(str(claims.get("iss"))))
        foreign = from_check_in if mappings is None else claims.get("iss") in check_in.issuers(mappings)
        if from_check_in and not foreign:
            reason = "the gateway takes EGI Check-in's tokens only once a mapping names an `entitlement`"
            return Refusal("authenticate", reason, "Add one to [[grid.mappings]], and run `roost up`.")
        needs_none = foreign and not self._values("aud")
        if not needs_none and {*audiences, *check_in.ANY_AUDIENCE}.isdisjoint(self._values("aud")):
            reason = f"the token's audience is {claims.get('aud')}, not this gateway"
            return Refusal(
                "authenticate", reason, f"Ask for {audiences[0]}, or add to grid.gateway.audiences."
            )
        if mappings is not None:
            if re.search(r"[\x00-\x1f]", str(claims.get("sub"))):
                return Refusal("map", "the token's subject holds a control character", "Get another token.")
            name, held = (
                f"{claims.get('iss')},{claims.get('sub')}",
                self._values(*check_in.ENTITLEMENT_CLAIMS),
            )
            mapping = first_match(mappings, name, token=True, entitlements=held)
            if mapping is None:
                entitled = openssl_text(f", entitled to {', '.join(held)}") if held else ""
                return Refusal("map", f"no mapping matches the {self}{entitled}", _NO_MAPPING)
            if mapping.refuse:
                return Refusal("map", f"a mapping refuses the {self}", "See [[grid.mappings]].")
        scopes = set(str(claims.get("scope", "")).split())
        if not (scopes >= _WLCG_WRITE or "condor:/WRITE" in scopes):
            fix = f"Ask for compute.read {' '.join(sorted(_WLCG_WRITE))}; or condor:/READ condor:/WRITE."
            return Refusal("authenticate", "the token's scope does not allow submitting", fix)
        unless = "" if mappings is not None else ", or has no mapping for it"
        reason = f"the gateway cannot verify the token's signature{unless}"
        return Refusal(
            "authenticate",
            reason,
            f"Check that {claims.get('iss')} signed it, and that the gateway can reach that issuer.",
        )


@dataclass(frozen=True)
class Proxy:
    """An X.509 proxy that a test job is sent with."""

    content: bytes
    chain: list[x509.Certificate]

    @classmethod
    def of(cls, content: bytes, source: object) -> "Proxy":
        try:
            if b"PRIVATE KEY" not in content:
                raise ValueError
            return cls(content, x509.load_pem_x509_certificates(content))
        except ValueError:
            raise UsageError(
                f"{source}: not a proxy certificate with its key", "Make one with voms-proxy-init."
            ) from None

    def __str__(self) -> str:
        parts = (f"/{part.rfc4514_attribute_name}={part.value!s}" for part in self.chain[-1].subject)
        return f"proxy of {''.join(parts)}"

    def refusal(self, client_log: str, authorities: Path) -> Refusal:
        """`authorities` is the directory with the revocation lists."""
        expiry = min(certificate.not_valid_after_utc for certificate in self.chain)
        if expiry < datetime.now(UTC):
            return Refusal(
                "authenticate", f"the proxy expired at {_when(expiry.timestamp())}", "Make a new one."
            )
        if revoked := revoked_on(self.chain, authorities):
            reason = f"the certificate behind the {self} was revoked at {_when(revoked.timestamp())}"
            return Refusal("authenticate", reason, "Get a new certificate from its authority.")
        known_as = _DENIED_AS.search(client_log)
        if known_as and "@banned" in known_as[1]:
            return Refusal("map", f"a mapping refuses the {self}", "See [[grid.mappings]].")
        if known_as and not known_as[1].startswith("unauthenticated"):
            fix = f"{_NO_MAPPING} FQANs count only if their server is in [[grid.voms]] or the host's vomsdir."
            return Refusal("map", f"no mapping matches the {self}", fix)
        reason = f"the gateway does not trust the {self}"
        return Refusal(
            "authenticate",
            reason,
            "Check that it has the authority, and that its CRL does not list this certificate.",
        )


Credential = BearerToken | Proxy


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def distrust(client_log: str, host: str) -> Refusal | None:
    """If it was the client that broke off, because of the gateway's certificate."""
    if found := _UNTRUSTED.search(client_log):
        reason = f"the gateway's certificate, from {found[1].strip()}, is not trusted here: {found[2]}"
        return Refusal("authenticate", reason, "Renew it; or point X509_CERT_DIR at its authority.")
    if _WRONG_NAME.search(client_log):
        reason = f"the gateway's certificate does not carry the name {host}"
        return Refusal("authenticate", reason, "Get one that lists the host's own name and any alias.")
    return None


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
