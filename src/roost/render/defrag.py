"""What lets condor_defrag, if the site adds it, drain nodes that hold no signing key."""

from collections.abc import Iterator

from roost.poolfile import Group
from roost.render.knob import Knob


def knobs(group: Group) -> Iterator[Knob]:
    if set(group.roles) != {"execute"}:
        yield Knob(
            "DEFRAG_RANK",
            "($(DEFRAG_RANK:0)) + 0 * isString(TARGET._condor_PrivRemoteAdminCapability)",
            "Only this attribute opens a worker to an administrator. condor_defrag forgets to ask the\n"
            "collector for it, but does ask for all that its rank reads.",
        )
