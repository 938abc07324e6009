"""Waiting until the collector lists a daemon of a local node."""

import time

from roost.condor.client import Client
from roost.errors import RoostError
from roost.render.knob import string
from roost.this_machine.node import LocalNode

_WITHIN_S = 120


def await_listing(client: Client, node: LocalNode, listing: str, version: str | None = None) -> str:
    """The daemon's name. `listing` is an option of condor_status, such as -schedd."""
    wanted = f'split(Machine, ".")[0] == {string(node.id)} && DynamicSlot =!= true'
    if version:
        wanted += f" && split(CondorVersion)[1] == {string(version)}"
    deadline = time.monotonic() + _WITHIN_S
    while not (name := client.run("condor_status", listing, "-constraint", wanted, "-af", "Name").stdout):
        if time.monotonic() > deadline:
            raise RoostError(
                f"{node.id} is not in the pool: {node.complaint() or 'its logs name no fault'}",
                "Check `knobs` and `series` in the pool file, then try again.",
            )
        time.sleep(0.3)
    return name.split()[0]
