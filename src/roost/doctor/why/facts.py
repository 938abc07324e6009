"""What `why` judges by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from roost.condor.inquiry import JobKind, Negotiation, PlainAd
from roost.condor.job_history import EndedJobs, last_node
from roost.condor.obstacles import GroupQuota
from roost.doctor.sandbox.contents import sandbox_of, without_scratch
from roost.doctor.sandbox.gaps import BothSides
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.scan import brief
from roost.model.finding import Finding
from roost.model.job_limits import JobLimits
from roost.model.plan import Plan
from roost.model.resources import Resources
from roost.model.snapshot import Snapshot
from roost.model.statements import Statement
from roost.units import format_span

_LINES_SHOWN = 5
_CENTURY_S = 100 * 365 * 86_400


@dataclass(frozen=True, slots=True)
class Scaler:
    """What the controller sees, and what it would do now."""

    snapshot: Snapshot
    plan: Plan
    running: bool


@dataclass(frozen=True, slots=True)
class Traces:
    """What a job has left in its directory, and in the daemons' logs. Of each, the last lines."""

    stderr: tuple[str, ...] = ()
    stdout: tuple[str, ...] = ()
    unread: str = ""
    """Why there is no stderr to show."""
    logged_error: str = ""
    """The node's last complaint in the job's log."""
    commands: Mapping[str, Statement] = field(default_factory=dict)
    """The lines of its submit file, by `command_of`."""
    failed_claims: Mapping[str, str] = field(default_factory=dict)
    """The nodes that the schedd could not claim for it, and why."""
    shadow: tuple[str, ...] = ()
    starter: tuple[str, ...] = ()
    policy: tuple[str, ...] = ()
    """What was true of the expression that held or removed it."""


@dataclass(frozen=True)
class Case:
    """One kind of job, with all the evidence on it."""

    kind: JobKind
    now: float
    traces: Traces = field(default_factory=Traces)
    schedd: PlainAd = field(default_factory=lambda: PlainAd({}))
    negotiation: Negotiation = field(default_factory=Negotiation)
    scaler: Scaler | None = None
    quotas: Sequence[GroupQuota] = ()
    dedicated_schedulers: Sequence[str] = ()
    siblings: EndedJobs = field(default_factory=EndedJobs)
    """How the other jobs of its cluster ended."""
    side: UserSide = field(default_factory=UserSide)
    running_by_user: Mapping[str, int] = field(default_factory=dict)
    has_pool_file: bool = False

    @property
    def limits(self) -> JobLimits:
        return JobLimits.advertised(self.schedd.values)

    @property
    def job(self) -> PlainAd:
        return self.kind.job

    @property
    def subject(self) -> str:
        step = self.job.text("DAGNodeName")
        remarks = [f"node {brief(step)}"] * bool(step) + [f"and {self.kind.count - 1:,} like it"] * (
            self.kind.count > 1
        )
        return f"Job {self.job.job_id}" + (f" ({', '.join(remarks)})" if remarks else "")

    @property
    def target(self) -> str:
        """What to name to HTCondor's tools, for this job and those like it."""
        return self.job.job_id if self.kind.count == 1 else str(self.job.number("ClusterId"))

    @property
    def node(self) -> str:
        return last_node(self.job) or "the submit host"

    @property
    def submitter(self) -> str:
        """The name under which the negotiator knows its user."""
        user, group = self.job.text("User"), self.job.text("AccountingGroup")
        return f"{group}@{user.partition('@')[2]}" if group else user

    @property
    def free_nodes(self) -> list[str]:
        """The running nodes that could take it now."""
        if (fit := self.kind.fit) is None:
            return []
        held_back = {*fit.reserved, *fit.kept}
        opened = (room for room in fit.rooms if not (room.for_sale or room.closed or room.name in held_back))
        return [room.name for room in opened if room.free.holds(fit.request or Resources())]

    @cached_property
    def sides(self) -> BothSides:
        return BothSides(sandbox_of(self.job, self.side.from_nodes), self.side, self.node)

    @property
    def arguments(self) -> str:
        """So that it shows where each begins and ends."""
        return brief(" ".join(f"[{word}]" for word in self.sides.sandbox.arguments), 300)

    @property
    def has_stdin(self) -> bool:
        return self.job.text("In") not in ("", "/dev/null")

    def since(self, attribute: str) -> str:
        """How long ago the moment in one of the job's attributes was."""
        return span(self.now - self.job.number(attribute))

    def at(self, command: str, finding: Finding) -> Finding:
        """The finding, pointing at the line to change where the submit file can be found."""
        statement = self.traces.commands.get(command.replace("_", ""))
        return replace(finding, file=statement.file, line=statement.line) if statement else finding

    def printed(self, telling: str = "") -> tuple[str, ...]:
        """The end of its stderr, or else of its stdout. A `telling` line is shown wherever it stands."""
        stream, name, lines = "stderr", self.job.text("Err"), self.traces.stderr
        if not lines or (telling and telling not in lines and telling in self.traces.stdout):
            stream, name, lines = "stdout", self.job.text("Out"), self.traces.stdout
        shown = lines[-_LINES_SHOWN:]
        if telling in lines and telling not in shown:
            shown = (telling, "...", *shown[-2:])
        return (
            (f"Its {stream}, {name}, ends:", *(f"| {without_scratch(line)[:200]}" for line in shown))
            if lines
            else ()
        )


def span(seconds: float) -> str:
    """A job's times are whatever its user wrote, so they have no bounds."""
    return "100 years or more" if seconds >= _CENTURY_S else format_span(timedelta(seconds=max(0, seconds)))
