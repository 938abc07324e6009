"""What a gateway host has besides the pool's own HTCondor, laid out as the htcondor-ce package is."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from roost.poolfile import Pool
from roost.poolfile.grid import GATEWAY_PORT, Grid
from roost.render.grid import apel_reporting, bdii, gateway, revocation
from roost.render.knob import WRITTEN, Knob, config_text
from roost.render.part import Directory, File, Part, Secret, Service
from roost.render.raw_knobs import raw
from roost.render.systemd import UNITS

UNIT = "condor-ce.service"
CONFIG = "/etc/condor-ce/condor_config"
LOGS = "/var/log/condor-ce"
CERTIFICATE = Secret("host-certificate", "/etc/grid-security/hostcert.pem", 0o644, service=UNIT)
KEY = Secret("host-key", "/etc/grid-security/hostkey.pem", service=UNIT)
AUTHORITIES = "/etc/grid-security/certificates"
REVOCATION = "/usr/local/lib/roost-revocation.so"

_REVOCATION_SOURCE = "/etc/condor-ce/roost-revocation.c"
_PACKAGE = "/usr/share/condor-ce"
_HOST_NAME = "/etc/condor/config.d/49-roost-name.conf"
_FOUND = "/run/roost-gateway.conf"
_PREPARE = "/usr/local/sbin/roost-prepare-gateway"

_DAEMONS = f"""{WRITTEN}[Unit]
Description=HTCondor grid gateway
After=network-online.target condor.service
Wants=network-online.target

[Service]
Environment=CONDOR_CONFIG={CONFIG}
ExecStartPre=/usr/bin/install -d -o condor -g condor /run/condor-ce /var/lock/condor-ce
ExecStart=/usr/sbin/condor_master -f
ExecReload=/bin/kill -HUP $MAINPID
KillMode=mixed
KillSignal=SIGQUIT
Restart=on-failure
LimitNOFILE=16384

[Install]
WantedBy=multi-user.target
"""

_BEFORE_START = f"""#!/bin/sh
{WRITTEN}set -e
# The pool's queue is in one place in Debian's package, and in another in HTCondor's own.
spool=$(env -u CONDOR_CONFIG condor_config_val SPOOL)
echo "ROOST_POOL_SPOOL = $spool" >{_FOUND}

# The loader passes over a library that is not there, so the gateway does not start without this one.
compiler=$({" || ".join(f"command -v {name}" for name in revocation.COMPILERS)})
"$compiler" {" ".join(revocation.FLAGS)} -o {REVOCATION} {_REVOCATION_SOURCE}

# OpenSSL and VOMS find an authority by the hash of its name.
cd {AUTHORITIES}
for file in roost-*.pem; do
    [ -f "$file" ] || continue
    link=$(openssl x509 -noout -hash -in "$file").0
    [ -e "$link" ] || ln -sf "$file" "$link"
done
"""

_AROUND_DAEMONS = f"""{WRITTEN}[Service]
ExecStartPre={_PREPARE}
ExecStopPost=/bin/rm -f {REVOCATION}
"""


def authority(number: int) -> Secret:
    """Not secret, but read from a file when the bundle is applied, as a secret is."""
    return Secret(f"authority-{number}", f"{AUTHORITIES}/roost-{number}.pem", 0o644, service=UNIT)


def part(pool: Pool, grid: Grid, collectors: Sequence[str]) -> Part:
    return _daemons(pool, grid, collectors) + _trust(grid) + apel_reporting.part(grid) + bdii.part(grid)


def _daemons(pool: Pool, grid: Grid, collectors: Sequence[str]) -> Part:
    layout = gateway.Layout(
        port=grid.gateway.port or GATEWAY_PORT,
        maps=PurePath(CONFIG).parent,
        certificate=PurePath(CERTIFICATE.path),
        key=PurePath(KEY.path),
        authorities=PurePath(AUTHORITIES),
        revocation=PurePath(REVOCATION),
        pool_collectors=[name if ":" in name else f"{name}:9618" for name in collectors],
        pool_schedd="$(FULL_HOSTNAME)",
        pool_spool="$(ROOST_POOL_SPOOL)",
        pool_tokens=PurePath("/etc/condor/tokens.d"),
    )
    ours = list(gateway.knobs(pool, grid, layout))
    # With no comments, since any change to this file restarts the gateway.
    given = (Knob(knob.name, knob.value) for knob in raw(grid.gateway.knobs, "grid.gateway.knobs", ours))
    config = config_text([*ours, *given])
    includes = "".join(f"include ifexist : {path}\n" for path in (_HOST_NAME, _FOUND))
    files = (
        File(CONFIG, config_text(_base()), service=UNIT, unless=_PACKAGE),
        File(f"{UNITS}/{UNIT}", _DAEMONS, service=UNIT, unless=_PACKAGE),
        File(f"{UNITS}/{UNIT}.d/roost.conf", _AROUND_DAEMONS, service=UNIT),
        File(_REVOCATION_SOURCE, revocation.source(), service=UNIT),
        File(_PREPARE, _BEFORE_START, 0o755, service=UNIT),
        File("/etc/condor-ce/config.d/10-roost-host.conf", WRITTEN + includes, service=UNIT),
        File("/etc/condor-ce/config.d/90-roost.conf", config, service=UNIT),
        *(
            File(f"{layout.maps}/{name}", text, service=UNIT)
            for name, text in gateway.maps(grid, "condor").items()
        ),
    )
    owned = (LOGS, "/var/lib/condor-ce", "/var/lib/condor-ce/spool", "/var/lib/condor-ce/execute")
    return Part(
        files=files,
        directories=tuple(Directory(path, owner="condor") for path in owned),
        # Routed jobs live in the pool's queue and go on running; and only a restart takes a new port.
        services=(Service(UNIT),),
        ports=(layout.port,),
    )


def _base() -> Iterator[Knob]:
    yield Knob("RELEASE_DIR", "/usr", "What the htcondor-ce package would set.")
    yield Knob("LIBEXEC", "$(RELEASE_DIR)/libexec/condor")
    yield Knob("LOCAL_DIR", "/var")
    yield Knob("ETC", "/etc/condor-ce")
    yield Knob("LOCAL_CONFIG_DIR", "$(ETC)/config.d")
    yield Knob("LOCAL_CONFIG_FILE", "")
    yield Knob("RUN", "/run/condor-ce")
    yield Knob("LOCK", "/var/lock/condor-ce")
    yield Knob("LOG", LOGS)
    yield Knob("SPOOL", "/var/lib/condor-ce/spool")
    yield Knob("EXECUTE", "/var/lib/condor-ce/execute")
    yield Knob("ENABLE_KERNEL_TUNING", False, "The pool's own HTCondor sees to these.")
    yield Knob("BASE_CGROUP", "")


def _trust(grid: Grid) -> Part:
    servers = map(gateway.lsc, grid.voms)
    return Part(
        files=tuple(File(f"/etc/grid-security/vomsdir/{name}", content) for name, content in servers),
        secrets=(
            *((CERTIFICATE, KEY) if grid.gateway.certificate else ()),
            *map(authority, range(len(grid.gateway.authorities))),
        ),
        directories=(Directory(AUTHORITIES),),
        services=(Service("fetch-crl.timer"),),
        packages=(
            *(f"deb:igtf-policy-{profile}" for profile in ("classic", "mics", "slcs")),
            "?rpm:ca-policy-egi-core",
            "fetch-crl",
            "openssl",
            "deb:tcc",
            "rpm:gcc",
        ),
    )
