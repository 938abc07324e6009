"""What keeps a job waiting whatever room there is: its own clock, and limits on its user or group."""

from collections.abc import Iterator

from roost.condor.demand import limits_named
from roost.condor.obstacles import GroupQuota
from roost.doctor.why.facts import Case, span
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted

DEFERRED = Rule("job-deferred", Severity.NOTE, "The job asked to start later.")
SCHEDD_FULL = Rule("max-jobs-running", Severity.WARNING, "The submit host runs as many jobs as it may.")
USER_FULL = Rule("max-running-per-user", Severity.NOTE, "The user runs as many jobs as one user may.")
LIMIT = Rule("concurrency-limit", Severity.WARNING, "A concurrency limit that the job names is reached.")
CEILING = Rule("share-used-up", Severity.WARNING, "The user's ceiling or the group's quota is reached.")
_NO_GROUP = "<none>"


def binding(case: Case) -> Iterator[Finding]:
    job = case.job
    yield from deferred(case)
    most = case.schedd.values.get("maxjobsrunning")
    if most is not None and case.schedd.number("TotalRunningJobs") >= most:
        message = (
            f"{case.subject} waits because the submit host already runs its limit of {counted(most, 'job')}."
        )
        yield SCHEDD_FULL(message, "The admin can raise MAX_JOBS_RUNNING, at 2 MiB of memory a job.")
    cap = case.limits.running_per_user
    if cap and (running := case.running_by_user.get(job.text("User"), 0)) >= cap:
        message = (
            f"{case.subject} waits because {job.text('Owner')} already runs {counted(running, 'job')}, "
            f"and this pool's limit for one user is {cap:,}."
        )
        yield USER_FULL(message, "Wait for those to end, or have the admin raise jobs.max_running_per_user.")
    for name, each in limits_named(job.text("ConcurrencyLimits")).items():
        if (limit := case.negotiation.limits.get(name)) and limit.used + each > limit.limit:
            message = (
                f"{case.subject} waits for the concurrency limit `{name}`: "
                f"{limit.used:,.12g} of {limit.limit:,.12g} are in use, and it needs {each:,.12g}."
            )
            wait = "Wait for those jobs to end" if each <= limit.limit else "Ask for fewer"
            key = (
                f"jobs.concurrency_limits.{name}" if name in case.limits.licences else f"{name.upper()}_LIMIT"
            )
            yield case.at("concurrency_limits", LIMIT(message, f"{wait}, or have the admin raise {key}."))
    mine = case.negotiation.users.get(case.submitter)
    if mine and 0 < mine.ceiling < mine.cores + max(1, job.number("RequestCpus")):
        message = (
            f"{case.subject} waits because you use {mine.cores:g} of your ceiling of {mine.ceiling:g} cores."
        )
        yield CEILING(message, "Wait for your jobs to end, or ask for `condor_userprio -setceiling`.")
    elif quota := _binding_quota(case):
        yield case.at("accounting_group", _over_quota(case, quota))


def deferred(case: Case) -> Iterator[Finding]:
    job = case.job
    due = max(
        job.number("DeferralTime") - job.number("DeferralPrepTime"), job.number("JobCoolDownExpiration")
    )
    if due > case.now:
        message = f"{case.subject} is not due for another {span(due - case.now)}."
        fix = "Wait, or change the cron_ lines or deferral_time, which counts seconds since 1970."
        yield case.at("deferral_time", DEFERRED(message, fix))


def _binding_quota(case: Case) -> GroupQuota | None:
    """Its group's, or that of a group above."""
    job = case.job
    name, cores = f"{job.text('AccountingGroup').lower()}.", max(1, job.number("RequestCpus"))
    own = [quota for quota in case.quotas if name.startswith(f"{quota.name.lower()}.")]
    own = sorted(own, key=lambda quota: -len(quota.name)) or [
        each for each in case.quotas if each.name == _NO_GROUP
    ]
    full = [quota for quota in own if quota.used + cores > quota.cores]
    if "quota" in job.text("LastRejMatchReason"):
        return next(iter(full), None)
    # Quotas shrink with the pool, so while it has no room, only one that was given in cores is the cause.
    firm = (quota for quota in full if case.free_nodes or 1 <= quota.configured < quota.used + cores)
    return next((quota for quota in firm if not quota.takes_surplus), None)


def _over_quota(case: Case, quota: GroupQuota) -> Finding:
    cores = max(1, case.job.number("RequestCpus"))
    numbers = (
        f"{round(quota.cores, 2):g} core{'s' * (quota.cores != 1)}: {quota.used:g} in use, "
        f"and it needs {cores:g}"
    )
    if quota.name == _NO_GROUP:
        message = f"{case.subject} is in no group, and the groups' quotas leave such jobs {numbers}."
        return CEILING(message, "Name your group with `accounting_group`.")
    message = f"{case.subject} waits for the quota of its group, {quota.name}, which is {numbers}."
    knob = f"GROUP_QUOTA{'_DYNAMIC' * (0 < quota.configured < 1)}_{quota.name}"
    spare = "only" if quota.takes_surplus else "none of"
    evidence = (f"{knob} is {quota.configured:g}; beyond that, the group takes {spare} what others leave.",)
    wait = "Wait for the group's jobs to end" if cores <= quota.cores else "The job alone is too large for it"
    return CEILING(message, f"{wait}; the admin can raise the group's share.", evidence=evidence)
