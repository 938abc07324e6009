"""The certificates and keys that the pool file names for its gateways, read and checked."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from roost.errors import PoolFileError
from roost.poolfile import Pool
from roost.render.grid import gateway_host


def secrets(pool: Pool, group_name: str, host: str) -> dict[str, bytes]:
    """What the bundle's `Secret`s hold on one host."""
    if pool.grid is None or "gateway" not in pool.groups[group_name].roles:
        return {}
    table = pool.grid.gateway
    found = {
        gateway_host.authority(n).name: read_certificate(path, "authorities")
        for n, path in enumerate(table.authorities)
    }
    if table.certificate and table.key:
        certificate, key = (
            Path(str(path).replace("{host}", host)) for path in (table.certificate, table.key)
        )
        found[gateway_host.CERTIFICATE.name] = read_certificate(certificate, "certificate")
        found[gateway_host.KEY.name] = _key(key, found[gateway_host.CERTIFICATE.name])
    return found


def read_certificate(path: Path, key: str) -> bytes:
    try:
        x509.load_pem_x509_certificate(content := path.read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a certificate in PEM form"
        raise PoolFileError(f"grid.gateway.{key}: {path}: {cause}") from None
    return content


def _key(path: Path, certificate: bytes) -> bytes:
    try:
        key = serialization.load_pem_private_key(content := path.read_bytes(), None)
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a PEM key with no pass phrase"
        raise PoolFileError(f"grid.gateway.key: {path}: {cause}") from None
    if key.public_key() != x509.load_pem_x509_certificate(certificate).public_key():
        raise PoolFileError(f"grid.gateway.key: {path}: belongs to another certificate")
    return content
