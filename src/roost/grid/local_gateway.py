"""The gateways of a local pool, each of which is one more condor_master on this machine."""

import contextlib
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from roost.condor.client import Client
from roost.engine import Engine, account, master, ports
from roost.engine.install import version_key
from roost.errors import PoolFileError, RoostError
from roost.grid import local_trust
from roost.grid.endpoints import LOCAL_HOST, GatewayAddress, local_home, local_homes, local_port
from roost.grid.local_trust import LocalTrust
from roost.hosts.certificates import read_certificate
from roost.poolfile import Pool
from roost.poolfile.grid import Grid, Mapping
from roost.render import local
from roost.render.grid import gateway, revocation
from roost.render.grid.grid_pool import finished_jobs
from roost.render.knob import Knob, config_text, text
from roost.render.settings import raw
from roost.state import StateDir, write_file
from roost.state.tokens import Issuer
from roost.state.wiring import wiring
from roost.this_machine.node import LocalNode, all_nodes

_ANSWER_WITHIN_S = 120
_UNCHECKED = "The gateway will accept revoked certificates: install a C compiler, and run `roost up` again"


class LocalGateway(master.Master):
    """The condor_master of one gateway in a local pool."""

    @property
    def name(self) -> str:
        """The schedd's, under which it hands out job ids."""
        return f"{self.home.name}@{LOCAL_HOST}"

    @property
    def authorities(self) -> Path:
        return self.home / "certificates"

    @property
    def revocation(self) -> Path:
        """The library that refuses revoked certificates."""
        return self.home / "revocation.so"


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


def prepare(pool: Pool, state: StateDir, engine: Engine, report: Callable[[str], None]) -> None:
    """Before the nodes start: a schedd that finds no directory for finished jobs never writes any."""
    if not pool.with_role("gateway"):
        return
    if "," in str(state.root):
        problem = f"{state.root} has a comma, which HTCondor takes for the end of a certificate's path"
        raise PoolFileError(problem, "Set state_dir to a directory with none.")
    Path(finished_jobs(pool)).mkdir(mode=0o700, parents=True, exist_ok=True)
    if version_key(engine.version) < (gateway.DELEGATING_SERIES,):
        report(
            f"HTCondor {engine.version} may not receive delegated proxies: "
            f"set htcondor.series to {gateway.DELEGATING_SERIES} or later"
        )
    if pool.grid and pool.grid.gateway.authorities and not _compiler():
        report(_UNCHECKED)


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
        if pool.grid.gateway.authorities and _build_revocation(running):
            master.stop([running])  # Daemons load a library only as they start.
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
        authorities=running.authorities,
        # From the daemons' own directory, the log's: the loader would split a whole path at its spaces.
        revocation=PurePath("..", running.revocation.name) if running.revocation.exists() else None,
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
    maps = gateway.maps(grid, account.name(), one_account=True)
    return any(
        [
            trust.certify(names, certificate, home / "hostkey.pem"),
            _trust(running.authorities, grid.gateway.authorities),
            _mirror(home / "vomsdir", {name: lsc.encode() for name, lsc in map(gateway.lsc, grid.voms)}),
            *(write_file(home / name, lines) for name, lines in maps.items()),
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


def _compiler() -> str | None:
    return next(filter(None, map(shutil.which, revocation.COMPILERS)), None)


def _build_revocation(running: LocalGateway) -> bool:
    """True if the library is new."""
    compiler, source = _compiler(), running.revocation.with_suffix(".c")
    if not compiler or not (write_file(source, revocation.source()) or not running.revocation.exists()):
        return False
    running.revocation.unlink(missing_ok=True)
    command = [compiler, *revocation.FLAGS, "-o", running.revocation.name, source.name]
    built = subprocess.run(command, cwd=running.home, capture_output=True, text=True, timeout=120)
    if built.returncode:
        problem = f"{compiler} cannot build the check for revoked certificates: {built.stderr.strip()}"
        raise RoostError(problem, "Install tcc or gcc.")
    return True


def _trust(directory: Path, authorities: tuple[Path, ...]) -> bool:
    """Each authority's revocation list is read where it lies, beside it, so that a new one counts at once."""
    hashed = {authority: _hashed(authority) for authority in authorities}
    changed = _mirror(directory, dict(hashed.values()))
    for authority, (name, _) in hashed.items():
        link = (directory / name).with_suffix(".r0")
        if link.is_symlink() and link.readlink().parent != authority.parent:
            link.unlink()
        with contextlib.suppress(FileExistsError):
            link.symlink_to(authority.with_name(link.name))
    return changed


def _hashed(authority: Path) -> tuple[str, bytes]:
    content = read_certificate(authority, "authorities")
    try:
        name = subprocess.check_output(["openssl", "x509", "-noout", "-hash"], input=content, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        raise RoostError(f"grid.gateway.authorities needs `openssl`: {error}", "Install openssl.") from None
    return f"{name.decode().strip()}.0", content


def _mirror(directory: Path, files: dict[str, bytes]) -> bool:
    """Make a directory hold just these files, revocation lists apart. True if it did not."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".r0")
    present = {str(path.relative_to(directory)): path.read_bytes() for path in paths}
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
    trust = {"X509_CERT_DIR": running.authorities, "X509_VOMS_DIR": running.home / "vomsdir"}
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
