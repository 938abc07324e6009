"""`gs://` inputs and outputs: the plugin on a group's nodes, and the settings that lead jobs to it."""

from collections.abc import Iterator
from importlib.resources import files

from roost.poolfile import Pool
from roost.providers.gce import naming
from roost.render.knob import Knob, append, digest
from roost.render.part import File, Part, Service

_PLUGIN = "/usr/local/libexec/roost-gs-plugin"
_ADDRESSES = ("TransferInput", "TransferOutputRemaps", "OutputDestination", "Cmd")
_RENEW_UNIT = """\
[Unit]
Description=Renew the token with which jobs use their buckets

[Service]
Type=oneshot
ExecStart={program} storage
"""
# A token lasts an hour, so several renewals in a row may fail.
_RENEW_TIMER = """\
[Timer]
OnActiveSec=10min
OnUnitActiveSec=10min

[Install]
WantedBy=timers.target
"""


def knobs(pool: Pool, provider_name: str, group_name: str) -> Iterator[Knob]:
    """For any group of the pool, wherever it is: what the buckets of one provider's groups ask of it."""
    users = naming.groups(pool, provider_name)
    buckets = sorted({bucket for name in users for bucket in naming.placement(pool, name).buckets})
    own = sorted(naming.placement(pool, group_name).buckets) if group_name in users else []
    submits = "submit" in pool.groups[group_name].roles
    if own or (buckets and submits):
        yield Knob(
            "SIGN_S3_URLS", False, "HTCondor would ask each job with a gs:// address for keys of its own."
        )
    if own:
        yield Knob("FILETRANSFER_PLUGINS", f"$(FILETRANSFER_PLUGINS), {_PLUGIN}")
        yield Knob("RoostBuckets", f'"{",".join(own)}"')
        yield append("STARTD_ATTRS", ["RoostBuckets"])
    for bucket in buckets if submits else ():
        yield from _steering(bucket)


def _steering(bucket: str) -> Iterator[Knob]:
    name = f"RoostBucket{digest(bucket)}"
    addresses = ', " ", '.join(f'{attribute} ?: ""' for attribute in _ADDRESSES)
    pattern = f"gs://{bucket.replace('.', '[.]')}[^a-z0-9._-]"
    yield append(
        "JOB_TRANSFORM_NAMES", [name], "Every node claims to know gs://, but only some have this bucket."
    )
    yield Knob(
        f"JOB_TRANSFORM_{name}",
        f'REQUIREMENTS regexp("{pattern}", strcat({addresses}, " "))\n'
        f'SET Requirements ($(MY.Requirements)) && stringListMember("{bucket}", TARGET.RoostBuckets ?: "")',
    )


def part(node_program: str) -> Part:
    """For a node of a group that has buckets."""
    units, timer = "/etc/systemd/system/roost-storage", "roost-storage.timer"
    return Part(
        files=(
            File(_PLUGIN, (files(__package__) / "guest" / "gs_plugin.py").read_text(), 0o755),
            File(f"{units}.service", _RENEW_UNIT.format(program=node_program)),
            File(f"{units}.timer", _RENEW_TIMER, service=timer),
        ),
        services=(Service(timer),),
        packages=("python3",),
    )
