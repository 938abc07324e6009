"""Sets users' priority factors, which live in the negotiator's own records and not in its configuration."""

from collections.abc import Callable
from pathlib import Path

import tenacity
from pydantic import Field

from roost.errors import RoostError
from roost.poolfile import Pool
from roost.render import fairshare
from roost.state import StateDir
from roost.state.record import StateRecord

Run = Callable[..., str]
"""Runs one of HTCondor's tools as an administrator and gives its output, or raises `RoostError`."""

_ELECTION_S = 120


class _FactorsSet(StateRecord):
    """The users whose factor roost has set."""

    submitters: list[str] = Field(default_factory=list)

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "priority-factors.json"


def apply(pool: Pool, state: StateDir, run: Run) -> list[str]:
    """Make the negotiator agree with the pool file, and say what changed.

    A user who has left the file goes back to the default. A factor that roost never set is left alone.
    """
    wanted, ours = fairshare.priority_factors(pool), set(_FactorsSet.read(state).submitters)
    if not wanted and not ours:
        return []
    current = _current(run)
    if dropped := ours - wanted.keys():
        default = float(run("condor_config_val", "-negotiator", "DEFAULT_PRIO_FACTOR"))
        targets = dict.fromkeys(sorted(dropped), default) | wanted
    else:
        targets = wanted
    # Recorded first, so that an interruption forgets no factor that was set.
    _FactorsSet(submitters=list(targets)).write(state)
    changes = []
    for submitter, factor in targets.items():
        # The negotiator keeps single precision.
        if abs(current.get(submitter, 0) - factor) > factor * 1e-6:
            run("condor_userprio", "-setfactor", submitter, str(factor))
            changes.append(f"priority factor of {submitter}: {factor:g}")
    _FactorsSet(submitters=list(wanted)).write(state)
    return changes


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(RoostError),
    stop=tenacity.stop_after_delay(_ELECTION_S),
    wait=tenacity.wait_fixed(1),
    reraise=True,
)
def _current(run: Run) -> dict[str, float]:
    # By default the tool reads the collector's copy, which lags.
    rows = run("condor_userprio", "-negotiator", "-allusers", "-af:t", "Name", "PriorityFactor").splitlines()
    return {name: float(factor) for name, _, factor in (row.partition("\t") for row in rows) if "@" in name}
