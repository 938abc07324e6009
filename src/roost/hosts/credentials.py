"""The tokens that hosts hold: issuing them, knowing which are out, and revoking them."""

import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import jwt
from pydantic import BaseModel, Field

from roost.errors import RoostError, UsageError
from roost.poolfile import Pool
from roost.render.knob import Knob
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.render.settings import Wiring
from roost.state import StateDir
from roost.state.keyring import KEY_NAME, Keyring
from roost.state.record import StateRecord
from roost.state.tokens import Issuer

SHORT_ID = 8
RENEWED_AFTER = timedelta(days=180)


class Issued(BaseModel):
    """What is noted of one worker token: never the token itself."""

    id: str = Field(pattern=r"^[\w-]+$")
    group: str
    issued_for: Literal["join", "up"]
    issued: datetime
    expires: datetime | None = None
    revoked: bool = False
    host: str | None = None
    """The one host that it was made for. Such a token is not stored, but signed again from this entry."""
    rendered: bool = False
    """Whether `roost render` handed it to another tool, and so to machines that roost does not know."""
    key: str = KEY_NAME
    """The name of the key that signed it."""

    def has_expired(self, keyring: Keyring) -> bool:
        """By its date, or with its key."""
        return self.key not in keyring.accepted or bool(self.expires and self.expires < datetime.now(UTC))

    def is_due_for_renewal(self, keyring: Keyring) -> bool:
        return self.key != keyring.signing or datetime.now(UTC) - self.issued > RENEWED_AFTER


class Register(StateRecord):
    """Every worker token that has left this machine; never the tokens themselves."""

    tokens: list[Issued] = Field(default_factory=list)

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "tokens.json"

    @property
    def revoked(self) -> frozenset[str]:
        return frozenset(token.id for token in self.tokens if token.revoked)

    def to_refuse(self, keyring: Keyring) -> frozenset[str]:
        """Those of a retired key need no mention, so the managers' list does not grow for ever."""
        return frozenset(t.id for t in self.tokens if t.revoked and t.key in keyring.accepted)

    def of_hosts(self) -> dict[tuple[str, str], Issued]:
        """The newest token of each host that is not revoked, by group and host."""
        ordered = sorted(self.tokens, key=lambda token: token.issued)
        return {(token.group, token.host): token for token in ordered if token.host and not token.revoked}

    def find(self, prefix: str) -> Issued:
        prefix = prefix.strip().lower()
        found = [token for token in self.tokens if len(prefix) >= SHORT_ID and token.id.startswith(prefix)]
        if len(found) != 1:
            raise UsageError(
                f"no one token has the id {prefix[:40]!r}", "See the ids with `roost token --list`."
            )
        return found[0]


def revocation(ids: Collection[str]) -> Iterator[Knob]:
    if ids:
        expression = f'stringListMember(jti ?: "", "{",".join(sorted(ids))}")'
        yield Knob("SEC_TOKEN_REVOCATION_EXPR", expression, "Tokens that `roost token --revoke` withdrew.")


def revoke(state: StateDir, *token_ids: str) -> None:
    with state.lock("tokens"):
        record = Register.read(state)
        for token_id in token_ids:
            record.find(token_id).revoked = True
        record.write(state)


def merge(state: StateDir, entries: Iterable[Issued]) -> None:
    """Add to the register. What was revoked stays revoked."""
    with state.lock("tokens"):
        record = Register.read(state)
        known = {token.id: token for token in record.tokens}
        for entry in entries:
            kept = known.setdefault(entry.id, entry)
            kept.revoked |= entry.revoked
            kept.rendered |= entry.rendered
        record.tokens = list(known.values())
        record.write(state)


def for_host(group: str, host: str, key: str) -> Issued:
    now = datetime.now(UTC).replace(microsecond=0)
    return Issued(id=secrets.token_hex(16), group=group, issued_for="up", issued=now, host=host, key=key)


def host_token(issuer: Issuer, entry: Issued) -> str:
    identity = worker_identity(entry.group, issuer.domain)
    return issuer.issue(identity, WORKER_RIGHTS, token_id=entry.id, at=entry.issued.timestamp())


def join_token(issuer: Issuer, group: str, wiring: Wiring, lifetime: timedelta) -> tuple[str, Issued]:
    """It also says which pool it is for and where that is, since the joining host has no state directory."""
    claims = _claims(issuer.issue(worker_identity(group, issuer.domain), WORKER_RIGHTS, lifetime))
    claims |= {"roost_pool": wiring.pool_id, "roost_collectors": ",".join(wiring.collectors)}
    token = issuer.sign(claims)
    return token, register(issuer.state, token, group, "join")


def id_of(token: str) -> str:
    return str(_claims(token)["jti"])


def read_join_token(text: str, pool: Pool, group: str) -> tuple[str, Wiring]:
    """Only a manager can check the signature; this catches the mistakes that HTCondor would not explain."""
    token = "".join(text.split())
    advice = f"Get one with `roost token {group} --format token`."
    try:
        claims = _claims(token)
        wiring = Wiring(claims["roost_pool"], tuple(claims["roost_collectors"].split(",")))
        issuer, subject, expires = claims["iss"], claims["sub"], datetime.fromtimestamp(claims["exp"], UTC)
    except (jwt.InvalidTokenError, KeyError, ValueError, TypeError, AttributeError, OverflowError):
        raise RoostError("that is not a join token", advice) from None
    if not all(re.fullmatch(r"[a-z0-9.:-]+", str(word)) for word in (wiring.pool_id, *wiring.collectors)):
        raise RoostError("that is not a join token", advice)
    if issuer != pool.domain:
        raise RoostError(f"the token is for the pool of {issuer}, not of {pool.domain}", advice)
    if subject != worker_identity(group, pool.domain):
        raise RoostError(f"the token is for the group {subject.partition('@')[0]}, not {group}", advice)
    if expires < datetime.now(UTC):
        raise RoostError(f"the token expired on {expires:%Y-%m-%d at %H:%M} UTC", advice)
    return token, wiring


def _claims(token: str) -> dict[str, Any]:
    return jwt.decode(token, options={"verify_signature": False})


def register(
    state: StateDir, token: str, group: str, issued_for: Literal["join", "up"], *, rendered: bool = False
) -> Issued:
    claims = _claims(token)
    entry = Issued(
        id=claims["jti"],
        group=group,
        issued_for=issued_for,
        issued=datetime.now(UTC).replace(microsecond=0),
        expires=claims.get("exp"),
        rendered=rendered,
        key=jwt.get_unverified_header(token).get("kid", KEY_NAME),
    )
    merge(state, [entry])
    return entry
