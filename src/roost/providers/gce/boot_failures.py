"""Why a node that has stopped did not boot, from the guest attribute that it wrote before powering off."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from roost.errors import ProviderError
from roost.model.supply import Failure, FailureKind, Instance, InstanceState
from roost.providers.gce.api import Api, together

_ASKED_OF_AN_OFFERING = 4
"""In one listing. Nodes that fail together fail alike, and a wave of preemptions must not slow the tick."""
_LINES_SHOWN, _CHARACTERS_SHOWN = 8, 900


class BootFailures:
    """Asks each stopped VM once."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, str] = {}

    def added_to(self, instances: Sequence[Instance]) -> list[Instance]:
        """The same instances, with a failure on each stopped one that left its last lines."""
        known: dict[str, str] = {}
        unasked: dict[str, list[Instance]] = {}
        for each in (each for each in instances if each.state is InstanceState.STOPPED):
            if each.id in self._known:
                known[each.id] = self._known[each.id]
            else:
                unasked.setdefault(each.offering, []).append(each)
        asked = [each for alike in unasked.values() for each in alike[:_ASKED_OF_AN_OFFERING]]
        with self._api.within(timedelta()):  # One try each.
            self._known = known | dict(together(lambda vm: (vm.id, self._read(vm.zone, vm.id)), asked))
        return [
            replace(each, failure=Failure(FailureKind.BOOT, said))
            if (said := self._known.get(each.id))
            else each
            for each in instances
        ]

    def _read(self, zone: str, name: str) -> str:
        try:
            reply = self._api.get(
                "instances.getGuestAttributes", zone=zone, instance=name, variable_key="roost/boot-failure"
            )
        except ProviderError:
            return ""  # Most stopped nodes were preempted, and wrote nothing. Scaling never waits for this.
        lines = (" ".join(line.split()) for line in reply.get("variableValue", "").splitlines())
        text = " | ".join([line for line in lines if line][-_LINES_SHOWN:])
        return "".join(filter(str.isprintable, text[-_CHARACTERS_SHOWN:]))
