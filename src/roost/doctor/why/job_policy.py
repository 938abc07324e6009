"""Jobs that the pool's own limits hold, or are about to."""

import re

from roost.doctor.submit.job_limits import OVER_LIMIT, USER_BLOCKED
from roost.doctor.why.facts import Case, span
from roost.doctor.why.held import OUT_OF_DISK, OUT_OF_MEMORY, OUT_OF_TIME
from roost.model.finding import Finding
from roost.model.job_limits import BLOCKED, DEFAULT_TIME, DISK, MEMORY, RUN_TIME, SYSTEM_POLICY, PolicyHold
from roost.model.universes import NODE_UNIVERSES

_BY_NODE = 21
_OVERRUNS = {
    PolicyHold.LONGEST_TIME: (OUT_OF_TIME, RUN_TIME),
    PolicyHold.MEMORY: (OUT_OF_MEMORY, MEMORY),
    PolicyHold.DISK: (OUT_OF_DISK, DISK),
}


def barred(case: Case, state: str = "cannot run") -> Finding | None:
    """What keeps the job from ever starting as it is."""
    job, limits = case.job, case.limits
    if limits.blocks(job.text("Owner")):
        message, _, fix = f"{case.subject} {state}: {job.text('Owner')} {BLOCKED}".rpartition(". ")
        return USER_BLOCKED(f"{message}.", f"{fix} It goes on by itself when the block is lifted.")
    for excess in limits.excesses(job.number) if job.number("JobUniverse") in NODE_UNIVERSES else ():
        what = excess.what
        message = (
            f"{case.subject} {state}: it asks for {what.shown(excess.asked)}, "
            f"and this pool's limit is {what.shown(excess.most)}."
        )
        fix = (
            f"Lower `{what.command}`. For what is queued: "
            f"`condor_qedit {case.target} {what.attribute} {excess.most}`, after which it goes on by itself."
        )
        return case.at(what.command, OVER_LIMIT(message, fix))
    return None


def held(case: Case) -> Finding | None:
    """None unless one of those limits held it."""
    job = case.job
    subcode = (
        job.number("HoldReasonSubCode") if job.number("HoldReasonCode") in (_BY_NODE, SYSTEM_POLICY) else 0
    )
    if subcode == PolicyHold.DEFAULT_TIME:
        given_s, most_s = job.number(DEFAULT_TIME), case.limits.most.get(RUN_TIME.attribute)
        more_s = int(min(2 * given_s, most_s or 2 * given_s))
        message = (
            f"{case.subject} is held: it states no time, and ran past this pool's default of {span(given_s)}."
        )
        ceiling = f", up to {most_s} ({span(most_s)})" if most_s else ""
        fix = (
            f"Write `{RUN_TIME.command} = SECONDS`{ceiling}. For what is queued: "
            f"`condor_qedit {case.target} {RUN_TIME.attribute} {more_s} && condor_release {case.target}`."
        )
        return case.at(RUN_TIME.command, OUT_OF_TIME(message, fix))
    if subcode not in list(PolicyHold):
        return None
    before_running = subcode in (PolicyHold.BLOCKED, PolicyHold.REQUEST)
    if before_running and (finding := barred(case, "is held")):
        return finding
    said, _, fix = re.sub(r"^Error from \S+ ", "", job.text("HoldReason")).partition(". ")
    message = f"{case.subject} is held: {said.replace('The job', 'it', 1)}."
    if before_running:
        return (USER_BLOCKED if subcode == PolicyHold.BLOCKED else OVER_LIMIT)(message, fix)
    rule, what = _OVERRUNS[PolicyHold(int(subcode))]
    return case.at(what.command, rule(message, fix))
