"""Jobs that the negotiator does not match: those of the submit host, of a remote site, and parallel ones."""

from roost.doctor.mismatch import NO_DEDICATED, describe, values_of
from roost.doctor.scan import brief
from roost.doctor.why.facts import Case
from roost.model.finding import Finding, Rule, Severity

NEEDS_NO_NODE = Rule("waits-on-submit-host", Severity.NOTE, "The job's universe is not matched with nodes.")
HOST_UNSUITED = Rule(
    "submit-host-unsuited",
    Severity.ERROR,
    "The job runs on the submit host, which does not meet its requirements.",
)

GRID, PARALLEL = 9, 11
POLICIES = {7: "START_SCHEDULER_UNIVERSE", 12: "START_LOCAL_UNIVERSE"}
"""For the universes that run on the submit host: the setting that lets a job start."""


def outside_matchmaking(case: Case) -> Finding | None:
    universe = int(case.job.number("JobUniverse"))
    if universe == GRID:
        said = (
            f"{name} is {brief(case.job.text(name))}."
            for name in ("GridResource", "GridJobStatus")
            if case.job.text(name)
        )
        return NEEDS_NO_NODE(
            f"{case.subject} waits at the remote site.",
            "`condor_q -grid` shows its state there.",
            evidence=tuple(said),
        )
    if universe == PARALLEL:
        return _parallel(case)
    return _on_submit_host(case, POLICIES[universe]) if universe in POLICIES else None


def _parallel(case: Case) -> Finding:
    schedd = case.job.text("GlobalJobId").partition("#")[0]
    if schedd.lower() in map(str.lower, case.dedicated_schedulers):
        message = (
            f"{case.subject} is a parallel job, "
            f"and waits for {case.job.number('MinHosts'):g} dedicated slots at once."
        )
        return NEEDS_NO_NODE(
            message, "`condor_status -constraint 'isString(DedicatedScheduler)'` lists them."
        )
    evidence = tuple(f"Some nodes are set aside for {name}." for name in case.dedicated_schedulers[:3])
    message = (
        f"{case.subject} never starts: it is a parallel job, "
        f"and no node names {schedd} as its DedicatedScheduler."
    )
    fix = (
        "On one node, use the vanilla universe with `request_cpus`. For several, "
        "the admin must dedicate nodes."
    )
    return case.at("universe", NO_DEDICATED(message, fix, evidence=evidence))


def _on_submit_host(case: Case, policy: str) -> Finding:
    fit, lead = case.kind.fit, f"{case.subject} runs on the submit host"
    if fit and (unmet := [clause for clause in fit.clauses if not clause.matching]):
        message = f"{lead}, which does not meet `{brief(unmet[0].text)}`, so it never starts."
        fix = "Remove that clause: in this universe, `requirements` is compared with the submit host alone."
        return case.at("requirements", HOST_UNSUITED(message, fix, evidence=values_of(unmet[0])))
    if fit and fit.request and not fit.big_enough:
        message = (
            f"{lead}, and never starts: it asks for {describe(fit.request)}, "
            f"and the host has {describe(fit.largest)}."
        )
        command = (
            "request_cpus"
            if fit.request.cpus > fit.largest.cpus
            else "request_gpus"
            if fit.request.gpus
            else "request_memory"
        )
        return case.at(command, HOST_UNSUITED(message, f"Lower `{command}`, or use the vanilla universe."))
    if fit and fit.refusals:
        message = f"{lead}, whose {policy} is not true: it needs `{brief(fit.refusals[0].text)}`."
        fix = "Wait for other such jobs to end, use the vanilla universe, or ask the admin."
        return NEEDS_NO_NODE(message, fix, evidence=values_of(fit.refusals[0]))
    return NEEDS_NO_NODE(
        f"{lead}, which has not started it yet.", f"If it goes on waiting, see {policy} and SchedLog there."
    )
