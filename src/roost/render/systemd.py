"""systemd timers that run roost itself on a host."""

from roost.render.knob import WRITTEN
from roost.render.part import File, Part, Service

UNITS = "/etc/systemd/system"
PROGRAM = "/opt/roost/bin/roost"
POOL_FILE = "/etc/roost/pool.toml"


def roost_timer(
    name: str, description: str, arguments: str, every_s: int, *, unit: str = "", service: str = ""
) -> Part:
    """`unit` and `service` are further lines for those sections of the service."""
    head = f"{WRITTEN}[Unit]\nDescription={description}\n"
    work = f"{head}{unit}\n[Service]\nType=oneshot\n{service}ExecStart={PROGRAM} {arguments}\n"
    clock = (
        f"{head}\n[Timer]\nOnActiveSec=60\nOnUnitActiveSec={every_s}\n\n[Install]\nWantedBy=timers.target\n"
    )
    timer = f"{name}.timer"
    return Part(
        files=(
            File(f"{UNITS}/{name}.service", work, service=timer),
            File(f"{UNITS}/{timer}", clock, service=timer),
        ),
        services=(Service(timer),),
    )
