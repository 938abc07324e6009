"""What runs inside a VM on Compute Engine: start-up scripts, and what they leave on the machine."""

import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import timedelta
from importlib.resources import files

from roost.model.supply import Offering
from roost.poolfile import Pool
from roost.providers.gce import naming, storage
from roost.providers.gce.tables import api_address
from roost.render import execute
from roost.render.bundle import CONDOR, CONFIG_DIR, TOKEN, Bundle, bundle
from roost.render.knob import Knob, config_text
from roost.render.part import File, Part, Service
from roost.render.script import tree, unpacking
from roost.render.settings import Wiring

ADMIN_ACCOUNT = "roost-admin"

_UNITS = "/etc/systemd/system"
_GUARD = "/usr/local/sbin/roost-guard"
_NODE = "/usr/local/sbin/roost-node"
_REPORT_MARGIN = timedelta(seconds=90)
"""For the VM to boot, and the controller to read why the node gave up, before it would delete the node."""

_SSHD = File(
    "/etc/ssh/sshd_config.d/roost-admin.conf",
    "# OS Login may demand a second factor of every account. This one has only its key.\n"
    f"Match User {ADMIN_ACCOUNT}\n    AuthenticationMethods publickey\n",
)
_FIND_GPUS = File(
    f"{CONFIG_DIR}/45-roost-gpus.conf",
    "# HTCondor 23.4, which Ubuntu 24.04 has, looks for GPUs only when told to.\nuse feature : GPUs\n",
    service=CONDOR,
)
_CACHE_LOGINS = File(
    f"{_UNITS}/user-runtime-dir@.service.d/roost-os-login.conf",
    """\
# Runs as root at each login. A process looks an OS Login user up in a cache, and then at the metadata server,
# which is closed to it. Google fills the cache only every six hours, so a newer user could submit no job.
[Service]
ExecStartPost=-/bin/sh -c 'getent -s files passwd %i || getent -s cache_oslogin passwd %i || \\
    timeout 60 systemctl start google-oslogin-cache.service'
""",
    service="roost-guard.service",
)

_GUARD_UNIT = f"""\
[Unit]
Description=Keep the VM's credentials from everyone but root
DefaultDependencies=no
After=local-fs.target nftables.service
Before=network-pre.target
Wants=network-pre.target
# That service flushes every rule when it starts or reloads.
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={_GUARD}
ExecReload={_GUARD}

[Install]
WantedBy=multi-user.target nftables.service
"""
_GUARDED_CONDOR = f"""\
# HTCondor does not start unless the VM's credentials are out of its jobs' reach.
[Service]
ExecStartPre={_GUARD}
"""
_ELASTIC_CONDOR = f"""\
[Service]
# Preemption is a press of the power button, with 30 seconds to go. SIGQUIT is HTCondor's fast shutdown,
# which hands each job back to its submit host; otherwise that waits out the job's lease.
KillSignal=SIGQUIT
TimeoutStopSec=20
# Once HTCondor has ended, for whatever reason, the machine only costs money.
Restart=no
ExecStopPost={_NODE} stopped
"""
_RENEW_UNIT = f"""\
[Unit]
Description=Fetch the group's current token

[Service]
Type=oneshot
ExecStart={_NODE} renew
"""
_RENEW_TIMER = """\
[Timer]
OnActiveSec=1h
OnUnitActiveSec=1h
RandomizedDelaySec=10min

[Install]
WantedBy=timers.target
"""


def knobs(pool: Pool, group_name: str, wiring: Wiring) -> Iterator[Knob]:
    """What any VM adds to its group's settings."""
    yield Knob("TCP_KEEPALIVE_INTERVAL", 60, "The VPC drops idle connections, and a deleted VM closes none.")
    group = pool.groups[group_name]
    heads = (pool.with_role("manager") | pool.with_role("submit")).values()
    if "manager" in group.roles or (not pool.htcondor.collectors and all(map(naming.is_placed, heads))):
        return
    yield Knob(
        "CCB_ADDRESS",
        "$(COLLECTOR_HOST)",
        "Hosts on site cannot connect into the VPC, so the manager asks this machine to call them.",
    )
    network = naming.network(naming.placement(pool, group_name), wiring.pool_id)
    yield Knob("PRIVATE_NETWORK_NAME", f"{network}.{naming.provider(pool, group_name).project}")


def part(pool: Pool, group_name: str) -> Part:
    """What any VM adds to its group's bundle. Only manager and submit VMs take logins."""
    group, added = pool.groups[group_name], _guard(pool, group_name)
    if group.elastic:
        return added
    if added.files:
        added += Part(files=(_CACHE_LOGINS,))
    if "execute" in group.roles and any(machine.gpus for machine in group.machines):
        added += Part(files=(_FIND_GPUS,))
    return added + Part(files=(_SSHD,))


def _guard(pool: Pool, group_name: str) -> Part:
    """A submit host's account can do nothing, and needs no guard."""
    if (
        naming.account_role(pool.groups[group_name]) == "submit"
        and not naming.placement(pool, group_name).service_account
    ):
        return Part()
    return Part(
        files=(
            File(_GUARD, _source("guard"), 0o755, service="roost-guard.service"),
            File(f"{_UNITS}/roost-guard.service", _GUARD_UNIT, service="roost-guard.service"),
            File(f"{_UNITS}/{CONDOR}.d/roost-guard.conf", _GUARDED_CONDOR, service=CONDOR),
        ),
        services=(Service("roost-guard.service"),),
        packages=("nftables",),
    )


def worker_script(pool: Pool, group_name: str, wiring: Wiring, offering: Offering) -> str:
    """An elastic node's start-up script. It holds the name of a secret, and no secret."""
    offered, gpus = execute.offered(offering), offering.resources.gpus
    contents = tree(_worker_bundle(pool, group_name, wiring, offered, gpus))
    contents["identity.conf"] = config_text(execute.identity("@NODE@", pool.domain)).encode()
    title = f"Makes this VM a node of the group {group_name} of the pool {pool.name}."
    return unpacking(contents, f'sh "$stage/files{_NODE}" boot "$stage"', title)


def bake_script(pool: Pool, group_name: str, wiring: Wiring, setup: str | None, gpus: int) -> str:
    """The start-up script of the VM that an image is made from."""
    if pool.groups[group_name].elastic:
        contents = tree(_worker_bundle(pool, group_name, wiring, (), gpus))
    else:
        contents = tree(
            bundle(pool, group_name, wiring, knobs(pool, group_name, wiring), part(pool, group_name))
        )
    contents["bake"] = _source("bake", GPUS=str(gpus)).encode()
    if setup is not None:
        contents["setup"] = (setup if setup.startswith("#!") else f"#!/bin/bash -e\n{setup}").encode()
    return unpacking(contents, 'sh "$stage/bake" "$stage"', f"Bakes an image for the group {group_name}.")


def admission_script(public_key: str) -> str:
    """A fixed VM's start-up script. All else, the secrets too, comes over ssh."""
    return _source(
        "admit",
        ACCOUNT=ADMIN_ACCOUNT,
        PUBLIC_KEY=public_key,
        SSHD_FILE=_SSHD.path,
        SSHD_SETTINGS=_SSHD.data.decode(),
    )


def _node_program(pool: Pool, group_name: str, pool_id: str, gpus: int) -> str:
    provider, where = naming.provider(pool, group_name), naming.placement(pool, group_name)
    secret = f"v1/projects/{provider.project}/secrets/{naming.secret(pool, group_name, pool_id)}"
    jobs = f"v1/projects/-/serviceAccounts/{naming.jobs_account(pool, group_name, pool_id)}"
    jobs_token = f"{api_address(provider.endpoint, 'iamcredentials')}/{jobs}:generateAccessToken"
    patience = max(pool.scaling.join_timeout - _REPORT_MARGIN, pool.scaling.join_timeout * 0.75)
    # Google keeps the time limit of every other machine.
    life = where.max_run_duration if where.purchase == "spot" else None
    return _source(
        "node",
        SECRET_URL=f"{api_address(provider.endpoint, 'secretmanager')}/{secret}/versions/latest:access",
        DOMAIN=pool.domain,
        TOKEN_FILE=TOKEN.path,
        GIVE_UP_SECONDS=str(int(patience.total_seconds())),
        LIFE_SECONDS=str(int(life.total_seconds()) if life else 0),
        GPUS=str(gpus),
        STORAGE_URL=api_address(provider.endpoint, "storage"),
        STORAGE_TOKEN_URL=jobs_token if where.buckets else "",
    )


def _worker_bundle(pool: Pool, group_name: str, wiring: Wiring, offered: Iterable[Knob], gpus: int) -> Bundle:
    elastic = Part(
        files=(
            File(_NODE, _node_program(pool, group_name, wiring.pool_id, gpus), 0o755),
            File(f"{_UNITS}/{CONDOR}.d/roost-elastic.conf", _ELASTIC_CONDOR, service=CONDOR),
            File(f"{_UNITS}/roost-renew.service", _RENEW_UNIT),
            File(f"{_UNITS}/roost-renew.timer", _RENEW_TIMER, service="roost-renew.timer"),
        ),
        services=(Service("roost-renew.timer"),),
    )
    if gpus:
        elastic += Part(files=(_FIND_GPUS,))
    if naming.placement(pool, group_name).buckets:
        elastic += storage.part(_NODE)
    particular = [*knobs(pool, group_name, wiring), *offered]
    return bundle(pool, group_name, wiring, particular, part(pool, group_name) + elastic)


def _source(name: str, **values: str) -> str:
    """A script from `guest/`, with each `NAME=@NAME@` line given its value."""
    text = (files(__package__) / "guest" / f"{name}.sh").read_text()
    return re.sub(r"(?m)^(\w+)=@\1@$", lambda line: f"{line[1]}={shlex.quote(values[line[1]])}", text)
