"""What the scaler has to say about a job for which no running node has room."""

from collections.abc import Iterator
from datetime import timedelta

from roost.condor.fit import Fit
from roost.doctor.why.facts import Case, Scaler
from roost.model.finding import Finding, Rule, Severity
from roost.model.plan import Cause
from roost.model.pool_view import Shape
from roost.model.snapshot import Phase
from roost.model.supply import InstanceState
from roost.units import counted, format_span

BOOTING = Rule("nodes-booting", Severity.NOTE, "Nodes for the job are on their way.")
QUEUED = Rule("nodes-queued", Severity.NOTE, "Nodes for the job wait in their provider's queue.")
NO_CONTROLLER = Rule(
    "controller-down", Severity.ERROR, "No controller runs, so the pool does not grow or shrink."
)
FULL_SIZE = Rule("group-at-size", Severity.NOTE, "The elastic group has as many nodes as it may.")
AT_LIMIT = Rule(
    "pool-at-limit", Severity.WARNING, "A limit on cost or cores, or `roost scale`, stops growth."
)
QUOTA = Rule("quota-reached", Severity.WARNING, "The provider's quota stops growth.")
STOCK_OUT = Rule("stock-out", Severity.WARNING, "The provider has no such machines to spare.")
CANNOT_GROW = Rule(
    "cannot-grow", Severity.WARNING, "The provider fails, new nodes do not join, or the scaler holds."
)
ON_PURPOSE = Rule("waits-to-save", Severity.NOTE, "The job waits on purpose, to save money.")

_REMEDIES = {
    Cause.PATIENCE: (ON_PURPOSE, "To start it now: `condor_qedit {job} RoostPatience 0`."),
    Cause.JUST_SUBMITTED: (ON_PURPOSE, "If none has, a node is started within half a minute."),
    Cause.GROUP_SIZE: (FULL_SIZE, "Raise that in the pool file for more nodes."),
    Cause.OVERRIDE: (AT_LIMIT, "`roost scale GROUP auto` hands the group back to the scaler."),
    Cause.MAX_CPUS: (AT_LIMIT, "Raise limits.max_cpus in the pool file, or wait for jobs to end."),
    Cause.MAX_COST: (AT_LIMIT, "Raise limits.max_cost_per_hour in the pool file, or wait for jobs to end."),
    Cause.BUDGET: (AT_LIMIT, "Raise that limit in the pool file, or wait. `roost status` has the figures."),
    Cause.QUOTA: (QUOTA, "`roost quota` shows what binds. Ask the provider for more, or add another region."),
    Cause.STOCK_OUT: (STOCK_OUT, "It is tried again by itself; more zones or machine types make this rarer."),
    Cause.QUEUE_FULL: (QUEUED, "More are asked for as those are granted."),
    Cause.PROVIDER: (CANNOT_GROW, "`roost doctor` checks the provider."),
    Cause.NOT_JOINING: (CANNOT_GROW, "`roost why NODE` on one of the new nodes says why."),
    Cause.UNCLAIMED: (CANNOT_GROW, "`roost why NODE` on one of the idle nodes says why."),
    Cause.FAILING: (
        CANNOT_GROW,
        "Mend the job and submit it again, or end its rest with `condor_qedit {job} NumShadowStarts 0`.",
    ),
    Cause.UNPROVED: (BOOTING, "Wait; `roost status` shows that node."),
    Cause.HOLD: (CANNOT_GROW, "`roost plan` shows what the controller waits for."),
}
_ON_THEIR_WAY = (Phase.INTENDED, Phase.REQUESTED, Phase.BOOTING)


def supply(case: Case, fit: Fit) -> Iterator[Finding]:
    scaler = case.scaler
    suitable = {room.name for room in fit.rooms if room.for_sale}
    if scaler is None or not suitable:
        return

    def suits(offering_key: str) -> bool:
        return offering_key.rpartition("/")[0] in suitable

    records = scaler.plan.memory.records.values()
    booting = [record for record in records if record.phase in _ON_THEIR_WAY and suits(record.offering)]
    planned = sum(launch.count for launch in scaler.plan.launches if suits(launch.offering.key))
    if booting:
        age = format_span(timedelta(seconds=case.now - min(record.launched for record in booting)))
        message = (
            f"{case.subject} waits for {counted(len(booting), 'node')} to boot; "
            f"the first was asked for {age} ago."
        )
        yield BOOTING(message, "Wait; `roost status` shows them.")
    queued = [i for i in scaler.snapshot.instances if i.state is InstanceState.QUEUED and suits(i.offering)]
    if queued:
        first = min(queued, key=lambda instance: instance.created or case.now)
        age = format_span(timedelta(seconds=case.now - (first.created or case.now)))
        message = (
            f"{case.subject} waits for {counted(len(queued), 'node')} to be granted; "
            f"the first was asked for {age} ago: {first.reason}."
        )
        yield QUEUED(message, "Wait; `roost status` shows them.")
    if planned and not scaler.running:
        message = (
            f"{case.subject} waits because no controller runs "
            f"to start the {counted(planned, 'node')} it needs."
        )
        yield NO_CONTROLLER(message, "`roost up` starts one.")
    elif planned and not booting:
        message = (
            f"{case.subject} waits for {counted(planned, 'node')}, which the controller is about to start."
        )
        yield BOOTING(message, "Wait; `roost status` shows them.")
    yield from _shortfalls(case, fit, scaler)


def _shortfalls(case: Case, fit: Fit, scaler: Scaler) -> Iterator[Finding]:
    def distance(shape: Shape) -> int:
        # The scaler merges requests that nodes round to the same size.
        return sum(abs(a - b) for a, b in zip(shape.request, fit.request or shape.request, strict=True))

    queues = getattr(scaler.snapshot.view, "queues", ())
    mine = [shape for queue in queues for shape in queue.shapes if shape.user == case.job.text("User")]
    mine = [shape for shape in mine if case.job.number("QDate") in dict(shape.queued)] or mine
    nearest = min(map(distance, mine), default=0)
    shapes = [shape for shape in mine if distance(shape) == nearest]
    reasons = {(each.cause, each.detail) for each in scaler.plan.shortfalls if each.shape in shapes}
    for cause, detail in sorted(reasons):
        if cause in _REMEDIES:
            rule, fix = _REMEDIES[cause]
            yield rule(f"{case.subject} gets no new node: {detail}.", fix.format(job=case.target))
