"""Decides which requests may see the page: by their Host header, and by the viewer's secret."""

import hmac
import re
from dataclasses import dataclass
from pathlib import Path

from roost.errors import PoolFileError
from roost.poolfile.web import ListenAddress, Web, is_loopback

_TOKEN = re.compile(r"[!-~]{16,1024}")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+?)\.?)(?::[0-9]{1,5})?")


def read_token(file: Path) -> str:
    fix = f"Make one with: (umask 077; openssl rand -hex 24 > {file.name})"
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            token = opened.read(4096).strip()
    except OSError as error:
        raise PoolFileError(f"web.token_file: cannot read {file}: {error.strerror}", fix) from None
    if not _TOKEN.fullmatch(token):
        raise PoolFileError(f"web.token_file: {file} must hold one word of 16 to 1,024 ASCII characters", fix)
    return token


@dataclass(frozen=True)
class Access:
    """The rules of `[web]`, for one listening address."""

    web: Web
    endpoint: ListenAddress

    def admits_host(self, header: str) -> bool:
        """Any site can point its own name at 127.0.0.1, and so have a visitor's browser read this page.

        The port is not compared: an ssh tunnel changes it.
        """
        if not self.endpoint.loopback:
            return True
        match = _HOST_HEADER.fullmatch(header.lower())
        host = (match[1] or match[2]) if match else ""
        return is_loopback(host) or host in self.web.proxy_hosts

    def admits_secret(self, given: str) -> bool:
        """The file is read each time, so a new token counts at once. Raises `PoolFileError` if it is lost."""
        if self.web.token_file is None:
            return True
        return hmac.compare_digest(given.encode(errors="replace"), read_token(self.web.token_file).encode())
