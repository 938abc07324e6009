"""The limits on jobs: refused at submission, not started if they get past that, and held with the reason."""

from collections.abc import Iterator

from roost.model.job_limits import (
    ADVERTISED_AS,
    BLOCKED,
    DEFAULT_TIME,
    DISK,
    MEMORY,
    RUN_TIME,
    SYSTEM_POLICY,
    JobLimits,
    Limited,
    PolicyHold,
)
from roost.model.universes import needs_a_node
from roost.poolfile import Group, Pool
from roost.poolfile.jobs import JobRules
from roost.render import job_defaults, job_holds
from roost.render.job_defaults import LONGEST_TIME
from roost.render.knob import Knob, append, literal, literals

REQUIREMENT_PREFIX = "RoostLimit"
_PROBER = "nobody"
_RUNS = f"JobStatus == 2 && {needs_a_node()}"
# The date at which the program began stays in the ad from one run to the next.
_RAN_S = "(JobCurrentStartExecutingDate >= JobCurrentStartDate ? time() - JobCurrentStartExecutingDate : 0)"


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    limits = JobLimits.of(pool.jobs)
    if "manager" in group.roles:
        for name, count in limits.licences.items():
            yield Knob(f"{name}_LIMIT", count, f"For jobs with concurrency_limits = {name}.")
    if "submit" in group.roles:
        yield from job_defaults.for_tools(pool.jobs)
        yield from job_defaults.for_schedd(pool.jobs)
        yield from _refusals(limits)
        yield from _starts(limits)
        yield from _holds(pool, limits)
        yield from _release(limits)
        yield from _advertised(limits)


def on_node(pool: Pool, group: Group) -> Iterator[Knob]:
    limits = JobLimits.of(pool.jobs)
    if "execute" in group.roles and limits.most:
        yield Knob(
            "START",
            f"($(START)) && {_within(limits, 'TARGET.')}",
            "The limits on a job. Only the node knows what a request such as TARGET.Cpus comes to.",
        )
        if longest_s := limits.most.get(RUN_TIME.attribute):
            yield from _nodes_clock(longest_s)


def _over(what: Limited, most: int, job: str) -> str:
    return f"({job}{what.attribute} > {most}) is true"


def _within(limits: JobLimits, job: str) -> str:
    return "!(" + (" || ".join(_over(what, most, job) for what, most in limits.maxima) or "false") + ")"


def _too_much(what: Limited, most: int, job: str) -> str:
    rest = literal(f" {what.unit}, {what.limit_and_fix(most)}")
    return f'strcat("The job asks for ", {job}{what.attribute}, {rest})'


def _blocked(limits: JobLimits, job: str) -> str:
    return f"identicalMember({job}Owner, {literals(sorted(limits.blocked_users))})"


def _is_blocked(job: str) -> str:
    return f"strcat({job}Owner, {literal(f' {BLOCKED}')})"


def _refusals(limits: JobLimits) -> Iterator[Knob]:
    job = "TARGET."
    on_a_node = needs_a_node(job)
    faults = {
        what.attribute: (f"{on_a_node} && {_over(what, most, job)}", _too_much(what, most, job))
        for what, most in limits.maxima
    }
    if limits.blocked_users:
        faults["User"] = _blocked(limits, job), _is_blocked(job)
    if not faults:
        return
    yield append(
        "SUBMIT_REQUIREMENT_NAMES",
        [REQUIREMENT_PREFIX + name for name in faults],
        "Refuse a job that is past a limit. One that a factory makes later is held instead,\n"
        "since a refusal would stop the factory for good.",
    )
    made_later = f"{on_a_node} && {job}ProcId > 0 && {job}JobMaterializeDigestFile isnt undefined"
    for name, (fault, reason) in faults.items():
        yield Knob(f"SUBMIT_REQUIREMENT_{REQUIREMENT_PREFIX}{name}", f"!({fault}) || ({made_later})")
        yield Knob(f"SUBMIT_REQUIREMENT_{REQUIREMENT_PREFIX}{name}_REASON", reason)


def _starts(limits: JobLimits) -> Iterator[Knob]:
    conditions = [_within(limits, "JOB.")] if limits.most else []
    if limits.blocked_users:
        conditions.append(f"!{_blocked(limits, 'JOB.')}")
    if limits.running_per_user:
        # A concurrency limit would span submit hosts, but lets a node take only one job in each cycle.
        conditions.append(f'(OWNER.JobsRunning < {limits.running_per_user} || JOB.Owner is "{_PROBER}")')
    if conditions:
        yield Knob(
            "START_VANILLA_UNIVERSE",
            f"($(START_VANILLA_UNIVERSE:true)) && (JOB.JobUniverse > 0 ? {' && '.join(conditions)} : true)",
            "Checked at every start, whatever condor_qedit has done. It is undefined without a job,\n"
            "or the schedd would take one answer for all of a user's jobs.",
        )


def _holds(pool: Pool, limits: JobLimits) -> Iterator[Knob]:
    holds = [*_waiting_holds(limits), *_running_holds(pool.jobs, limits)]
    if not holds:
        return
    yield append("SYSTEM_PERIODIC_HOLD_NAMES", [name for name, *_ in holds], "Hold a job, and say why.")
    for name, subcode, when, reason in holds:
        yield Knob(f"SYSTEM_PERIODIC_HOLD_{name}", when)
        yield Knob(f"SYSTEM_PERIODIC_HOLD_{name}_REASON", reason)
        yield Knob(f"SYSTEM_PERIODIC_HOLD_{name}_SUBCODE", int(subcode))
    yield Knob("PERIODIC_EXPR_INTERVAL", 1 if pool.local else 20, "By default that takes up to a minute.")


_Hold = tuple[str, PolicyHold, str, str]
"""Its name, its subcode, when it holds a job, and what it says."""


def _waiting_holds(limits: JobLimits) -> Iterator[_Hold]:
    if limits.blocked_users:
        # DAGMan too, which would otherwise fail every step that it tries to submit.
        when = f"(JobStatus == 1 || JobUniverse == 7) && {_blocked(limits, '')}"
        yield "RoostBlocked", PolicyHold.BLOCKED, when, _is_blocked("")
    for what, most in limits.maxima:
        when = f"JobStatus == 1 && {needs_a_node()} && {_over(what, most, '')}"
        yield f"Roost{what.attribute}", PolicyHold.REQUEST, when, _too_much(what, most, "")


def _too_long(longest_s: int) -> str:
    return literal(
        f"The job ran past this pool's limit of {RUN_TIME.shown(longest_s)}. "
        f"{RUN_TIME.command} cannot be raised past that, so divide the work into shorter jobs."
    )


def _nodes_clock(longest_s: int) -> Iterator[Knob]:
    allowed_s = f"1.1 * max({{TARGET.{LONGEST_TIME}, {longest_s}}}) + 2 * $(PERIODIC_EXPR_INTERVAL)"
    over = Knob(
        "ROOST_OVER_TIME",
        f"((TARGET.{LONGEST_TIME} > 0 && TotalJobRunTime > {allowed_s}) =?= true)",
        "A user can edit the dates by which the submit host times a job, but not this. It counts file\n"
        "transfer too, so it is generous, and it spares a job that was submitted under a higher limit.",
    )
    return job_holds.by_node(over, int(PolicyHold.LONGEST_TIME), _too_long(longest_s))


def _running_holds(rules: JobRules, limits: JobLimits) -> Iterator[_Hold]:
    longest_s = limits.most.get(RUN_TIME.attribute)
    if longest_s:
        when = f"{_RUNS} && {_RAN_S} > max({{{LONGEST_TIME} ?: 0, {longest_s}}})"
        yield "RoostLongest", PolicyHold.LONGEST_TIME, when, _too_long(longest_s)
    if rules.wall_time.default:
        silent = "AllowedExecuteDuration is undefined && AllowedJobDuration is undefined"
        ceiling = f", up to {longest_s} ({RUN_TIME.shown(longest_s)})" if longest_s else ""
        advice = literal(f" seconds. Ask for more with {RUN_TIME.command} = SECONDS{ceiling}.")
        reason = f'strcat("The job ran past this pool\'s default time of ", {DEFAULT_TIME}, {advice})'
        when = f"{_RUNS} && {silent} && {_RAN_S} > {DEFAULT_TIME}"
        yield "RoostDefaultTime", PolicyHold.DEFAULT_TIME, when, reason
    for what, usage, subcode in (
        (MEMORY, "MemoryUsage", PolicyHold.MEMORY),
        (DISK, "DiskUsage", PolicyHold.DISK),
    ):
        if most := limits.most.get(what.attribute):
            advice = literal(
                f" {what.unit}, and this pool's limit is {what.shown(most)}. "
                f"{what.command} cannot be raised past that, so have it use less."
            )
            reason = f'strcat("The job used ", {usage}, {advice})'
            yield f"Roost{usage}", subcode, f"{_RUNS} && {usage} > {most}", reason


def _release(limits: JobLimits) -> Iterator[Knob]:
    free = f"!{_blocked(limits, '')}" if limits.blocked_users else "true"
    yield append(
        "SYSTEM_PERIODIC_RELEASE_NAMES",
        ["RoostWithinLimits"],
        "A job that was held before it ran goes on once it, or the limit, has been changed or removed.",
    )
    yield Knob(
        "SYSTEM_PERIODIC_RELEASE_RoostWithinLimits",
        f"HoldReasonCode is {SYSTEM_POLICY} && (HoldReasonSubCode is {PolicyHold.BLOCKED} && {free}"
        f" || HoldReasonSubCode is {PolicyHold.REQUEST} && {_within(limits, '')})",
    )


def _advertised(limits: JobLimits) -> Iterator[Knob]:
    if limits == JobLimits():
        return
    licences = ", ".join(f"{{{literal(name)}, {count}}}" for name, count in limits.licences.items())
    fields = {
        **limits.most,
        "RunningPerUser": limits.running_per_user,
        "BlockedUsers": limits.blocked_users and literals(sorted(limits.blocked_users)),
        "ConcurrencyLimits": licences and f"{{{licences}}}",
    }
    record = "; ".join(f"{name} = {value}" for name, value in fields.items() if value)
    yield Knob(ADVERTISED_AS, f"[{record}]", "For the scaler, `roost check` and `roost why`.")
    yield append("SCHEDD_ATTRS", [ADVERTISED_AS])
