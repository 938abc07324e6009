"""Jobs that the pool's own limits would refuse, or never start."""

from collections.abc import Iterator

from roost.condor.demand import limits_named
from roost.doctor.submit.facts import DryRunJob, SubmitFacts
from roost.model.finding import Finding, Rule, Severity
from roost.model.job_limits import BLOCKED, Excess, JobLimits
from roost.poolfile.fields import nearest

OVER_LIMIT = Rule("over-limit", Severity.ERROR, "The job asks for more than the pool allows any job.")
USER_BLOCKED = Rule("user-blocked", Severity.ERROR, "The pool takes no jobs from this user.")
UNKNOWN_LICENCE = Rule(
    "unknown-concurrency-limit", Severity.WARNING, "The pool's list of concurrency limits lacks this one."
)
CAPPED = Rule("running-jobs-capped", Severity.NOTE, "Only so many of one user's jobs run at a time.")


def excesses(limits: JobLimits, job: DryRunJob) -> list[Excess]:
    return list(limits.excesses(job.number)) if job.runs_on_a_node else []


def maxima(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.jobs if facts.site.limits.most else ():
        for what, asked, most in excesses(facts.site.limits, job):
            limit, _, fix = what.limit_and_fix(most).partition(". ")
            message = f"The job would be refused: it asks for {what.shown(asked)}, {limit}."
            yield job.finding(what.command, OVER_LIMIT, message, fix)


def licences(facts: SubmitFacts) -> Iterator[Finding]:
    known = facts.site.limits.licences
    for job in facts.distinct_jobs if known else ():
        for name, each in limits_named(job.text("ConcurrencyLimits")).items():
            if name not in known:
                message = f"The pool file has no concurrency limit `{name}`, so it may limit nothing."
                advice = nearest(name, list(known))
                yield job.finding(
                    "concurrency_limits", UNKNOWN_LICENCE, message, advice[0].upper() + advice[1:]
                )
            elif each > known[name]:
                message = (
                    f"The job would never start: it needs {each:g} of `{name}`, of {known[name]} in all."
                )
                yield job.finding(
                    "concurrency_limits", OVER_LIMIT, message, "Ask for fewer, or ask the admin."
                )


def user(facts: SubmitFacts) -> Iterator[Finding]:
    limits, name = facts.site.limits, facts.site.user
    if not facts.jobs:
        return
    job = facts.jobs[0]
    if limits.blocks(name):
        message, _, fix = f"{name} {BLOCKED}".partition(". ")
        yield job.queue.finding(USER_BLOCKED, f"{message}.", fix)
    elif job.runs_on_a_node and limits.running_per_user and facts.total > limits.running_per_user:
        message = (
            f"At most {limits.running_per_user:,} of your jobs run at a time; the rest of these will wait."
        )
        yield job.queue.finding(CAPPED, message, "That is no fault, and needs no change.")


CHECKS = (maxima, licences, user)
