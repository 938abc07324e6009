"""A job that is matched with a node, on which the submit host then gets no claim."""

import re
from dataclasses import replace

from roost.doctor.why.facts import Case
from roost.doctor.why.stages import JobStage, passed, stage_of
from roost.model.finding import Finding, Rule, Severity

UNCLAIMED = Rule(
    "claim-fails", Severity.ERROR, "The job is matched, but the submit host cannot claim the node."
)

_CLAIM_S = 60


def unclaimed(case: Case) -> Finding | None:
    job, claims = case.job, case.traces.failed_claims
    evidence = (
        passed(JobStage.CLAIMED),
        *(f"SchedLog, of {node}: {why}" for node, why in list(claims.items())[:3]),
    )
    if claims:
        node, why = next(iter(claims.items()))
        cause, fix = claim_trouble(node, why)
        return UNCLAIMED(f"{case.subject} is matched with {node}, but {cause}.", fix, evidence=evidence)
    if stage_of(job) is JobStage.CLAIMED and case.now - job.number("FirstJobMatchDate") > _CLAIM_S:
        message = (
            f"{case.subject} was first matched {case.since('FirstJobMatchDate')} ago, "
            "but no node has been claimed for it."
        )
        fix = (
            "SchedLog on the submit host says why, under REQUEST_CLAIM. "
            "A node behind NAT or a firewall needs CCB_ADDRESS."
        )
        return replace(UNCLAIMED(message, fix, evidence=evidence), severity=Severity.WARNING)
    return None


def claim_trouble(node: str, logged: str) -> tuple[str, str]:
    """The cause and the fix, from what the schedd logged."""
    if re.search(r"connect|timed? ?out|deadline", logged, re.IGNORECASE):
        fix = (
            f"Open its port to the submit host. Behind NAT, set `CCB_ADDRESS = $(COLLECTOR_HOST)` on {node}."
        )
        return "the schedd cannot reach it", fix
    return (
        "the schedd's claim on it fails",
        f"StartLog on {node} gives the node's side; so may `roost doctor` there.",
    )
