"""The listening socket, and the thread that serves it."""

import contextlib
import logging
import os
import select
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

from roost.errors import RoostError, UsageError
from roost.monitor.recorder import Published
from roost.poolfile.web import ListenAddress, Web
from roost.web.access import Access

USUAL = ListenAddress("127.0.0.1", 8618)
_LOAD_AFTER_S = 10
_MOST_CONNECTIONS = 500
_CLOSE_WITHIN_S = 2


class Server:
    """The page's HTTP server.

    It listens from the moment that it is made.

    Flask is loaded for the first viewer, or after a while: a pool that has just come up has better uses
    for the processors.
    """

    def __init__(
        self,
        name: str,
        web: Web,
        latest: Callable[[float], Published | None],
        earlier_port: int | None = None,
    ) -> None:
        if web.listen and not web.allows(web.listen):
            fix = "Under [web] in the pool file, set token_file, or public = true to let anyone look."
            raise UsageError(f"{web.listen} is not a loopback address, so others could read the page", fix)
        ports = (earlier_port or USUAL.port, 0)
        choices = [web.listen] if web.listen else [USUAL._replace(port=port) for port in ports]
        self._socket = _listen(choices)
        self.web = web
        self.endpoint = ListenAddress(choices[0].host, self._socket.getsockname()[1])
        self._name = name
        self._latest = latest
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="web", daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        everywhere = self.endpoint.host in ("0.0.0.0", "::")
        return f"http://{self.endpoint._replace(host=socket.gethostname()) if everywhere else self.endpoint}/"

    def close(self) -> None:
        self._closing.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Wakes the thread.
        self._thread.join(_CLOSE_WITHIN_S)
        self._socket.close()

    def _run(self) -> None:
        select.select([self._socket], [], [], _LOAD_AFTER_S)
        if self._closing.is_set():
            return
        from waitress import wasyncore
        from waitress.server import create_server

        from roost.web import app

        logging.getLogger("waitress").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            app.create(self._name, self._latest, Access(self.web, self.endpoint)),
            map=channels,
            sockets=[self._socket],
            ident="roost",
            connection_limit=_MOST_CONNECTIONS,
            channel_timeout=30,
            max_request_header_size=16_384,
            max_request_body_size=1024,
            # Above this, waitress would put a reply on a disk that may be full.
            outbuf_overflow=2**26,
            log_socket_errors=False,
        )
        while not self._closing.is_set():
            wasyncore.loop(timeout=1, use_poll=True, map=channels, count=1)
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(channels, ignore_all=True)


def _listen(choices: Sequence[ListenAddress]) -> socket.socket:
    host, port = choices[0]
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_MOST_CONNECTIONS)
    except OSError as error:
        if choices[1:]:
            return _listen(choices[1:])
        reason = os.strerror(code) if (code := error.errno or 0) > 0 else "no such host"
        fix = "Choose another address with `listen` under [web], or with --listen; port 0 takes a free one."
        raise RoostError(f"cannot serve the page on {choices[0]}: {reason}", fix) from None
