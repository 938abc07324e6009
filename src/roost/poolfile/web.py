"""The table that describes the web page."""

import ipaddress
import re
from typing import Annotated, NamedTuple, Self

from pydantic import PlainValidator, WithJsonSchema, model_validator

from roost.poolfile.fields import DNS_NAME, FilePath, Flag, HostName, Invalid, Table


class ListenAddress(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, given: object) -> Self:
        text = str(given).strip().lower()
        host, _, port = text.rpartition(":")
        if not (
            re.fullmatch(rf"\[[0-9a-f:]{{2,39}}\]|{DNS_NAME}", host, re.ASCII)
            and re.fullmatch(r"[0-9]{1,5}", port)
            and int(port) <= 65535
        ):
            raise ValueError(f'{text[:100]!r} is not an address; write HOST:PORT, such as "127.0.0.1:8618"')
        return cls(host.strip("[]"), int(port))

    @property
    def loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to is up to whoever owns it."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Web(Table):
    """The live page and the metrics."""

    listen: (
        Annotated[ListenAddress, PlainValidator(ListenAddress.parse), WithJsonSchema({"type": "string"})]
        | None
    ) = None
    """Where the controller serves them, as `HOST:PORT`. By default `127.0.0.1:8618`, or a free port if that
    one is taken. An address that is not loopback needs `token_file` or `public`."""
    token_file: FilePath | None = None
    """A file with the secret that viewers must give, as a bearer token or as the password."""
    public: Flag = False
    """Show the page, with its user names and job commands, to anyone who can reach `listen`."""
    proxy_hosts: tuple[HostName, ...] = ()
    """Names under which a reverse proxy passes requests on to a loopback address."""

    @model_validator(mode="after")
    def _is_not_open_by_accident(self) -> Self:
        if self.public and self.token_file:
            raise Invalid(("public",), "contradicts `token_file`; keep one of the two")
        if self.listen and not self.allows(self.listen):
            problem = (
                'is not a loopback address; add token_file = "FILE", or public = true to let anyone look'
            )
            raise Invalid(("listen",), problem)
        return self

    def allows(self, endpoint: ListenAddress) -> bool:
        return endpoint.loopback or self.public or self.token_file is not None
