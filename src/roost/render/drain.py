"""The configuration with which a person closes a node. Unlike HTCondor's own drain, it outlasts a restart."""

from roost.render.knob import literal

ATTRIBUTE = "RoostDrain"
"""In the ad of a closed node: the reason."""
DEFAULT_REASON = "maintenance (roost drain)"
SETTINGS = f"""\
# Written by `roost drain`, and deleted by `roost drain --cancel`. Running jobs are left alone.
STARTD_ATTRS = $(STARTD_ATTRS) {ATTRIBUTE}
START = ($(START)) && MY.{ATTRIBUTE} =?= undefined
# A claim ends with its job, or the schedd would offer it the next one.
CLAIM_WORKLIFE = 0
{ATTRIBUTE} = """
"""All of the file but the reason, which ends it. It is read after the node's other configuration."""


def config(reason: str) -> str:
    return f"{SETTINGS}{literal(reason)}\n"
