"""Keeps the page served where the pool file says, and notes that address for `roost status`."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from roost.errors import RoostError, StateUnavailable
from roost.monitor.recorder import Published
from roost.poolfile import Pool
from roost.poolfile.web import ListenAddress
from roost.state import StateDir, write_file
from roost.web.access import read_token
from roost.web.server import Server

log = logging.getLogger(__name__)


def _url_file(state: StateDir) -> Path:
    return state.root / "page.url"


def noted_url(state: StateDir) -> str | None:
    """It outlives a controller that was killed."""
    return _read(_url_file(state))


def _read(file: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        url = file.read_text().strip()
        return url if urlsplit(url).port else None
    return None


def _check_token(pool: Pool) -> None:
    if pool.web.token_file:
        read_token(pool.web.token_file)


class PageHost:
    """Starts and moves the page's server as the pool file changes.

    `listen` outranks the pool file's.
    """

    def __init__(
        self,
        pool: Pool,
        state: StateDir,
        latest: Callable[[float], Published | None],
        listen: ListenAddress | None = None,
    ) -> None:
        self._state = state
        self._latest = latest
        self._listen = listen
        self._server: Server | None = None
        self._trouble: str | None = None
        # The same port again, so that a page left open finds the next controller.
        earlier = noted_url(state) or _read(_url_file(state).with_suffix(".last"))
        self._port = urlsplit(earlier).port if earlier else None
        if _url_file(state).exists() and not listen:
            # After a crash, the machines need a controller more than anyone needs the page.
            self.follow(pool)
        else:
            _check_token(pool)
            self._serve(pool)

    @property
    def url(self) -> str | None:
        return self._server.url if self._server else None

    def follow(self, pool: Pool) -> None:
        """Call it on each tick. It raises nothing, and tries again after a failure."""
        try:
            self._serve(pool)
            _check_token(pool)
            self._trouble = None
        except RoostError as error:
            if self._trouble != str(error):
                log.warning("going on without the page: %s", error)
            self._trouble = str(error)
            self._note(self.url or "none")

    def close(self) -> None:
        if self._server:
            self._server.close()
        with contextlib.suppress(OSError):
            _url_file(self._state).replace(_url_file(self._state).with_suffix(".last"))

    def _serve(self, pool: Pool) -> None:
        web = pool.web.model_copy(update={"listen": self._listen}) if self._listen else pool.web
        if self._server and self._server.web != web:
            self._server.close()
            self._server = None
        if self._server is None:
            self._server = Server(pool.name, web, self._latest, self._port)
            self._port = self._port if web.listen else self._server.endpoint.port
            log.info("the page is at %s", self._server.url)
        self._note(self._server.url)

    def _note(self, url: str) -> None:
        with contextlib.suppress(StateUnavailable):
            write_file(_url_file(self._state), url + "\n")
