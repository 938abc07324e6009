"""The pool's signing key, and the IDTOKENS made from it.

Tokens are signed here and not by `condor_token_create`, so that an admin's machine needs no HTCondor.
"""

import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from roost.errors import StateUnavailable
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.state.directory import StateDir, write_file
from roost.state.keyring import KEY_NAME, Keyring, new_key, scramble

__all__ = ["KEY_NAME", "WORKER_LIFETIME", "Issuer", "signing_secret"]

WORKER_LIFETIME = timedelta(days=90)
_KEY_MADE = "key-made"
# The rest are for state directories from before there was that mark.
_SIGNS_OF_A_KEY = (_KEY_MADE, "tokens.json", "secrets/daemon.token", "secrets/admin", "secrets/controller")


def signing_secret(key_file: bytes, key_name: str = KEY_NAME) -> bytes:
    """The HMAC secret that HTCondor derives from the content of a key file."""
    password = scramble(key_file)
    if key_name == KEY_NAME:
        password = password.partition(b"\0")[0] * 2
    return HKDF(SHA256(), 32, salt=b"htcondor", info=b"master jwt").derive(password)


def _is_key(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@dataclass(frozen=True)
class Issuer:
    """Signs IDTOKENS with the pool's key."""

    state: StateDir
    domain: str

    @property
    def key_file(self) -> Path:
        return self.state.secrets / KEY_NAME

    @property
    def has_key(self) -> bool:
        return _is_key(self.key_file) or Keyring.path(self.state).exists()

    @property
    def keyring(self) -> Keyring:
        """Read afresh at each use, so that a running controller follows a rotation."""
        if (stored := Keyring.read(self.state)).keys:
            return stored
        try:
            key = self.key_file.read_bytes()
        except OSError as error:
            problem = f"cannot read the pool's signing key {self.key_file}: {error.strerror}"
            raise StateUnavailable(problem, "Run `roost up`, as the user who made the pool.") from None
        if not key:
            raise StateUnavailable(f"the pool's signing key {self.key_file} is empty", "Run `roost up`.")
        return Keyring(keys={KEY_NAME: key.hex()})

    @property
    def key_is_lost(self) -> bool:
        return not self.has_key and any((self.state.root / sign).exists() for sign in _SIGNS_OF_A_KEY)

    def local_copy(self) -> Path | None:
        """The key as a manager or submit node on this machine holds it."""
        return next(filter(_is_key, sorted(self.state.nodes.glob(f"*/keys/{KEY_NAME}"))), None)

    def create_key(self) -> None:
        """Make the pool's first key. Never a second, which would lock out every node and user."""
        with self.state.lock("create"):
            if not self.has_key:
                if self.key_is_lost or self.local_copy():
                    raise self.lost_key()
                write_file(self.key_file, new_key())
            write_file(self.state.root / _KEY_MADE, "")

    def adopt(self, keyring: Keyring) -> None:
        """Keys that were made elsewhere."""
        if keyring.step:
            keyring.write(self.state)
        else:
            write_file(self.key_file, keyring.files()[KEY_NAME])

    def lost_key(self, detail: str = "") -> StateUnavailable:
        return StateUnavailable(
            f"the pool's signing key {self.key_file} is lost{detail}",
            f"Copy it from a backup, or from /etc/condor/passwords.d/{KEY_NAME} on a manager. If no copy "
            "is left, make a new one, after which every node and user needs a new token: "
            f"(umask 077; mkdir -p {shlex.quote(str(self.state.secrets))}; "
            f"openssl rand -hex 32 > {shlex.quote(str(self.key_file))})",
        )

    def issue(
        self,
        identity: str,
        rights: Sequence[str] = (),
        lifetime: timedelta | None = None,
        *,
        token_id: str | None = None,
        at: float | None = None,
    ) -> str:
        """A token for `user@domain`. With no `rights`, it has all that the identity is allowed.

        The same `token_id` and time give the same token again.
        """
        now = int(time.time() if at is None else at)
        claims: dict[str, str | int] = {
            "iss": self.domain,
            "sub": identity,
            # HTCondor refuses a token from its future, and clocks differ.
            "iat": now - 300,
            "jti": token_id or secrets.token_hex(16),
        }
        if rights:
            claims["scope"] = " ".join(f"condor:/{right}" for right in rights)
        if lifetime is not None:
            claims["exp"] = now + int(lifetime.total_seconds())
        return self.sign(claims)

    def sign(self, claims: dict[str, Any]) -> str:
        name, secret = self._signing()
        return jwt.encode(claims, secret, "HS256", headers={"kid": name})

    def verify(self, token: str, identity: str) -> dict[str, Any]:
        """The claims. Raises `jwt.InvalidTokenError` unless the key that signs now has signed it."""
        return jwt.decode(token, self._signing()[1], ["HS256"], issuer=self.domain, subject=identity)

    def keep(
        self, path: Path, identity: str, rights: Sequence[str] = (), lifetime: timedelta | None = None
    ) -> str:
        """The token in `path`, replaced first if it is missing, wrong, or a third through its life."""
        try:
            token = path.read_text().strip()
            claims = self.verify(token, identity)
            if lifetime is None or claims.get("exp", 0) - time.time() > lifetime.total_seconds() * 2 / 3:
                return token
        except (FileNotFoundError, UnicodeDecodeError, jwt.InvalidTokenError):
            pass
        token = self.issue(identity, rights, lifetime)
        write_file(path, token + "\n")
        return token

    def worker_token(self, group: str) -> str:
        """The group's current advertise-only token. It changes every 30 days and lasts for 90."""
        # A pool that is not ours has a key that we lack, and its admin supplies the token.
        if (given := self.state.secrets / "given-worker.token").is_symlink():
            try:
                lines = [line.strip() for line in given.read_text("utf-8-sig", "replace").splitlines()]
            except OSError as error:
                problem = f"htcondor.worker_token_file: cannot read {given.readlink()}: {error.strerror}"
                raise StateUnavailable(problem, "Put it back, or name another and run `roost up`.") from None
            return "\n".join(line for line in lines if line and not line.startswith("#"))
        path = self.state.secrets / f"worker-{group}.token"
        return self.keep(path, worker_identity(group, self.domain), WORKER_RIGHTS, WORKER_LIFETIME)

    def _signing(self) -> tuple[str, bytes]:
        ring = self.keyring
        return ring.signing, signing_secret(ring.files()[ring.signing], ring.signing)
