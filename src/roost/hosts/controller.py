"""roost itself on a host: its program, its copy of the pool, and the controller's systemd unit."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path, PurePath

from roost.hosts import wheel
from roost.poolfile import Group, Pool
from roost.render import security
from roost.render.bundle import CONFIG_DIR, SIGNING_KEY
from roost.render.knob import Knob, config_text, text
from roost.render.part import Directory, File, Part, Secret, Service
from roost.render.settings import Wiring
from roost.render.spec import specs
from roost.render.systemd import POOL_FILE, PROGRAM, UNITS
from roost.state import StateDir
from roost.state.directory import FORMAT
from roost.state.keyring import KEY_NAME, Keyring

PYTHON = "/opt/roost/venv/bin/python"
STATE = StateDir(Path("/var/lib/roost/state"))
UNIT = "roost-controller.service"
UNIT_FILE = f"{UNITS}/{UNIT}"
ADMIN_TOKEN = "admin-token"
KEYRING = Secret("keyring", str(Keyring.path(STATE)), service=UNIT)
_INSTALL = "roost-install.service"

_WRAPPER = f"""\
#!/bin/sh
# roost, for this host's pool.
export ROOST_FILE={POOL_FILE} ROOST_STATE_DIR={STATE.root} PYTHONUTF8=1
set -a
[ ! -r /etc/roost/controller.env ] || . /etc/roost/controller.env
exec /opt/roost/venv/bin/roost "$@"
"""

_FOR_USERS = """\
#!/bin/sh
# roost for this host's users. It holds no right of its own: HTCondor treats it as it does condor_q.
PYTHONUTF8=1 exec /opt/roost/venv/bin/roost "$@"
"""

_INSTALLER = """\
#!/bin/sh
# Installs roost in an environment of its own, unless this very build is there.
set -eu
cd /opt/roost
[ "$(cat venv/build 2>/dev/null)" != {build} ] || exit 0
for python in python3 python3.13 python3.12 python3.11 ''; do
    [ -n "$python" ] || {{ echo "roost needs Python 3.11 or newer, with venv" >&2; exit 1; }}
    ! $python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || break
done
venv/bin/python -m pip --version >/dev/null 2>&1 || $python -m venv --clear venv
pip="venv/bin/python -m pip install --quiet --no-compile --no-cache-dir --disable-pip-version-check"
$pip --constraint constraints.txt './{wheel}{extras}'
$pip --force-reinstall --no-deps './{wheel}'
echo {build} >venv/build
"""

_INSTALL_UNIT = """\
[Unit]
Description=Install roost
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
EnvironmentFile=-/etc/roost/controller.env
ExecStart=/bin/sh /opt/roost/install
TimeoutStartSec=20min

[Install]
WantedBy=multi-user.target
"""

_CONTROLLER_UNIT = f"""\
# For roost build {{build}}.
[Unit]
Description=roost controller, web page and metrics
After=condor.service {_INSTALL}
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh {PROGRAM} serve
# It has started when it has looked at the pool once.
ExecStartPost=/bin/sh -c 'until grep -qs "^$MAINPID " {STATE.root}/ticking.pid; \\
    do kill -0 $MAINPID || exit 1; sleep 0.2; done'
TimeoutStartSec=5min
Restart=always
RestartSec=5
NoNewPrivileges=yes
PrivateTmp=yes
ProtectHome=read-only
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"""


def part(pool: Pool, pool_text: bytes, wiring: Wiring, *, serve: bool) -> Part:
    """With `serve`, the controller runs here. Without, roost is only there for other units to call."""
    program, build = _program(pool)
    controller = Part(
        files=(File(UNIT_FILE, _CONTROLLER_UNIT.format(build=build), service=UNIT),),
        services=(Service(UNIT),),
    )
    program += Part(files=(File(PROGRAM, _WRAPPER, 0o755),))
    return program + _copy_of_pool(pool, pool_text, wiring) + (controller if serve else Part())


def is_another_hosts(state: StateDir) -> bool:
    """Whether this host has the pool's state and no controller, as a gateway has, and so cannot see one."""
    return state.root == STATE.root and not Path(UNIT_FILE).exists()


def for_users(pool: Pool, group: Group) -> Part:
    """The program alone, with neither the pool file nor a secret."""
    if not (pool.users.install_roost and "submit" in group.roles):
        return Part()
    return _program(pool)[0] + Part(files=(File("/usr/local/bin/roost", _FOR_USERS, 0o755),))


def _program(pool: Pool) -> tuple[Part, str]:
    """What installs roost, and the name of that build."""
    needed = sorted({spec.extra for spec in specs(pool).values() if spec.extra})
    extras = f"[{','.join(needed)}]" if needed else ""
    build = hashlib.sha256(wheel.wheel() + f"{wheel.constraints()}{extras}".encode()).hexdigest()[:16]
    installer = _INSTALLER.format(build=build, wheel=wheel.NAME, extras=extras)
    program = Part(
        packages=("deb:python3-venv", "?deb:python3.11-venv", "?rpm:python3.12"),
        files=(
            File(f"/opt/roost/{wheel.NAME}", wheel.wheel()),
            File("/opt/roost/constraints.txt", wheel.constraints()),
            File("/opt/roost/install", installer, service=_INSTALL),
            File(f"{UNITS}/{_INSTALL}", _INSTALL_UNIT, service=_INSTALL),
        ),
        services=(Service(_INSTALL),),
    )
    return program, build


def token_directory(state: StateDir) -> Path:
    return state.secrets / "admin"


def client_config(pool: Pool, wiring: Wiring, tokens: PurePath) -> str:
    """For roost and for HTCondor's tools, as the pool's administrator."""

    def knobs() -> Iterator[Knob]:
        yield Knob("COLLECTOR_HOST", ", ".join(wiring.collectors), "The pool, and the token that opens it.")
        yield Knob("SEC_TOKEN_DIRECTORY", text(tokens))
        yield Knob("SEC_TOKEN_SYSTEM_DIRECTORY", text(tokens))
        yield Knob("UID_DOMAIN", pool.domain)
        for host in pool.hosts_with_role("submit", wiring.pool_id)[:1]:
            yield Knob("SCHEDD_HOST", host, "The queue that condor_q shows unless it is given another.")
        yield Knob("RELEASE_DIR", "/usr", "No other configuration is read.")
        yield from (Knob(name, "") for name in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "USER_CONFIG_FILE"))
        yield from security.knobs(pool)

    return config_text(knobs())


def _copy_of_pool(pool: Pool, pool_text: bytes, wiring: Wiring) -> Part:
    tokens = token_directory(STATE)
    config = client_config(pool, wiring, tokens) + f"include : {CONFIG_DIR}/49-roost-name.conf\n"
    # A node behind CCB calls back through this host's shared port, which tools find in the daemons' LOCK.
    config += "LOCK = /var/lock/condor\n"
    identity = json.dumps({"format": FORMAT, "id": wiring.pool_id}) + "\n"
    return Part(
        directories=tuple(Directory(str(path), 0o700) for path in (STATE.root, STATE.secrets, tokens)),
        files=(
            File(POOL_FILE, pool_text, service=UNIT),
            File(f"{STATE.root}/pool.json", identity, 0o600, service=UNIT),
            File(f"{STATE.root}/collectors", "".join(f"{name}\n" for name in wiring.collectors), 0o600),
            File(str(STATE.client_config), config, 0o600, service=UNIT),
        ),
        secrets=(
            Secret(SIGNING_KEY.name, str(STATE.secrets / KEY_NAME), service=UNIT),
            Secret(ADMIN_TOKEN, f"{tokens}/token", service=UNIT),
        ),
    )
