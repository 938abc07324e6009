"""Users' priorities, which live in the negotiator's own records and not in its configuration."""

from collections.abc import Callable, Container, Sequence
from pathlib import Path

import tenacity
from pydantic import BaseModel, ConfigDict, Field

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


class SubmitterRecord(BaseModel):
    """What the negotiator remembers of one submitter."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str = Field(pattern=r"^[^\s-]\S*@\S+$")
    effective_priority: float = Field(default=0, ge=0)
    factor: float = Field(default=0, ge=0)
    usage_s: float = Field(default=0, ge=0)
    began: int = Field(default=0, ge=0)
    """When its usage was first counted, or 0."""
    ceiling: int = -1
    floor: int = 0

    @property
    def priority(self) -> float:
        return max(0.5, self.effective_priority / (self.factor or 1))


def standings(run: Run) -> list[SubmitterRecord]:
    rows = _rows(
        run, "Priority", "PriorityFactor", "WeightedAccumulatedUsage", "BeginUsageTime", "Ceiling", "Floor"
    )
    return [
        SubmitterRecord.model_validate(
            {k: v for k, v in zip(SubmitterRecord.model_fields, row, strict=True) if v != "undefined"}
        )
        for row in rows
        if len(row[0].split()) == 1 and not row[0].startswith("-")  # condor_userprio could not set these.
    ]


def reinstating(
    saved: Sequence[SubmitterRecord], live: Sequence[SubmitterRecord], in_pool_file: Container[str]
) -> list[tuple[str, ...]]:
    """The commands that give back the past of each submitter whose record has since begun anew."""
    current = {each.name: each for each in live}
    commands: list[tuple[str, ...]] = []
    for old in saved:
        now = current.get(old.name) or SubmitterRecord(name=old.name)
        if old.name in current and (not old.began or 0 < now.began <= old.began):
            continue
        settings = {
            "factor": old.factor if old.factor >= 1 and old.name not in in_pool_file else None,
            "ceiling": old.ceiling if old.ceiling > 0 else None,
            "floor": old.floor if old.floor > 0 else None,
            "prio": old.priority if old.priority > now.priority else None,
            "accum": old.usage_s + now.usage_s if old.began else None,
            "begin": old.began or None,  # Last, as it marks the submitter as done.
        }
        commands += [("condor_userprio", f"-set{k}", old.name, str(v)) for k, v in settings.items() if v]
    return commands


def apply(pool: Pool, state: StateDir, run: Run) -> list[str]:
    """Make the negotiator agree with the pool file, and say what changed.

    A user who has left the file goes back to the default. A factor that roost never set is left alone.
    """
    wanted, ours = fairshare.priority_factors(pool), set(_FactorsSet.read(state).submitters)
    if not wanted and not ours:
        return []
    current = {name: float(factor) for name, factor in _rows(run, "PriorityFactor")}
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
def _rows(run: Run, *attributes: str) -> list[list[str]]:
    """Each submitter's name, and then those."""
    # By default the tool reads the collector's copy, which lags.
    lines = run("condor_userprio", "-negotiator", "-allusers", "-af:t", "Name", *attributes).splitlines()
    return [row for line in lines if "@" in (row := line.split("\t"))[0]]
