"""The server: routing, validation, faults, the call log and timed events. It knows no resource."""

import heapq
import importlib
import itertools
import json
import pkgutil
import re
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from roost.providers.gce.api import Api
from tests.standin import discovery, errors, families
from tests.standin.clock import SimulatedClock, WallClock
from tests.standin.errors import Hangup, HttpError

# POSTs that change nothing.
_READS = re.compile(
    r".*\.(listManagedInstances|wait|testIamPermissions|get(Iam|EffectiveOrg)Policy|generateAccessToken|capacityHistory)"
)


@dataclass(frozen=True)
class Call:
    method: str
    """The discovery document's id, such as `compute.regions.get`."""
    path: str
    params: dict[str, str]
    """Those of the path and those of the query."""
    body: Any
    """Parsed JSON, or the bytes of an upload."""
    headers: dict[str, str]
    """With lower-case names."""
    time: float


@dataclass(frozen=True)
class Reply:
    """A reply that is not JSON."""

    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Fault:
    pattern: str
    error: Exception
    times: float
    applied: bool


class Family:
    """A family of resources. Register routes in `__init__`; handlers run one at a time."""

    def __init__(self, cloud: "StandIn") -> None:
        self.cloud = cloud

    def leftovers(self) -> list[str]:
        """The paths of whatever clients made and have not removed."""
        return []


Handler = Callable[[Call], dict[str, Any] | Reply]
F = TypeVar("F", bound=Family)


class StandIn:
    def __init__(
        self,
        project: str = "my-project",
        clock: SimulatedClock | WallClock | None = None,
        pace: float | None = None,
        host: str = "127.0.0.1",
        check_replies: bool = True,
    ) -> None:
        """`pace` scales every delay: 1 is Google's, the default on a simulated clock; otherwise it is 0."""
        self.project = project
        self.clock = clock or WallClock()
        self.pace = float(isinstance(clock, SimulatedClock)) if pace is None else pace
        self.lock = threading.RLock()
        self.calls: list[Call] = []
        self.writes: list[Call] = []
        """Every call that asks for a change, whether or not it succeeded."""
        self.faults: list[Fault] = []
        self.guards: list[Callable[[Call], None]] = []
        """Run before each API handler; they turn a call down by raising HttpError."""
        self.violations: list[str] = []
        self._check_replies = check_replies
        self._routes: list[tuple[discovery.Method, Handler]] = []
        self._raw_routes: list[tuple[re.Pattern[str], Handler]] = []
        self._families: dict[type[Family], Family] = {}
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._event_time: float | None = None
        self._serial = itertools.count(1)
        self._server = _Server(host, self)
        self.url = f"http://{host}:{self._server.server_port}"
        for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
            for each in vars(importlib.import_module(module.name)).values():
                if isinstance(each, type) and issubclass(each, Family) and each.__module__ == module.name:
                    self[each]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, "\n".join(self.violations)

    def __getitem__(self, family: type[F]) -> F:
        if family not in self._families:
            self._families[family] = family(self)
        return self._families[family]

    def api(self) -> Api:
        """roost's adapter, pointed here, with no credentials and on this clock."""
        return Api(self.project, endpoint=self.url, clock=self.clock)

    def route(self, method_id: str, handler: Handler, version: str = "v1") -> None:
        """Serve a method of a discovery document. A later route for the same method wins."""
        self._routes.insert(0, (discovery.method(method_id, version), handler))

    def raw_route(self, pattern: str, handler: Handler) -> None:
        """Serve paths that no document describes, such as the metadata server's. Named groups are params."""
        self._raw_routes.append((re.compile(pattern), handler))

    def fail(self, pattern: str, error: Exception, times: float = 1, applied: bool = False) -> None:
        """Answer the next calls whose method matches the glob with `error`; if `applied`, after acting."""
        self.faults.append(Fault(pattern, error, times, applied))

    def leftovers(self) -> list[str]:
        with self.lock:
            self.catch_up()
            return sorted(path for family in self._families.values() for path in family.leftovers())

    def now(self) -> float:
        return self.clock.time() if self._event_time is None else self._event_time

    def timestamp(self) -> str:
        return datetime.fromtimestamp(self.now(), UTC).isoformat(timespec="milliseconds")

    def new_id(self) -> str:
        return str(10**18 + next(self._serial))

    def after(self, seconds: float, event: Callable[[], None]) -> None:
        """Run `event` once what takes Google `seconds` has passed."""
        with self.lock:
            heapq.heappush(self._events, (self.now() + seconds * self.pace, next(self._serial), event))

    def advance(self, seconds: float) -> None:
        self.clock.sleep(seconds)
        self.catch_up()

    def catch_up(self) -> None:
        """Run the events that are due, each at its own time, so that a chain of them survives a long jump."""
        with self.lock:
            while self._events and self._events[0][0] <= self.clock.time():
                self._event_time, _, event = heapq.heappop(self._events)
                try:
                    event()
                except Exception:
                    self.violations.append(traceback.format_exc())
                finally:
                    self._event_time = None

    def serve(self, verb: str, target: str, headers: dict[str, str], content: bytes) -> Reply:
        try:
            with self.lock:
                self.catch_up()
                result = self._dispatch(verb, target, headers, content)
                return result if isinstance(result, Reply) else _json(200, result)
        except HttpError as error:
            return _json(error.status, error.body)
        except Hangup:
            raise
        except Exception:
            self.violations.append(traceback.format_exc())
            return _json(400, errors.invalid("The stand-in crashed.").body)

    def _dispatch(self, verb: str, target: str, headers: dict[str, str], content: bytes) -> Any:
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        for pattern, handler in self._raw_routes:
            if found := pattern.fullmatch(url.path):
                return handler(Call(verb, url.path, query | found.groupdict(), content, headers, self.now()))
        for method, handler in self._routes:
            if method.verb == verb and (params := method.match(url.path)) is not None:
                upload = "uploadType" in query
                body = content if upload else json.loads(content or "{}")
                params = query | {name: unquote(value) for name, value in params.items()}
                problems = method.request_problems(query, {} if upload else body)
                self._require(method.id, [*problems, *method.parameter_problems(params)])
                return self._handle(
                    method, handler, Call(method.id, url.path, params, body, headers, self.now())
                )
        return self._require(f"{verb} {url.path}", ["the stand-in has no such route"])

    def _handle(self, method: discovery.Method, handler: Handler, call: Call) -> Any:
        self.calls.append(call)
        if method.verb != "GET" and not _READS.fullmatch(method.id):
            self.writes.append(call)
        fault = next(
            (each for each in self.faults if each.times and fnmatchcase(method.id, each.pattern)), None
        )
        if fault:
            fault.times -= 1
            if not fault.applied:
                raise fault.error.with_traceback(None)
        for guard in self.guards:
            guard(call)
        result = handler(call)
        if fault:
            raise fault.error.with_traceback(None)
        if self._check_replies and not isinstance(result, Reply):
            self._require(method.id, list(method.reply_problems(result)))
        return result

    def _require(self, what: str, problems: list[str]) -> None:
        if problems:
            self.violations.append(f"{what}: {'; '.join(problems)}")
            raise errors.invalid(self.violations[-1])


def _json(status: int, body: Any) -> Reply:
    return Reply(json.dumps(body).encode(), status, {"Content-Type": "application/json; charset=UTF-8"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host: str, cloud: StandIn) -> None:
        super().__init__((host, 0), _Connection)
        self.cloud = cloud

    def service_actions(self) -> None:
        # On the wall clock, VMs boot whether or not anybody is asking.
        if isinstance(self.cloud.clock, WallClock):
            self.cloud.catch_up()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that was killed in mid-call is no news; `serve` records real crashes."""


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _answer(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            reply = self.server.cloud.serve(self.command, self.path, headers, content)
        except Hangup:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format: str, *args: Any) -> None:
        pass
