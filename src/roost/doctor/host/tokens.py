"""Why the collector does not let this host in. HTCondor gives one message for most of the causes."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import jwt

from roost.condor.survey import CLOCK_TOLERANCE_S, Knock
from roost.model.finding import Finding, Rule, Severity
from roost.state.tokens import signing_secret
from roost.units import format_span

MISSING = Rule("token-missing", Severity.ERROR, "There is no token, and the pool wants one.")
UNREADABLE = Rule(
    "token-unreadable", Severity.ERROR, "A token or key file has the wrong mode, owner or content."
)
EXPIRED = Rule("token-expired", Severity.ERROR, "The token has expired, or is not valid yet.")
WRONG_KEY = Rule("token-wrong-key", Severity.ERROR, "The token was signed with a key that the pool lacks.")
WRONG_DOMAIN = Rule("token-wrong-domain", Severity.ERROR, "The token was issued for another trust domain.")
LACKS_RIGHT = Rule(
    "token-lacks-right", Severity.ERROR, "The token is accepted, but may not do what is needed."
)
EXPIRING = Rule("token-expiring", Severity.WARNING, "The token expires within a week.")
REFUSED = Rule("collector-refuses", Severity.ERROR, "The collector refuses this host, and not over a token.")

_NEW_TOKEN = "Get a new one from the manager: `roost token`, or condor_token_create."
_WARN_S = 7 * 86_400


@dataclass(frozen=True, slots=True)
class TokenFile:
    """One IDTOKEN on disk, and what it claims."""

    file: str
    fault: str = ""
    """Why HTCondor will not read it."""
    identity: str = ""
    issuer: str = ""
    key: str = ""
    issued: float = 0
    expires: float | None = None
    rights: tuple[str, ...] = ()
    signed_by_us: bool | None = None
    """None if we do not hold a key of that name."""


@dataclass(frozen=True, slots=True)
class Wallet:
    """The tokens that one host could authenticate with."""

    directory: str
    tokens: tuple[TokenFile, ...]
    trust_domain: str
    """What this host's configuration says, for when the collector cannot be asked."""
    required: bool
    """Whether a token is the only way in that this host has."""


def read_tokens(directory: Path, keys: Mapping[str, Path]) -> tuple[TokenFile, ...]:
    try:
        paths = sorted(
            path for path in directory.iterdir() if not path.name.startswith(".") and path.is_file()
        )
    except FileNotFoundError:
        return ()
    except OSError as error:
        return (TokenFile(str(directory), f"cannot be opened: {error.strerror}"),)
    return tuple(token for path in paths[:100] for token in _tokens_in(path, keys))


def insecure(path: Path) -> str:
    """Why HTCondor refuses to read a secret from this file, if it does."""
    status = path.stat()
    if status.st_uid != os.geteuid():
        return f"belongs to user id {status.st_uid}, and HTCondor reads only its own"
    if status.st_mode & 0o077:
        return (
            f"has mode {stat.S_IMODE(status.st_mode):04o}, and HTCondor ignores a secret that others can read"
        )
    return "" if status.st_mode & stat.S_IRUSR else "may not be read, even by its owner"


def _tokens_in(path: Path, keys: Mapping[str, Path]) -> Iterator[TokenFile]:
    if fault := insecure(path):
        yield TokenFile(str(path), fault)
        return
    with path.open(errors="replace") as file:
        lines = [line.strip() for line in file.read(2**16).splitlines() if line.strip()[:1] not in ("", "#")]
    for line in lines or [""]:
        try:
            claims = jwt.decode(line, options={"verify_signature": False})
            key = str(jwt.get_unverified_header(line).get("kid", "POOL"))
            yield TokenFile(
                str(path),
                identity=str(claims.get("sub", "")),
                issuer=str(claims.get("iss", "")),
                key=key,
                issued=float(claims.get("iat", 0)),
                expires=float(claims["exp"]) if "exp" in claims else None,
                rights=tuple(scope.rpartition("/")[2] for scope in str(claims.get("scope", "")).split()),
                signed_by_us=_verifies(line, key, keys),
            )
        except (jwt.InvalidTokenError, TypeError, ValueError):
            yield TokenFile(
                str(path), "does not hold a token, which is one line of three parts joined by dots"
            )


def _verifies(token: str, key: str, keys: Mapping[str, Path]) -> bool | None:
    with contextlib.suppress(KeyError, OSError):
        try:
            jwt.PyJWS().decode(token, signing_secret(keys[key].read_bytes(), key), ["HS256"])
        except jwt.InvalidTokenError:
            return False
        return True
    return None


def judge(wallet: Wallet, knock: Knock | None, now: float) -> list[Finding]:
    """With no collector to ask, the files alone must tell."""
    if knock is None or knock.unreachable:
        return _unusable(wallet, None, now)
    if knock.allowed:
        return list(_expiring(wallet.tokens, knock, now))
    if knock.identity:
        return [_lacks_right(wallet.tokens, knock)]
    if knock.no_handshake:
        message = f"Something listens at {knock.address}, but no session began: {knock.no_handshake}"
        fix = "Check that it is the collector, and that both sides' SEC_ settings have a method in common."
        return _unusable(wallet, None, now) or [REFUSED(message, fix)]
    if not knock.takes_tokens and any(not token.fault for token in wallet.tokens):
        message = f"The collector at {knock.address} takes none of this host's ways of proving who it is."
        return [REFUSED(message, "Add IDTOKENS to SEC_DEFAULT_AUTHENTICATION_METHODS, here and there.")]
    return _unusable(wallet, knock, now)


def _unusable(wallet: Wallet, knock: Knock | None, now: float) -> list[Finding]:
    if not wallet.tokens and (knock or wallet.required):
        return [
            MISSING(f"There is no token in {wallet.directory}.", f"{_NEW_TOKEN} Save it there, mode 0600.")
        ]
    faults = [_fault(token, wallet, knock, now) for token in wallet.tokens]
    # HTCondor passes over tokens for other pools, so those matter only if there is no other.
    relevant = [fault for fault in faults if not fault or fault.id != WRONG_DOMAIN.id] or faults
    return [fault for fault in relevant if fault] if knock or all(relevant) else []


def _fault(token: TokenFile, wallet: Wallet, knock: Knock | None, now: float) -> Finding | None:
    domain = (knock and knock.trust_domain) or wallet.trust_domain
    if token.fault:
        fix = _NEW_TOKEN if "hold a token" in token.fault else "Run `chown $(id -un)` and `chmod 0600` on it."
        return UNREADABLE(f"The token file {token.fault}.", fix, file=token.file)
    if domain and token.issuer != domain:
        message = f"The token is from trust domain {token.issuer}, and the pool's is {domain}."
        return WRONG_DOMAIN(message, f"{_NEW_TOKEN} Or mend TRUST_DOMAIN there.", file=token.file)
    if token.expires is not None and token.expires < now:
        message = f"The token expired {format_span(timedelta(seconds=now - token.expires))} ago."
        return EXPIRED(message, _NEW_TOKEN, file=token.file)
    if token.issued > now + CLOCK_TOLERANCE_S:
        return EXPIRED(
            "The token was issued in this host's future.", "Set the clocks right.", file=token.file
        )
    if knock and token.signed_by_us and token.key in knock.keys:
        message = "The collector refuses the token, though it is sound and signed with this host's key."
        return REFUSED(message, "It may have been revoked; the manager's CollectorLog says.", file=token.file)
    if knock or token.signed_by_us is False:
        message = f"The token was signed with another key than the pool's ({token.key})."
        revoked = ("Unless it was revoked: the collector refuses both alike.",) * (token.signed_by_us is None)
        return WRONG_KEY(message, _NEW_TOKEN, file=token.file, evidence=revoked)
    return None


def _lacks_right(tokens: Sequence[TokenFile], knock: Knock) -> Finding:
    token = next((token for token in tokens if token.identity == knock.identity), None)
    if token and token.rights and knock.right not in token.rights:
        message = f"The token is limited to {', '.join(token.rights)}, and this host needs {knock.right}."
        return LACKS_RIGHT(message, f"{_NEW_TOKEN} It needs `-authz {knock.right}`.", file=token.file)
    message = f"The collector knows this host as {knock.identity}, who lacks the right {knock.right}."
    fix = f"Add {knock.identity} to ALLOW_{knock.right} on the manager, or use another token."
    return LACKS_RIGHT(message, fix, file=token.file if token else None)


def _expiring(tokens: Iterable[TokenFile], knock: Knock, now: float) -> Iterator[Finding]:
    ends = {token.expires or float("inf"): token for token in tokens if token.issuer == knock.trust_domain}
    if ends and now < max(ends) < now + _WARN_S:
        message = f"The token expires in {format_span(timedelta(seconds=max(ends) - now))}."
        yield EXPIRING(message, _NEW_TOKEN, file=ends[max(ends)].file)
