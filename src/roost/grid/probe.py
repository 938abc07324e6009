"""One job through a gateway, as a remote client sends it, stage by stage."""

import contextlib
import os
import re
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import BatchUnavailable
from roost.grid import remote_job as remote
from roost.grid.credential import BearerToken, Credential, Proxy, Refusal, distrust
from roost.grid.endpoints import GatewayAddress
from roost.poolfile.grid import Mapping
from roost.render.knob import Knob, config_text, text
from roost.state import write_file

STAGES = ("connect", "authenticate", "map", "route", "run", "fetch")
_COMPLETED = 4
_ROUTE_WITHIN_S = 120
_LOGGED_WITHIN_S = 2
_LOG_STAMP = re.compile(r"^[\d/]+ [\d:]+ (\(pid:\d+\) )?")
_SCRIPT = '#!/bin/sh\necho "$1"\necho "ran as $(id -un 2>/dev/null || id -u) on $(uname -n)"\n'

_NO_DELEGATION = Refusal(
    "route",
    "the proxy could not be delegated to the gateway",
    "HTCondor 23.9 with OpenSSL 3.4 or later cannot receive one: upgrade it. Until then, clients must set "
    "DELEGATE_JOB_GSI_CREDENTIALS = False.",
)


class ProbeStage(NamedTuple):
    """How one stage of a test job's way through a gateway went."""

    stage: str
    ok: bool
    detail: str
    fix: str = ""
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True)
class Probe:
    """Sends one test job through a gateway."""

    endpoint: GatewayAddress
    credential: Credential
    authorities: bytes
    """PEM, trusted besides those in `authority_dir`."""
    authority_dir: Path
    audiences: Sequence[str]
    mappings: Sequence[Mapping] | None
    """None for a gateway that is not this pool's."""
    logs: Path | None
    """The gateway's log directory, if it is on this machine."""
    requests: dict[str, int]
    """Job attributes, as a pilot factory sets them."""
    timeout_s: float

    def stages(self) -> Iterator[ProbeStage]:
        """Ends after the first stage that fails. It leaves no job behind."""
        with tempfile.TemporaryDirectory(prefix="roost-gateway-") as scratch:
            directory = Path(scratch)
            with Bindings(Client(self._write_client(directory))) as bindings:
                bindings.start()
                run = _Run(self, bindings, directory, _Logs(self.logs))
                try:
                    yield from run.stages()
                finally:
                    run.clear_up()

    def _write_client(self, directory: Path) -> Path:
        write_file(directory / "credential", self.credential.content)
        write_file(directory / "probe.sh", _SCRIPT, 0o700)
        write_file(directory / "authorities.pem", self.authorities)
        knobs = [
            Knob("SEC_CLIENT_AUTHENTICATION", "REQUIRED"),
            Knob(
                "SEC_CLIENT_AUTHENTICATION_METHODS",
                "SCITOKENS" if isinstance(self.credential, BearerToken) else "SSL",
            ),
            Knob("SCITOKENS_FILE", text(directory / "credential")),
            Knob("AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR", isinstance(self.credential, Proxy)),
            Knob("AUTH_SSL_CLIENT_CAFILE", text(directory / "authorities.pem") if self.authorities else ""),
            Knob("AUTH_SSL_CLIENT_CADIR", text(self.authority_dir)),
            Knob("SEC_KNOWN_HOSTS", text(directory / "known_hosts"), "Leave the user's own file alone."),
            Knob("BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER", False),
            Knob("LOG", text(directory), "Transfer statistics and the token cache would go to /log."),
            Knob("TOOL_LOG", text(directory / "client.log")),
            Knob("TOOL_DEBUG", "D_SECURITY"),
            Knob("USE_VOMS_ATTRIBUTES", False, "The gateway verifies them."),
            # Run by root, HTCondor would turn into its own account, which cannot read this directory.
            *([Knob("CONDOR_IDS", "0.0")] if os.geteuid() == 0 else []),
            *(Knob(name, "") for name in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "USER_CONFIG_FILE")),
        ]
        write_file(directory / "condor_config", config_text(knobs))
        return directory / "condor_config"


class _Logs:
    """What a gateway on this machine has logged since the probe began."""

    def __init__(self, directory: Path | None) -> None:
        self._sizes = {}
        with contextlib.suppress(OSError):
            self._sizes = {log: log.stat().st_size for log in directory.glob("*Log")} if directory else {}

    def said(self, name: str, pattern: str) -> tuple[str, ...]:
        # A daemon logs a refusal only after it has told the client.
        deadline = time.monotonic() + _LOGGED_WITHIN_S
        while not (lines := self._matching(name, pattern)) and self._sizes and time.monotonic() < deadline:
            time.sleep(0.1)
        return lines

    def _matching(self, name: str, pattern: str) -> tuple[str, ...]:
        found = []
        for log in (log for log in self._sizes if log.name == name):
            with contextlib.suppress(OSError), log.open(errors="replace") as file:
                file.seek(self._sizes[log])
                found += [
                    f"{name}: {_LOG_STAMP.sub('', line).strip()}" for line in file if re.search(pattern, line)
                ]
        return tuple(dict.fromkeys(found))[-3:]


class _Failed(Exception):
    def __init__(self, refusal: Refusal, evidence: tuple[str, ...] = ()) -> None:
        self.stage = ProbeStage(refusal.stage, False, refusal.reason, refusal.fix, evidence)


@dataclass
class _Run:
    probe: Probe
    bindings: Bindings
    directory: Path
    logs: _Logs
    nonce: str = field(default_factory=lambda: secrets.token_hex(8))
    address: str = ""
    user: str = ""
    job: tuple[remote.RemoteSchedd, int] | None = None

    def stages(self) -> Iterator[ProbeStage]:
        steps = (self._connect, self._authenticate, self._map, self._route, self._run, self._fetch)
        for name, step in zip(STAGES, steps, strict=True):
            try:
                yield ProbeStage(name, True, step())
            except BatchUnavailable as error:
                yield ProbeStage(name, False, error.message, error.fix or "See the gateway's SchedLog.")
                return
            except _Failed as failure:
                if failure.stage.stage != name:
                    yield ProbeStage(name, True, str(self.probe.credential))
                yield failure.stage
                return

    def clear_up(self) -> None:
        if self.job:
            with contextlib.suppress(BatchUnavailable):
                self.bindings.call(remote.remove, *self.job)

    def _connect(self) -> str:
        host, port, _ = self.probe.endpoint
        try:
            with socket.create_connection((host, port), timeout=20) as connection:
                peer = connection.getpeername()[0]
        except OSError as error:
            fix = f"Check the name, that the gateway runs, and that TCP port {port} is open from here."
            raise _Failed(Refusal("connect", f"{host}:{port}: {error.strerror or error}", fix)) from None
        # Behind an alias, every later step must reach the same host.
        self.address = f"<{f'[{peer}]' if ':' in peer else peer}:{port}?alias={host}&sock=collector>"
        return f"{host}:{port} at {peer}"

    def _authenticate(self) -> str:
        probe, credential = self.probe, self.probe.credential
        variable = "BEARER_TOKEN_FILE" if isinstance(credential, BearerToken) else "X509_USER_PROXY"
        self.bindings.call(remote.prepare, {variable: str(self.directory / "credential")})
        self.user = self.bindings.call(remote.knock, self.address, timeout=90) or ""
        if self.user:
            return str(credential)
        log = (self.directory / "client.log").read_text(errors="replace")
        refusal = distrust(log, probe.endpoint.host) or (
            credential.refusal(log, probe.audiences, probe.mappings)
            if isinstance(credential, BearerToken)
            else credential.refusal(log, probe.authority_dir)
        )
        raise _Failed(refusal, self.logs.said("CollectorLog", "authentication of|Failed to map|DENIED|VOMS"))

    def _map(self) -> str:
        return f"account {self.user.partition('@')[0]}"

    def _route(self) -> str:
        queue = self.bindings.call(remote.locate, self.address)
        description = {
            "initialdir": text(self.directory),
            "executable": text(self.directory / "probe.sh"),
            "arguments": self.nonce,
            "output": "output",
            "should_transfer_files": "YES",
            "transfer_output_files": '""',
            # condor_submit would ask for a node like this machine.
            "MY.Requirements": "true",
            **{f"MY.{name}": str(value) for name, value in self.probe.requests.items()},
            **(
                {"x509userproxy": text(self.directory / "credential")}
                if isinstance(self.probe.credential, Proxy)
                else {}
            ),
        }
        self.job = queue, self.bindings.call(remote.submit, queue, description, timeout=90)
        try:
            self.bindings.call(remote.spool, *self.job, timeout=90)
        except BatchUnavailable as error:
            if "/credential" not in error.message:
                raise
            raise _Failed(_NO_DELEGATION, self.logs.said("SchedLog", "delegation failed")) from None
        fix = "The route is at max_jobs or max_idle, or the router cannot submit: see `roost doctor`."
        job = self._await(
            "route", lambda job: bool(job.routed_to), min(self.probe.timeout_s, _ROUTE_WITHIN_S), fix
        )
        return f"job {self.job[1]}.0 of {queue.name} is job {job.routed_to} in the pool"

    def _run(self) -> str:
        fix = "Ask `roost why` about the job in the pool, or allow more time with --timeout."
        job = self._await("run", lambda job: job.status == _COMPLETED, self.probe.timeout_s, fix)
        if job.exit_code != 0:
            raise _Failed(
                Refusal("run", f"the job ended with status {job.exit_code}", "See the node's StarterLog.")
            )
        return "completed"

    def _fetch(self) -> str:
        assert self.job
        self.bindings.call(remote.fetch, *self.job, timeout=90)
        output = self.directory / "output"
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []
        if len(lines) < 2 or lines[0] != self.nonce:
            raise _Failed(
                Refusal("fetch", "the job's output did not come back", "See the gateway's SchedLog.")
            )
        return lines[1]

    def _await(
        self, stage: str, done: Callable[[remote.RemoteJob], bool], limit_s: float, fix: str
    ) -> remote.RemoteJob:
        assert self.job
        deadline = time.monotonic() + limit_s
        while not done(job := self.bindings.call(remote.job, *self.job)):
            if job.hold_reason:
                advice = "See [[grid.routes]]." if stage == "route" else "Mend that cause, and try again."
                raise _Failed(Refusal(stage, f"held: {job.hold_reason}", advice))
            if time.monotonic() > deadline:
                evidence = self.logs.said("JobRouterLog", "failure|Unable to|failed")
                raise _Failed(Refusal(stage, f"still waiting after {limit_s:g} s", fix), evidence)
            time.sleep(0.5)
        return job
