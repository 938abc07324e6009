"""Where jobs' directories go on a host whose group names a scratch space."""

from collections.abc import Iterator

from roost.poolfile import Group
from roost.render.knob import Knob, text
from roost.render.part import Directory, File, Part

_OWN = "roost-execute"


def knob(directory: str) -> Knob:
    return Knob(
        "EXECUTE", text(directory), "A directory of its own in `scratch`: HTCondor empties it when it starts."
    )


def knobs(group: Group) -> Iterator[Knob]:
    if group.scratch:
        yield knob(f"{group.scratch}/{_OWN}")


def part(group: Group) -> Part:
    if not group.scratch:
        return Part()
    path = f"{group.scratch}/{_OWN}"
    # Scratch space is often empty after a reboot.
    at_boot = File("/etc/tmpfiles.d/roost-scratch.conf", f"d {path} 0755 condor condor -\n")
    return Part(files=(at_boot,), directories=(Directory(path, owner="condor"),))
