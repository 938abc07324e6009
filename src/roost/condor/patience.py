"""Which waiting jobs are patient, and how long their like have run. Runs in the bindings' process."""

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from roost.condor import demand, queues
from roost.condor.ads import Ad
from roost.condor.library import htcondor
from roost.model.patience import LONGEST_PATIENCE_S, RUNS_READ, Patience, Sweep, SweepRun
from roost.units import parse_span

SWEEP = ("user", "cmd", "requestcpus", "requestgpus")
OWN = "roostpatience"
_TIMED = (*SWEEP, OWN, "qdate")
_COMPLETED = 4


def own_patience_s(job: Ad) -> float | None:
    """Its `RoostPatience`: seconds, or a span in quotes. None if it has none that can be read."""
    if OWN not in job.values:
        return None
    seconds = job.number(OWN, math.nan)
    with contextlib.suppress(ValueError):
        seconds = parse_span(job.text(OWN)).total_seconds()
    return None if math.isnan(seconds) else min(max(0.0, seconds), LONGEST_PATIENCE_S)


def sweep_of(job: Ad) -> Sweep:
    # Workflow managers write a script of one name into each job's own directory.
    program = job.text("cmd").rpartition("/")[2]
    return Sweep(job.text("user"), program, int(job.number("requestcpus", 1)), int(job.number("requestgpus")))


def patience_of(job: Ad, usual_s: float) -> Patience | None:
    own_s = own_patience_s(job)
    seconds = usual_s if own_s is None else own_s
    return Patience(seconds, sweep_of(job)) if seconds else None


def waiting(schedd: Any, also: Collection[str], only: str, *, all_timed: bool) -> Iterator[demand.Waiting]:
    """As `demand.waiting`, with when they were submitted: for all, or for those with their own patience."""
    if not all_timed:
        rows = list(demand.waiting(schedd, [*also, OWN], only))
        plain = [row for row in rows if row.job.values.get(OWN) is None]
        yield from plain
        if len(plain) == len(rows):
            return
        only = f"{only} && {OWN} isnt undefined"
    yield from demand.waiting(schedd, [*also, *_TIMED], only)


def runs(schedd: Any, rows: Iterable[demand.Waiting], usual_s: float) -> dict[Sweep, list[SweepRun]]:
    """Of the sweeps to which the patient ones of these jobs belong."""
    patient = [(each.sweep, job.number("qdate")) for job, _ in rows if (each := patience_of(job, usual_s))]
    found: dict[Sweep, list[SweepRun]] = {sweep: [] for sweep, _ in patient}
    if not found:
        return found
    projection = [*SWEEP, "jobstatus", "jobcurrentstartdate"]
    for row in demand.grouped(schedd, "JobStatus == 2", projection):
        if (sweep := sweep_of(row.job)) in found and (started := row.job.number("jobcurrentstartdate")):
            found[sweep].append(SweepRun(started, None, row.count))
    first = int(min(queued for _, queued in patient))
    earlier = queues.ENDED_BEFORE.format(first)
    # With no history, the ages of the running jobs are all there is to go by.
    with contextlib.suppress(htcondor.HTCondorException, OSError):
        for job in map(Ad, schedd.history("true", [*projection, "completiondate"], RUNS_READ, earlier)):
            started, ended = job.number("jobcurrentstartdate"), job.number("completiondate")
            if job.number("jobstatus") == _COMPLETED and 0 < started <= ended and sweep_of(job) in found:
                found[sweep_of(job)].append(SweepRun(started, ended - started))
    return found
