"""How jobs that have not been submitted would fare in the pool. Runs in the bindings' process."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roost.condor import adverts, observe, submit_rules
from roost.condor.ads import Ad
from roost.condor.fit import Fit, fit
from roost.condor.library import classad, htcondor
from roost.condor.park import park_for
from roost.render.knob import string


class Verdicts(NamedTuple):
    """How the jobs of a dry run would fare in the pool."""

    fits: list[Fit]
    attributes: frozenset[str]
    extra_commands: frozenset[str]
    broken_rules: list[list[submit_rules.BrokenRule]]
    """For each job."""


def verdicts(
    ads: Sequence[Mapping[str, str]], prospects: Sequence[adverts.Prospect], live: bool, owner: str
) -> Verdicts:
    """For jobs from a dry run, given as the source of each attribute."""
    collector = observe.collector()[0] if live else None
    domain = htcondor.param.get("UID_DOMAIN", "")
    jobs = []
    for ad in ads:
        lines = {**ad, "owner": string(owner), "user": string(f"{owner}@{domain}")}
        text = "\n".join(f"{name} = {value}" for name, value in lines.items())
        jobs.append(Ad(classad.parseOne(text.encode(errors="replace").decode(), classad.ParserType.Old)))
    machines = park_for(collector, jobs, prospects)
    schedds = (
        collector.query(htcondor.AdType.Schedd, projection=["ExtendedSubmitCommands"]) if collector else []
    )
    commands = {name.lower() for schedd in schedds for name in schedd.get("ExtendedSubmitCommands", {})}
    return Verdicts(
        [fit(job, machines) for job in jobs],
        frozenset(machines.names),
        frozenset(commands),
        [list(submit_rules.broken_by(job)) for job in jobs],
    )
