"""The gateways of a local pool, each of which is one more condor_master on this machine."""

import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from roost.condor.client import Client
from roost.engine import Engine, account, master, ports
from roost.errors import PoolFileError, RoostError
from roost.grid import local_trust
from roost.grid.endpoints import LOCAL_HOST, GatewayAddress, local_home, local_homes, local_port
from roost.grid.local_trust import LocalTrust
from roost.hosts.certificates import read_certificate
from roost.poolfile import Pool
from roost.poolfile.grid import Grid, Mapping
from roost.render import local
from roost.render.grid import gateway
from roost.render.grid.grid_pool import finished_jobs
from roost.render.knob import Knob, config_text, text
from roost.render.settings import raw
from roost.state import StateDir, write_file
from roost.state.tokens import Issuer
from roost.state.wiring import wiring
from roost.this_machine.node import LocalNode, all_nodes

_ANSWER_WITHIN_S = 120


class LocalGateway(master.Master):
    """The condor_master of one gateway in a local pool."""

    @property
    def name(self) -> str:
        """The schedd's, under which it hands out job ids."""
        return f"{self.home.name}@{LOCAL_HOST}"


def local_grid(grid: Grid) -> Grid:
    """A local pool has one account; and each VO has a test identity, for `roost gateway test`."""
    tests = [
        Mapping(issuer=local_trust.ISSUER, subject=local_trust.subject(vo), user="test", vo=vo)
        for vo in grid.vos or ["ops"]
    ]
    mappings = [
        m.model_copy(update={"user": account.name()}) if m.user else m for m in (*grid.mappings, *tests)
    ]
    return grid.model_copy(update={"mappings": tuple(mappings)})


def prepare(pool: Pool, state: StateDir) -> None:
    """Before the nodes start: a schedd that finds no directory for finished jobs never writes any."""
    if not pool.with_role("gateway"):
        return
    if "," in str(state.root):
        problem = f"{state.root} has a comma, which HTCondor takes for the end of a certificate's path"
        raise PoolFileError(problem, "Set state_dir to a directory with none.")
    Path(finished_jobs(pool)).mkdir(mode=0o700, parents=True, exist_ok=True)


def up(pool: Pool, state: StateDir, engine: Engine, report: Callable[[str], None]) -> bool:
    """Start or reconfigure a gateway beside each running node that has the role. True if any changed."""
    groups = pool.with_role("gateway")
    nodes = [node for node in all_nodes(state) if node.record().get("group") in groups and node.process()]
    master.stop([LocalGateway(home) for home in local_homes(state) if home.name not in {n.id for n in nodes}])
    changed = False
    for index, node in enumerate(nodes):
        assert pool.grid
        running = LocalGateway(local_home(state, node.id))
        port = _choose_port(running, pool.grid.gateway.port and pool.grid.gateway.port + index)
        differs = _write(pool, local_grid(pool.grid), state, engine, node, port)
        if not running.process():
            _start(running, engine)
            report(f"Started the gateway {running.name} at {LOCAL_HOST}:{port}")
        elif differs:
            running.signal(signal.SIGHUP)
            report(f"Reconfigured the gateway {running.name}")
        changed |= differs
    return changed


def down(state: StateDir) -> None:
    """A gateway keeps its directory, and so its queue, for the next `up`."""
    master.stop([LocalGateway(home) for home in local_homes(state)])


def _choose_port(running: LocalGateway, wanted: int | None) -> int:
    had = local_port(running.home)
    port = wanted or had
    if running.process() and port and port == had:
        return port
    master.stop([running])
    if port and ports.is_free(port):
        return port
    if wanted:
        fix = "Change or remove grid.gateway.port, or stop the program that has it."
        raise RoostError(f"port {wanted} on 127.0.0.1 is already in use", fix)
    return next(ports.free())


def _write(pool: Pool, grid: Grid, state: StateDir, engine: Engine, node: LocalNode, port: int) -> bool:
    running, trust = LocalGateway(local_home(state, node.id)), LocalTrust(state)
    home = running.home
    certificate = GatewayAddress(LOCAL_HOST, port, home).certificate
    layout = gateway.Layout(
        port=port,
        maps=home,
        certificate=certificate,
        key=home / "hostkey.pem",
        authorities=home / "certificates",
        pool_tokens=home / "tokens",
        pool_collectors=wiring(pool, state).collectors,
        pool_schedd=f"{account.name()}@{node.id}.{pool.domain}",
        pool_spool=text(node.home / "spool"),
    )
    ours = [*_process(engine, running), *gateway.knobs(pool, grid, layout)]
    knobs = [*ours, *raw(grid.gateway.knobs, "grid.gateway.knobs", ours)]
    # A schedd that is not root lets nobody act for another, so the router enters as the user.
    Issuer(state, pool.domain).keep(home / "tokens/router", f"{account.name()}@{pool.domain}")
    trust.create()
    trust.introduce_issuer(home / "run/cache")
    names = [LOCAL_HOST, *filter(None, [grid.gateway.alias])]
    return any(
        [
            trust.certify(names, certificate, home / "hostkey.pem"),
            _mirror(home / "certificates", dict(map(_hashed, grid.gateway.authorities))),
            _mirror(home / "vomsdir", {name: lsc.encode() for name, lsc in map(gateway.lsc, grid.voms)}),
            *(write_file(home / name, lines) for name, lines in gateway.maps(grid, account.name()).items()),
            write_file(running.config, config_text(knobs)),
        ]
    )


def _process(engine: Engine, running: LocalGateway) -> Iterator[Knob]:
    yield from local.installation(local.Programs(engine.prefix, engine.libexec))
    yield from local.loopback()
    yield from local.directories(running.home)
    yield Knob("NETWORK_HOSTNAME", LOCAL_HOST, "The name in its certificate.")
    yield Knob("SCHEDD_NAME", running.name)
    yield Knob("ENABLE_KERNEL_TUNING", False, "Leave this machine as it is.")
    yield Knob("BASE_CGROUP", "")
    yield Knob("PREEN", "")


def _hashed(authority: Path) -> tuple[str, bytes]:
    content = read_certificate(authority, "authorities")
    try:
        name = subprocess.check_output(["openssl", "x509", "-noout", "-hash"], input=content, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        raise RoostError(f"grid.gateway.authorities needs `openssl`: {error}", "Install openssl.") from None
    return f"{name.decode().strip()}.0", content


def _mirror(directory: Path, files: dict[str, bytes]) -> bool:
    """Make a directory hold just these files. True if it did not."""
    present = {str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()}
    if directory.exists() and present == files:
        return False
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(mode=0o700)
    for name, content in files.items():
        write_file(directory / name, content)
    return True


def _start(running: LocalGateway, engine: Engine) -> None:
    for log in running.home.glob("log/*Log"):
        log.replace(log.with_suffix(".old"))
    trust = {"X509_CERT_DIR": running.home / "certificates", "X509_VOMS_DIR": running.home / "vomsdir"}
    running.start(engine, {name: str(path) for name, path in trust.items()})
    client, deadline = Client(running.config, engine, account.wrapper()), time.monotonic() + _ANSWER_WITHIN_S
    while running.name not in client.run("condor_status", "-schedd", "-af", "Name").stdout:
        if running.has_crashed() or not running.process() or time.monotonic() > deadline:
            said = running.complaint() or "its logs name no fault"
            master.stop([running])
            raise RoostError(
                f"the gateway did not come up: {said}", "Check grid.gateway.knobs in the pool file."
            )
        time.sleep(0.2)
