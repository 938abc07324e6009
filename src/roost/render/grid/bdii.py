"""How a gateway host publishes the site: a provider for its BDII and, if asked for, the BDII itself."""

from roost.poolfile.grid import Grid
from roost.render.knob import WRITTEN
from roost.render.part import File, Part, Service
from roost.render.systemd import POOL_FILE, UNITS, roost_timer

PORT = 2170
_UNIT = "bdii.service"
_LDIF = "/run/roost-glue2/site.ldif"
_PACKAGED_CONFIG = "/etc/bdii/bdii-slapd.conf"
# AppArmor lets slapd read this directory.
_CONFIG = "/etc/bdii/roost-slapd.conf"
_PROVIDER_FILE = "/var/lib/bdii/gip/provider/roost"
_PREPARE = "/usr/local/sbin/roost-prepare-bdii"

# The BDII runs providers under an account that has no token, so root writes the LDIF and this hands it on.
_PROVIDER = f"""#!/bin/sh
{WRITTEN}# Old figures are worse than none.
find {_LDIF} -mmin -10 -exec cat {{}} +
"""
_RESOURCE_COPY = rf"""# A site BDII on another host collects from GLUE2GroupID=resource,o=glue.
find {_LDIF} -mmin -10 -exec awk -v RS= -v 'ORS=\n\n' \
    '/^dn: [^\n]*GLUE2ServiceID=/ {{ sub(/,GLUE2DomainID=[^,]*/, ""); print }}' {{}} +
"""

_BEFORE_START = rf"""#!/bin/sh
{WRITTEN}set -e
# The packaged password may be well known. Only the BDII's updater needs it, so each start has a new one.
umask 077
password=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export password
rm -f {_CONFIG}
awk '$1 == "rootpw" {{ $0 = "rootpw " ENVIRON["password"] }} 1' {_PACKAGED_CONFIG} >{_CONFIG}
chown --reference={_PACKAGED_CONFIG} {_CONFIG}

# Debian's slapd starts a directory on port 389. If it was installed only for the BDII, nobody wants that.
records=/var/lib/roost/host
if grep -qsx 'package slapd' $records/added && [ ! -e $records/slapd-stopped ]; then
    systemctl -q disable --now --no-block slapd.service
    touch $records/slapd-stopped
fi
"""
_OWN_CONFIG = f"{WRITTEN}[Service]\nEnvironment=SLAPD_CONF={_CONFIG}\n"


def part(grid: Grid) -> Part:
    timer = roost_timer(
        "roost-glue2",
        "Describe the site for its BDII",
        f"report glue2 -f {POOL_FILE} --out {_LDIF}",
        120,
        unit="ConditionPathExists=/etc/bdii/bdii.conf\n",
        service="RuntimeDirectory=roost-glue2\nRuntimeDirectoryPreserve=yes\n",
    )
    provider = File(_PROVIDER_FILE, _PROVIDER + _RESOURCE_COPY * grid.bdii, 0o755)
    return Part(files=(provider,)) + timer + (_server() if grid.bdii else Part())


def _server() -> Part:
    slapd = (
        f"{_OWN_CONFIG}ExecStartPre={_PREPARE}\nExecStopPost=/bin/rm -f {_CONFIG}\n"
        # Each start takes all of /var/lib/bdii, and the next `up` would find the provider changed.
        f"ExecStartPost=-/bin/chown -h root:root {_PROVIDER_FILE}\n"
    )
    return Part(
        files=(
            File(_PREPARE, _BEFORE_START, 0o755, service=_UNIT),
            File(f"{UNITS}/{_UNIT}.d/roost.conf", _OWN_CONFIG, service=_UNIT),
            File(f"{UNITS}/bdii-slapd.service.d/roost.conf", slapd, service=_UNIT),
        ),
        services=(Service(_UNIT),),
        packages=("bdii", "deb:slapd"),
        ports=(PORT,),
    )
