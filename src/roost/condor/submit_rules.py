"""The schedd's own conditions for taking a job, which a dry run passes by. Runs in the bindings' process."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.condor import observe
from roost.condor.ads import Ad, names_in
from roost.condor.library import classad, htcondor
from roost.model.job_limits import ADVERTISED_AS, JobLimits
from roost.render import job_charging, job_defaults
from roost.render.job_limits import REQUIREMENT_PREFIX

_CHANGE_NO_VERDICT = (job_charging.TRANSFORM, *job_defaults.TRANSFORMS)


class BrokenRule(NamedTuple):
    """A SUBMIT_REQUIREMENT that a job does not meet."""

    name: str
    expression: str
    reason: str


def advertised_limits() -> JobLimits:
    """One pool file gives all its submit hosts the same."""
    ads = observe.collector()[0].query(
        htcondor.AdType.Schedd, f"{ADVERTISED_AS} isnt undefined", [ADVERTISED_AS]
    )
    return JobLimits.advertised(Ad(ads[0]).values) if ads else JobLimits()


def broken_by(job: Ad) -> Iterator[BrokenRule]:
    """By this machine's settings, which on a submit host are the schedd's."""

    def setting(name: str) -> str:
        return str(htcondor.param.get(name, ""))

    def listed(name: str) -> list[str]:
        return re.findall(r"[^\s,]+", setting(name))

    # Transforms come first, and may give the job what a rule asks for.
    transforms = (name for name in listed("JOB_TRANSFORM_NAMES") if name not in _CHANGE_NO_VERDICT)
    transformed = names_in(" ".join(setting(f"JOB_TRANSFORM_{name}") for name in transforms))
    for name in listed("SUBMIT_REQUIREMENT_NAMES"):
        if name.startswith(REQUIREMENT_PREFIX):  # Those are judged from `advertised_limits`.
            continue
        knob = f"SUBMIT_REQUIREMENT_{name}"
        text = setting(knob)
        if setting(f"{knob}_IS_WARNING").lower() == "true" or not transformed.isdisjoint(names_in(text)):
            continue
        try:
            met, reason = (
                classad.ExprTree(each).eval(job.raw, job.raw)
                for each in (text, setting(f"{knob}_REASON") or '""')
            )
        except Exception:  # The parser's errors have no common class.
            continue
        if met is False:
            yield BrokenRule(name, text, reason if isinstance(reason, str) else "")
