"""A certificate authority, its users and hosts, and a VOMS server, all made on the spot."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.programs import need

VOMS = """
[[grid.voms]]
vo = "biology"
host = "voms.example.org"
dn = "/DC=test/CN=voms.example.org"
ca_dn = "/DC=test/CN=Test CA"
"""


class Authority:
    def __init__(self, directory: Path, name="Test CA"):
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self._name = _name(name)
        self._key, self._their_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
        self._revoked = []
        self.file = directory / "ca.pem"
        self.file.write_bytes(self._sign(self._key, self._name, [x509.BasicConstraints(True, None)], 365))

    def issue(self, file_name, common_name, hosts=(), days=90):
        """The certificate's file and the key's. With negative `days` it has expired."""
        extensions = [x509.BasicConstraints(False, None)]
        extensions += [x509.SubjectAlternativeName(map(x509.DNSName, hosts))] if hosts else []
        certificate, key = self.directory / f"{file_name}.pem", self.directory / f"{file_name}.key"
        certificate.write_bytes(self._sign(self._their_key, _name(common_name), extensions, days))
        key.write_bytes(
            self._their_key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        key.chmod(0o600)
        certificate.chmod(0o644)
        return certificate, key

    def proxy(self, file_name, common_name, *fqans, server="voms.example.org", options=()):
        certificate, key = self.issue(file_name, common_name)
        proxy = self.directory / f"{file_name}.proxy"
        command = [need("voms-proxy-fake", "voms-clients"), "-q", "-rfc", "-out", proxy, *options]
        command += ["-cert", certificate, "-key", key, "-certdir", self._trusted()]
        if fqans:
            server_certificate, server_key = self.issue(server, server)
            command += ["-newformat", "-voms", fqans[0].split("/")[1], "-uri", "voms.example.org:15000"]
            command += ["-hostcert", server_certificate, "-hostkey", server_key]
            command += [word for fqan in fqans for word in ("-fqan", fqan)]
        done = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})
        assert proxy.exists(), done.stdout + done.stderr
        return proxy

    def revoke(self, *file_names, days=7):
        """Add the certificates issued under these names to the CRL, and give its file, HASH.r0.

        With negative `days` the CRL is stale.
        """
        now = datetime.now(UTC)
        for name in file_names:
            serial = x509.load_pem_x509_certificate(
                (self.directory / f"{name}.pem").read_bytes()
            ).serial_number
            self._revoked.append(x509.RevokedCertificateBuilder(serial, now - timedelta(hours=1)).build())
        crl = x509.CertificateRevocationListBuilder(
            self._name, now - timedelta(days=30), now + timedelta(days=days), [], self._revoked
        ).sign(self._key, hashes.SHA256())
        [hashed] = self._trusted().glob("*.0")
        file = self.directory / f"{hashed.stem}.r0"
        file.write_bytes(crl.public_bytes(serialization.Encoding.PEM))
        return file

    def _trusted(self):
        trusted = self.directory / "trusted"
        if not trusted.exists():
            trusted.mkdir()
            shutil.copy(self.file, trusted)
            subprocess.run([need("openssl"), "rehash", trusted], check=True)
        return trusted

    def _sign(self, key, name, extensions, days):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(self._name, name, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - timedelta(days=30)).not_valid_after(
            now + timedelta(days=days)
        )
        for extension in (*extensions, x509.SubjectKeyIdentifier.from_public_key(key.public_key())):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _name(common_name):
    parts = ((x509.NameOID.DOMAIN_COMPONENT, "test"), (x509.NameOID.COMMON_NAME, common_name))
    return x509.Name([x509.NameAttribute(*part) for part in parts])
