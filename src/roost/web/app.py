"""The routes. Each answers from the recorder's latest picture, and none asks HTCondor anything."""

import gzip
import json
import secrets
import threading
from collections.abc import Callable
from functools import cached_property

from flask import Flask, Response, abort, request

from roost.errors import PoolFileError
from roost.monitor.recorder import Published
from roost.monitor.search import PictureIndex
from roost.web import document, metrics
from roost.web.access import Access

_FIRST_TICK_S = 5
_HOW_TO_GET_IN = """\
This page needs its token. The pool's admin has it, in the file that `token_file` under [web] names.
In a browser: load the page again, and give any name, with the token as the password.
In a program: send the header `Authorization: Bearer TOKEN`."""
# Anyone may be told this, so it names no path.
_NO_TOKEN = """\
The page is closed: the file that `token_file` under [web] names cannot be read, or holds no token.
The controller's log says which. The page opens again as soon as the file is mended."""
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Body:
    def __init__(self, text: str) -> None:
        self.text = text
        self.plain = text.encode()

    @cached_property
    def packed(self) -> bytes:
        return gzip.compress(self.plain, compresslevel=3)

    def reply(self, content_type: str) -> Response:
        if not request.accept_encodings["gzip"]:
            return Response(self.plain, content_type=content_type)
        return Response(self.packed, content_type=content_type, headers={"Content-Encoding": "gzip"})


class _Edition:
    """One picture's answers. Each is made for its first viewer, and is free for the rest."""

    def __init__(self, published: Published | None) -> None:
        self.published = published
        self.tag = secrets.token_hex(8)

    @property
    def age_s(self) -> float:
        return self.published.age_s if self.published else 0.0

    @cached_property
    def data(self) -> _Body:
        return _Body(document.live_data(self.published))

    @cached_property
    def status(self) -> _Body:
        assert self.published
        return _Body(json.dumps(self.published.picture.as_json()) + "\n")

    @cached_property
    def index(self) -> PictureIndex:
        assert self.published
        return PictureIndex(self.published.picture)


class _Routes:
    def __init__(self, name: str, latest: Callable[[float], Published | None], access: Access) -> None:
        self._name = name
        self._latest = latest
        self._access = access
        self._edition = _Edition(None)
        self._lock = threading.Lock()

    def guard(self) -> Response | None:
        if not self._access.admits_host(request.environ.get("HTTP_HOST", "localhost")):
            return _text(
                "This host name is not served. For a proxy, add it to `proxy_hosts` under [web].", 403
            )
        if request.endpoint == "health":
            return None
        given = request.authorization
        secret = (given.password if given.type == "basic" else given.token) if given else None
        try:
            if self._access.admits_secret(secret or ""):
                return None
        except PoolFileError:
            return _text(_NO_TOKEN, 503)
        refusal = _text(_HOW_TO_GET_IN, 401)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="roost"'
        return refusal

    def page(self) -> Response:
        edition = self._current()
        return _Body(document.live_page(self._name, edition.data.text, edition.age_s)).reply(
            "text/html; charset=utf-8"
        )

    def data(self) -> Response:
        edition = self._current()
        known = request.if_none_match.contains_weak(edition.tag)
        reply = Response(status=304) if known else edition.data.reply("application/json")
        reply.set_etag(edition.tag, weak=True)
        return _aged(reply, edition)

    def search(self) -> Response:
        edition = self._current()
        if edition.published is None:
            return _text("starting", 503)
        return _Body(json.dumps(edition.index.find(request.args.get("for", "")))).reply("application/json")

    def status(self) -> Response:
        edition = self._current()
        if edition.published is None:
            return _text("starting", 503)
        return _aged(edition.status.reply("application/json"), edition)

    def metrics(self) -> Response:
        return Response(metrics.exposition(self._current().published), content_type=metrics.CONTENT_TYPE)

    def health(self) -> Response:
        """It needs no token, so it tells nothing about the pool's work."""
        published = self._current().published
        if published is None:
            return _text("starting", 503)
        if published.age_s > published.stale_after_s:
            return _text(f"stale: the last tick ended {published.age_s:.0f} s ago", 503)
        return _text("ok", 200) if published.picture.summary["up"] else _text("HTCondor does not answer", 503)

    def script(self, name: str) -> Response:
        if f"{name}.js" not in document.assets():
            abort(404)
        # Its address carries its version.
        kept = {"Cache-Control": "private, max-age=31536000"}
        return Response(document.assets()[f"{name}.js"], mimetype="text/javascript", headers=kept)

    def _current(self) -> _Edition:
        self._latest(_FIRST_TICK_S)
        with self._lock:
            if (published := self._latest(0)) is not self._edition.published:
                self._edition = _Edition(published)
            return self._edition


def create(name: str, latest: Callable[[float], Published | None], access: Access) -> Flask:
    """`latest` waits up to so many seconds for the first picture."""
    routes = _Routes(name, latest, access)
    app = Flask(__name__, static_folder=None)
    app.before_request(routes.guard)
    app.after_request(_finish)
    app.get("/")(routes.page)
    app.get("/page.json")(routes.data)
    app.get("/search.json")(routes.search)
    app.get("/api/status")(routes.status)
    app.get("/metrics")(routes.metrics)
    app.get("/healthz")(routes.health)
    app.get("/static/<name>.js")(routes.script)
    document.live_page(name, "", 0)  # Compiles the templates ahead of the first viewer.
    return app


def _text(line: str, status: int) -> Response:
    return Response(line + "\n", status, mimetype="text/plain")


def _aged(reply: Response, edition: _Edition) -> Response:
    reply.headers["Roost-Age"] = f"{edition.age_s:.1f}"
    return reply


def _finish(reply: Response) -> Response:
    reply.headers.update(_HEADERS)
    reply.headers.setdefault("Cache-Control", "no-store")
    return reply
