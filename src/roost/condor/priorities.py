"""Sets users' priority factors, which live in the negotiator's own records and not in its configuration."""

import json
from collections.abc import Callable

import tenacity

from roost.errors import RoostError, StateUnavailable
from roost.poolfile import Pool
from roost.render import fairshare
from roost.state import StateDir, write_file

Run = Callable[..., str]
"""Runs one of HTCondor's tools as an administrator and gives its output, or raises `RoostError`."""

_FORMAT = 1
_ELECTION_S = 120


def apply(pool: Pool, state: StateDir, run: Run) -> list[str]:
    """Make the negotiator agree with the pool file, and say what changed.

    A user who has left the file goes back to the default. A factor that roost never set is left alone.
    """
    wanted, ours = fairshare.priority_factors(pool), _set_before(state)
    if not wanted and not ours:
        return []
    current = _current(run)
    if dropped := ours - wanted.keys():
        default = float(run("condor_config_val", "-negotiator", "DEFAULT_PRIO_FACTOR"))
        targets = dict.fromkeys(sorted(dropped), default) | wanted
    else:
        targets = wanted
    # Recorded first, so that an interruption forgets no factor that was set.
    _record(state, list(targets))
    changes = []
    for submitter, factor in targets.items():
        # The negotiator keeps single precision.
        if abs(current.get(submitter, 0) - factor) > factor * 1e-6:
            run("condor_userprio", "-setfactor", submitter, str(factor))
            changes.append(f"priority factor of {submitter}: {factor:g}")
    _record(state, list(wanted))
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


def _set_before(state: StateDir) -> set[str]:
    path = state.root / "priority-factors.json"
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > _FORMAT:
            raise StateUnavailable(f"{path} is from a newer roost", "Upgrade roost.")
        return set(record["submitters"])
    except FileNotFoundError:
        return set()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StateUnavailable(
            f"cannot read {path}: {error}", "Remove it and run `roost up` again."
        ) from None


def _record(state: StateDir, submitters: list[str]) -> None:
    write_file(
        state.root / "priority-factors.json", json.dumps({"format": _FORMAT, "submitters": submitters})
    )
