"""A running daemon's own configuration. Runs in the bindings' process."""

from typing import Any

from roost.condor.library import htcondor


class DaemonKnobs:
    """Names are in any case, as they are to HTCondor. The bindings find one only as its file spells it."""

    def __init__(self, daemon_ad: Any) -> None:
        self._remote = htcondor.RemoteParam(daemon_ad)
        self._spellings = {name.upper(): name for name in self._remote}

    def __getitem__(self, name: str) -> str:
        """Empty if it is not set."""
        spelling = self._spellings.get(name.upper())
        return str(self._remote[spelling]) if spelling else ""
