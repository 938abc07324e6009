"""The only module that imports Google's libraries or sees HTTP.

Methods are named as in Google's REST reference, and bodies and results are that reference's JSON.
Path and query parameters are keywords in snake case; `project` defaults to the pool's.

    region = api.get("regions.get", region="us-east1")
    api.wait(api.write("instanceTemplates.insert", {"name": "t", "properties": {...}}))
    api.call("cloudbilling", "list_skus", parent="services/6F81-5844-456A")
    api.rest("GET", "secretmanager", f"v1/projects/{api.project}/secrets")

Every failure is a ProviderError. Those that may pass are retried until the deadline, and then raised as
ProviderUnavailable. Google's libraries take two seconds and 150 MB to import, so the first call does it.
"""

import importlib
import inspect
import random
import re
import threading
import time
import typing
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, Self, TypeVar

from roost.errors import ProviderError, ProviderRefused, ProviderUnavailable
from roost.providers.gce import failures
from roost.providers.gce.spec import GceProvider
from roost.providers.gce.tables import api_address

Json = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_CALL_BUDGET = timedelta(seconds=30)
_OPERATION_BUDGET = timedelta(minutes=10)
_ATTEMPT_SECONDS_MIN, _ATTEMPT_SECONDS_MAX = 5.0, 30.0
_THREADS = 8
_LIBRARIES = {
    "compute": ("compute_v1", "google-cloud-compute"),
    "cloudbilling": ("billing_v1", "google-cloud-billing"),
    "cloudquotas": ("cloudquotas_v1", "google-cloud-quotas"),
}
_CLIENTS = {"cloudbilling": "cloudCatalog", "cloudquotas": "cloudQuotas"}
_PAUSE_SECONDS_MIN, _PAUSE_SECONDS_MAX = 0.25, 4.0


class Timekeeper(Protocol):
    """The `time` module, or a test's replacement."""

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Operation:
    """A write that Google has accepted. One that failed is `done`, with an `error`."""

    name: str
    kind: str
    target: str
    scope: Mapping[str, str]
    done: bool
    error: ProviderError | None


class Api:
    """Calls to Google's APIs for one project, with retries, deadlines and our own errors."""

    def __init__(
        self, project: str, endpoint: str | None = None, credentials: Any = None, clock: Timekeeper = time
    ) -> None:
        """`endpoint` replaces the address of every API; `{service}` in it stands for the API's name.

        Without `credentials`, Google's default search finds them, except for a plain-http endpoint:
        a bearer token never travels unencrypted, so that one is called anonymously.
        """
        self.project = project
        self.clock = clock
        self._endpoint = endpoint
        self._credentials = credentials
        self._deadline: ContextVar[float | None] = ContextVar("deadline", default=None)
        self._clients: dict[str, Any] = {}
        self._session: Any = None
        self._lock = threading.RLock()

    @classmethod
    def of(cls, provider: GceProvider) -> Self:
        return cls(provider.project, provider.endpoint)

    def address(self, service: str) -> str:
        return api_address(self._endpoint, service)

    @contextmanager
    def within(self, budget: timedelta) -> Iterator[None]:
        """One deadline for every call in the block, `together` too. An inner block cannot extend it."""
        outer, own = self._deadline.get(), self.clock.time() + budget.total_seconds()
        token = self._deadline.set(own if outer is None else min(outer, own))
        try:
            yield
        finally:
            self._deadline.reset(token)

    def get(self, method: str, body: Json | None = None, /, **params: Any) -> Json:
        call, request = self._prepare(method, body, params)
        return _to_json(self._send(call, request))

    def call(self, service: str, method: str, **request: Any) -> Json:
        """Read through the client of another API than Compute Engine's. A list gives one page."""
        call = getattr(self._client(_CLIENTS[service], service), method)
        reply = self._retry(service, lambda timeout: call(request=request, retry=None, timeout=timeout))
        return _to_json(next(iter(reply.pages)) if hasattr(reply, "pages") else reply)

    def find(self, method: str, **params: Any) -> Json | None:
        """As `get`, but None for a resource that does not exist."""
        try:
            return self.get(method, **params)
        except failures.NotFound:
            return None

    def items(self, method: str, needed: Collection[str] | None = None, **params: Any) -> list[Json]:
        """Everything that a `list` or an `aggregatedList` returns, from all of its pages.

        A zone that Google cannot reach is an error, unless `needed` is given and does not name it.
        """
        found: list[Json] = []
        for page in map(_to_json, self._pages(method, **params)):
            items = page.get("items", [])
            if unreachable := [p for p in _unreachable(page) if needed is None or p in needed]:
                raise ProviderUnavailable(f"Google could not list {', '.join(unreachable)}")
            if isinstance(items, dict):
                items = [each for scope in items.values() for each in scope.get(method.split(".")[0], [])]
            found += items
        return found

    def _pages(self, method: str, **params: Any) -> Iterator[Any]:
        call, request = self._prepare(method, None, params)
        while True:
            # The client's own pager would fetch later pages without our deadline and retries.
            page = next(iter(self._send(call, request).pages))
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def write(self, method: str, body: Json | None = None, **params: Any) -> Operation:
        """Send a write without waiting for it. Retries share a request id, so Google acts once."""
        call, request = self._prepare(method, body, params, write=True)
        if "request_id" in type(request).meta.fields and not request.request_id:
            request.request_id = str(uuid.uuid4())
        return self.operation(_to_json(self._send(call, request)))

    def poll(self, operation: Operation) -> Operation:
        # The client's own poller ignores the endpoint, so operations are read through their own clients.
        if operation.done:
            return operation
        kind = next((key for key in ("zone", "region") if key in operation.scope), "global")
        return self.operation(self.get(f"{kind}Operations.get", operation=operation.name, **operation.scope))

    def wait(self, operation: Operation, budget: timedelta = _OPERATION_BUDGET) -> None:
        """Return once the operation has succeeded. Past the deadline it may well be running still."""
        operation = self.outcome(operation, budget)
        if not operation.done:
            raise ProviderUnavailable(f"Google is still working on {operation.target}")
        if operation.error:
            raise operation.error

    def outcome(
        self, operation: Operation, budget: timedelta, poll_budget: timedelta = _CALL_BUDGET
    ) -> Operation:
        """The operation once it is done, well or badly, or as it stands when the time is up."""
        deadline = min(self.clock.time() + budget.total_seconds(), self._deadline.get() or float("inf"))
        pause = _PAUSE_SECONDS_MIN
        while True:
            with self.within(poll_budget):
                operation = self.poll(operation)
            left = deadline - self.clock.time()
            if operation.done or left <= 0:
                return operation
            self.clock.sleep(min(pause, left))
            pause = min(pause * 1.3, _PAUSE_SECONDS_MAX)

    def operation(self, reply: Json) -> Operation:
        scope = {key: reply[key].rpartition("/")[2] for key in ("zone", "region") if reply.get(key)}
        if project := re.search(r"/projects/([^/]+)/", reply.get("selfLink", "")):
            scope["project"] = project[1]
        error = None
        if errors := reply.get("error", {}).get("errors"):
            error = failures.from_code(errors[0].get("code", ""), errors[0].get("message", ""), self.project)
        target = reply.get("targetLink", "").rpartition("/")[2]
        kind = reply.get("operationType", "").rpartition(".")[2]
        return Operation(reply["name"], kind, target, scope, reply.get("status") == "DONE", error)

    def rest(
        self,
        verb: str,
        service: str,
        path: str,
        body: Json | bytes | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Json:
        """Call an API that the Compute client does not cover; `bytes` are sent as an upload.

        These have no request ids, so a retried create can meet its own first try as AlreadyExists.
        """
        _library()

        def attempt(timeout: float) -> Json:
            content = {"data": body} if isinstance(body, bytes) else {"json": body}
            url = f"{self.address(service)}/{path}"
            reply = self._rest_session().request(verb, url, params=query, timeout=timeout, **content)
            reply.raise_for_status()
            return dict(reply.json()) if reply.content else {}

        return self._retry(service, attempt)

    def rest_pages(
        self, verb: str, service: str, path: str, query: Mapping[str, str] | None = None
    ) -> Iterator[Json]:
        page = self.rest(verb, service, path, query=query)
        yield page
        while token := page.get("nextPageToken"):
            page = self.rest(verb, service, path, query={**(query or {}), "pageToken": token})
            yield page

    def rest_items(
        self, service: str, path: str, key: str, query: Mapping[str, str] | None = None
    ) -> list[Json]:
        """The items under `key` on all the pages of a list."""
        return [item for page in self.rest_pages("GET", service, path, query) for item in page.get(key, ())]

    def credentials(self) -> Any:
        import google.auth
        from google.auth import credentials, exceptions

        with self._lock:
            if self._credentials is None and self.address("compute").startswith("http://"):
                self._credentials = credentials.AnonymousCredentials()  # type: ignore[no-untyped-call]
            if self._credentials is None:
                try:
                    self._credentials, _ = google.auth.default(scopes=[SCOPE])
                except exceptions.DefaultCredentialsError as error:
                    message = f"No usable Google credentials: {error.args[0]}"
                    raise failures.BadCredentials(message, failures.LOGIN_FIX) from error
            return self._credentials

    def _client(self, resource: str, service: str = "compute") -> Any:
        library = _library(service)
        with self._lock:
            if resource not in self._clients:
                client = getattr(library, f"{resource[0].upper()}{resource[1:]}Client")
                options = {"api_endpoint": self.address(service)}
                self._clients[resource] = client(
                    credentials=self.credentials(), client_options=options, transport="rest"
                )
            return self._clients[resource]

    def _rest_session(self) -> Any:
        from google.auth.transport.requests import AuthorizedSession

        with self._lock:
            if self._session is None:
                self._session = AuthorizedSession(self.credentials())  # type: ignore[no-untyped-call]
            return self._session

    def _prepare(self, method: str, body: Json | None, params: Json, write: bool = False) -> tuple[Any, Any]:
        """The client's method and its request. A misspelt field fails here, before anything is sent."""
        resource, _, verb = method.partition(".")
        name = re.sub(r"(?=[A-Z])", "_", verb).lower() + ("_unary" if write else "")
        call = getattr(self._client(resource), name)
        from google.protobuf import json_format  # type: ignore[import-untyped]

        request_type = typing.get_args(inspect.signature(call).parameters["request"].annotation)[0]
        request = request_type({"project": self.project, **params})
        if body is not None:
            field = next(name for name in request_type.meta.fields if name.endswith("_resource"))
            json_format.ParseDict(body, getattr(request_type.pb(request), field))
        return call, request

    def _send(self, call: Any, request: Any) -> Any:
        return self._retry("compute", lambda timeout: call(request=request, retry=None, timeout=timeout))

    def _retry(self, service: str, attempt: Callable[[float], T]) -> T:
        deadline = self._deadline.get() or self.clock.time() + _CALL_BUDGET.total_seconds()
        pause = _PAUSE_SECONDS_MIN
        while True:
            left = deadline - self.clock.time()
            try:
                return attempt(min(max(left, _ATTEMPT_SECONDS_MIN), _ATTEMPT_SECONDS_MAX))
            except Exception as cause:
                error = self._translate(cause, service)
                if error is None:
                    raise
                if not isinstance(error, ProviderUnavailable) or self.clock.time() + pause >= deadline:
                    raise error from cause
            self.clock.sleep(pause * random.uniform(0.5, 1.0))
            pause = min(pause * 2, _PAUSE_SECONDS_MAX)

    def _translate(self, cause: Exception, service: str) -> ProviderError | None:
        import requests
        from google.auth import exceptions as auth
        from google.protobuf import json_format

        if (reply := getattr(cause, "response", None)) is not None and reply.status_code >= 400:
            try:
                body = reply.json()
            except ValueError:
                body = None
            return failures.from_reply(reply.status_code, body, self.project)
        passing = (requests.RequestException, auth.TransportError, json_format.ParseError)
        if isinstance(cause, passing) or getattr(cause, "retryable", False):
            return ProviderUnavailable(
                f"No usable answer from {self.address(service)}: {_root_cause(cause)}",
                "Check the network, any proxy and the provider's `endpoint`, then status.cloud.google.com.",
            )
        # After a 401 the session tries to refresh, and it is that attempt which fails.
        if isinstance(cause, auth.GoogleAuthError):
            return failures.BadCredentials(
                f"Google rejected the credentials: {cause.args[0]}", failures.LOGIN_FIX
            )
        return None


def together(read: Callable[[T], R], arguments: Iterable[T]) -> list[R]:
    """Make several calls side by side: each spends most of its time waiting for Google."""
    with ThreadPoolExecutor(_THREADS) as threads:
        calls = [threads.submit(copy_context().run, read, argument) for argument in arguments]
        try:
            return [call.result() for call in calls]
        finally:
            threads.shutdown(cancel_futures=True)


def _library(service: str = "compute") -> Any:
    module, package = _LIBRARIES[service]
    try:
        return importlib.import_module(f"google.cloud.{module}")
    except ImportError as error:
        message = f"Compute Engine needs {package}, which is not installed."
        fix = "Install roost with its `gce` extra: in its checkout, `pip install '.[gce]'`."
        raise ProviderRefused(message, fix) from error


def _unreachable(page: Json) -> list[str]:
    scopes = page["items"].items() if isinstance(page.get("items"), dict) else ()
    warned = [name for name, scope in scopes if scope.get("warning", {}).get("code") == "UNREACHABLE"]
    return sorted({name.rpartition("/")[2] for name in (*page.get("unreachables", ()), *warned)})


def _to_json(message: Any) -> Json:
    from google.protobuf import json_format

    return dict(json_format.MessageToDict(type(message).pb(message)))


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__
