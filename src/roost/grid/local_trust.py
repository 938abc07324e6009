"""A local pool's own certificate authority and token issuer, so that its gateway needs no network."""

import json
import sqlite3
import time
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from roost.state import StateDir, write_file

ISSUER = "https://issuer.roost.invalid"
"""No such host can exist. The gateway is given this issuer's key, and never asks for it."""
SCOPE = "compute.read compute.create compute.modify compute.cancel"
_KEY_ID = "roost"
_LIFETIME = timedelta(days=3650)


def subject(vo: str) -> str:
    return f"test-{vo}"


@dataclass(frozen=True)
class LocalTrust:
    """The keys of a local pool's test certificate authority and test token issuer."""

    state: StateDir

    @property
    def authority(self) -> Path:
        return self.state.secrets / "gateway-authority.pem"

    @property
    def _key_file(self) -> Path:
        return self.state.secrets / "gateway-authority.key"

    def create(self) -> None:
        """Make the authority, unless there is one."""
        if not self.authority.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            write_file(self._key_file, _pem(key))
            write_file(self.authority, self._sign(key, self._name, x509.BasicConstraints(True, 0)))

    def certify(self, names: Sequence[str], certificate: Path, key_file: Path) -> bool:
        """Write a host certificate, unless the one that is there has these names. True if it is new."""
        wanted = x509.SubjectAlternativeName([x509.DNSName(name) for name in names])
        if certificate.exists():
            extensions = x509.load_pem_x509_certificate(certificate.read_bytes()).extensions
            if any(extension.value == wanted for extension in extensions):
                return False
        key = ec.generate_private_key(ec.SECP256R1())
        write_file(key_file, _pem(key))
        return write_file(
            certificate, self._sign(key, x509.Name.from_rfc4514_string(f"CN={names[0]}"), wanted)
        )

    def introduce_issuer(self, cache: Path) -> None:
        """Put the issuer's public key where the SciTokens library keeps those that it has fetched."""
        public = {
            **ECAlgorithm.to_jwk(self._key().public_key(), as_dict=True),
            "kid": _KEY_ID,
            "alg": "ES256",
        }
        until = int(time.time() + _LIFETIME.total_seconds())
        keys = json.dumps({"jwks": {"keys": [public]}, "expires": until, "next_update": until})
        (cache / "scitokens").mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(cache / "scitokens/scitokens_cpp.sqllite")) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS keycache (issuer TEXT PRIMARY KEY, keys TEXT NOT NULL)"
            )
            database.execute("REPLACE INTO keycache VALUES (?, ?)", (ISSUER, keys))

    def token(self, **claims: Any) -> str:
        """A WLCG token (with `ver`, a SciToken) for a day. `claims` must give `sub` and `aud`."""
        now = int(time.time())
        usual = {
            "iss": ISSUER,
            "iat": now - 60,
            "nbf": now - 60,
            "exp": now + 86_400,
            "jti": str(uuid.uuid4()),
        }
        payload = {**usual, "scope": SCOPE, **({} if "ver" in claims else {"wlcg.ver": "1.0"}), **claims}
        return jwt.encode(payload, self._key(), "ES256", headers={"kid": _KEY_ID})

    @property
    def _name(self) -> x509.Name:
        return x509.Name.from_rfc4514_string(f"CN=roost pool {self.state.pool_id}")

    def _key(self) -> ec.EllipticCurvePrivateKey:
        key = serialization.load_pem_private_key(self._key_file.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return key

    def _sign(self, key: ec.EllipticCurvePrivateKey, name: x509.Name, extension: x509.ExtensionType) -> bytes:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder(self._name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + _LIFETIME)
            .add_extension(extension, critical=name == self._name)
            .sign(self._key(), hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
