"""The revocation lists (CRLs) in a directory of authorities, as the gateway's daemons would read them."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from cryptography import x509


def revoked_on(chain: Sequence[x509.Certificate], directory: Path) -> datetime | None:
    """When a certificate of the chain was revoked, if one was."""
    for crl in _lists(directory):
        for certificate in (each for each in chain if each.issuer == crl.issuer):
            if (entry := crl.get_revoked_certificate_by_serial_number(certificate.serial_number)) is not None:
                return entry.revocation_date_utc
    return None


def missing(directory: Path) -> dict[str, str]:
    """The authorities that have no readable list, each with the file where one is looked for."""
    covered, found = {crl.issuer for crl in _lists(directory)}, {}
    for path in sorted(directory.glob("*.[0-9]")):
        with contextlib.suppress(OSError, ValueError):
            subject = x509.load_pem_x509_certificate(path.read_bytes()).subject
            if subject not in covered and not _publishes_none(path):
                found[subject.rfc4514_string()] = str(path.with_suffix(".r0").resolve())
    return found


def _lists(directory: Path) -> Iterator[x509.CertificateRevocationList]:
    for path in directory.glob("*.r[0-9]"):
        with contextlib.suppress(OSError, ValueError):
            yield x509.load_pem_x509_crl(path.read_bytes())


def _publishes_none(authority: Path) -> bool:
    """As the IGTF says of some that issue only short-lived certificates."""
    about = authority.resolve().with_suffix(".info")
    return about.exists() and b"crl_url" not in about.read_bytes()
