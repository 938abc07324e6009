"""The settings with which an elastic node gets rid of what would keep it running without doing work."""

import math
from collections.abc import Iterator

from roost.model.false_starts import AT_ONCE_S, MOST_DOUBLINGS, RESTING
from roost.poolfile import Pool
from roost.render.knob import Knob, append

_IDLE_CLAIM_S = 10


def knobs(pool: Pool) -> Iterator[Knob]:
    yield Knob(
        "CLAIM_WORKLIFE",
        f'ifThenElse(Activity == "Idle" && time() - EnteredCurrentActivity >= {_IDLE_CLAIM_S},'
        " 0, $(CLAIM_WORKLIFE))",
        "An idle claim is given back, however long DAGMan or keep_claim_idle would hold it.",
    )
    timeout_s = math.ceil(pool.scaling.claim_timeout.total_seconds())
    unused = f'State == "Claimed" && Activity == "Idle" && time() - EnteredCurrentActivity >= {timeout_s}'
    yield Knob(
        "IS_OWNER",
        f"($(IS_OWNER)) || ({unused}) =?= true",
        "CLAIM_WORKLIFE spares a claim that never ran a job, as when the job is removed just then.",
    )
    starts = "TARGET.NumShadowStarts"
    failures = f"({starts} + min({{TARGET.NumHolds ?: 0, {starts}}}))"
    # Counted from the start before the last, since the negotiator is never sent JobCurrentStartDate:
    # it would go on giving a free node to a job that the node then refuses, and to no other.
    yield Knob(
        "RoostResting",
        f"TARGET.JobStatus == 1 && {failures} >= {RESTING}"
        " && (TARGET.DeferralTime ?: 0) <= TARGET.JobLastStartDate"
        f" && TARGET.RemoteWallClockTime < {AT_ONCE_S} * {starts} && time() - TARGET.JobLastStartDate"
        f" < {timeout_s} * pow(2, min({{{failures} - {RESTING}, {MOST_DOUBLINGS}}}))",
        "A job that keeps failing at once rests between its tries, for twice as long each time.",
    )
    yield append("STARTD_ATTRS", ["RoostResting"])
    yield Knob(
        "START",
        '($(START)) && eval(ifThenElse(TARGET.JobUniverse > 0, "RoostResting", "false")) =!= true',
        "Through eval, so that the scaler's queries do not take it for a lasting refusal.",
    )
